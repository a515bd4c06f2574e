//! A rule, with what its stages remember between passes and what they came to in the last one.

use std::sync::Arc;
use std::time::Duration;

use super::activity::Activity;
use super::bounds::Bounds;
use super::budgets::Claim;
use super::health::progress::Progress;
use super::health::{Condition, Health};
use super::learner::Learner;
use super::work::Tally;
use super::{active, brakes, demand, pace, schedule, wait, workers};
use crate::drain::{Tracked, TrackedPod};
use crate::guard::GuardMark;
use crate::links::Links;
use crate::rule::{Guard, Measure, Mode, Target, Workers};
use crate::settings::{Run, Settings};
use crate::worker::Report;
use crate::workload::WorkloadId;
use crate::{ConsumerId, Decision, Name, Reason, Rule, Time};

/// How often workers are asked. Early acks hide running tasks from the broker, so while there is work only the workers
/// can say when it ends. At rest the broker shows the first task that finds no free worker, which is soon enough,
/// unless spare pods are to be kept free.
const ASK_WHILE_ACTIVE: Duration = Duration::from_secs(1);
const ASK_WITH_SPARE: Duration = Duration::from_secs(2);
const ASK_AT_REST: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Consumer {
    pub id: ConsumerId,
    pub rule: Rule,
    pub target: WorkloadId,
    /// Its place among the fleet's workloads.
    pub workload: usize,
    /// Another rule with the same target.
    pub duplicate_rule: Option<Name>,
    pub links: Links,
    pub decision: Decision,
    pub observing: bool,
    /// The rule's `workers`, with its source filled in.
    pub workers: Option<Arc<Workers>>,
    /// What its pods should carry, if the rule has `guard` and the webhook is served.
    pub guard: Option<Arc<GuardMark>>,
    pub learner: Learner,
    pub(super) lacks_webhook: bool,
    pub(super) first_source: Option<Name>,
    pub(super) memory: StageMemory,
    pub(super) bounds: Bounds,
    pub(super) tally: Tally,
    pub(super) claim: Claim,
}

#[derive(Debug, Default)]
pub(super) struct StageMemory {
    pub health: Health,
    pub activity: Activity,
    pub progress: Progress,
    pub workers: workers::WorkerMemory,
    pub demand: demand::DemandMemory,
    pub pace: pace::PaceMemory,
    pub active: active::ActiveMemory,
    pub brakes: brakes::BrakeMemory,
    pub schedule: schedule::ScheduleMemory,
    /// In the last pass, some limit kept it below its demand.
    pub was_held: bool,
}

impl Consumer {
    pub fn new(rule: Rule, settings: &Settings) -> Self {
        let id = rule.id(&settings.namespace);
        let target = rule.target.clone().unwrap_or_else(|| Target::deployment(rule.name.clone()));
        let target = WorkloadId { namespace: id.namespace.clone(), target };
        let first_source = rule.queues.first().map(|queue| settings.sources.resolve(queue.source.as_ref()));
        let workers = rule.workers.as_ref().map(|workers| {
            let source = workers.source().or(first_source.as_ref());
            Arc::new(workers.through(settings.sources.resolve(source)))
        });
        let mark = |guard: Guard| Arc::new(GuardMark { timeout: guard.timeout, by: settings.installation.clone() });
        let guard = if settings.serves_guard { rule.guard.map(mark) } else { None };
        let lacks_webhook = rule.guard.is_some() && !settings.serves_guard && settings.run == Run::Live;
        Self {
            id,
            rule,
            target,
            workload: 0,
            duplicate_rule: None,
            links: Links::default(),
            decision: Decision { reasons: vec![Reason::Undecided], ..Decision::default() },
            observing: false,
            workers,
            guard,
            learner: Learner::default(),
            lacks_webhook,
            first_source,
            memory: StageMemory::default(),
            bounds: Bounds::default(),
            tally: Tally::default(),
            claim: Claim::default(),
        }
    }

    pub fn is_only_observed(&self, tracked: &Tracked) -> bool {
        let has_rival = self.duplicate_rule.is_some() || tracked.visible().is_some_and(|seen| !seen.rivals.is_empty());
        self.rule.mode == Mode::Observe || has_rival
    }

    /// Returns the old rule. What the stages remember is kept, unless the new one has another target.
    pub fn change_rule(&mut self, rule: Rule, settings: &Settings) -> Rule {
        let old = std::mem::replace(self, Self::new(rule, settings));
        self.learner = old.learner;
        if old.target == self.target {
            self.memory = StageMemory { schedule: Default::default(), ..old.memory };
            self.decision = old.decision;
        } else {
            self.learner.forget_pods();
        }
        self.links = old.links;
        self.workload = old.workload;
        self.duplicate_rule = old.duplicate_rule;
        old.rule
    }

    /// Its rule was removed a moment ago, and has been added again.
    pub fn come_back(&mut self) {
        self.memory.pace.suspend();
    }

    /// Learns from a report, before it replaces the pod's last one.
    pub fn hear(&mut self, pod: &TrackedPod, report: &Report, now: Time) {
        self.memory.activity.hear(pod, report, now);
        self.learner.hear(&self.rule, pod, report, now);
    }

    /// As of the last pass.
    pub fn condition_of(&self, pod: &TrackedPod) -> &Condition {
        self.memory.health.condition(pod)
    }

    /// The part of its work that no worker had taken in the last pass.
    pub fn waiting(&self) -> f64 {
        self.tally.waiting
    }

    pub fn needs_usage(&self) -> bool {
        self.rule.metrics.iter().any(|metric| matches!(metric.measure, Measure::Resource { .. }))
    }

    pub(super) fn ask_every(&self) -> Duration {
        if let Some(goal) = self.rule.wait
            && self.tally.waiting > 0.0
        {
            wait::ask_every(goal)
        } else if self.tally.work > 0.0 || self.tally.workers.load > 0 {
            ASK_WHILE_ACTIVE
        } else if self.rule.spare > 0 {
            ASK_WITH_SPARE
        } else if self.memory.activity.is_keeping_a_pod {
            // Twice in a window, so that the next task is known of before the last one is forgotten.
            (self.rule.down_window() / 2).clamp(ASK_WHILE_ACTIVE, ASK_AT_REST)
        } else {
            ASK_AT_REST
        }
    }
}
