//! An HPA for each consumer, alone or under KEDA.
//!
//! Both read ready plus unacknowledged messages, and the reading is never stale. KEDA adds only the way to zero and
//! back: it polls the queues, wakes the workload when they hold work, and empties it after a cooldown.

use std::time::Duration;

use tidegate_core::Rule;
use tidegate_core::rule::{Combine, Count};

use super::Scaler;
use super::hpa::{Behavior, DEFAULT_DOWN_WINDOW, Hpa, SYNC_PERIOD};
use crate::Scenario;
use crate::clock::{self, Micros, NEVER, SECOND};
use crate::world::World;

const KEDA_DEFAULT_POLL: Micros = 30 * SECOND;
const KEDA_FASTEST_POLL: Micros = SECOND;

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub keda: bool,
    /// No limit on growth, and KEDA's shortest polling interval.
    pub tuned: bool,
}

pub(crate) struct Peer {
    consumers: Vec<Consumer>,
    sync_period: Micros,
    /// KEDA's polling interval.
    poll_period: Option<Micros>,
    /// Syncs and polls are skipped while they could change nothing. These are the next that must run.
    sync_at: Micros,
    poll_at: Micros,
    changed_since_sync: bool,
    changed_since_poll: bool,
}

struct Consumer {
    hpa: Hpa,
    min: u32,
    min_awake: u32,
    max: u32,
    combine: Combine,
    triggers: Vec<Trigger>,
    activate_above: f64,
    cooldown: Micros,
    /// The last poll that found work, or `NEVER` while polls find it.
    active_until: Micros,
}

struct Trigger {
    /// Each with this consumer's share of it.
    queues: Vec<(usize, f64)>,
    threshold: f64,
    count: Count,
}

impl Peer {
    pub fn new(scenario: &Scenario, rules: &[Rule], kind: Kind) -> Self {
        let mut shares = vec![0.0; scenario.queues.len()];
        for (rule, intakes) in rules.iter().zip(&scenario.intakes) {
            intakes.iter().for_each(|intake| shares[intake.queue] += rule.queues[intake.entry].share);
        }
        let consumers = rules.iter().zip(&scenario.intakes).map(|(rule, intakes)| {
            let one_task_per_slot = f64::from(scenario.conditions.concurrency.of(rule));
            let triggers = rule.queues.iter().enumerate().map(|(entry, listed)| Trigger {
                queues: (intakes.iter().filter(|intake| intake.entry == entry))
                    .map(|intake| (intake.queue, listed.share / shares[intake.queue]))
                    .collect(),
                threshold: listed.threshold.unwrap_or(one_task_per_slot),
                count: listed.count,
            });
            let min_awake = rule.min.max(rule.active.map_or(1, |active| active.min));
            let window = rule.scale_down.window.unwrap_or(DEFAULT_DOWN_WINDOW);
            Consumer {
                hpa: Hpa::new(min_awake, rule.max, behavior(rule, kind)),
                min: if kind.keda { rule.min } else { min_awake.min(rule.max) },
                min_awake,
                max: rule.max,
                combine: rule.combine,
                triggers: triggers.collect(),
                activate_above: rule.activate_above,
                cooldown: clock::micros(rule.active.map_or(window, |active| active.cooldown.max(window))),
                active_until: 0,
            }
        });
        Self {
            consumers: consumers.collect(),
            sync_period: clock::micros(SYNC_PERIOD),
            poll_period: kind.keda.then_some(if kind.tuned { KEDA_FASTEST_POLL } else { KEDA_DEFAULT_POLL }),
            sync_at: 0,
            poll_at: if kind.keda { 0 } else { NEVER },
            changed_since_sync: false,
            changed_since_poll: false,
        }
    }

