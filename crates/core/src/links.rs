//! Where each consumer's readings are: positions, so that a pass looks nothing up by name.

use crate::Name;

/// One real queue, however many rules and patterns name it. With tenants, each has its own.
#[derive(Debug)]
pub struct Queue {
    pub name: Name,
    pub group: Option<Name>,
    pub gauge: usize,
    /// Its place among the gauge's matches, if a pattern found it.
    pub position: Option<usize>,
    /// In the order of the consumers.
    pub listings: Vec<Listing>,
    /// Every rule that lists it says `count: ready`.
    pub counts_ready_only: bool,
    pub at_workers: AtWorkers,
}

impl Queue {
    pub fn is_shared(&self) -> bool {
        self.listings.len() > 1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Listing {
    pub consumer: usize,
    /// The entry of the rule's `queues` that applies.
    pub entry: usize,
}

/// What workers said of a queue's messages. Counted anew in each pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct AtWorkers {
    pub load: f64,
    pub deferred: f64,
    /// The tasks of detached pods. They end where they are, and need no other pod.
    pub detached: f64,
    /// Waiting messages that are the deferred tasks of a removed pod.
    pub returning: f64,
    /// Some pod that consumes it was not heard.
    pub partial: bool,
}

/// Where one consumer's inputs are.
#[derive(Debug, Default)]
pub struct Links {
    /// The gauge of each entry of `queues`, of each metric that has one, and of each brake.
    pub queue_gauges: Vec<usize>,
    pub metric_gauges: Vec<Option<usize>>,
    pub brake_gauges: Vec<usize>,
    /// Each real queue once, with the entry that applies to it.
    pub queues: Vec<(usize, usize)>,
    /// The same queues in the order of their names. Empty if there is only one, which has all the tasks.
    pub by_name: Vec<usize>,
}

impl Links {
    /// The queue that a worker means. A pattern can match thousands, and every pod names some in every pass.
    pub fn queue_named(&self, name: &Name, queues: &[Queue]) -> Option<usize> {
        let first = self.by_name.partition_point(|&queue| queues[queue].name < *name);
        self.by_name.get(first).copied().filter(|&queue| queues[queue].name == *name)
    }
}
