//! A read-only look at the fleet as of its last pass, for commands, pages and metrics.

use std::collections::HashSet;

use super::Fleet;
use crate::drain::{Tracked, TrackedPod};
use crate::links::Queue;
use crate::policy::{Condition, Consumer, Outlook};
use crate::reading::{Depth, Unknown};
use crate::usage::{Period, Totals};
use crate::worker::Report;
use crate::workload::{Pod, WorkloadId};
use crate::{ConsumerId, Decision, Name, Rule, Time};

#[derive(Clone, Copy)]
pub struct ConsumerView<'a> {
    pub id: &'a ConsumerId,
    pub workload: &'a WorkloadId,
    pub rule: &'a Rule,
    pub decision: &'a Decision,
    /// Its workload is visible, so `decision.current` is real.
    pub visible: bool,
    /// It is decided but not scaled: by its mode, or because of a rival.
    pub observing: bool,
    /// Its pods that are ready, and neither terminating nor detached.
    pub ready: u32,
    /// It has a guard, and the last check reached the webhook.
    pub guarded: bool,
    /// The part of `decision.work` that no worker has taken.
    pub waiting: f64,
    consumer: &'a Consumer,
    tracked: &'a Tracked,
    fleet: &'a Fleet,
}

#[derive(Clone, Copy, Debug)]
pub struct QueueView<'a> {
    pub source: &'a Name,
    pub name: &'a Name,
    pub group: Option<&'a Name>,
    pub depth: Result<&'a Depth, &'a Unknown>,
}

#[derive(Clone, Copy, Debug)]
pub struct PodView<'a> {
    pub pod: &'a Pod,
    pub status: PodStatus,
    /// Since when it has been fenced.
    pub fenced: Option<Time>,
    /// The last that its workers said, even if they are silent now.
    pub report: Option<&'a Report>,
    pub silence: Option<&'a Name>,
    /// What Kubernetes says of a pod that is failing or pending.
    pub message: Option<&'a Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodStatus {
    Starting,
    /// It runs, and the rule gives no way to ask it.
    Running,
    Idle,
    Busy,
    Silent,
    Terminating,
    /// Its worker's container crashes, or cannot be pulled or configured.
    Failing,
    /// The scheduler has found no node for it.
    Pending,
}

impl PodStatus {
    pub fn name(self) -> &'static str {
        ["starting", "running", "idle", "busy", "silent", "terminating", "failing", "pending"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetView<'a> {
    pub name: &'a Name,
    pub limit: u32,
    /// Units that pods hold, with those that drain or terminate.
    pub used: u64,
    /// Units that the consumers would take if there were no limit.
    pub wanted: u64,
}

/// One consumer's part of [`BudgetView::used`] and [`BudgetView::wanted`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetUse<'a> {
    pub budget: &'a Name,
    pub consumer: &'a ConsumerId,
    pub held: u64,
    pub wanted: u64,
}

impl Fleet {
    /// In the order of their ids.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = ConsumerView<'_>> {
        self.consumers.iter().map(|consumer| self.view(consumer))
    }

    pub fn consumer(&self, id: &ConsumerId) -> Option<ConsumerView<'_>> {
        let at = self.consumers.binary_search_by(|consumer| consumer.id.cmp(id)).ok()?;
        Some(self.view(&self.consumers[at]))
    }

    /// The consumer that scales a workload.
    pub fn consumer_of(&self, workload: &WorkloadId) -> Option<ConsumerView<'_>> {
        let &at = self.workloads[*self.workload_index.get(workload)?].consumers.first()?;
        Some(self.view(&self.consumers[at]))
    }

    /// Every queue once, however many consumers read it.
    pub fn queues(&self, now: Time) -> impl Iterator<Item = QueueView<'_>> {
        let mut seen = HashSet::new();
        let views = self.queues.iter().map(move |queue| self.queue_view(queue, now));
        views.filter(move |view| !self.settings.has_tenants || seen.insert((view.source, view.name, view.group)))
    }

    pub fn budgets(&self) -> impl Iterator<Item = BudgetView<'_>> {
        self.ledger.accounts().iter().map(|account| BudgetView {
            name: &account.budget.name,
            limit: account.budget.limit,
            used: account.used,
            wanted: account.wanted,
        })
    }

    /// Highest priority first.
    pub fn budget_uses(&self) -> impl Iterator<Item = BudgetUse<'_>> {
        self.ledger.uses(&self.consumers).map(|(account, consumer, held, wanted)| BudgetUse {
            budget: &account.budget.name,
            consumer: &consumer.id,
            held,
            wanted,
        })
    }

    fn view<'a>(&'a self, consumer: &'a Consumer) -> ConsumerView<'a> {
        let tracked = &self.workloads[consumer.workload];
        ConsumerView {
            id: &consumer.id,
            workload: &consumer.target,
            rule: &consumer.rule,
            decision: &consumer.decision,
            visible: tracked.visible().is_some(),
            observing: consumer.observing,
            ready: tracked.ready_pods(),
            guarded: tracked.is_guard_working(),
            waiting: consumer.waiting(),
            consumer,
            tracked,
            fleet: self,
        }
    }

    fn queue_view<'a>(&'a self, queue: &'a Queue, now: Time) -> QueueView<'a> {
        let gauge = self.gauges.get(queue.gauge);
        let depth = gauge.depth(queue.position, now);
        QueueView { source: &gauge.source, name: &queue.name, group: queue.group.as_ref(), depth }
    }
}

