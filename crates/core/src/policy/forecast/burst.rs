//! Cuts arrivals into bursts, and works out the pods that each would have needed to find ready.
//!
//! That need comes from the arrivals and the task time, not from the pods that ran, so it is the same whether or not the
//! burst was foreseen.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::learned::is_amount;
use crate::policy::estimate::{CLUMP_SECONDS, Estimates, Observation, TaskEstimate};
use crate::policy::{round_up, wait};
use crate::time::Alarm;

/// Standard deviations by which a burst stands out from the steady load.
const SURPRISE: f64 = 4.0;
/// A burst is over when nothing has stood out for this long.
const QUIET: Duration = Duration::from_secs(30);
/// A task that finds a free slot is seen this much later at most, which would make a foreseen burst look gentler.
const SEEN_WITHIN: Duration = Duration::from_secs(7);
/// A load that has lasted for this many clumps is the steady load from then on.
const MOST_CLUMPS: usize = 90;
/// How long the tasks of a burst are watched once none waits. Longer ones need a slot each anyway.
const LONGEST_TASK: Duration = Duration::from_secs(120);
const LONGEST_BACKLOG: Duration = Duration::from_secs(1_800);
/// Clumps at either end that are below this part of the largest are strays, which would blur the burst's time.
const FRINGE: f64 = 0.1;
/// Bursts are alike while neither is more than this many times the other.
const ALIKE_WITHIN: f32 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    pub at: f64,
    /// For how long tasks arrived.
    pub seconds: f32,
    pub tasks: u32,
    /// Its seconds of work, roughly. It tells the bursts of one job from those of another.
    pub size: f32,
    pub pods: u32,
}

impl Burst {
    pub fn is_like(&self, other: &Self) -> bool {
        !self.dwarfs(other) && !other.dwarfs(self)
    }

    pub fn dwarfs(&self, other: &Self) -> bool {
        self.size > ALIKE_WITHIN * other.size
    }

    pub fn is_plausible(&self) -> bool {
        [self.at, self.seconds.into(), self.size.into()].into_iter().all(is_amount)
    }
}

/// A burst that has begun, and is not yet measured.
#[derive(Clone, Copy, Debug)]
pub struct Open {
    pub first: f64,
    pub last: f64,
    pub tasks: f64,
    /// When most of it began.
    pub at: f64,
}

#[derive(Debug, Default)]
pub struct Detector {
    /// The latest arrivals, and the tasks that they must pass to stand out.
    clump: Option<(Clump, f64)>,
    measuring: Option<Measuring>,
    /// The last pass: its time, and the tasks that ran and waited.
    previous: (Time, f64, f64),
}

#[derive(Clone, Copy, Debug)]
struct Clump {
    first: Time,
    /// When it came to stand out.
    surged: Option<Time>,
    last: Time,
    tasks: f64,
}

#[derive(Debug)]
struct Measuring {
    clumps: Vec<Clump>,
    last_surge: Time,
    /// The steady load before it: the most tasks in a clump, and the most work.
    usual_tasks: f64,
    usual_work: f64,
    busy_seconds: f64,
    ended: f64,
    /// The most pods that the rule's thresholds asked for, and the work that they give one pod.
    peak_pods: f64,
    threshold: f64,
    waited_until: Time,
}

impl Detector {
    /// Returns a burst that is over.
    pub fn observe(&mut self, seen: &Observation<'_>, estimates: &Estimates<'_>, alarm: &mut Alarm) -> Option<Burst> {
        let now = alarm.now;
        let (then, running, waiting) =
            std::mem::replace(&mut self.previous, (now, estimates.running, estimates.waiting));
        let mut surge = self.add_arrivals(estimates, now);
        let mut ended = None;
        if let Some(measuring) = &mut self.measuring {
            measuring.busy_seconds += running * now.since(then).as_secs_f64();
            measuring.ended += estimates.ended;
            // A stray task must not cut the measuring of a large burst short.
            surge.take_if(|(clump, _)| !measuring.is_arriving(now) && clump.tasks < measuring.fringe());
            if waiting > measuring.most_usual_work() {
                measuring.waited_until = now;
            }
            if measuring.is_over(seen.tally.work, surge.is_some(), alarm) {
                ended = self.measuring.take().and_then(|measuring| measuring.finish(seen, estimates, alarm));
            }
        }
        if let Some((clump, usual_tasks)) = surge {
            let work = running + waiting;
            let measuring = self.measuring.get_or_insert_with(|| Measuring::new(usual_tasks, work, now));
            measuring.clumps.pop_if(|last| last.first == clump.first);
            measuring.clumps.push(clump);
            measuring.last_surge = now;
            alarm.wake_at(now + QUIET);
        }
        if let Some(measuring) = self.measuring.as_mut().filter(|it| seen.tally.pods > it.peak_pods) {
            measuring.peak_pods = seen.tally.pods;
            measuring.threshold = seen.tally.work / seen.tally.pods;
        }
        ended
    }

