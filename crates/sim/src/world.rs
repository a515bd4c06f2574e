//! The broker and the cluster that every policy acts on.
//!
//! Queues are first in, first out. A worker takes a task only when it has a free slot, and acknowledges it when it
//! ends, so the task of a killed worker goes back to the head of its queue and begins again.

mod pods;
mod tasks;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::clock::{self, Micros, NEVER};
use crate::timeline::Timeline;
use crate::{Scenario, Waits};

pub(crate) struct World {
    pub now: Micros,
    pub queues: Vec<Queue>,
    /// One for each of the scenario's consumers.
    pub deployments: Vec<Deployment>,
    /// Places are used again once their pod has gone.
    pub pods: Vec<Pod>,
    /// The queues and deployments that have changed since a policy last looked.
    pub changed_queues: Changes,
    pub changed_deployments: Changes,
    pub waiting: usize,
    pub running: usize,
    /// When a task last arrived or ended.
    pub progressed_at: Micros,
    pub timeline: Timeline,
    vacant: Vec<usize>,
    events: BinaryHeap<Reverse<Event>>,
    serials: u64,
    grace: Micros,
    shutdown: Micros,
}

#[derive(Default)]
pub(crate) struct Queue {
    pub ready: VecDeque<Message>,
    pub unacknowledged: usize,
    pub acknowledged: u64,
    pub waits: Waits,
    /// The deployments that take from it, and whether it is in their `backlogged`.
    takers: Vec<(usize, bool)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Message {
    arrival: Micros,
    seconds: f32,
    pub redelivered: bool,
}

#[derive(Default)]
pub(crate) struct Deployment {
    pub replicas: u32,
    /// Oldest first, with those that are terminating.
    pub pods: Vec<usize>,
    pub slots: usize,
    /// Slot-seconds spent on tasks that ended.
    pub useful_seconds: f64,
    /// Of the pods that have gone.
    pub pod_seconds: f64,
    pub interrupted: u64,
    pub changes: u64,
    pub peak_pods: usize,
    pub last_exit: Micros,
    startup: Micros,
    /// Pods that would take a task, in the broker's round-robin order.
    open: VecDeque<usize>,
    /// Queues that had a backlog when last seen, in the turn that the workers serve them.
    backlogged: VecDeque<usize>,
}

#[derive(Default)]
pub(crate) struct Pod {
    pub serial: u64,
    pub phase: Phase,
    pub fenced: bool,
    /// It has the lowest deletion cost.
    pub leaving: bool,
    pub runs: Vec<Run>,
    pub started_tasks: u64,
    pub created_at: Micros,
    pub deployment: usize,
    /// Its position in the broker's round-robin order: the serial at which it last joined `Deployment::open`.
    opened: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    Ready,
    Terminating,
    #[default]
    Gone,
}

#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub queue: usize,
    pub started_at: Micros,
    message: Message,
    serial: u64,
}

/// The serial is the run's or the pod's. It orders the events of one instant, and exposes one whose subject has gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    at: Micros,
    serial: u64,
    pod: u32,
    kind: EventKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EventKind {
    TaskEnds,
    PodIsReady,
    PodExits,
}

/// A set of indexes that costs nothing for those that are not in it.
pub(crate) struct Changes {
    listed: Vec<bool>,
    indexes: Vec<usize>,
}

impl Changes {
    pub fn all(count: usize) -> Self {
        Self { listed: vec![true; count], indexes: (0..count).collect() }
    }

    pub fn insert(&mut self, index: usize) {
        if !self.listed[index] {
            self.listed[index] = true;
            self.indexes.push(index);
        }
    }

    pub fn pop(&mut self) -> Option<usize> {
        self.indexes.pop().inspect(|&index| self.listed[index] = false)
    }

    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty()
    }
}

impl World {
    /// With this many pods of each consumer ready for the first task.
    pub fn new(scenario: &Scenario, initial_pods: &[u32]) -> Self {
        let conditions = &scenario.conditions;
        let mut queues: Vec<_> = scenario.queues.iter().map(|_| Queue::default()).collect();
        for (deployment, intakes) in scenario.intakes.iter().enumerate() {
            intakes.iter().for_each(|intake| queues[intake.queue].takers.push((deployment, false)));
        }
        let mut world = Self {
            now: 0,
            changed_queues: Changes::all(queues.len()),
            changed_deployments: Changes::all(initial_pods.len()),
            queues,
            deployments: initial_pods.iter().map(|_| Deployment::default()).collect(),
            pods: Vec::new(),
            waiting: 0,
            running: 0,
            progressed_at: 0,
            timeline: Timeline::new(),
            vacant: Vec::new(),
            events: BinaryHeap::new(),
            serials: 0,
            grace: clock::micros(conditions.grace),
            shutdown: clock::micros(conditions.shutdown),
        };
        for (index, rule) in scenario.rules.consumers.iter().enumerate() {
            world.deployments[index].slots = conditions.concurrency.of(rule).max(1) as usize;
            world.scale(index, initial_pods[index]);
            world.deployments[index].changes = 0;
            world.deployments[index].startup = clock::micros(conditions.startup.of(rule));
        }
        world
    }

    pub fn next_event(&self) -> Micros {
        self.events.peek().map_or(NEVER, |event| event.0.at)
    }

    /// Lets time pass, no further than the next event, and handles the events that are then due.
    pub fn advance(&mut self, now: Micros) {
        self.timeline.extend(now, self.pods.len() - self.vacant.len(), self.waiting);
        self.now = now;
        while self.next_event() <= now
            && let Some(Reverse(event)) = self.events.pop()
        {
            let index = event.pod as usize;
            let (same_pod, phase) = (self.pods[index].serial == event.serial, self.pods[index].phase);
            match event.kind {
                EventKind::TaskEnds => self.end_task(index, event.serial),
                EventKind::PodIsReady if same_pod && phase == Phase::Starting => self.make_ready(index),
                EventKind::PodExits if same_pod && phase == Phase::Terminating => self.remove_pod(index),
                EventKind::PodIsReady | EventKind::PodExits => {}
            }
        }
    }

    fn schedule(&mut self, after: Micros, kind: EventKind, pod: usize, serial: u64) {
        self.events.push(Reverse(Event { at: self.now + after, serial, pod: pod as u32, kind }));
    }

    fn next_serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }
}
