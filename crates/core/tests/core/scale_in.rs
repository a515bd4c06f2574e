//! Stories of the drain. The races are in [`crate::model`].

mod controllers;
mod final_fences;
mod ordering;
mod ownership;
mod sick_pods;

use tidegate_core::action::Change;
use tidegate_core::reading::Depth;
use tidegate_core::rule::{AfterTimeout, Drain};
use tidegate_core::worker::Request;
use tidegate_core::workload::{Notes, Pause, Removal, Stage};
use tidegate_core::{Rule, Run};

use crate::story::{Story, celery, secs};

/// Three pods, and a threshold at which their tasks ask for one. Those listed are busy.
fn shrinking(rule: Rule, busy: &[usize]) -> Story {
    let mut story = Story::new([rule]);
    story.edit_rules(|rules| rules.consumers[0].queues[0].threshold = Some(10.0)).resize("app", 3);
    busy.iter().for_each(|&pod| story.app("app").workers[pod].report.running = 1);
    story
}

fn all_busy() -> Story {
    let mut story = shrinking(celery("app", 0, 9), &[0, 1, 2]);
    assert_eq!(fenced(story.wait(3)), [1, 2]);
    story
}

fn left(story: &Story) -> Vec<u32> {
    story.pods("app", |_| true)
}

fn fenced(story: &Story) -> Vec<u32> {
    story.pods("app", |worker| worker.fenced)
}

#[test]
fn idle_pods_go_in_one_write_and_a_task_that_the_broker_cannot_see_stays() {
    let mut story = shrinking(celery("app", 0, 9), &[2]);
    assert_eq!(left(story.wait(600)), [2]);
    assert_eq!(fenced(&story), [0; 0]);
    assert_eq!(story.writes.iter().filter(|write| matches!(write.change, Change::Scale { .. })).count(), 1);
    assert_eq!(story.app("app").workload.scale_in, None);
}

#[test]
fn a_pod_that_took_a_task_since_it_last_answered_is_never_fenced() {
    let mut story = Story::new([celery("app", 1, 9)]);
    story.ready("app", 3).wait(2);
    story.app("app").workers[2].report.running = 1;
    story.now = story.now + secs(1) / 2;
    assert_eq!(left(story.ready("app", 0).wait(2)), [2]);
    assert!(story.calls.iter().all(|call| &*call.pod != "app-2" || call.request == Request::Inspect));
}

#[test]
fn returning_demand_unfences_and_adds_no_pod() {
    let mut story = all_busy();
    assert_eq!(fenced(story.ready("app", 25).settle()), [0; 0]);
    assert_eq!(left(&story), [0, 1, 2]);
}

#[test]
fn a_pod_that_turns_idle_goes_in_place_of_a_fenced_one_with_a_long_task() {
    let mut story = all_busy();
    story.app("app").workers[0].report.running = 0;
    assert_eq!(left(story.wait(2)), [1, 2]);
    assert_eq!(fenced(&story).len(), 1);
}

#[test]
fn a_silent_pod_is_kept_and_named_and_blocks_neither_the_others_nor_growth() {
    let mut story = shrinking(celery("app", 0, 9), &[]);
    story.app("app").workers[2].silent = true;
    assert_eq!(left(story.wait(60)), [2]);
    assert!(story.decision("app").sentence().contains("pod app-2 cannot be proved idle"));
    assert_eq!(story.ready("app", 90).settle().replicas("app"), 9);
}

#[test]
fn a_message_that_waits_for_a_pod_that_fell_silent_gets_another() {
    let mut story = Story::new([celery("app", 1, 9)]);
    story.wait(1).app("app").workers[0].silent = true;
    assert_eq!(story.ready("app", 1).wait(2).replicas("app"), 2);
}

#[test]
fn a_rollout_or_a_busy_unready_pod_holds_scale_in_and_lifts_the_fences() {
    let mut story = all_busy();
    story.app("app").workload.rolling_out = true;
    assert_eq!(fenced(story.settle()), [0; 0]);
    assert_eq!(story.codes("app"), ["demand", "rollout"]);

    let mut story = all_busy();
    story.app("app").workers[0].pod.stage = Stage::Unready;
    story.app("app").workers[1].report.running = 0;
    assert_eq!((left(story.wait(5)), fenced(&story)), (vec![0, 1, 2], vec![]));
    assert_eq!(story.codes("app"), ["demand", "next_pod_busy"]);
}

