//! The tasks to replay, in order of arrival, at 16 bytes each.

mod example;
mod file;
mod fortnight;

use std::collections::HashMap;

use tidegate_core::{Name, RuleSet};

pub use self::file::TraceError;
pub use self::fortnight::Fortnight;
use crate::clock::{self, Micros};

/// Arrivals below this many seconds (31 years) are offsets, not Unix times.
const UNIX_TIMES_FROM: Micros = 1_000_000_000 * clock::SECOND;
/// Offsets count from a Monday's midnight in UTC, which matters to schedules: 2024-01-01.
const A_MONDAY: Micros = 1_704_067_200 * clock::SECOND;

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub(crate) tasks: Vec<Task>,
    pub(crate) queues: Vec<TracedQueue>,
    /// The Unix time of the first arrival.
    pub(crate) origin: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Task {
    pub arrival: Micros,
    pub seconds: f32,
    pub queue: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TracedQueue {
    pub name: Name,
    pub first_line: u64,
}

impl Trace {
    /// From `(arrival, duration, queue)`, in seconds and in any order.
    pub fn from_tasks<'a>(tasks: impl IntoIterator<Item = (f64, f64, &'a str)>) -> Self {
        let mut builder = Builder::default();
        for (line, (arrival, seconds, queue)) in (1..).zip(tasks) {
            builder.push(clock::from_seconds(arrival), seconds, queue, line);
        }
        builder.finish()
    }

    /// Without the tasks of the queues that no rule names.
    #[must_use]
    pub fn within(self, rules: &RuleSet) -> Self {
        let entries: Vec<_> =
            rules.consumers.iter().flat_map(|rule| &rule.queues).map(|entry| entry.selects()).collect();
        let is_named: Vec<_> =
            self.queues.iter().map(|queue| entries.iter().any(|selects| selects(&queue.name))).collect();
        let mut builder = Builder::default();
        for task in self.tasks.iter().filter(|task| is_named[task.queue as usize]) {
            let queue = &self.queues[task.queue as usize];
            builder.push(self.origin + task.arrival, task.seconds.into(), &queue.name, queue.first_line);
        }
        builder.finish()
    }

    pub fn tasks(&self) -> usize {
        self.tasks.len()
    }

    /// The tasks' durations, added up.
    pub fn work_hours(&self) -> f64 {
        self.tasks.iter().map(|task| f64::from(task.seconds)).sum::<f64>() / 3_600.0
    }

    /// From the first arrival to the last.
    pub fn span_hours(&self) -> f64 {
        self.tasks.last().map_or(0.0, |task| clock::seconds(task.arrival) / 3_600.0)
    }
}

#[derive(Default)]
struct Builder {
    tasks: Vec<Task>,
    queues: Vec<TracedQueue>,
    indexes: HashMap<Name, u32>,
}

impl Builder {
    fn push(&mut self, arrival: Micros, seconds: f64, queue: &str, line: u64) {
        let queue = self.indexes.get(queue).copied().unwrap_or_else(|| {
            let (name, index) = (Name::from(queue), self.queues.len() as u32);
            self.indexes.insert(name.clone(), index);
            self.queues.push(TracedQueue { name, first_line: line });
            index
        });
        self.tasks.push(Task { arrival, seconds: seconds as f32, queue });
    }

    fn finish(mut self) -> Trace {
        // Stable, so that tasks of one instant keep the file's order. The check spares an ordered trace the sort's buffer.
        if !self.tasks.is_sorted_by_key(|task| task.arrival) {
            self.tasks.sort_by_key(|task| task.arrival);
        }
        let first = self.tasks.first().map_or(0, |task| task.arrival);
        self.tasks.iter_mut().for_each(|task| task.arrival -= first);
        let origin = if first < UNIX_TIMES_FROM { A_MONDAY + first } else { first };
        Trace { tasks: self.tasks, queues: self.queues, origin }
    }
}
