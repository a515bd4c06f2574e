//! Keeps what the consumers learn in an [`Archive`], and brings it back at the start of each term.
//!
//! Consumers are hashed to a fixed number of parts, so that one change rewrites little. A part is never written before
//! it has been read, and what cannot be understood is copied aside first.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tidegate_core::ConsumerId;
use tidegate_core::learned::Urgency;
use tidegate_formats::learned::{self, Unpacked};
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::Shared;
use crate::ports::{ARCHIVE_PARTS, Archive, Failure, Term};

const ROUND: Duration = Duration::from_secs(1);
/// The least time between two writes of a part, unless it is urgent. A leader that is killed loses this much of its report.
const SAVE_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// etcd keeps every version for five minutes, and this adds at most 6 MB to it.
const BYTES_PER_SECOND: f64 = 20_000.0;
const REQUESTS_AT_ONCE: usize = 8;

/// Runs beside the loop for one term.
pub struct Keeper {
    task: AbortOnDropHandle<()>,
    stop: CancellationToken,
}

impl Keeper {
    /// Without a `term` it only reads, as for a dry run.
    pub fn start(archive: Arc<dyn Archive>, shared: Arc<Shared>, term: Option<Term>) -> Self {
        let stop = CancellationToken::new();
        let task = tokio::spawn(KeeperTask { archive, shared, term, blocking_job: Mutex::default() }.run(stop.clone()));
        Self { task: AbortOnDropHandle::new(task), stop }
    }

    /// Saves all that is unsaved.
    pub async fn finish(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

struct KeeperTask {
    archive: Arc<dyn Archive>,
    shared: Arc<Shared>,
    term: Option<Term>,
    /// Held while a job runs on a blocking thread.
    blocking_job: Mutex<()>,
}

#[derive(Clone, Copy)]
struct Part {
    number: usize,
    is_read: bool,
    unsaved: Option<Urgency>,
    /// The earliest time for its next request.
    not_before: Instant,
    /// The earliest time to save a change that is not urgent.
    routine_at: Instant,
}

impl Part {
    fn save_at(&self) -> Option<Instant> {
        if !self.is_read {
            return None;
        }
        match self.unsaved? {
            Urgency::Soon => Some(self.not_before),
            Urgency::InTime => Some(self.not_before.max(self.routine_at)),
        }
    }
}

impl KeeperTask {
    async fn run(self, stop: CancellationToken) {
        let now = Instant::now();
        let unread = |number| Part { number, is_read: false, unsaved: None, not_before: now, routine_at: now };
        let mut parts: Vec<_> = (0..ARCHIVE_PARTS).map(unread).collect();
        self.read_due(&mut parts).await;
        self.shared.lock().archive.is_loading = false;
        let mut pause = ROUND;
        while stop.run_until_cancelled(sleep(pause)).await.is_some() {
            self.read_due(&mut parts).await;
            self.note_unsaved(&mut parts);
            let (round_ends, mut bytes) = (Instant::now() + ROUND, 0);
            while (bytes as f64) < BYTES_PER_SECOND
                && Instant::now() < round_ends
                && let Some(part) = most_overdue(&mut parts)
            {
                bytes += self.save(part).await;
            }
            pause = ROUND.max(Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND));
        }
        self.note_unsaved(&mut parts);
        let unsaved = parts.iter_mut().filter(|part| part.save_at().is_some());
        stream::iter(unsaved).for_each_concurrent(REQUESTS_AT_ONCE, async |part| _ = self.save(part).await).await;
    }

    fn note_unsaved(&self, parts: &mut [Part]) {
        if self.term.is_some() {
            for (id, urgency) in self.shared.lock().fleet.take_unsaved() {
                let unsaved = &mut parts[part_of(id)].unsaved;
                *unsaved = Some(urgency).max(*unsaved);
            }
        }
    }

    async fn read_due(&self, parts: &mut [Part]) {
        let due = parts.iter_mut().filter(|part| !part.is_read && part.not_before <= Instant::now());
        stream::iter(due).for_each_concurrent(REQUESTS_AT_ONCE, |part| self.read(part)).await;
    }

    async fn read(&self, part: &mut Part) {
        let outcome = self.load(part.number).await;
        part.is_read = outcome.is_ok();
        self.note_outcome(part, "read", outcome);
    }

    async fn load(&self, number: usize) -> Result<(), Failure> {
        let Some(bytes) = self.archive.read(number).await? else { return Ok(()) };
        let (unpacked, bytes) = self.off_the_loop(move || (learned::unpack(&bytes), bytes)).await?;
        let flaw = match &unpacked {
            Ok(Unpacked { corrupt: 0, .. }) => None,
            Ok(Unpacked { corrupt, .. }) => Some(format!("{corrupt} of its entries are corrupt")),
            Err(error) => Some(error.to_string()),
        };
        if let Some(flaw) = flaw {
            if self.may_write() {
                self.archive.set_aside(number, bytes).await?;
            }
            let name = self.archive.name(number);
            self.note(number, format!("the learned state in {name} is set aside, and is being learned anew: {flaw}"));
        }
        let fleet = &mut self.shared.lock().fleet;
        for (id, learned) in unpacked.unwrap_or_default().consumers {
            if part_of(&id) == number {
                fleet.restore(id, learned);
            }
        }
        Ok(())
    }

    /// Returns the bytes that it wrote.
    async fn save(&self, part: &mut Part) -> usize {
        let outcome = self.store(part.number).await;
        let bytes = outcome.as_ref().map_or(0, |bytes| *bytes);
        if outcome.is_ok() {
            part.unsaved = None;
            part.not_before = Instant::now();
            part.routine_at = Instant::now() + SAVE_EVERY;
        }
        self.note_outcome(part, "save", outcome.map(drop));
        bytes
    }

    async fn store(&self, number: usize) -> Result<usize, Failure> {
        let consumers = self.shared.lock().fleet.learned(|id| part_of(id) == number);
        let packed = self.off_the_loop(move || learned::pack(consumers)).await??;
        if packed.is_shortened {
            self.note(
                number,
                format!("{} is full, so its consumers' older history is not saved", self.archive.name(number)),
            );
        }
        let bytes = packed.bytes.len();
        if self.may_write() {
            self.archive.write(number, packed.bytes).await?;
        }
        Ok(bytes)
    }

    /// One job at a time, since each further thread would keep half a megabyte in an allocator arena of its own.
    async fn off_the_loop<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
        let _turn = self.blocking_job.lock().await;
        spawn_blocking(job).await
    }

