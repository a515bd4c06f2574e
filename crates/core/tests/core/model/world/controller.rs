//! The controller, and the network between it and everything else.

use std::time::Duration;

use tidegate_core::action::{Change, Outcome, Write};
use tidegate_core::reading::{Catalog, Depth, Probe, Reading, Sweep};
use tidegate_core::rule::{Port, Workers};
use tidegate_core::worker::{Call, Silence};
use tidegate_core::workload::Removal;
use tidegate_core::{Action, Fleet, RuleSet, Settings};

use super::{Event, GIVE_UP_AT, MAX, Safeguard, World};
use crate::story;

const CALL_DEADLINE: i64 = 4_000;

impl World {
    pub(super) fn start_controller(&mut self) {
        let mut rule = story::rule("app", 0, MAX);
        rule.queues[0].threshold = Some(1e6);
        rule.metrics = vec![story::metric("wanted", 1.0)];
        rule.scale_down.window = Some(Duration::from_secs(self.rng.u64(..2)));
        rule.workers = Some(match self.has_drain_url {
            true => Workers::Http { port: Port::Number(80), path: "/drain".into() },
            false => Workers::Celery { source: None, nodes: Vec::new() },
        });
        let mut fleet = Fleet::new(Settings::new("default", Catalog::default()));
        fleet.set_rules(RuleSet { consumers: vec![rule], budgets: Vec::new() });
        self.fleet = Some(fleet);
        self.show_cluster();
        self.show_demand();
    }

    pub(super) fn tell(&mut self, life: u32, input: impl FnOnce(&mut Fleet)) {
        if let Some(fleet) = self.fleet.as_mut().filter(|_| life == self.life) {
            input(fleet);
            self.decide_at(self.now + 2);
        }
    }

    fn decide_at(&mut self, at: i64) {
        if at < self.next_decision || self.next_decision <= self.now {
            self.next_decision = at;
            self.after(at - self.now, Event::Decide);
        }
    }

    pub(super) fn show_cluster(&mut self) {
        let (id, seen, now) = (self.id.clone(), self.seen.clone(), self.time());
        self.tell(self.life, |fleet| fleet.record_workload(&id, Ok(seen), now));
    }

    pub(super) fn show_demand(&mut self) {
        let waiting = f64::from(self.wanted.min(self.rng.u32(..2)));
        let readings = vec![
            (Probe::Query("wanted".into()), Reading::Value(self.wanted.into())),
            (Probe::queue("app"), Reading::Queue(Depth::new(waiting, 0.0))),
        ];
        let (sweep, now) =
            (Sweep { source: "default".into(), fresh_for: Duration::from_secs(999), readings }, self.time());
        self.tell(self.life, |fleet| fleet.record_sweep(sweep, now));
    }

    pub(super) fn decide(&mut self) {
        let now = self.time();
        let Some(step) = self.fleet.as_mut().map(|fleet| fleet.decide(now)) else { return };
        for action in step.actions {
            let is_write = matches!(action, Action::Write(_));
            match action {
                Action::Call(call) => self.send_call(call),
                Action::Write(write) => self.send_write(write),
            }
            if self.mishap(if is_write { 3 } else { 1 }) && (is_write || self.mishap(20)) {
                (self.fleet, self.life) = (None, self.life + 1);
                return self.within(0..2000, Event::Restart);
            }
        }
        self.decide_at(step.wake_at.min(step.ask_at).as_millis().min(GIVE_UP_AT + 1).max(self.now + 1));
    }

    fn fall_silent(&mut self, life: u32, call: Call, deadline: i64) {
        self.after(deadline - self.now, Event::Reply(life, call, Err(Silence("no answer".into()))));
    }

    fn send_call(&mut self, call: Call) {
        let (delay, deadline) = (self.lag(CALL_DEADLINE + 900), self.now + CALL_DEADLINE);
        let lost = self.mishap(2);
        if lost || delay >= CALL_DEADLINE {
            self.fall_silent(self.life, call.clone(), deadline);
        }
        if !lost {
            self.after(delay, Event::Command(call, (delay < CALL_DEADLINE).then_some((self.life, deadline))));
        }
    }

    pub(super) fn command(&mut self, call: Call, waiting: Option<(u32, i64)>) {
        let (delay, lost) = (self.lag(CALL_DEADLINE), self.mishap(2));
        let worker = self.workers.get_mut(&call.uid).filter(|worker| worker.up);
        let report = worker.map(|worker| {
            worker.heard_at = worker.heard_at.max(self.now + delay);
            worker.obey(&call.request, self.has_drain_url, self.without, self.now)
        });
        let Some((life, deadline)) = waiting else { return };
        let Some(report) = report.filter(|_| !lost && self.now + delay < deadline) else {
            return self.fall_silent(life, call, deadline);
        };
        if self.mishap(5) {
            self.within(delay + 1..delay + 8000, Event::Reply(life, call.clone(), Ok(report.clone())));
        }
        self.after(delay, Event::Reply(life, call, Ok(report)));
    }

    fn send_write(&mut self, write: Write) {
        let (timed_out, lost) = (self.mishap(6), self.mishap(30));
        if timed_out {
            self.within(1..3000, Event::Outcome(self.life, write.clone(), Outcome::Failed("no answer".into())));
        }
        if !(timed_out && lost) {
            self.lowerings_in_flight += u32::from(is_lowering(&write));
            let delay = if timed_out { self.rng.i64(1..5000) } else { self.lag(1000) };
            self.after(delay, Event::Land(write, (!timed_out).then_some(self.life)));
        }
    }

    pub(super) fn land(&mut self, write: Write, waiting: Option<u32>) -> Result<(), String> {
        self.lowerings_in_flight -= u32::from(is_lowering(&write));
        let outcome = self.cluster.apply(&write, self.without != Some(Safeguard::ResourceVersions));
        match write.change {
            _ if outcome != Outcome::Done => {}
            Change::Annotate { .. } => self.publish_pods(),
            Change::Scale { from, to, .. } if to > from && !self.rolled_out && self.without.is_none() => {
                let going = self.cluster.pods.iter().filter(|pod| pod.terminating && self.workers[&pod.uid].up).count();
                if to as usize + going > MAX as usize && self.cluster.workload.removal == Removal::ByCost {
                    return Err(format!("grown to {to} beside {going} terminating pods"));
                }
                self.publish_workload();
            }
            _ => self.publish_workload(),
        }
        if let Some(life) = waiting {
            let delay = self.lag(1000);
            self.after(delay, Event::Outcome(life, write, outcome));
        }
        Ok(())
    }

    pub(super) fn publish_workload(&mut self) {
        self.watches[0] = self.watches[0].max(self.now + self.lag(1000));
        self.after(self.watches[0] - self.now, Event::SeeWorkload(self.cluster.workload.clone()));
        let delay = self.lag(500);
        self.after(delay, Event::Reconcile);
    }

    pub(super) fn publish_pods(&mut self) {
        self.watches[1] = self.watches[1].max(self.now + self.lag(1000));
        self.after(self.watches[1] - self.now, Event::SeePods(self.cluster.pods.clone()));
        let delay = self.lag(500);
        self.after(delay, Event::Reconcile);
    }
}

fn is_lowering(write: &Write) -> bool {
    matches!(write.change, Change::Scale { from, to, .. } if to < from)
}
