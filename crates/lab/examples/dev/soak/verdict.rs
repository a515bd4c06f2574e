//! Whether the promises were kept. A check that never had anything to look at counts as missed.

use std::time::{Duration, Instant};

use serde_json::Value;
use tidegate_lab::{Run, RunEnd, Truth};
use tokio::time::sleep;

use super::journal::{Journal, Promise};
use super::observer::Observer;
use super::world::{BUDGET, MAX, WORKERS, World};
use crate::{seconds, verdict};

const MIB: f64 = (1 << 20) as f64;
/// Room for the allocator's noise, and for code that a late fault is the first to page in.
const MEMORY_SLACK_MIB: f64 = 4.0;

/// Reads the elder's memory, and the reasons that it gives or passes on from the leader.
pub async fn sample(world: &World, journal: &Journal, until: Instant) {
    let elder = world.elder().controller();
    while Instant::now() < until {
        journal.resident_bytes.borrow_mut().push(elder.process().resident_bytes());
        let request = tidegate_lab::http().get(elder.url() + "/api/v1/consumers").timeout(Duration::from_secs(1));
        let page: Value = async { request.send().await?.json().await }.await.unwrap_or_default();
        for consumer in page["consumers"].as_array().into_iter().flatten() {
            let explained = consumer["reasons"][0]["text"].as_str().is_some_and(|text| !text.is_empty());
            journal.check(Promise::Reasons, explained, || format!("no reason for {}", consumer["name"]));
            journal.reasons_seen.update(|count| count + 1);
        }
        sleep(Duration::from_secs(1)).await;
    }
}

pub fn give(world: &World, observer: &Observer, journal: &Journal) -> bool {
    let truth = world.app.truth();
    let jobs = world.jobs.as_ref().map(|app| app.truth());
    let failed_open = |time| world.guard.as_ref().is_some_and(|guard| guard.failed_open_at(time));
    let excused: usize =
        [&truth].into_iter().chain(&jobs).map(|it| judge_removals(it, observer, journal, failed_open)).sum();
    judge_limits(&truth, journal);
    for replica in &world.replicas {
        let ended = replica.controller().process().exit_status();
        journal.check(Promise::Contained, ended.is_none(), || format!("{} ended by itself", replica.identity));
    }
    let (reactions, recoveries) = (journal.reactions.borrow(), journal.recoveries.borrow());
    let (removed, reasons) = (observer.removed.borrow().len(), journal.reasons_seen.get());
    let spread = |times| format!("p50 {:.2} s, longest {:.2} s", seconds(times, 0.5), seconds(times, 1.0));
    println!("\n{} faults; {truth}; {} tasks ran twice", journal.faults.get(), truth.run_twice().len());
    if let Some(jobs) = &jobs {
        judge_limit(jobs.runs(), MAX, journal);
        println!("On BullMQ: {jobs}; {} tasks ran twice", jobs.run_twice().len());
        println!("{excused} tasks lost their pod while neither webhook answered");
    }

    let peak = truth.peak_concurrency();
    let promises = [
        (Promise::Noticed, reactions.len(), format!("each burst got its pods in one step: {}", spread(&reactions))),
        (Promise::NoInterruption, removed, format!("none of {removed} removed pods had a task")),
        (Promise::UnknownIsNotZero, journal.faults.get(), "a consumer with steady work kept its size".into()),
        (
            Promise::Limits,
            peak,
            format!("no limit was exceeded but by leaving pods: at most {peak} tasks ran, on a budget of {BUDGET}"),
        ),
        (Promise::Contained, recoveries.len(), format!("scaling went on, or came back: {}", spread(&recoveries))),
        (Promise::Reasons, reasons, format!("each of {reasons} counts had a reason")),
        (Promise::NoFenceLeft, removed, "no pod was left fenced or detached".into()),
    ];
    memory_is_flat(&journal.resident_bytes.borrow()) & judge_promises(journal, promises)
}

/// Each comes with the number of occasions on which it could have been broken, and its line.
pub fn judge_promises(journal: &Journal, promises: impl IntoIterator<Item = (Promise, usize, String)>) -> bool {
    let mut passed = true;
    for (promise, occasions, text) in promises {
        let broken = journal.broken.borrow();
        let breaches: Vec<_> = broken.iter().filter(|(which, _)| *which == promise).collect();
        passed &= verdict(&text, occasions > 0 && breaches.is_empty());
        breaches.iter().for_each(|(_, how)| println!("          but {how}"));
    }
    passed
}

/// Returns how many tasks lost their pod at a time that `is_excused`.
pub fn judge_removals(
    truth: &Truth,
    observer: &Observer,
    journal: &Journal,
    is_excused: impl Fn(f64) -> bool,
) -> usize {
    let mut excused = 0;
    for run in truth.runs() {
        let Some(&removed) = observer.removed.borrow().get(&run.pod) else { continue };
        // Finishing within the grace period is luck, and does not count as left alone.
        if end_of(run) < removed {
            continue;
        }
        let is_excused = is_excused(removed);
        excused += usize::from(is_excused);
        journal.check(Promise::NoInterruption, is_excused, || format!("removed at {removed:.2}: {run:?}"));
    }
    excused
}

pub fn judge_limits(truth: &Truth, journal: &Journal) {
    WORKERS.iter().for_each(|queue| judge_limit(truth.of_queue(queue).runs(), MAX, journal));
    judge_limit(truth.runs(), BUDGET, journal);
}

/// In a rollout or a drain, Kubernetes makes a new pod for each that leaves, and one more as its surge.
fn judge_limit(runs: &[Run], limit: usize, journal: &Journal) {
    for (index, run) in runs.iter().enumerate() {
        let at_once = runs[..=index].iter().filter(|other| end_of(other) > run.start).count();
        let is_disrupted = journal.disruptions.borrow().iter().any(|time| time.contains(&run.start));
        let allowed = if is_disrupted { limit + MAX + 1 } else { limit };
        journal.check(Promise::Limits, at_once <= allowed, || format!("{at_once} tasks ran, of {limit}, with {run:?}"));
    }
}

fn end_of(run: &Run) -> f64 {
    match run.end {
        RunEnd::Finished(end) | RunEnd::Interrupted(end) => end,
        RunEnd::StillRunning => f64::INFINITY,
    }
}

/// The first quarter is for warming up.
fn memory_is_flat(samples: &[u64]) -> bool {
    let [early, late] = [1, 3].map(|quarter| {
        let mut part = samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4].to_vec();
        part.sort_unstable();
        part.get(part.len() / 2).map_or(f64::NAN, |&bytes| bytes as f64 / MIB)
    });
    let text = format!("memory is flat: {early:.1} MiB in the second quarter, {late:.1} MiB in the last");
    verdict(&text, late <= early + MEMORY_SLACK_MIB)
}
