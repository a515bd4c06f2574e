//! Asks and fences unmodified Sidekiq processes, through their heartbeats and the list of signals that each one reads.
//!
//! A pod's processes are those whose host name is the pod's. The fence is `TSTP`, which nothing undoes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{Cmd, RedisError};
use tidegate_connect::redis::{Connection, Standing, connect, parse};
use tidegate_connect::{Failure, Profile};
use tidegate_core::Name;
use tidegate_core::reading::Unknown;
use tidegate_core::worker::{Call, Report, Request, Subscription};
use tokio::time::{Instant, timeout_at};

use super::SIDEKIQ;
use super::process::{Process, host_of, signals_key};
use super::proof::Proofs;

/// Calls come in rounds, and one list serves a round. It must still show a process that has only just started.
const LIST_LASTS: Duration = Duration::from_millis(100);
/// As long as a heartbeat, so that none is left for a process that has died.
const SIGNAL_SECONDS: i64 = 60;
/// Several times as long as the longest time between two calls to a pod.
const POD_REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MOST_PROCESSES_IN_A_POD: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("its Sidekiq cannot be asked through source `{name}`: {cause}")]
    Redis { name: Name, cause: String },
    #[error("{}", .0.detail)]
    Reply(Unknown),
    #[error(
        "no Sidekiq process has the host name {0}; if one is up, check the source's database and `prefix`, and that \
         neither `hostNetwork`, `spec.hostname` nor DYNO gives it another name"
    )]
    NoProcess(Name),
    #[error("it has more than {MOST_PROCESSES_IN_A_POD} Sidekiq processes")]
    TooManyProcesses,
    #[error("its Sidekiq is embedded in another program, and obeys no signal; run it as a process of its own")]
    Embedded,
    #[error("a pod of namespace {0} has the same name, so their Sidekiq processes cannot be told apart; rename one")]
    SameName(Name),
    #[error("Redis may be out of date: {0}")]
    InDoubt(&'static str),
    #[error("this replica is not the leader")]
    NotPermitted,
}

/// The processes behind one source.
pub struct Control {
    profile: Profile,
    link: tokio::sync::Mutex<Option<Link>>,
    pods: Mutex<Pods>,
}

struct Link {
    connection: Connection,
    /// Identities, by their host name.
    processes: HashMap<String, Vec<String>>,
    listed_at: Option<Instant>,
}

#[derive(Default)]
struct Pods {
    /// By name, and then by namespace.
    known: HashMap<Name, HashMap<Name, Pod>>,
    swept_at: Option<Instant>,
}

struct Pod {
    container: Name,
    asked_at: Instant,
    proofs: Proofs,
}

/// Why a call ended early.
enum Stop {
    /// The connection is of no more use.
    Lost(Failure),
    Refused(ControlError),
}

impl From<RedisError> for Stop {
    fn from(error: RedisError) -> Self {
        Self::Lost(error.into())
    }
}

impl From<Unknown> for Stop {
    fn from(unknown: Unknown) -> Self {
        Self::Refused(ControlError::Reply(unknown))
    }
}

impl From<ControlError> for Stop {
    fn from(error: ControlError) -> Self {
        Self::Refused(error)
    }
}

impl Control {
    pub fn new(profile: Profile) -> Self {
        Self { profile, link: Default::default(), pods: Mutex::default() }
    }

    /// `may_signal` is checked just before each signal is sent. A request to unfence only asks.
    pub async fn call(
        &self,
        call: &Call,
        may_signal: impl Fn() -> bool,
        deadline: Instant,
    ) -> Result<Report, ControlError> {
        let outcome = timeout_at(deadline, self.carry_out(call, may_signal)).await;
        match outcome.unwrap_or_else(|_| Err(Stop::Lost("Redis does not answer".into()))) {
            Ok(report) => Ok(report),
            Err(Stop::Refused(error)) => Err(error),
            Err(Stop::Lost(failure)) => {
                // If another call holds the lock, it drops the connection when its own request fails.
                if let Ok(mut link) = self.link.try_lock() {
                    *link = None;
                }
                Err(ControlError::Redis { name: self.profile.name().clone(), cause: self.profile.describe(&*failure) })
            }
        }
    }

