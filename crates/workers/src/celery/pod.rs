//! One call to all the workers of a pod.
//!
//! A report with no intake and no task is a proof, on which the pod is removed. It is given only if every worker took
//! from no queue both before and after its tasks were listed, and nothing hints at a worker that was not asked.

mod names;
mod search;

use std::future::pending;

use futures::future::join_all;
use tidegate_core::Name;
use tidegate_core::worker::{Call, Report, Request, Subscription};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::context::Context;
use super::format_trial::{self, FormatTrial, Subject};
use super::known_pods::Pod;
use super::node::Node;
use super::settings::{self, CelerySettings};
use super::{Celery, lock};
use crate::broker::Format;
use crate::{Error, Permit};

pub(super) struct PodCall<'a> {
    celery: &'a Celery,
    call: &'a Call,
    context: Context<'a>,
    pod: OwnedMutexGuard<Pod>,
    /// The rule's `nodes`, for this pod.
    named: Vec<Name>,
}

/// A `worker_direct` queue. No other worker can take its tasks, and a running task may wait for one of them.
pub(super) fn is_direct(node: &str, queue: &str) -> bool {
    queue.strip_suffix(".dq2") == Some(node)
}

/// Unlike `try_join_all`, lets every worker finish, so that a silent one does not keep the others fenced.
async fn each<T>(steps: impl Iterator<Item = impl Future<Output = Result<T, Error>>>) -> Result<Vec<T>, Error> {
    join_all(steps).await.into_iter().collect()
}

impl<'a> PodCall<'a> {
    pub async fn begin(
        celery: &'a Celery,
        call: &'a Call,
        templates: &[Name],
        permit: &'a Permit,
        deadline: Instant,
    ) -> Self {
        let pod = lock(&celery.known_pods).pod(call);
        let mut pod = pod.lock_owned().await;
        let named: Vec<Name> = templates.iter().map(|template| template.replace("{pod}", &call.pod).into()).collect();
        let (usual, is_known) = lock(&celery.known_pods).usual_format(call);
        if pod.format.is_none() && pod.format_trial.is_none() {
            let subject = Subject { pod: call.pod.clone(), nodes: named.clone(), usual, is_known };
            pod.format_trial = Some(format_trial::begin(celery.pidbox.clone(), subject));
        }
        let context = Context { pidbox: &celery.pidbox, format: pod.format.unwrap_or(usual), permit, deadline };
        Self { celery, call, context, pod, named }
    }

    pub async fn carry_out(mut self) -> Result<Report, Error> {
        let outcome = match self.pod.format_trial.clone() {
            Some(trial) => self.attempt_during_trial(trial).await,
            None => self.attempt().await,
        };
        outcome.map_err(|error| self.explain(error))
    }

    pub async fn settings(mut self) -> Result<Vec<CelerySettings>, Error> {
        self.find_workers().await.map_err(|error| self.explain(error))?;
        each(self.pod.nodes.keys().map(|node| settings::ask(self.context, node))).await
    }

    fn explain(&self, error: Error) -> Error {
        let error = self.context.pidbox.explain(error);
        if let Error::NoAnswer(name) = &error
            && let Some(node) = self.pod.nodes.get(name)
        {
            return node.explain(error);
        }
        error
    }

    /// The rule lists no `nodes`, so the pod's workers are whoever ends in `@<pod>`.
    fn is_discovering(&self) -> bool {
        self.named.is_empty()
    }

    /// Starts over if the trial shows that the workers accept another format than they are being asked in.
    async fn attempt_during_trial(&mut self, trial: FormatTrial) -> Result<Report, Error> {
        let asked_in = self.context.format;
        let other_format = async {
            let format = trial.await;
            if format == asked_in { pending().await } else { format }
        };
        tokio::select! {
            biased;
            format = other_format => self.change_format(format),
            outcome = self.attempt() => {
                if self.pod.has_answered() {
                    self.remember_format();
                }
                return outcome;
            }
        }
        self.attempt().await
    }

    fn change_format(&mut self, format: Format) {
        self.context.format = format;
        self.remember_format();
        // What was asked so far will never be answered, and must not hold back the next question.
        self.pod.unheard.clear();
        self.pod.nodes.values_mut().for_each(Node::forget_questions);
    }

    fn remember_format(&mut self) {
        self.pod.format = Some(self.context.format);
        self.pod.format_trial = None;
        lock(&self.celery.known_pods).note_format(self.call, self.context.format);
    }

