//! One run of a trace under one policy. Time jumps from event to event, so quiet stretches cost nothing.

use tidegate_core::Name;

use crate::clock::{self, DAY, HOUR, Micros, NEVER};
use crate::scaler::Scaler;
use crate::timeline::Timeline;
use crate::world::World;
use crate::{Scenario, Waits};

/// Tasks that no pod takes are given up after a week, in which every schedule has had its turn.
const PATIENCE: Micros = 8 * DAY;
const TASKS_PER_PROGRESS_CALL: usize = 4_096;

/// What a replay cost and achieved, for one consumer or for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub waits: Waits,
    pub pod_hours: f64,
    /// Of a fixed fleet with as many pods as there were at the most.
    pub peak_pod_hours: f64,
    pub interrupted: u64,
    /// Of the replica count.
    pub changes: u64,
    slot_seconds: f64,
    useful_seconds: f64,
}

impl Figures {
    /// The part of the pods' slot time, from 0 to 1, that went into tasks that ended.
    pub fn utilisation(&self) -> f64 {
        if self.slot_seconds > 0.0 { self.useful_seconds / self.slot_seconds } else { 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Replay {
    pub total: Figures,
    /// A task of a shared queue is in the waits of each consumer that reads it.
    pub consumers: Vec<(Name, Figures)>,
    pub(crate) timeline: Timeline,
}

/// `progress` hears how many more tasks have arrived.
pub(crate) fn replay(scenario: &Scenario, mut scaler: impl Scaler, progress: &dyn Fn(usize)) -> Replay {
    let mut world = World::new(scenario, &scaler.initial_pods());
    let tasks = &scenario.trace.tasks;
    let longest = clock::from_seconds(tasks.iter().map(|task| task.seconds).fold(0.0, f32::max).into());
    let wind_down = wind_down(scenario);
    let mut published = 0;
    loop {
        let arrival = tasks.get(published).map_or(NEVER, |task| task.arrival);
        let (event, turn) = (world.next_event(), scaler.next_turn(&world));
        let next = arrival.min(event).min(turn);
        let patience = if world.waiting + world.running == 0 { wind_down } else { PATIENCE + longest };
        if arrival == NEVER && next > world.progressed_at + patience {
            break;
        }
        world.advance(next);
        while let Some(&task) = tasks.get(published).filter(|task| task.arrival == next) {
            world.publish(task);
            published += 1;
            if published % TASKS_PER_PROGRESS_CALL == 0 {
                progress(TASKS_PER_PROGRESS_CALL);
            }
        }
        if turn == next {
            scaler.take_turn(&mut world);
        }
    }
    progress(published % TASKS_PER_PROGRESS_CALL);
    account(scenario, world)
}

/// For how long after the last task a scale-in is waited for. Without a limit, a schedule would never let the run end.
fn wind_down(scenario: &Scenario) -> Micros {
    let windows = scenario.rules.consumers.iter().map(|rule| clock::micros(rule.down_window()));
    windows.fold(HOUR, Micros::max) + 60 * clock::SECOND
}

/// The run ends with its last task or its last scale-in. Pods that remain are charged for until then.
fn account(scenario: &Scenario, mut world: World) -> Replay {
    let end = world.deployments.iter().map(|deployment| deployment.last_exit).fold(world.progressed_at, Micros::max);
    let mut total = Figures::default();
    for queue in &mut world.queues {
        queue.ready.iter().filter(|message| !message.redelivered).for_each(|_| queue.waits.record_never_started());
        total.waits.merge(&queue.waits);
    }
    let mut consumers = Vec::new();
    for ((rule, intakes), deployment) in scenario.rules.consumers.iter().zip(&scenario.intakes).zip(&world.deployments)
    {
        let remaining = deployment.pods.iter().map(|&pod| clock::seconds((end - world.pods[pod].created_at).max(0)));
        let pod_seconds = deployment.pod_seconds + remaining.sum::<f64>();
        let mut figures = Figures {
            waits: Waits::default(),
            pod_hours: pod_seconds / 3_600.0,
            peak_pod_hours: deployment.peak_pods as f64 * clock::seconds(end) / 3_600.0,
            interrupted: deployment.interrupted,
            changes: deployment.changes,
            slot_seconds: pod_seconds * deployment.slots as f64,
            useful_seconds: deployment.useful_seconds,
        };
        intakes.iter().for_each(|intake| figures.waits.merge(&world.queues[intake.queue].waits));
        total.pod_hours += figures.pod_hours;
        total.peak_pod_hours += figures.peak_pod_hours;
        total.interrupted += figures.interrupted;
        total.changes += figures.changes;
        total.slot_seconds += figures.slot_seconds;
        total.useful_seconds += figures.useful_seconds;
        consumers.push((rule.name.clone(), figures));
    }
    Replay { total, consumers, timeline: world.timeline.finish(end) }
}
