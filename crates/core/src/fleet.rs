//! All that a controller knows, and the one function that decides from it.
//!
//! Inputs only record; [`Fleet::decide`] is the only place where anything follows from them. Calls and writes in flight
//! are part of the state, so deciding twice never asks for the same thing twice.

mod departed;
mod edits;
mod immediate;
mod learning;
mod linking;
mod view;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

pub use crate::policy::{Expected, Outlook};
pub use edits::{Edited, RuleEdit};
pub use immediate::Immediate;
pub use view::{BudgetUse, BudgetView, ConsumerView, PodStatus, PodView, QueueView};

use self::departed::Departed;
use self::learning::Shelf;
use crate::action::{Action, Outcome, Write};
use crate::drain::{Goal, Plan, Planned, Surveys, Tracked, TrackedPod, Webhook};
use crate::gauges::Gauges;
use crate::guard::{CheckOutcome, GuardCheck};
use crate::links::Queue;
use crate::policy::budgets::Ledger;
use crate::policy::{self, Consumer};
use crate::reading::{Probe, Sweep};
pub use crate::settings::{Run, Settings};
use crate::time::Alarm;
use crate::worker::{Call, Report, Request, Silence};
use crate::workload::{Pod, PodUsage, Workload, WorkloadId};
use crate::{Name, Time};

/// What one pass came to.
#[derive(Debug)]
pub struct Step {
    pub actions: Vec<Action>,
    /// Decide again by then, even if no input comes: a window, cooldown, schedule, timeout or drain moves on.
    pub wake_at: Time,
    /// When a worker is next due a routine question.
    pub ask_at: Time,
    /// Sources to ask how many messages each address holds. Each answer goes to [`Fleet::record_survey`].
    pub surveys: Vec<Name>,
    /// Each outcome goes to [`Fleet::record_guard_check`].
    pub guard_checks: Vec<GuardCheck>,
}

#[derive(Debug)]
pub struct Fleet {
    settings: Settings,
    /// Sorted by id, so that the order of rules never matters.
    consumers: Vec<Consumer>,
    departed: Departed,
    shelf: Shelf,
    /// Every rule's target, and those whose rule is gone but which still carry fences.
    workloads: Vec<Tracked>,
    workload_index: HashMap<WorkloadId, usize>,
    gauges: Gauges,
    queues: Vec<Queue>,
    ledger: Ledger,
    standing_down: bool,
    leaving_for_good: bool,
    api_restart: Option<Time>,
    wall_clock_lead: i64,
    surveys: Surveys,
    webhook: Webhook,
    /// The latest time that it has been told, by a pass or with the wall clock.
    present: Time,
}

