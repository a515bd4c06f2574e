//! Running totals of the tasks in flight, so that a sweep need not look at each.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tidegate_core::Name;

#[derive(Default)]
pub(super) struct Task {
    /// A message that an exchange copied to several queues has one tag. It is counted for each.
    pub queues: Arc<[Name]>,
    pub due: Option<Timestamp>,
}

#[derive(Clone, Copy, Default)]
pub(in crate::redis) struct Held {
    pub in_flight: u64,
    pub deferred: u64,
}

#[derive(Default)]
pub(super) struct Tally(HashMap<Name, Queue>);

#[derive(Default)]
struct Queue {
    held: Held,
    /// How many of the deferred tasks are due at each time.
    schedule: BTreeMap<Timestamp, u64>,
}

impl Tally {
    pub fn add(&mut self, task: &Task) {
        for name in task.queues.iter() {
            let queue = self.0.entry(name.clone()).or_default();
            if let Some(due) = task.due {
                *queue.schedule.entry(due).or_default() += 1;
                queue.held.deferred += 1;
            } else {
                queue.held.in_flight += 1;
            }
        }
    }

    pub fn remove(&mut self, task: &Task) {
        for name in task.queues.iter() {
            let Some(queue) = self.0.get_mut(name) else { continue };
            if let Some(due) = task.due
                && let Some(count) = queue.schedule.remove(&due)
            {
                if count > 1 {
                    queue.schedule.insert(due, count - 1);
                }
                queue.held.deferred -= 1;
            } else {
                queue.held.in_flight -= 1;
            }
        }
    }

    /// The queues that have tasks. Those that have fallen due are work from now on.
    pub fn advance_to(&mut self, now: Timestamp) -> HashMap<Name, Held> {
        self.0.retain(|_, queue| queue.held.in_flight + queue.held.deferred > 0);
        for queue in self.0.values_mut() {
            while let Some(next) = queue.schedule.first_entry().filter(|next| *next.key() <= now) {
                let count = next.remove();
                queue.held.deferred -= count;
                queue.held.in_flight += count;
            }
        }
        self.0.iter().map(|(name, queue)| (name.clone(), queue.held)).collect()
    }
}
