//! The record of what the controller did: in the log, in memory, and in the rule store where that is Tidegate's own.

use std::sync::Arc;

use tidegate_core::action::{self, Outcome, Write};
use tidegate_core::fleet::RuleEdit;
use tidegate_core::workload::Notes;
use tidegate_core::{Rule, Run, Time};
use tidegate_formats::{difference, print};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::ports::HistoryStore;
use crate::{Change, Finished, Shared, State};

/// While the store is down, changes beyond this many are kept in memory only.
const BACKLOG: usize = 10_000;
const RELOADED: usize = 10_000;
/// A change of thousands of rules must not push all else out of the history.
const MOST_EDITS_NOTED: usize = 100;
/// In bytes.
const LONGEST_EDIT: usize = 1_000;

/// Talks to the store from a task of its own, so that a slow store never delays a decision.
pub struct Journal {
    store: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    /// A dry run may share the store with a controller that acts, and adds nothing to it.
    may_append: bool,
}

enum Job {
    Append(Change),
    Reload,
}

impl Journal {
    pub fn start(history: Option<Box<dyn HistoryStore>>, run: Run, shared: Arc<Shared>) -> Self {
        let store = history.map(|history| {
            let (sender, jobs) = mpsc::channel(BACKLOG);
            (sender, tokio::spawn(run_jobs(history, jobs, shared)))
        });
        Self { store, may_append: run == Run::Live }
    }

    /// Brings in what earlier leaders did.
    pub fn reload(&self) {
        self.send(Job::Reload);
    }

    pub fn note(&self, finished: &Finished, state: &mut State, now: Time) {
        let Finished::Write(Write { workload, change, .. }, Outcome::Done, codes) = finished else { return };
        match change {
            &action::Change::Scale { from, to, ref why, .. } => {
                let Some(consumer) = state.fleet.consumer_of(workload).map(|view| view.id.clone()) else { return };
                tracing::info!(%consumer, from, to, reason = why, "scaled");
                let codes = codes.iter().map(|&code| code.to_owned()).collect();
                let time = state.on_wall_clock(now);
                self.record(Change { time, consumer, from, to, codes, text: why.clone() }, state);
            }
            action::Change::Annotate { pod, notes, .. } if notes.guard.is_some() && notes.is_at_rest() => {
                // Every new pod of a guarded fleet would have a line.
                tracing::debug!(namespace = &*workload.namespace, pod = &**pod, "guarded");
            }
            action::Change::Annotate { pod, notes: Notes { fence, leaving, protected, .. }, .. } => {
                let fenced = fence.as_ref().is_some_and(|record| !record.lifted);
                tracing::info!(namespace = &*workload.namespace, pod = &**pod, fenced, leaving, protected, "annotated");
            }
            action::Change::Detach { pod, .. } => {
                tracing::info!(namespace = &*workload.namespace, pod = &**pod, "detached");
            }
            action::Change::Remove { pod, .. } => {
                tracing::info!(namespace = &*workload.namespace, pod = &**pod, "removed");
            }
            action::Change::RecordScaleIn(_) => {}
        }
    }

    pub fn note_edits(&self, edits: &[RuleEdit], state: &mut State) {
        for RuleEdit { id: consumer, before } in edits.iter().take(MOST_EDITS_NOTED) {
            let now = state.fleet.consumer(consumer);
            let text = describe(before.as_deref(), now.map(|view| view.rule));
            tracing::info!(%consumer, change = text, "rule changed");
            let (pods, time) = (now.map_or(0, |view| view.decision.current), state.on_wall_clock(state.now));
            let codes = vec![Change::RULE_CHANGED.to_owned()];
            self.record(Change { time, consumer: consumer.clone(), from: pods, to: pods, codes, text }, state);
        }
        if edits.len() > MOST_EDITS_NOTED {
            tracing::info!(consumers = edits.len() - MOST_EDITS_NOTED, "more rules changed");
        }
    }

    pub fn record(&self, change: Change, state: &mut State) {
        if self.may_append {
            self.send(Job::Append(change.clone()));
        }
        state.record_change(change);
    }

    /// Waits for what is still to be stored.
    pub async fn close(self) {
        if let Some((sender, task)) = self.store {
            drop(sender);
            let _ = task.await;
        }
    }

    fn send(&self, job: Job) {
        if let Some((sender, _)) = &self.store {
            let _ = sender.try_send(job);
        }
    }
}

fn describe(before: Option<&Rule>, after: Option<&Rule>) -> String {
    let (Some(before), Some(after)) = (before, after) else {
        return if after.is_some() { "rule added" } else { "rule deleted" }.to_owned();
    };
    let mut text = format!("rule changed: {}", difference::lines(&print::rule(before), &print::rule(after)).join(", "));
    if text.len() > LONGEST_EDIT {
        text.truncate(text.floor_char_boundary(LONGEST_EDIT));
        text.push('…');
    }
    text
}

async fn run_jobs(history: Box<dyn HistoryStore>, mut jobs: mpsc::Receiver<Job>, shared: Arc<Shared>) {
    let mut batch = Vec::new();
    while jobs.recv_many(&mut batch, BACKLOG).await > 0 {
        let mut changes = Vec::new();
        let mut reload = false;
        for job in batch.drain(..) {
            match job {
                Job::Append(change) => changes.push(change),
                Job::Reload => reload = true,
            }
        }
        if reload {
            match history.latest(RELOADED).await {
                Ok(stored) => shared.lock().load_history(stored),
                Err(error) => tracing::warn!(error = error.to_string(), "cannot read the history"),
            }
        }
        let count = changes.len();
        if count > 0
            && let Err(error) = history.append(changes).await
        {
            tracing::warn!(changes = count, error = error.to_string(), "cannot store the history");
        }
    }
}