    async fn attempt(&mut self) -> Result<Report, Error> {
        self.pod.nodes.values_mut().for_each(Node::begin_call);
        self.find_workers().await?;
        let report = self.change_and_report().await?;
        self.claim_names()?;
        self.pod.was_idle = report.load() == 0;
        if self.is_discovering() {
            lock(&self.celery.known_pods).note_workers(self.call, self.pod.nodes.len());
        }
        Ok(report)
    }

    async fn change_and_report(&mut self) -> Result<Report, Error> {
        let (call, context) = (self.call, self.context);
        match &call.request {
            Request::Inspect => self.survey(&[], false).await,
            Request::Fence(record) => {
                let (direct, shared): (Vec<_>, Vec<_>) =
                    record.subscriptions.iter().partition(|listed| is_direct(&listed.node, &listed.queue));
                each(self.pod.nodes.values_mut().map(|node| node.refresh_intake(context))).await?;
                self.cancel(&shared).await?;
                // A proof is likely, and checking now saves listing the tasks twice.
                let checks_early = self.pod.was_idle;
                if checks_early {
                    self.check_all_found().await?;
                }
                self.survey(&direct, checks_early).await
            }
            Request::Unfence(record) => {
                let listed: &Vec<_> = &record.subscriptions.iter().collect();
                let restore = async |node: &mut Node| {
                    node.refresh_intake(context).await?;
                    node.set_subscriptions(context, listed, true).await
                };
                each(self.pod.nodes.values_mut().map(restore)).await?;
                self.survey(&[], false).await
            }
        }
    }

    /// Lists the workers' tasks until the report shows work, shows intake, or is a proof.
    ///
    /// `direct` are the fence's `worker_direct` queues. A running task may wait for a task on one of them, so they are
    /// cancelled only once the pod is idle. `all_are_found` says that [`Self::check_all_found`] has passed in this
    /// call.
    async fn survey(&mut self, direct: &[&Subscription], mut all_are_found: bool) -> Result<Report, Error> {
        let context = self.context;
        // A fenced worker's count of started tasks is not worth a message of its own.
        let with_stats = !matches!(self.call.request, Request::Fence(_));
        let is_to_cancel = |subscription: &Subscription| direct.iter().any(|listed| listed.is_same_queue(subscription));
        loop {
            let stayed_closed =
                each(self.pod.nodes.values_mut().map(|node| node.list_tasks(context, with_stats))).await?;
            let mut report = self.report(with_stats);
            if report.load() > 0 {
                // The direct queues are open on purpose. Leaving them out is safe: a busy pod's report is no proof.
                report.intake = report.intake.iter().filter(|open| !is_to_cancel(open)).cloned().collect();
                return Ok(report);
            }
            if report.intake.iter().any(is_to_cancel) {
                self.cancel(direct).await?;
                continue;
            }
            if !report.intake.is_empty() {
                return Ok(report);
            }
            // No task and no intake reads as a proof. The check may find another worker, so the tasks are listed again.
            if !all_are_found {
                self.check_all_found().await?;
                all_are_found = true;
                continue;
            }
            if stayed_closed.iter().all(|closed| *closed) {
                return Ok(report);
            }
        }
    }

    async fn cancel(&mut self, listed: &[&Subscription]) -> Result<(), Error> {
        let is_active = |listed: &&Subscription| {
            self.pod.nodes.get(&listed.node).is_some_and(|node| node.takes_from(&listed.queue))
        };
        if listed.iter().any(is_active) {
            self.confirm_names().await?;
        }
        let context = self.context;
        each(self.pod.nodes.values_mut().map(|node| node.set_subscriptions(context, listed, false))).await.map(drop)
    }

    fn report(&self, with_stats: bool) -> Report {
        let nodes = || self.pod.nodes.values();
        let mut intake: Vec<_> = nodes().flat_map(Node::intake).collect();
        intake.sort();
        let mut report = Report {
            intake: intake.into(),
            slots: nodes().try_fold(0, |sum: u32, node| Some(sum.saturating_add(node.stats?.slots?))),
            started: nodes().try_fold(0, |sum: u64, node| Some(sum.saturating_add(node.stats?.started))),
            ..Report::default()
        };
        if !with_stats {
            report.started = None;
        }
        nodes().for_each(|node| node.counts.add_to(&mut report, Instant::now()));
        report
    }
}
