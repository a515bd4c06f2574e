//! How good a pod is to give up.

use std::cmp::Reverse;
use std::time::Duration;

use super::pod::Activity;
use super::{Tracked, TrackedPod, Wait, safety};
use crate::rule::AfterTimeout;
use crate::time::Alarm;
use crate::worker::CALL_DEADLINE;
use crate::workload::Stage;

/// A pod that took a task just as it was fenced gets this long to finish it before an idle one is tried instead.
const PATIENCE: Duration = Duration::from_secs(1);
/// A pod that has been idle for this long is not just between two tasks.
const AT_REST_AFTER: Duration = Duration::from_secs(2);
/// One missed answer does not change the choice, or a slow broker would have pods fenced and unfenced in turn.
const ONE_MISSED_ANSWER: Duration = CALL_DEADLINE.saturating_add(Duration::from_secs(2));

/// Best to give up first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Condemned,
    CannotWork,
    /// Fenced, or consuming no queue of its own accord.
    IdleWithoutIntake,
    /// Its fence cannot be lifted, so choosing another in its place would waste both.
    Spent,
    /// It has crashed, and has not answered since. It will soon answer or crash again; no healthy pod goes meanwhile.
    Restarting,
    AboutToFinish,
    /// Some workers can lose a restored queue after a fence, so these go before untouched ones.
    IdleAndOnceFenced,
    Idle,
    Starting,
    BusyAndFenced,
    NotYetHeard,
    Busy,
    SilentAndFenced,
    Silent,
    /// It is not to be chosen at all.
    Spared,
}

/// A pod that its workload counts.
pub struct Candidate<'a> {
    /// Its place among the workload's pods.
    pub at: usize,
    pub pod: &'a TrackedPod,
    pub fitness: Fitness,
    /// Fencing it would not prove it at once, and no timeout will remove it.
    pub is_working: bool,
}

/// Lowest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    stage: Stage,
    has_usual_cost: bool,
    fitness: Fitness,
    is_new_choice: bool,
    has_never_crashed: bool,
    /// Its tasks, and whether it holds deferred ones.
    load: Option<(u32, bool)>,
    was_never_fenced: bool,
    place: Reverse<usize>,
}

impl Candidate<'_> {
    fn rank(&self) -> Rank {
        let pod = self.pod;
        Rank {
            stage: pod.pod.stage,
            has_usual_cost: pod.pod.own_cost != Some(i32::MIN),
            fitness: self.fitness,
            is_new_choice: pod.departure.is_none(),
            has_never_crashed: !pod.has_crashed(),
            load: pod.answer().map(|report| (report.load(), report.deferred > 0)),
            was_never_fenced: pod.record().is_none(),
            place: Reverse(self.at),
        }
    }

    /// Why a scale-in that Kubernetes would begin with this pod has to wait.
    pub fn as_obstacle(&self) -> Wait {
        let name = self.pod.pod.name.clone();
        match self.fitness {
            Fitness::Starting | Fitness::Restarting => Wait::PodStarting(name),
            _ => Wait::PodWorking(name),
        }
    }
}

pub fn candidates<'a>(tracked: &'a Tracked, goal: &super::Goal<'_>, alarm: &mut Alarm) -> Vec<Candidate<'a>> {
    let is_at_rest = |pod: &TrackedPod| pod.fence().is_none() && pod.contact.idle_for() >= AT_REST_AFTER;
    // Messages wait, so a pod that looks idle is only between two tasks.
    let all_are_needed = goal.work_waits && !tracked.live().any(is_at_rest);
    let may_force = goal.drain.timeout.is_some() && goal.drain.then == AfterTimeout::Remove;
    let live = tracked.pods.iter().enumerate().filter(|(_, pod)| pod.is_live());
    live.map(|(at, pod)| {
        let fitness = fitness(pod, tracked, all_are_needed, alarm);
        let is_ready_to_go = fitness <= Fitness::IdleWithoutIntake || pod.contact.is_idle();
        let is_working = fitness == Fitness::Spared || !(is_ready_to_go || may_force);
        Candidate { at, pod, fitness, is_working }
    })
    .collect()
}

/// Leaves so many candidates, the best to give up. Most scale-ins take a few pods of many.
pub fn keep_best(candidates: &mut Vec<Candidate<'_>>, count: usize) {
    keep_first(candidates, count, |candidate| candidate.rank());
}

/// Like [`keep_best`], but ignores stage and deletion cost, for where Kubernetes does not pick the pods.
pub fn keep_fittest(candidates: &mut Vec<Candidate<'_>>, count: usize) {
    keep_first(candidates, count, |candidate| Rank { stage: Stage::Ready, has_usual_cost: true, ..candidate.rank() });
}

fn keep_first(candidates: &mut Vec<Candidate<'_>>, count: usize, rank: impl Fn(&Candidate<'_>) -> Rank) {
    if count >= candidates.len() {
        return;
    }
    let mut ranked: Vec<_> = candidates.drain(..).map(|candidate| (rank(&candidate), candidate)).collect();
    ranked.select_nth_unstable_by(count, |a, b| a.0.cmp(&b.0));
    candidates.extend(ranked.into_iter().take(count).map(|(_, candidate)| candidate));
}

fn fitness(pod: &TrackedPod, tracked: &Tracked, all_are_needed: bool, alarm: &mut Alarm) -> Fitness {
    let is_forced = pod.departure.is_some_and(|departure| departure.is_forced);
    if pod.pod.notes.unknown_fence.is_some() {
        return Fitness::Spared;
    }
    if safety::is_condemned(pod, tracked, alarm) || (pod.pod.notes.leaving && is_forced) {
        return Fitness::Condemned;
    }
    if safety::cannot_work(pod, alarm) {
        return Fitness::CannotWork;
    }
    let is_fenced = pod.fence().is_some();
    let is_new_choice = |alarm: &mut Alarm| pod.departure.is_some_and(|it| alarm.waits_for(it.since + PATIENCE));
    let is_idle = pod.contact.is_idle();
    match pod.answer() {
        Some(report) if is_idle && (is_fenced || report.intake.is_empty()) => Fitness::IdleWithoutIntake,
        _ if pod.is_spent() => Fitness::Spent,
        Some(_) if is_idle && pod.record().is_some() => Fitness::IdleAndOnceFenced,
        Some(_) if is_idle => Fitness::Idle,
        _ if alarm.waits_for(pod.spared_until) => Fitness::Spared,
        Some(_) if is_fenced && (all_are_needed || is_new_choice(alarm)) => Fitness::AboutToFinish,
        Some(_) if is_fenced => Fitness::BusyAndFenced,
        Some(_) => Fitness::Busy,
        None => without_answer(pod, alarm),
    }
}

fn without_answer(pod: &TrackedPod, alarm: &mut Alarm) -> Fitness {
    if pod.may_be_starting() && pod.has_crashed() {
        return Fitness::Restarting;
    }
    let is_new = pod.start.is_some_and(|start| start.answered.is_none()) && pod.may_be_starting();
    if is_new || pod.activity() != Activity::Running {
        return Fitness::Starting;
    }
    let Some((_, since)) = pod.silence() else { return Fitness::NotYetHeard };
    let was_idle = pod.report().is_some_and(|last| last.load() == 0);
    match (pod.fence().is_some(), alarm.waits_for(since + ONE_MISSED_ANSWER)) {
        (true, true) => Fitness::BusyAndFenced,
        (true, false) => Fitness::SilentAndFenced,
        (false, true) if was_idle => Fitness::NotYetHeard,
        (false, _) => Fitness::Silent,
    }
}
