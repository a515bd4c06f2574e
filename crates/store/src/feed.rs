//! Follows a store, and yields the rules in force whenever they or their problems change.
//!
//! Three checks keep it cheap at rest. A fingerprint says whether to read at all, a hash of the rows says whether to
//! parse them, and a comparison of the result says whether to tell anyone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::rule::Context;
use tidegate_formats::draft::{Draft, Snapshot};
use tidegate_formats::problem::Problem;
use tidegate_formats::resource::Budgets;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::file::{self, Stamp};
use crate::in_cluster::{self, Objects};
use crate::own::{self, added_columns, schema};
use crate::{Error, Kind, Place, Store};

const LOCAL_INTERVAL: Duration = Duration::from_millis(250);
const SERVER_INTERVAL: Duration = Duration::from_millis(750);
/// A changed file must stay unchanged this long before it is used, since a half-written one may be valid too.
const FILE_DEBOUNCE: Duration = Duration::from_millis(500);
/// A fingerprint can miss a change: sums collide, and a SQLite view may depend on the time of day.
const READ_ANYWAY: Duration = Duration::from_secs(60);

pub struct Feed {
    updates: mpsc::Receiver<Result<Snapshot, Error>>,
    _task: AbortOnDropHandle<()>,
    may_be_partial: bool,
    objects: Option<Objects>,
}

impl Feed {
    pub(crate) fn start(store: Kind, context: Context) -> Self {
        let (sender, updates) = mpsc::channel(1);
        let may_be_partial = matches!(store, Kind::UserTable(_));
        let follower = Follower { store, context: Arc::new(context), fingerprint: None, rows_hash: None, loaded: None };
        Self {
            updates,
            _task: AbortOnDropHandle::new(tokio::spawn(follower.run(sender))),
            may_be_partial,
            objects: None,
        }
    }

    pub(crate) fn in_cluster(access: tidegate_cluster::Access, context: Context) -> Self {
        let (sender, updates) = mpsc::channel(1);
        let objects = Objects::new(context.clone(), Budgets::All);
        let task = tokio::spawn(in_cluster::follow(access, context, objects.clone(), sender));
        Self { updates, _task: AbortOnDropHandle::new(task), may_be_partial: false, objects: Some(objects) }
    }

    /// The objects that the rules come from, if they are in the cluster.
    pub fn objects(&self) -> Option<Objects> {
        self.objects.clone()
    }

    /// Whether a snapshot may show a change that is half made. A user's table is filled by their own jobs, often row by
    /// row. Commands change Tidegate's tables in one transaction, and a file is read only once it rests.
    pub fn may_be_partial(&self) -> bool {
        self.may_be_partial
    }

    /// Waits for the next change. It is safe to cancel.
    ///
    /// An error comes only while the store has never been read, and the feed goes on trying. After that, a store that
    /// fails is one more problem beside the rules that were last read, whose `Arc` from a file or database is then the same.
    pub async fn next(&mut self) -> Result<Snapshot, Error> {
        match self.updates.recv().await {
            Some(update) => update,
            None => std::future::pending().await,
        }
    }
}

struct Follower {
    store: Kind,
    context: Arc<Context>,
    /// As of the last read, and when that was.
    fingerprint: Option<(u64, Instant)>,
    rows_hash: Option<u64>,
    loaded: Option<Snapshot>,
}

impl Follower {
    async fn run(mut self, updates: mpsc::Sender<Result<Snapshot, Error>>) {
        let is_local = matches!(self.store, Kind::File(_)) || Store(Place::Polled(self.store.clone())).is_sqlite();
        let mut last_failure: Option<String> = None;
        loop {
            let update = match self.poll().await {
                Ok(PollOutcome::Same) => None,
                Ok(PollOutcome::Read { changed }) => {
                    let recovered = last_failure.take().is_some();
                    if changed || recovered { self.loaded.clone().map(Ok) } else { None }
                }
                Err(error) => {
                    let failure = Some(error.to_string());
                    let is_new = failure != last_failure;
                    last_failure = failure;
                    is_new.then(|| self.last_snapshot_with(error))
                }
            };
            if let Some(update) = update
                && updates.send(update).await.is_err()
            {
                return;
            }
            sleep(if is_local { LOCAL_INTERVAL } else { SERVER_INTERVAL }).await;
        }
    }