impl Fleet {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            consumers: Vec::new(),
            departed: Departed::default(),
            shelf: Shelf::default(),
            workloads: Vec::new(),
            workload_index: HashMap::new(),
            gauges: Gauges::default(),
            queues: Vec::new(),
            ledger: Ledger::default(),
            standing_down: false,
            leaving_for_good: false,
            api_restart: None,
            wall_clock_lead: 0,
            surveys: Surveys::default(),
            webhook: Webhook::default(),
            present: Time::default(),
        }
    }

    /// A fleet that has no rules and has proved nothing. It knows only where fences may be, and of a restart.
    pub fn for_next_term(&self) -> Self {
        let mut next = Self { api_restart: self.api_restart, ..Self::new(self.settings.clone()) };
        self.workloads.iter().for_each(|tracked| next.release(tracked.id.clone()));
        next
    }

    /// Takes on a workload that no rule names, until its fences are lifted and its pods carry no notes.
    pub fn release(&mut self, id: WorkloadId) {
        self.track(id);
    }

    /// From now on nothing is scaled, and the fences of scale-in are lifted. The next leader carries on with the guard.
    pub fn stand_down(&mut self) {
        self.standing_down = true;
    }

    /// No Tidegate will follow this one. Leaving pods are deleted, with the rest of their time as the grace period.
    pub fn leave_for_good(&mut self) {
        self.leaving_for_good = true;
    }

    /// What each source should measure.
    pub fn probes(&self) -> BTreeMap<Name, Vec<Probe>> {
        self.gauges.probes()
    }

    /// The workloads to watch, and whether each needs [`Fleet::record_usage`].
    pub fn workloads(&self) -> impl ExactSizeIterator<Item = (&WorkloadId, bool)> {
        self.workloads.iter().map(|tracked| {
            (&tracked.id, tracked.consumers.iter().any(|&consumer| self.consumers[consumer].needs_usage()))
        })
    }

    /// The workloads that need [`Workload::replica_sets`].
    pub fn guarded_workloads(&self) -> impl Iterator<Item = &WorkloadId> {
        self.consumers.iter().filter(|consumer| consumer.guard.is_some()).map(|consumer| &consumer.target)
    }

    /// The workloads whose new pods a leader gives the guard's mark. This needs no pass, so a follower knows them too.
    pub fn workloads_to_mark(&self) -> impl Iterator<Item = &WorkloadId> {
        let guarded = self.consumers.iter().filter(|consumer| consumer.guard.is_some());
        guarded.filter(|it| !it.is_only_observed(&self.workloads[it.workload])).map(|consumer| &consumer.target)
    }

    /// Whether some worker may still be fenced, or some pod marked as leaving.
    pub fn has_fences(&self) -> bool {
        self.workloads.iter().any(Tracked::has_fences)
    }

    pub fn record_sweep(&mut self, sweep: Sweep, now: Time) {
        let matches_changed = self.gauges.record(sweep, now);
        if matches_changed {
            self.queues = linking::link(&mut self.consumers, &self.gauges, self.settings.has_tenants);
        }
    }

    /// A workload with all its pods, or why it cannot be seen.
    pub fn record_workload(&mut self, id: &WorkloadId, seen: Result<(Workload, Vec<Pod>), Name>, now: Time) {
        if let Some(tracked) = self.tracked(id) {
            tracked.observe(seen, now);
        }
    }

    /// The workload does not exist, or is being deleted, and these pods of it are left. It follows the
    /// [`Fleet::record_workload`] that gave the cause, which by itself means only that nothing can be seen.
    pub fn record_missing(&mut self, id: &WorkloadId, pods: Vec<Pod>, now: Time) {
        if let Some(tracked) = self.tracked(id) {
            tracked.observe_missing(pods, now);
        }
    }

    /// The unacknowledged messages that each address holds, or `None` if the source could not say.
    pub fn record_survey(&mut self, source: &Name, by_peer: Option<HashMap<IpAddr, u64>>, now: Time) {
        self.surveys.record(source, by_peer, now);
    }

    pub fn record_guard_check(&mut self, check: &GuardCheck, outcome: CheckOutcome, now: Time) {
        self.webhook.record(&check.namespace, outcome, now);
    }

    /// The wall clock reads `wall` at `now`. Schedules, overrides and Kubernetes's timestamps follow it at once.
    pub fn record_wall_clock(&mut self, wall: Time, now: Time) {
        self.wall_clock_lead = wall.as_millis().saturating_sub(now.as_millis());
        self.present = now;
    }

    pub fn record_usage(&mut self, id: &WorkloadId, usage: Result<Vec<PodUsage>, Name>, now: Time) {
        if let Some(tracked) = self.tracked(id) {
            tracked.usage = Some((usage, now));
        }
    }

    /// The API server has come back from a restart.
    pub fn record_api_restart(&mut self, now: Time) {
        self.api_restart = Some(now);
    }

    pub fn record_outcome(&mut self, write: &Write, outcome: Outcome, now: Time) {
        if let Some(tracked) = self.tracked(&write.workload) {
            tracked.record_outcome(write, outcome, now);
        }
    }

    pub fn record_reply(&mut self, call: &Call, reply: Result<Report, Silence>, now: Time) {
        let Some(tracked) = self.workload_index.get(&call.workload).map(|&at| &mut self.workloads[at]) else { return };
        let consumer = tracked.consumers.first().map(|&at| &mut self.consumers[at]);
        if let Some(pod) = tracked.pod_mut(&call.pod, &call.uid).filter(|pod| pod.awaits(call)) {
            end_call(pod, consumer, &call.request, reply, now);
        }
    }

    pub fn decide(&mut self, now: Time) -> Step {
        let mut actions = Vec::new();
        let step = self.pass(now, |planned, tracked, consumer, settings| match planned {
            Planned::Write(write) => actions.push(Action::Write(*write)),
            Planned::Call(pod) => {
                let workers = consumer.and_then(|consumer| consumer.workers.as_ref());
                actions.extend(tracked.pods[pod].call(&tracked.id, workers, &settings.sources).map(Action::Call));
            }
        });
        Step { actions, ..step }
    }

    /// Gives each workload's actions to `act` once it has been steered, and returns a step without them.
    fn pass(
        &mut self,
        now: Time,
        mut act: impl FnMut(Planned, &mut Tracked, Option<&mut Consumer>, &Settings),
    ) -> Step {
        self.present = now;
        self.surveys.forget_old(now);
        self.departed.forget_old(now);
        let mut alarm = Alarm::new(now).with_wall_clock_lead(self.wall_clock_lead);
        let world = policy::World { settings: &self.settings, gauges: &self.gauges, workloads: &self.workloads };
        policy::decide(&mut self.consumers, &mut self.queues, &mut self.ledger, &world, &mut alarm);

        let mut plan = Plan {
            actions: Vec::new(),
            settings: &self.settings,
            surveys: &mut self.surveys,
            webhook: &mut self.webhook,
            leaving_for_good: self.leaving_for_good,
            api_restart: self.api_restart,
            alarm,
            asking: Alarm::new(now),
        };
        let mut any_released = false;
        for tracked in &mut self.workloads {
            tracked.consumers.iter().for_each(|&at| policy::conclude(&mut self.consumers[at], tracked));
            let mut consumer = tracked.consumers.first().map(|&at| &mut self.consumers[at]);
            if let Some(consumer) = &mut consumer {
                let (goal, decision) = consumer.goal(self.standing_down);
                tracked.steer(&goal, decision, &mut plan);
            } else {
                tracked.steer(&Goal::release(), &mut Default::default(), &mut plan);
                any_released |= tracked.is_released();
            }
            plan.actions.drain(..).for_each(|planned| act(planned, tracked, consumer.as_deref_mut(), &self.settings));
        }
        let (wake_at, ask_at) = (plan.alarm.next, plan.asking.next);
        if any_released {
            self.assign_workloads();
        }
        let (surveys, guard_checks) = (std::mem::take(&mut self.surveys.due), std::mem::take(&mut self.webhook.due));
        Step { actions: Vec::new(), wake_at, ask_at, surveys, guard_checks }
    }

    fn tracked(&mut self, id: &WorkloadId) -> Option<&mut Tracked> {
        self.workload_index.get(id).map(|&at| &mut self.workloads[at])
    }

    fn track(&mut self, id: WorkloadId) -> usize {
        *self.workload_index.entry(id).or_insert_with_key(|id| {
            self.workloads.push(Tracked::new(id.clone()));
            self.workloads.len() - 1
        })
    }

    /// Pairs consumers with their workloads, and forgets the workloads that nothing needs any more.
    fn assign_workloads(&mut self) {
        self.workloads.retain(|tracked| !tracked.is_released());
        self.workloads.iter_mut().for_each(|tracked| tracked.consumers.clear());
        self.workload_index = self.workloads.iter().enumerate().map(|(at, tracked)| (tracked.id.clone(), at)).collect();
        for consumer in 0..self.consumers.len() {
            let workload = self.track(self.consumers[consumer].target.clone());
            let tracked = &mut self.workloads[workload];
            if tracked.consumers.is_empty() {
                tracked.set_worker_container(self.consumers[consumer].rule.worker_container.as_ref(), self.present);
            }
            tracked.consumers.push(consumer);
            self.consumers[consumer].workload = workload;
        }
        for consumer in 0..self.consumers.len() {
            let sharing = &self.workloads[self.consumers[consumer].workload].consumers;
            let duplicate_rule = sharing.iter().find(|&&other| other != consumer);
            self.consumers[consumer].duplicate_rule =
                duplicate_rule.map(|&other| format!("the rule {}", self.consumers[other].id).into());
        }
    }
}

fn end_call(
    pod: &mut TrackedPod,
    consumer: Option<&mut Consumer>,
    request: &Request,
    reply: Result<Report, Silence>,
    now: Time,
) {
    if let (Some(consumer), Ok(report)) = (consumer, &reply) {
        consumer.hear(pod, report, now);
    }
    pod.end_call(request, reply, now);
}
