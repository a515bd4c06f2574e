//! The controller's own `Fleet`, with the simulated world in place of its sources, cluster and workers.
//!
//! It gets only what the real ones would give it, through the same inputs. Writes and calls succeed at once.

mod cluster;
mod source;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;

use tidegate_core::action::{Outcome, Write};
use tidegate_core::fleet::Immediate;
use tidegate_core::worker::{Report, Request, Silence};
use tidegate_core::workload::Pod;
use tidegate_core::{Fleet, Rule, RuleSet, Settings, Time};

use self::cluster::Cluster;
use self::source::Source;
use super::Scaler;
use crate::Scenario;
use crate::clock::{Micros, NEVER};
use crate::world::World;

const NAMESPACE: &str = "default";

pub(crate) struct Tidegate {
    fleet: Fleet,
    source: Source,
    cluster: Cluster,
    initial_pods: Vec<u32>,
    /// The Unix time of the first arrival, in milliseconds.
    origin: i64,
    wake_at: Micros,
    ask_at: Micros,
    /// A task has run since the workers were last asked. If none has, their answers are known and not waited for.
    workers_have_news: bool,
}

impl Tidegate {
    pub fn new(scenario: &Scenario, rules: &[Rule]) -> Self {
        let rounding = scenario.conditions.rounding;
        let mut fleet = Fleet::new(Settings { rounding, ..Settings::new(NAMESPACE, source::catalog()) });
        // A trace has no rollouts or evictions to guard against.
        let consumers = rules.iter().map(|rule| Rule { guard: None, ..rule.clone() }).collect();
        fleet.set_rules(RuleSet { consumers, budgets: scenario.rules.budgets.clone() });
        Self {
            source: Source::new(scenario, &fleet),
            cluster: Cluster::new(scenario, &NAMESPACE.into()),
            fleet,
            initial_pods: rules.iter().map(|rule| rule.min).collect(),
            origin: scenario.trace.origin / 1_000,
            wake_at: 0,
            ask_at: NEVER,
            workers_have_news: true,
        }
    }

    fn micros(&self, time: Time) -> Micros {
        if time == Time::NEVER { NEVER } else { time.as_millis().saturating_sub(self.origin).saturating_mul(1_000) }
    }
}

impl Scaler for Tidegate {
    fn initial_pods(&self) -> Vec<u32> {
        self.initial_pods.clone()
    }

    fn next_turn(&self, world: &World) -> Micros {
        if !world.changed_deployments.is_empty() {
            return world.now;
        }
        let ask_at = if self.workers_have_news || world.running > 0 { self.ask_at.max(world.now) } else { NEVER };
        self.wake_at.min(ask_at).min(self.source.next_reading(world))
    }

    fn take_turn(&mut self, world: &mut World) {
        let now = Time::from_millis(self.origin + world.now / 1_000);
        if let Some(sweep) = self.source.read(world) {
            self.fleet.record_sweep(sweep, now);
            self.workers_have_news = true;
        } else if world.now >= self.ask_at {
            self.workers_have_news = world.running > 0;
        }
        loop {
            while let Some(deployment) = world.changed_deployments.pop() {
                let (id, seen) = self.cluster.watch(world, deployment);
                self.fleet.record_workload(id, Ok(seen), now);
            }
            if let Some(step) = self.fleet.decide_and_act(now, &mut Acting { cluster: &mut self.cluster, world }) {
                self.wake_at = self.micros(step.wake_at);
                self.ask_at = self.micros(step.ask_at);
                return;
            }
        }
    }
}

struct Acting<'a> {
    cluster: &'a mut Cluster,
    world: &'a mut World,
}

impl Immediate for Acting<'_> {
    fn write(&mut self, write: &Write) -> Outcome {
        self.cluster.write(self.world, write)
    }

    fn call(&mut self, pod: &Pod, request: &Request) -> Result<Report, Silence> {
        self.cluster.call(self.world, &pod.uid, request)
    }

    fn survey(&mut self, _: &str) -> Option<HashMap<IpAddr, u64>> {
        Some(self.cluster.survey(self.world))
    }
}