    fn last_snapshot_with(&self, error: Error) -> Result<Snapshot, Error> {
        let Some(mut snapshot) = self.loaded.clone() else { return Err(error) };
        snapshot.problems.insert(0, Problem::error(format!("{error} (the rules that were last read stay in force)")));
        Ok(snapshot)
    }

    async fn poll(&mut self) -> Result<PollOutcome, Error> {
        // Taken, so that after a failure the next poll reads again whatever the fingerprint says.
        let last = self.fingerprint.take();
        if let (Kind::Own(database), None) = (&self.store, &self.loaded) {
            schema::migrate(&mut database.session_creating().await?).await?;
            // Without a column no rule has its key. Whoever first stores one tries again, and is told what is wrong.
            _ = added_columns::add(database).await;
        }
        let fingerprint = self.take_fingerprint().await?;
        let is_file = matches!(self.store, Kind::File(_));
        if last.is_some_and(|(seen, when)| seen == fingerprint && (is_file || when.elapsed() < READ_ANYWAY)) {
            self.fingerprint = last;
            return Ok(PollOutcome::Same);
        }
        let outcome = match self.store.clone() {
            Kind::File(path) => {
                if self.loaded.is_some() {
                    sleep(FILE_DEBOUNCE).await;
                }
                let judged = self.judge(move || file::read(&path)).await;
                if self.take_fingerprint().await? != fingerprint {
                    return Ok(PollOutcome::Same);
                }
                // A file that is wrong stays wrong until it changes, but one that could not be read may be next time.
                if !judged.as_ref().is_err_and(file::is_system_failure) {
                    self.fingerprint = Some((fingerprint, Instant::now()));
                }
                self.adopt(judged?)
            }
            Kind::Own(database) => self.adopt_rows(own::read(&database).await?, |rows| Ok(rows.draft())).await?,
            Kind::UserTable(table) => self.adopt_rows(table.read().await?, |rows| rows.draft()).await?,
        };
        self.fingerprint = Some((fingerprint, Instant::now()));
        Ok(outcome)
    }

    async fn take_fingerprint(&self) -> Result<u64, Error> {
        Ok(match &self.store {
            Kind::File(path) => hash(&Stamp::of(path).await.map_err(|cause| file::unreadable(path, cause))?),
            Kind::Own(database) => hash(&own::fingerprint(database).await?),
            Kind::UserTable(table) => hash(&table.fingerprint().await?),
        })
    }

    async fn adopt_rows<R: Hash + Send + 'static>(
        &mut self,
        rows: R,
        draft: fn(R) -> Result<Draft, Error>,
    ) -> Result<PollOutcome, Error> {
        let rows_hash = Some(hash(&rows));
        if rows_hash == self.rows_hash {
            return Ok(PollOutcome::Read { changed: false });
        }
        let snapshot = self.judge(move || draft(rows)).await?;
        self.rows_hash = rows_hash;
        Ok(self.adopt(snapshot))
    }

    /// On another thread, since thousands of rules would hold up the controller's.
    async fn judge(&self, draft: impl FnOnce() -> Result<Draft, Error> + Send + 'static) -> Result<Snapshot, Error> {
        let before = self.loaded.as_ref().map(|snapshot| snapshot.rules.clone()).unwrap_or_default();
        let context = self.context.clone();
        let judged = spawn_blocking(move || {
            let mut snapshot = draft()?.settle(&context, &before);
            if snapshot.rules == before {
                snapshot.rules = before;
            }
            Ok(snapshot)
        });
        judged.await.unwrap_or_else(|error| Err(Error::Interrupted(error.to_string())))
    }

    fn adopt(&mut self, snapshot: Snapshot) -> PollOutcome {
        let same = |old: &Snapshot| Arc::ptr_eq(&old.rules, &snapshot.rules) && old.problems == snapshot.problems;
        let changed = !self.loaded.as_ref().is_some_and(same);
        self.loaded = Some(snapshot);
        PollOutcome::Read { changed }
    }
}

enum PollOutcome {
    /// Nothing new was read, so whatever was last said still holds.
    Same,
    Read {
        changed: bool,
    },
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