    fn may_write(&self) -> bool {
        self.term.as_ref().is_some_and(Term::is_current)
    }

    fn note(&self, number: usize, note: String) {
        let notes = &mut self.shared.lock().archive.notes;
        if notes.get(&number) != Some(&note) {
            tracing::warn!("{note}");
            notes.insert(number, note);
        }
    }

    fn note_outcome(&self, part: &mut Part, verb: &str, outcome: Result<(), Failure>) {
        let failures = &mut self.shared.lock().archive.failures;
        let Err(error) = outcome else {
            failures.remove(&part.number);
            return;
        };
        part.not_before = Instant::now() + RETRY_AFTER;
        let name = self.archive.name(part.number);
        let failure = format!("cannot {verb} the learned state in {name}, which a restart would then lose: {error}");
        if failures.is_empty() {
            tracing::warn!("{failure}");
        }
        failures.insert(part.number, failure);
    }
}

fn most_overdue(parts: &mut [Part]) -> Option<&mut Part> {
    let now = Instant::now();
    parts.iter_mut().filter(|part| part.save_at().is_some_and(|at| at <= now)).min_by_key(|part| part.save_at())
}

/// Stored state depends on this, so it must never change.
fn part_of(id: &ConsumerId) -> usize {
    let mut digest = crc16::State::<crc16::XMODEM>::new();
    [&*id.namespace, "/", &*id.name].iter().for_each(|text| digest.update(text.as_bytes()));
    usize::from(digest.get()) % ARCHIVE_PARTS
}