#[test]
fn a_restart_of_the_api_server_holds_scale_in_for_two_minutes_under_any_leader() {
    let mut story = all_busy();
    story.fleet.record_api_restart(story.now);
    story.app("app").workers[1].report.running = 0;
    assert_eq!((left(story.wait(60)), fenced(&story)), (vec![0, 1, 2], vec![]));
    assert_eq!(story.codes("app"), ["demand", "api_restart"]);

    story.fleet = story.fleet.for_next_term();
    assert_eq!(left(story.edit_rules(|_| {}).wait(59)), [0, 1, 2]);
    assert_eq!(left(story.wait(3)), [0, 2]);
}

#[test]
fn nothing_is_removed_while_the_workload_counts_an_unready_pod_that_we_do_not_see() {
    let mut story = shrinking(celery("app", 0, 9), &[2]);
    story.app("app").workload.counted_ready = Some(2);
    assert_eq!(left(story.wait(5)), [0, 1, 2]);
}

#[test]
fn a_stateful_set_waits_for_its_highest_ordinal() {
    let mut story = shrinking(celery("app", 0, 9), &[2]);
    story.app("app").workload.removal = Removal::ByOrdinal { first: 0 };
    assert_eq!((left(story.wait(5)), fenced(&story)), (vec![0, 1, 2], vec![1, 2]));
    story.app("app").workers[2].report.running = 0;
    assert_eq!(left(story.ready("app", 1).wait(2)), [0]);
}

#[test]
fn a_workload_that_could_pick_any_pod_shrinks_only_when_all_are_idle() {
    let mut story = shrinking(celery("app", 1, 9), &[0]);
    story.app("app").workload.removal = Removal::Any;
    assert_eq!(left(story.wait(5)), [0, 1, 2]);
    story.app("app").workers[0].report.running = 0;
    assert_eq!((left(story.wait(5)), fenced(&story)), (vec![0], vec![]));
}

#[test]
fn a_drain_that_times_out_is_held_or_unfenced_or_removed() {
    for (then, pods, fences) in
        [(AfterTimeout::Hold, 3, 3), (AfterTimeout::Unfence, 3, 0), (AfterTimeout::Remove, 0, 0)]
    {
        let mut story =
            shrinking(Rule { drain: Drain { timeout: Some(secs(60)), then }, ..celery("app", 0, 9) }, &[0, 1, 2]);
        story.app("app").workload.overrides.pause = Some(Pause::At(0));
        assert_eq!(fenced(story.wait(59)).len(), 3);
        assert_eq!((left(story.wait(3)).len(), fenced(&story).len()), (pods, fences), "{then:?}");
        assert_eq!(story.codes("app").contains(&"drain_timeout"), pods > 0);
    }
}

#[test]
fn a_correction_of_the_clock_does_not_shorten_a_drain_under_this_leader_or_the_next() {
    let drain = Drain { timeout: Some(secs(60)), then: AfterTimeout::Remove };
    let mut story = shrinking(Rule { drain, ..celery("app", 0, 9) }, &[0, 1, 2]);
    story.app("app").workload.overrides.pause = Some(Pause::At(0));
    story.fleet.record_wall_clock(story.now + secs(3600), story.now);
    assert_eq!(fenced(story.wait(10)).len(), 3);

    // The next leader starts with the corrected time, and its own clock is then corrected too.
    story.now = story.now + secs(3600);
    assert_eq!(left(story.restart(Run::Live).wait(20)).len(), 3);
    story.fleet.record_wall_clock(story.now + secs(3600), story.now);
    assert_eq!(left(story.wait(25)).len(), 3);
    assert_eq!(left(story.wait(10)).len(), 0);
}

#[test]
fn a_pause_a_stand_down_and_a_deleted_rule_each_lift_the_fences() {
    let mut story = all_busy();
    story.app("app").workload.overrides.pause = Some(Pause::AtCurrentSize);
    assert_eq!(fenced(story.settle()), [0; 0]);

    let mut story = all_busy();
    story.fleet.stand_down();
    assert_eq!(fenced(story.settle()), [0; 0]);
    assert!(!story.fleet.has_fences());

    let mut story = all_busy();
    assert_eq!(fenced(story.edit_rules(|rules| rules.consumers.clear()).settle()), [0; 0]);
    assert_eq!(story.pods("app", |worker| worker.pod.notes == Notes::default()), [0, 1, 2]);
    assert_eq!(story.fleet.workloads().len(), 0);
}

#[test]
fn a_dry_run_leaves_the_fences_of_the_real_controller_alone() {
    let mut story = all_busy();
    story.writes.clear();
    assert_eq!(fenced(story.restart(Run::Dry).ready("app", 90).wait(10)), [1, 2]);
    assert_eq!(story.writes, []);
}