    /// Returns the clump, if it has just grown and stands out.
    fn add_arrivals(&mut self, estimates: &Estimates<'_>, now: Time) -> Option<(Clump, f64)> {
        if estimates.arrived <= 0.0 {
            return None;
        }
        self.clump.take_if(|(clump, _)| now.since(clump.first).as_secs_f64() >= CLUMP_SECONDS);
        let (clump, usual_tasks) = self.clump.get_or_insert_with(|| {
            let arriving = self.measuring.as_ref().filter(|it| it.is_arriving(now));
            let usual_tasks = arriving.map_or_else(|| most_by_chance(estimates, now), |it| it.usual_tasks);
            (Clump { first: now, surged: None, last: now, tasks: 0.0 }, usual_tasks)
        });
        clump.last = now;
        clump.tasks += estimates.arrived;
        if clump.tasks <= *usual_tasks {
            return None;
        }
        clump.surged.get_or_insert(now);
        Some((*clump, *usual_tasks))
    }

    pub fn open(&self, alarm: &Alarm) -> Option<Open> {
        let measuring = self.measuring.as_ref()?;
        let wall = |time| alarm.on_wall_clock(time).as_seconds();
        let core = measuring.core();
        Some(Open {
            first: wall(measuring.clumps.first()?.first),
            last: wall(measuring.last_surge),
            tasks: core.iter().map(|clump| clump.tasks).sum(),
            at: wall(core.first()?.surged?),
        })
    }
}

/// The most tasks that the steady load puts in a clump. A counter that moves in steps can double it.
fn most_by_chance(estimates: &Estimates<'_>, now: Time) -> f64 {
    let usual = estimates.traffic.load(CLUMP_SECONDS, now).steady_rate * CLUMP_SECONDS;
    let beside_the_first = usual + usual.max(SURPRISE * usual.sqrt());
    // Where tasks are rare, the one that begins a clump is a burst by itself.
    if beside_the_first < 1.0 { 0.0 } else { 1.0 + beside_the_first }
}

impl Measuring {
    fn new(usual_tasks: f64, work: f64, now: Time) -> Self {
        Self {
            clumps: Vec::new(),
            last_surge: now,
            usual_tasks,
            usual_work: work.min(usual_tasks * CLUMP_SECONDS),
            busy_seconds: 0.0,
            ended: 0.0,
            peak_pods: 0.0,
            threshold: 1.0,
            waited_until: now,
        }
    }

    fn is_arriving(&self, now: Time) -> bool {
        now < self.last_surge + QUIET && self.clumps.len() < MOST_CLUMPS
    }

    /// The most work that the steady load explains.
    fn most_usual_work(&self) -> f64 {
        self.usual_work + SURPRISE * self.usual_work.sqrt()
    }

    /// Its tasks are watched for a while after the last has come, to learn how long they take.
    fn is_over(&self, work: f64, another_begins: bool, alarm: &mut Alarm) -> bool {
        if self.is_arriving(alarm.now) {
            alarm.wake_at(self.last_surge + QUIET);
            return false;
        }
        let watched_until = (self.waited_until + LONGEST_TASK).min(self.last_surge + LONGEST_BACKLOG);
        another_begins || work <= self.most_usual_work() || !alarm.waits_for(watched_until)
    }

    fn fringe(&self) -> f64 {
        FRINGE * self.clumps.iter().map(|clump| clump.tasks).fold(0.0, f64::max)
    }

    /// The clumps without their fringe.
    fn core(&self) -> &[Clump] {
        let fringe = self.fringe();
        let is_core = |clump: &Clump| clump.tasks >= fringe;
        match (self.clumps.iter().position(is_core), self.clumps.iter().rposition(is_core)) {
            (Some(first), Some(last)) => &self.clumps[first..=last],
            _ => &[],
        }
    }

    fn finish(self, seen: &Observation<'_>, estimates: &Estimates<'_>, alarm: &Alarm) -> Option<Burst> {
        let core = self.core();
        let (at, last) = (core.first()?.surged?, core.last()?.last);
        let tasks: f64 = core.iter().map(|clump| clump.tasks).sum();
        let longest = LONGEST_TASK.as_secs_f64();
        let task_seconds = if self.ended >= 1.0 { (self.busy_seconds / self.ended).max(0.001) } else { f64::MAX };
        let pods_for = |tasks: f64, seconds: f64| match seen.rule.wait {
            Some(goal) => {
                let task =
                    TaskEstimate { mean: task_seconds, bounded: task_seconds, sample_size: tasks.max(self.ended) };
                wait::pods_for_burst(tasks, seconds, task, estimates.slots, goal)
            }
            // Each pod holds its threshold, beside the tasks that it has ended while the rest arrived.
            None => round_up((tasks / (self.threshold + estimates.slots * seconds / task_seconds)).min(self.peak_pods)),
        };
        let stretches = (0..core.len()).flat_map(|first| (first..core.len()).map(move |last| &core[first..=last]));
        let pods = stretches.filter_map(|stretch| {
            let seconds = stretch.last()?.last.since(stretch.first()?.surged? + SEEN_WITHIN).as_secs_f64();
            Some(pods_for(stretch.iter().map(|clump| clump.tasks).sum(), seconds))
        });
        Some(Burst {
            at: alarm.on_wall_clock(at).as_seconds(),
            seconds: last.since(at).as_secs_f32(),
            tasks: tasks.round() as u32,
            size: (tasks * task_seconds.clamp(1.0, longest)).round() as f32,
            pods: pods.max()?.max(1),
        })
    }
}
