//! Stories of the guard. The races are in [`crate::model`].

mod evictions;
mod failing_open;
mod rollouts;
mod scaling;

use std::sync::Arc;

use tidegate_core::action::{Change, Means};
use tidegate_core::guard::{CheckOutcome, Remover, Verdict, awaits_its_mark, judge};
use tidegate_core::reading::Depth;
use tidegate_core::rule::Guard;
use tidegate_core::workload::{Allowance, Notes, Pod, Rollout, Stage};
use tidegate_core::{Rule, Run, Time};

use crate::story::{Story, celery, secs};

const TIMEOUT: u64 = 600;

fn guarded(min: u32, max: u32) -> Rule {
    Rule { guard: Some(Guard { timeout: secs(TIMEOUT) }), ..celery("app", min, max) }
}

fn serve(mut story: Story) -> Story {
    story.webhook = Some(CheckOutcome::Works);
    story.restart(Run::Live);
    story
}

/// Gives the Deployment so many pods in the set `v1`, each with a task.
fn start_busy(story: Story, pods: u32) -> Story {
    let mut story = serve(story);
    story.app("app").size_sets(&[("v1", 0)]);
    story.ready("app", pods).settle();
    story.app("app").workers.iter_mut().for_each(|worker| worker.report.running = 1);
    story.depth("app", Depth::new(0.0, pods.into())).wait(3);
    story
}

fn busy(rule: Rule, pods: u32) -> Story {
    start_busy(Story::new([rule]), pods)
}

fn roll(story: &mut Story, sizes: &[(&str, u32)]) {
    let (max_surge, max_unavailable) = (Allowance::Pods(1), Allowance::Pods(1));
    story.app("app").workload.rollout = Some(Rollout { max_surge, max_unavailable, ..Rollout::default() }.into());
    story.app("app").size_sets(sizes);
}

#[test]
fn a_pod_without_a_mark_is_kept_only_while_it_is_new_and_nobody_has_freed_it() {
    let created = Time::from_millis(1_000_000);
    let is_kept = |pod: &Pod, age| awaits_its_mark(pod, created, created + secs(age));
    let new = Pod { stage: Stage::Pending, ..Pod::default() };
    assert!(is_kept(&new, 0) && is_kept(&new, 119));
    assert!(!is_kept(&new, 120));
    assert!(!is_kept(&Pod { stage: Stage::Unscheduled, ..new.clone() }, 0));
    assert!(!is_kept(&Pod { terminating: true, ..new.clone() }, 0));
    assert!(!is_kept(&Pod { notes: Notes { leaving: true, ..Notes::default() }, ..new }, 0));
}

/// Asks the webhook, and returns whether it refused.
fn refused(story: &mut Story, pod: u32, remover: Remover) -> bool {
    let now = story.now;
    let pod = &mut story.app("app").worker(&format!("app-{pod}")).pod;
    let Verdict::Refuse { note } = judge(pod, remover, now) else { return false };
    if let Some(note) = note {
        pod.notes.retirement = Some(Arc::new(note));
        pod.version = format!("{}+", pod.version).into();
    }
    true
}

fn finish(story: &mut Story, pod: u32) {
    story.app("app").worker(&format!("app-{pod}")).report.running = 0;
}

fn all(story: &Story) -> Vec<u32> {
    story.pods("app", |_| true)
}

fn fenced(story: &Story) -> Vec<u32> {
    story.pods("app", |worker| worker.fenced)
}

fn detached(story: &Story) -> Vec<u32> {
    story.pods("app", |worker| worker.pod.detached)
}

fn marked(story: &Story) -> Vec<u32> {
    story.pods("app", |worker| worker.pod.notes.guard.is_some())
}

fn leaving(story: &Story) -> Vec<u32> {
    story.pods("app", |worker| worker.pod.notes.retirement.is_some())
}

fn removals(story: &Story) -> Vec<Means> {
    let means = |change: &Change| if let Change::Remove { by, .. } = change { Some(*by) } else { None };
    story.writes.iter().filter_map(|write| means(&write.change)).collect()
}

const NONE: [u32; 0] = [];