    fn poll(&mut self, world: &mut World, period: Micros) {
        self.poll_at = NEVER;
        for (index, consumer) in self.consumers.iter_mut().enumerate().filter(|(_, consumer)| consumer.min == 0) {
            let replicas = world.deployments[index].replicas;
            if consumer.triggers.iter().any(|trigger| trigger.work(world) > consumer.activate_above) {
                consumer.active_until = NEVER;
                if replicas == 0 {
                    world.scale(index, consumer.max.min(consumer.min_awake));
                    self.changed_since_sync = true;
                }
            } else if replicas > 0 {
                consumer.active_until = consumer.active_until.min(world.now - period);
                if world.now - consumer.active_until >= consumer.cooldown {
                    world.scale(index, 0);
                } else {
                    self.poll_at = world.now + period;
                }
            }
        }
    }

    fn sync(&mut self, world: &mut World) {
        self.sync_at = NEVER;
        for (index, consumer) in self.consumers.iter_mut().enumerate() {
            let current = world.deployments[index].replicas;
            if current == 0 {
                continue;
            }
            let loads = consumer.triggers.iter().map(|trigger| trigger.work(world) / trigger.threshold);
            let load = match consumer.combine {
                Combine::Sum => loads.sum(),
                Combine::Max => loads.fold(0.0, f64::max),
            };
            let desired = consumer.hpa.sync(clock::duration(world.now), current, load);
            world.scale(index, desired);
            if desired != current || !consumer.hpa.is_settled(current, load) {
                self.sync_at = world.now + self.sync_period;
            }
        }
    }

    /// Tells the autoscalers of the syncs that were skipped before this turn.
    fn catch_up(&mut self, world: &World) {
        let last_beat = clock::duration((world.now - 1) / self.sync_period * self.sync_period);
        let running = self.consumers.iter_mut().zip(&world.deployments).filter(|(_, pods)| pods.replicas > 0);
        running.for_each(|(consumer, _)| consumer.hpa.repeat_last_proposal(last_beat));
    }
}

impl Scaler for Peer {
    fn initial_pods(&self) -> Vec<u32> {
        self.consumers.iter().map(|consumer| consumer.min).collect()
    }

    fn next_turn(&self, world: &World) -> Micros {
        let changed = !world.changed_queues.is_empty();
        let beat = |period, wanted: bool| if wanted { clock::next_beat(world.now, period) } else { NEVER };
        let poll = self.poll_period.map_or(NEVER, |period| beat(period, changed || self.changed_since_poll));
        beat(self.sync_period, changed || self.changed_since_sync).min(poll).min(self.sync_at).min(self.poll_at)
    }

    fn take_turn(&mut self, world: &mut World) {
        while world.changed_queues.pop().is_some() {
            self.changed_since_sync = true;
            self.changed_since_poll = true;
        }
        if self.sync_at == NEVER {
            self.catch_up(world);
        }
        if let Some(period) = self.poll_period.filter(|period| world.now % period == 0) {
            self.changed_since_poll = false;
            self.poll(world, period);
        }
        if world.now % self.sync_period == 0 {
            self.changed_since_sync = false;
            self.sync(world);
        } else if self.changed_since_sync {
            self.sync_at = clock::next_beat(world.now, self.sync_period);
        }
    }
}

impl Trigger {
    fn work(&self, world: &World) -> f64 {
        let work = |&(queue, share): &(usize, f64)| {
            let queue = &world.queues[queue];
            share * (queue.ready.len() + if self.count == Count::All { queue.unacknowledged } else { 0 }) as f64
        };
        self.queues.iter().map(work).sum()
    }
}

/// The rule's windows and steps, where it gives them. What it leaves out is at the peer's own default.
fn behavior(rule: &Rule, kind: Kind) -> Option<Behavior> {
    let (up, down) = (rule.scale_up, rule.scale_down);
    let given = up.window.is_some() || down.window.is_some() || up.step.is_some() || down.step.is_some();
    (given || kind.tuned).then(|| Behavior {
        up_window: up.window.unwrap_or(Duration::ZERO),
        down_window: down.window.unwrap_or(DEFAULT_DOWN_WINDOW),
        up_step: up.step.or(kind.tuned.then_some(u32::MAX)),
        down_step: down.step,
    })
}
