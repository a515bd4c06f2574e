//! What counts as work: ready + max(unacknowledged, what the workers say they run or hold), without tasks due later
//! and those of detached pods.

use super::estimate::Flow;
use super::workers::WorkerTotals;
use crate::Name;
use crate::links::Queue;
use crate::reading::{Depth, InFlight, Partitions};
use crate::reason::KeepOne;

/// One consumer's queues, added up.
#[derive(Debug, Default)]
pub struct Tally {
    pub work: f64,
    /// The part of `work` that no worker has taken.
    pub waiting: f64,
    /// Work over thresholds, not yet rounded.
    pub pods: f64,
    /// The same, of the queues with `kind: level` alone.
    pub level: f64,
    pub queues_read: u32,
    /// The queue that asks for most, and how much.
    pub heaviest: Option<(Name, f64)>,
    /// The part of `work` that the source shows as taken, and that no worker has reported yet.
    pub unconfirmed: f64,
    /// The pods that partitions can feed, if every queue has partitions.
    pub partitions: Option<Partitions>,
    /// Some reading is unknown.
    pub has_unknown: bool,
    /// Some reading is only a lower bound.
    pub partial: bool,
    /// A queue whose zero is too young to be believed.
    pub unsettled: Option<Name>,
    /// Some queue does not show the messages that are being worked on apart from those that wait.
    pub hides_running: bool,
    pub shares_a_queue: bool,
    /// The totals of finished tasks, of the queues that have one.
    pub finished: Option<f64>,
    pub keep_one: Option<KeepOne>,
    pub workers: WorkerTotals,
    pub flow: Flow,
}

/// One queue's work.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub total: f64,
    pub waiting: f64,
    pub unconfirmed: f64,
    /// Neither the source nor the workers show all that is being worked on.
    pub partial: bool,
}

pub fn of(queue: &Queue, depth: &Depth) -> Work {
    let (ready, workers) = ((depth.ready - queue.at_workers.returning).max(0.0), queue.at_workers);
    let (total, partial) = match depth.in_flight {
        _ if queue.counts_ready_only => (ready, false),
        InFlight::Counted(in_flight) => {
            (ready + (in_flight - workers.deferred - workers.detached).max(workers.load), false)
        }
        InFlight::Included => {
            let waiting = (ready - workers.load - workers.detached).max(0.0);
            // Lag is in messages. A query's value is in a unit of its own, which tasks cannot be compared with.
            let is_lag = depth.partitions.is_some();
            let total = if is_lag { (ready - workers.detached).max(workers.load) } else { ready };
            return Work { total, waiting, unconfirmed: 0.0, partial: false };
        }
        InFlight::LastSeen(in_flight) if workers.partial => {
            (ready + (f64::from(in_flight) - workers.deferred - workers.detached).max(workers.load), true)
        }
        InFlight::Unseen | InFlight::LastSeen(_) => (ready + workers.load, workers.partial),
    };
    let unconfirmed = if depth.deferred.is_none() { (total - ready - workers.load).max(0.0) } else { 0.0 };
    Work { total, waiting: ready, unconfirmed, partial }
}

/// Where the source cannot tell deferred tasks from running ones, takes those that workers report off its counts:
/// from each of the consumer's queues, as many as it has in flight that no worker is running.
pub fn book_deferred(queue: &mut Queue, depth: &Depth, unbooked: &mut f64) {
    if let (InFlight::Counted(in_flight), None) = (depth.in_flight, depth.deferred) {
        let workers = queue.at_workers;
        let booked = (in_flight - workers.load - workers.detached - workers.deferred).clamp(0.0, *unbooked);
        queue.at_workers.deferred += booked;
        *unbooked -= booked;
    }
    *unbooked = (*unbooked - depth.deferred.unwrap_or(0.0)).max(0.0);
}

/// Takes the tasks that are between a removed pod and another off the waiting messages.
pub fn book_returning(queue: &mut Queue, depth: &Depth, unbooked: &mut f64) {
    if let InFlight::Counted(_) = depth.in_flight {
        let booked = (depth.ready - queue.at_workers.returning).clamp(0.0, *unbooked);
        queue.at_workers.returning += booked;
        *unbooked -= booked;
    }
}