impl<'a> ConsumerView<'a> {
    pub fn queues(self, now: Time) -> impl Iterator<Item = QueueView<'a>> {
        self.consumer.links.queues.iter().map(move |&(queue, _)| self.fleet.queue_view(&self.fleet.queues[queue], now))
    }

    pub fn needs_usage(self) -> bool {
        self.consumer.needs_usage()
    }

    /// Whether its source or its workers let it see tasks end, without which no wait can be worked out.
    pub fn sees_tasks_end(self) -> bool {
        self.consumer.learner.sees_tasks_end
    }

    /// What it has done and cost in up to 90 days, oldest first.
    pub fn usage(self) -> Vec<Period> {
        self.consumer.learner.usage.periods(self.fleet.moment())
    }

    /// What its tasks have come to since this fleet began. `None` before the first.
    pub fn totals(self) -> Option<&'a Totals> {
        self.consumer.learner.usage.totals()
    }

    /// Since this fleet began.
    pub fn pod_seconds(self) -> f64 {
        self.consumer.learner.usage.pod_seconds(self.fleet.present)
    }

    /// `None` unless its rule has `forecast`.
    pub fn outlook(self) -> Option<Outlook> {
        self.consumer.learner.outlook()
    }

    /// In the order of their names.
    pub fn pods(self) -> impl ExactSizeIterator<Item = PodView<'a>> {
        self.tracked.pods.iter().map(move |pod| PodView {
            pod: &pod.pod,
            status: self.status(pod),
            fenced: pod.fenced_at(&self.fleet.alarm()),
            report: pod.report(),
            silence: pod.silence().map(|(cause, _)| cause),
            message: self.message(pod),
        })
    }

    fn message(self, pod: &TrackedPod) -> Option<&'a Name> {
        match self.consumer.condition_of(pod) {
            Condition::Failing(message) | Condition::Unscheduled(Some(message)) => Some(message),
            Condition::Unscheduled(None) | Condition::Starting | Condition::Working => None,
        }
    }

    fn status(self, pod: &TrackedPod) -> PodStatus {
        if pod.pod.terminating {
            return PodStatus::Terminating;
        }
        match self.consumer.condition_of(pod) {
            Condition::Failing(_) => return PodStatus::Failing,
            Condition::Unscheduled(Some(_)) => return PodStatus::Pending,
            Condition::Unscheduled(None) | Condition::Starting => return PodStatus::Starting,
            Condition::Working => {}
        }
        match (pod.answer(), pod.silence()) {
            _ if !pod.runs() => PodStatus::Starting,
            _ if self.rule.workers.is_none() => PodStatus::Running,
            (Some(report), _) if report.load() > 0 => PodStatus::Busy,
            (Some(_), _) => PodStatus::Idle,
            (None, Some(_)) if !pod.may_be_starting() => PodStatus::Silent,
            (None, _) => PodStatus::Starting,
        }
    }
}
