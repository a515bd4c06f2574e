//! For [`crate::fuzz`].

use jiff::Timestamp;
use tidegate_core::worker::Report;
use tokio::time::Instant;

use super::reply::{Body, Queue, Stats, Task};
use super::tally::{Tally, Tasks};

/// Takes the input for the answer to every question at once.
pub fn reply(input: &[u8]) {
    let body = Body(input.to_vec());
    body.node();
    if let Some(stats) = body.answer::<Stats>() {
        let _ = (stats.started(), stats.slots(), stats.prefetch(), stats.pool());
    }

    let queues: Vec<Queue> = body.answer().unwrap_or_default();
    let bindings = queues.iter().map(|queue| (queue.name.clone(), queue.binding())).collect();
    let tasks = || body.answer::<Vec<Task>>().unwrap_or_default();
    let (mut tally, mut report, now) = (Tally::default(), Report::default(), Instant::now());
    let lists = Tasks { asked: now, scheduled: body.answer(), reserved: tasks(), active: tasks() };
    tally.update(lists, &bindings, now, Timestamp::UNIX_EPOCH);
    tally.add_to(&mut report, now);
    assert_eq!(report.load() == 0, tasks().is_empty());
}
