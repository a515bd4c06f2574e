//! Kubernetes, the workers, and what befalls them.

use tidegate_core::Name;
use tidegate_core::workload::{Pod, Removal, Stage};

use super::{Event, MAX, STORM_ENDS, World};
use crate::model::worker::Worker;

impl World {
    pub(super) fn edit_pod(&mut self, uid: &Name, edit: impl FnOnce(&mut Pod)) {
        self.cluster.edit_pod(uid, edit);
        self.publish_pods();
    }

    pub(super) fn reconcile(&mut self) -> Result<(), String> {
        while let Some(uid) = self.cluster.surplus_pod(&mut self.rng) {
            if self.workers[&uid].is_busy(self.now) {
                return Err(format!("pod {uid} was removed while busy"));
            }
            self.removed += 1;
            self.delete(uid);
        }
        while let Some(uid) = self.cluster.create_pod() {
            self.workers.insert(uid.clone(), Worker::default());
            self.publish_pods();
            self.within(50..800, Event::Start(uid));
        }
        let live = self.cluster.live().count() as u32;
        let counted = if self.cluster.workload.removal == Removal::ByCost { live } else { 0 };
        if self.cluster.workload.unobserved || self.cluster.workload.counted_pods != counted {
            self.cluster.edit_workload(|it| (it.unobserved, it.counted_pods) = (false, counted));
            self.publish_workload();
        }
        Ok(())
    }

    fn delete(&mut self, uid: Name) {
        self.edit_pod(&uid, |pod| pod.terminating = true);
        self.within(100..3000, Event::Gone(uid));
    }

    /// The kubelet reports the new container after `reported_in`.
    pub(super) fn start_container(&mut self, uid: &Name, reported_in: i64) {
        let old = &self.workers[uid];
        let (life, heard_at) = (old.life + 1, old.heard_at);
        self.workers.insert(uid.clone(), Worker { life, heard_at, ..Worker::default() });
        self.after(reported_in, Event::ReportContainer(uid.clone()));
        self.within(reported_in + 1..reported_in + 900, Event::SetStage(uid.clone(), Stage::Ready));
        self.within(2000..3000, Event::Boot(uid.clone(), life));
    }

    pub(super) fn boot(&mut self, uid: Name, life: u32) {
        if self.is_lowering() || self.now < self.workers[&uid].heard_at + 1000 {
            return self.after(300, Event::Boot(uid, life));
        }
        self.workers.entry(uid).and_modify(|worker| worker.up |= worker.life == life);
    }

    fn any_running_pod(&mut self) -> Option<Name> {
        let running: Vec<_> =
            self.cluster.live().filter(|pod| pod.container.is_some()).map(|pod| pod.uid.clone()).collect();
        self.rng.choice(running)
    }

    pub(super) fn deliver_task(&mut self) {
        self.within(20..600, Event::Task);
        let (queue, now) = (self.rng.usize(..2), self.now);
        let length = if self.rng.u8(..6) == 0 { self.rng.i64(3000..15_000) } else { self.rng.i64(10..1000) };
        let Some(uid) = self.any_running_pod().filter(|_| self.wanted > 0 || now < STORM_ENDS) else { return };
        self.workers.entry(uid).and_modify(|worker| {
            if worker.takes(queue, now) && !worker.is_busy(now) {
                worker.busy_until = now + length;
            }
        });
    }

    pub(super) fn make_trouble(&mut self) {
        if self.now < STORM_ENDS - 1500 {
            self.within(1..1500, Event::Trouble);
        }
        match (self.rng.u8(..40), self.any_running_pod()) {
            (0..3, Some(uid)) => {
                let reported_in = self.rng.i64(0..5000);
                self.start_container(&uid, reported_in);
            }
            (3..6, Some(uid)) if !self.is_lowering() => {
                // A change of readiness moves the workload's version, and its counts give a lagging pod watch away.
                self.edit_pod(&uid, |pod| pod.stage = Stage::Unready);
                self.watches[0] = self.watches[0].max(self.watches[1]);
                self.cluster.edit_workload(|_| {});
                self.publish_workload();
                self.within(500..8000, Event::SetStage(uid, Stage::Ready));
            }
            (6, _) if self.cluster.workload.removal == Removal::ByCost && !self.is_lowering() => {
                (self.cluster.owner, self.rolled_out) = (self.cluster.next_version(), true);
                self.cluster.edit_workload(|it| it.rolling_out = true);
                self.publish_workload();
                self.within(1..1500, Event::RollOn);
            }
            (7..10, _) => {
                for worker in self.workers.values_mut() {
                    worker.cancelled = [0, 1].map(|queue| worker.cancelled[queue] || worker.readded[queue]);
                }
            }
            (10..14, Some(uid)) => self.edit_pod(&uid, |_| {}),
            (14..18, _) => {
                self.cluster.edit_workload(|_| {});
                self.publish_workload();
            }
            _ => {
                self.wanted = self.rng.u32(..=MAX);
                self.show_demand();
            }
        }
    }

    pub(super) fn roll_on(&mut self) {
        let old = self.cluster.live().find(|pod| pod.owner != self.cluster.owner).map(|pod| pod.uid.clone());
        if let Some(uid) = old {
            self.delete(uid);
            self.within(1..1500, Event::RollOn);
        } else {
            self.cluster.edit_workload(|it| it.rolling_out = false);
            self.publish_workload();
        }
    }
}
