//! Celery's remote control, spoken to unmodified workers.
//!
//! From the wire up: [`command`] and [`reply`] are the messages; the [`pidbox`] carries them and finds out which workers
//! exist, and [`known_pods`] whose they are; [`node`] talks to one worker; and [`pod`] turns the answers of all of a
//! pod's workers into one report.

mod backoff;
mod command;
mod context;
mod format_trial;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod known_pods;
mod node;
mod pickle;
mod pidbox;
mod pings;
mod pod;
mod recent;
mod reply;
pub(crate) mod settings;
mod task_counts;
mod unencodable;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tidegate_core::Name;
use tidegate_core::worker::{Call, Report};
use tokio::time::Instant;

use self::command::Command;
use self::known_pods::KnownPods;
use self::pidbox::Pidbox;
use self::pod::PodCall;
pub(crate) use self::reply::from_python;
use self::settings::CelerySettings;
use crate::broker::{Broker, Format};
use crate::{Error, Permit};

/// The workers behind one broker.
pub(crate) struct Celery {
    pidbox: Arc<Pidbox>,
    known_pods: Mutex<KnownPods>,
}

impl Celery {
    pub fn new(broker: Broker) -> Self {
        Self { pidbox: Pidbox::new(broker).into(), known_pods: Mutex::default() }
    }

    pub async fn call(
        &self,
        call: &Call,
        templates: &[Name],
        permit: &Permit,
        deadline: Instant,
    ) -> Result<Report, Error> {
        PodCall::begin(self, call, templates, permit, deadline).await.carry_out().await
    }

    pub async fn settings(
        &self,
        call: &Call,
        templates: &[Name],
        deadline: Instant,
    ) -> Result<Vec<CelerySettings>, Error> {
        PodCall::begin(self, call, templates, &Permit::always(), deadline).await.settings().await
    }

    pub fn is_denied_direct(&self) -> bool {
        self.pidbox.is_denied_direct()
    }

    /// The queues that a worker shares with others.
    pub async fn queues_of(&self, node: &Name, deadline: Instant) -> Result<Vec<Name>, Error> {
        let [queues] = self.pidbox.ask(node, Format::Json, [Command::ActiveQueues], &Permit::always());
        let queues = queues.by::<Vec<reply::Queue>>(deadline).await?.into_iter();
        let shared = queues.filter(|queue| !queue.is_broadcast() && !pod::is_direct(node, &queue.name));
        Ok(shared.map(|queue| queue.name).collect())
    }
}

/// Ignores poisoning: the guarded data is consistent between any two statements.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
