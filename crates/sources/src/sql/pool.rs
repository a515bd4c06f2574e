//! A few connections, shared so that slow queries cannot take them all.
//!
//! Some connections are reserved for queries whose last run was quick. Slow and new queries share the rest.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tidegate_connect::sql::Rows;
use tidegate_core::Name;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::session::{Login, Session};
use super::time_zone::Zone;
use super::{QUERY_TIME, QueryError};

const QUICK: Duration = Duration::from_millis(500);
const FOR_QUICK_QUERIES: usize = 2;
const FOR_OTHER_QUERIES: usize = 4;
/// This plus `QUERY_TIME` stays within a call's deadline, since a call that times out closes the whole pool.
const LONGEST_WAIT: Duration = Duration::from_millis(1500);

pub(super) struct Pool {
    login: Login,
    /// Looked up once, since a query has little time to spare for opening a connection.
    pub zone: Option<Zone>,
    for_quick: Semaphore,
    for_others: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Session>,
    quick: HashSet<Name>,
}

impl Pool {
    pub async fn open(login: Login) -> Result<Self, QueryError> {
        let mut first = login.open().await.map_err(QueryError::Connect)?;
        let zone = login.zone(&mut first).await.map_err(QueryError::Connect)?;
        let (for_quick, for_others) = (Semaphore::new(FOR_QUICK_QUERIES), Semaphore::new(FOR_OTHER_QUERIES));
        let pool = Self { login, zone, for_quick, for_others, state: Mutex::default() };
        pool.keep(first);
        Ok(pool)
    }

    pub async fn run(&self, name: &Name, sql: &str) -> Result<Rows, QueryError> {
        let share = if self.state().quick.contains(name) { &self.for_quick } else { &self.for_others };
        let _turn = timeout(LONGEST_WAIT, share.acquire()).await.map_err(|_| QueryError::Crowded)?;
        let idle = self.state().idle.pop();
        let mut session = match idle {
            Some(session) => session,
            None => self.login.open().await.map_err(QueryError::Connect)?,
        };
        let started = Instant::now();
        let outcome = session.run(sql, self.zone.as_ref()).await;
        let took = started.elapsed();
        if took < QUICK {
            self.state().quick.insert(name.clone());
        } else {
            self.state().quick.remove(name);
        }
        let outcome = outcome.map_err(QueryError::from);
        if !matches!(outcome, Err(QueryError::Lost(_))) {
            self.keep(session);
        }
        // Judged by the clock, since MySQL may end a query that it cut short with a value in place of an error.
        if took >= QUERY_TIME { Err(QueryError::Slow) } else { outcome }
    }

    fn keep(&self, session: Session) {
        if session.is_worth_keeping() {
            self.state().idle.push(session);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