    async fn carry_out(&self, call: &Call, may_signal: impl Fn() -> bool) -> Result<Report, Stop> {
        let is_fence = matches!(call.request, Request::Fence(_));
        let (mut connection, identities) = self.identities_of(&call.pod).await?;
        let root = SIDEKIQ.root(&connection.options);
        let processes = read(&mut connection, &root, &identities).await?;
        let standing = connection.confirm().await.map_err(Stop::Lost)?;
        if is_fence && let Standing::InDoubt(why) = standing {
            return Err(ControlError::InDoubt(why).into());
        }
        if processes.is_empty() {
            return Err(ControlError::NoProcess(call.pod.clone()).into());
        }
        if processes.iter().any(|process| process.info.embedded) {
            return Err(ControlError::Embedded.into());
        }
        let (report, unsignalled) = {
            let mut pods = self.pods();
            let proofs = pods.proofs_of(call)?;
            proofs.observe(&processes);
            let unsignalled: Vec<_> = processes.iter().filter(|process| proofs.needs_a_signal(process)).collect();
            (report(&call.pod, &processes, proofs), unsignalled)
        };
        if !is_fence {
            return Ok(report);
        }
        for process in unsignalled {
            if !may_signal() {
                return Err(ControlError::NotPermitted.into());
            }
            let key = signals_key(&root, &process.identity);
            for reply in connection.pipeline(vec![Cmd::lpush(&key, "TSTP"), Cmd::expire(&key, SIGNAL_SECONDS)]).await? {
                parse::<u64>(Ok(reply), &key)?;
            }
            self.pods().proofs_of(call)?.note_signal(&process.identity);
        }
        Ok(report)
    }

    async fn identities_of(&self, host: &str) -> Result<(Connection, Vec<String>), Stop> {
        let mut slot = self.link.lock().await;
        // It is put back only if all goes well, so a call that fails or times out drops the connection.
        let mut link = match slot.take() {
            Some(link) => link,
            None => {
                let connection = connect(&self.profile).await.map_err(Stop::Lost)?;
                Link { connection, processes: HashMap::new(), listed_at: None }
            }
        };
        if link.listed_at.is_none_or(|at| at.elapsed() >= LIST_LASTS) {
            link.list().await?;
        }
        let link = slot.insert(link);
        Ok((link.connection.clone(), link.processes.get(host).cloned().unwrap_or_default()))
    }

    fn pods(&self) -> MutexGuard<'_, Pods> {
        self.pods.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Link {
    async fn list(&mut self) -> Result<(), Stop> {
        let (key, asked_at) = (format!("{}processes", SIDEKIQ.root(&self.connection.options)), Instant::now());
        self.processes.clear();
        for reply in self.connection.pipeline(vec![Cmd::smembers(&key)]).await? {
            for identity in parse::<Vec<String>>(Ok(reply), &key)? {
                let Some(host) = host_of(&identity) else { continue };
                self.processes.entry(host.to_owned()).or_default().push(identity);
            }
        }
        self.listed_at = Some(asked_at);
        Ok(())
    }
}

impl Pods {
    /// Nothing that was seen of one container holds for the next.
    fn proofs_of(&mut self, call: &Call) -> Result<&mut Proofs, ControlError> {
        let now = Instant::now();
        if self.swept_at.is_none_or(|at| now > at + POD_REMEMBERED_FOR) {
            self.swept_at = Some(now);
            self.known.retain(|_, pods| {
                pods.retain(|_, pod| now < pod.asked_at + POD_REMEMBERED_FOR);
                !pods.is_empty()
            });
        }
        let (namespace, of_that_name) = (&call.workload.namespace, self.known.entry(call.pod.clone()).or_default());
        let other = of_that_name.keys().find(|other| *other != namespace).cloned();
        let new = || Pod { container: call.container.clone(), asked_at: now, proofs: Proofs::default() };
        let pod = of_that_name.entry(namespace.clone()).or_insert_with(new);
        if pod.container != call.container {
            *pod = new();
        }
        pod.asked_at = now;
        other.map_or(Ok(&mut pod.proofs), |other| Err(ControlError::SameName(other)))
    }
}

async fn read(connection: &mut Connection, root: &str, identities: &[String]) -> Result<Vec<Process>, Stop> {
    if identities.len() > MOST_PROCESSES_IN_A_POD {
        return Err(ControlError::TooManyProcesses.into());
    }
    let questions = identities.iter().flat_map(|identity| Process::questions(root, identity)).collect();
    let mut replies = connection.pipeline(questions).await?.into_iter();
    let mut processes = Vec::new();
    for identity in identities {
        let (signals, hash) = (replies.next().unwrap_or_default(), replies.next().unwrap_or_default());
        processes.extend(Process::read(identity, signals, hash)?);
    }
    Ok(processes)
}

/// A process has intake until its count is final, even if it has no queue.
fn report(pod: &Name, processes: &[Process], proofs: &Proofs) -> Report {
    let mut queues = BTreeSet::new();
    for process in processes.iter().filter(|process| !proofs.has_stopped(process)) {
        queues.extend(process.info.queues.iter().cloned());
        if process.info.queues.is_empty() {
            queues.insert(Name::default());
        }
    }
    let node: Name = format!("sidekiq@{pod}").into();
    let sum = |count: fn(&Process) -> u32| processes.iter().map(count).fold(0, u32::saturating_add);
    Report {
        intake: queues.into_iter().map(|queue| Subscription { node: node.clone(), queue, binding: None }).collect(),
        running: sum(|process| process.busy),
        slots: Some(sum(|process| process.info.concurrency)),
        ..Report::default()
    }
}