#[test]
fn a_once_fenced_worker_that_forgets_its_queue_is_given_it_again() {
    let mut story = all_busy();
    story.ready("app", 25).settle().app("app").workers[2].fenced = true;
    assert_eq!(fenced(story.wait(2)), [0; 0]);
}

#[test]
fn a_worker_whose_sidecar_restarted_is_still_unfenced_later() {
    let mut story = all_busy();
    story.app("app").workers[2].pod.container = Some("first,a-restarted-sidecar".into());
    assert_eq!(fenced(story.ready("app", 25).wait(2)), [0; 0]);
}

#[test]
fn tasks_due_tomorrow_are_no_backlog_and_keep_one_pod() {
    let mut story = Story::new([celery("app", 0, 9)]);
    story.resize("app", 3).depth("app", Depth::new(0.0, 500.0));
    let holder = &mut story.app("app").workers[2].report;
    (holder.deferred, holder.next_due) = (500, Some(secs(86_400)));
    assert_eq!(left(story.wait(300)), [2]);
    let grew = |change: &Change| matches!(change, Change::Scale { from, to, .. } if to > from);
    assert!(!story.writes.iter().any(|write| grew(&write.change)));
}

#[test]
fn deferred_tasks_that_a_removed_pod_hands_back_wake_no_pod_unless_nobody_takes_them() {
    let mut story = Story::new([celery("app", 0, 900)]);
    story.resize("app", 2).depth("app", Depth::new(0.0, 500.0));
    for holder in &mut story.app("app").workers {
        (holder.report.deferred, holder.report.next_due) = (250, Some(secs(86_400)));
    }
    assert_eq!(story.wait(2).replicas("app"), 1);
    assert_eq!(story.depth("app", Depth::new(250.0, 250.0)).wait(2).replicas("app"), 1);
    assert_eq!(story.depth("app", Depth::new(253.0, 250.0)).settle().replicas("app"), 3);
    assert!(story.wait(10).replicas("app") >= 253);
}

#[test]
fn a_pod_whose_prefetch_is_full_of_deferred_tasks_is_not_capacity() {
    let mut story = Story::new([celery("app", 0, 9)]);
    story.resize("app", 1).depth("app", Depth::new(0.0, 1.0));
    let holder = &mut story.app("app").workers[0].report;
    (holder.deferred, holder.next_due) = (1, Some(secs(86_400)));
    assert_eq!(story.wait(2).depth("app", Depth::new(1.0, 1.0)).wait(1).replicas("app"), 1);
    assert_eq!(story.wait(4).replicas("app"), 2);
}

#[test]
fn a_pod_is_protected_while_one_task_has_run_for_long() {
    let mut story = shrinking(Rule { protect_after: Some(secs(30)), ..celery("app", 3, 9) }, &[0, 1]);
    story.app("app").workers[0].report.ages = vec![secs(31)];
    story.app("app").workers[1].report.ages = vec![secs(2)];
    assert_eq!(story.wait(60).pods("app", |worker| worker.pod.notes.protected), [0]);
    story.app("app").workers[0].report = Default::default();
    assert_eq!(story.wait(2).pods("app", |worker| worker.pod.notes.protected), [0; 0]);
}

#[test]
fn an_idle_fleet_is_asked_four_times_a_minute() {
    let mut story = Story::new([celery("app", 5, 9)]);
    story.wait(60).calls.clear();
    assert_eq!(story.wait(60).calls.len(), 5 * 4);
}

#[test]
fn one_missed_answer_does_not_change_which_pods_drain() {
    let mut story = all_busy();
    story.app("app").workers[2].silent = true;
    assert_eq!(fenced(story.wait(5)), [1, 2]);
    assert!(fenced(story.wait(5)).contains(&0));
}

#[test]
fn a_pod_that_stays_idle_beside_waiting_messages_goes_in_place_of_a_busy_one() {
    let mut story = all_busy();
    story.ready("app", 1).settle().app("app").workers[0].report.running = 0;
    assert_eq!(left(story.wait(2)), [0, 1, 2]);
    assert_eq!(left(story.wait(2)), [1, 2]);
}

#[test]
fn a_worker_that_restarts_under_another_name_is_not_looked_for_under_the_old_one() {
    let mut story = all_busy();
    let worker = &mut story.app("app").workers[2];
    (worker.pod.container, worker.node, worker.fenced) = (Some("second".into()), "renamed".into(), false);
    let record = story.wait(2).app("app").workers[2].pod.notes.fence.clone().unwrap();
    assert_eq!(record.subscriptions.iter().map(|queue| &*queue.node).collect::<Vec<_>>(), ["renamed"]);
}
