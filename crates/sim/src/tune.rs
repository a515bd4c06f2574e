//! Searches thresholds and scale-down windows for the fewest pod-hours that meet each consumer's goal.
//!
//! A coarse grid comes first, and then finer steps around each consumer's best point. Every replay tries one point for
//! each consumer, so the search takes as many replays for a hundred consumers as for one.

use std::num::NonZero;
use std::time::Duration;

use tidegate_core::Rule;

use crate::compare::Runner;
use crate::replay::Replay;

const WINDOW_SECONDS: [u64; 8] = [1, 5, 15, 30, 60, 120, 300, 900];
/// Thresholds are tried at eighths of a doubling, first at every fourth.
const STEPS_PER_DOUBLING: i32 = 8;
const COARSE_STEP: usize = 4;
/// From four pods for each task.
const LOWEST_STEP: i32 = -2 * STEPS_PER_DOUBLING;
const HIGHEST_STEP: i32 = 16 * STEPS_PER_DOUBLING;

#[derive(Clone, Copy, PartialEq)]
struct Point {
    /// The first queue's threshold in steps from one task per slot; `None` keeps what the rule says.
    threshold: Option<i32>,
    window: Option<Duration>,
}

/// Lower is better: how far the p95 wait is over the goal, and then pod-hours.
type Score = (f64, f64);

struct Trial {
    points: Vec<Point>,
    scores: Vec<Score>,
}

pub(crate) fn best(runner: Runner<'_>, goals: &[f64]) -> (Vec<Rule>, Replay) {
    let search = Search { runner, goals };
    let for_all = |point| vec![point; goals.len()];
    let windows = WINDOW_SECONDS.map(|seconds| Some(Duration::from_secs(seconds)));
    let row = |threshold| windows.map(|window| for_all(Point { threshold, window }));

    let mut trials = search.try_all(&[for_all(Point { threshold: None, window: None })]);
    trials.extend(search.try_all(&row(None)));
    let mut previous: Vec<Score> = Vec::new();
    for step in (LOWEST_STEP..=HIGHEST_STEP).step_by(COARSE_STEP) {
        let tried = search.try_all(&row(Some(step)));
        let scores: Vec<Score> = tried.iter().flat_map(|trial| trial.scores.iter().copied()).collect();
        // Higher thresholds only lengthen waits. Once they change nothing, every consumer is down to its last pod.
        let hopeless = step > 0 && (scores.iter().all(|score| score.0 > 0.0) || scores == previous);
        trials.extend(tried);
        previous = scores;
        if hopeless {
            break;
        }
    }
    let coarse = best_points(&trials);
    let nearby = [-3, -2, -1, 1, 2, 3].map(|offset| {
        coarse.iter().map(|point| Point { threshold: point.threshold.map(|step| step + offset), ..*point }).collect()
    });
    trials.extend(search.try_all(&nearby));

    // Consumers that share a queue or a budget may not combine as they did apart, so a whole replay has to win.
    let combined = search.try_all(&[best_points(&trials)]);
    let winner = combined.iter().chain(&trials).min_by(|a, b| order(total(&a.scores), total(&b.scores)));
    let rules = search.rules_at(winner.map_or(&coarse, |trial| &trial.points));
    let replay = runner.with_rules(&rules);
    (rules, replay)
}

#[derive(Clone, Copy)]
struct Search<'a> {
    runner: Runner<'a>,
    goals: &'a [f64],
}

impl Search<'_> {
    fn try_all(self, candidates: &[Vec<Point>]) -> Vec<Trial> {
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        std::thread::scope(|scope| {
            let chunks = candidates.chunks(candidates.len().div_ceil(threads));
            let workers: Vec<_> = chunks
                .map(|chunk| scope.spawn(move || chunk.iter().map(|points| self.try_one(points)).collect::<Vec<_>>()))
                .collect();
            let joined = workers.into_iter().map(|worker| worker.join());
            joined.flat_map(|trials| trials.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    fn try_one(self, points: &[Point]) -> Trial {
        let replay = self.runner.with_rules(&self.rules_at(points));
        let scores = replay.consumers.iter().zip(self.goals).map(|((_, figures), goal)| {
            // `max` also turns the NaN of an infinite wait minus an infinite goal into zero.
            ((figures.waits.percentile(95) - goal).max(0.0), figures.pod_hours)
        });
        Trial { points: points.to_vec(), scores: scores.collect() }
    }

    fn rules_at(self, points: &[Point]) -> Vec<Rule> {
        let scenario = self.runner.scenario;
        let mut rules = scenario.rules.consumers.clone();
        for (rule, point) in rules.iter_mut().zip(points) {
            rule.scale_down.window = point.window.or(rule.scale_down.window);
            let Some(step) = point.threshold else { continue };
            let slots = f64::from(scenario.conditions.concurrency.of(rule));
            let first = slots * (f64::from(step) / f64::from(STEPS_PER_DOUBLING)).exp2();
            // The queues of one consumer keep their proportions.
            let written = rule.queues.first().and_then(|queue| queue.threshold).unwrap_or(1.0);
            for queue in &mut rule.queues {
                queue.threshold = Some(three_digits(first * queue.threshold.unwrap_or(1.0) / written));
            }
            rule.wait = None;
        }
        rules
    }
}

/// Each consumer's best. Of equals the earliest wins, which is the rule as it was written.
fn best_points(trials: &[Trial]) -> Vec<Point> {
    let consumers = trials.first().map_or(0, |trial| trial.points.len());
    let best = |index: usize| trials.iter().min_by(|a, b| order(a.scores[index], b.scores[index]));
    (0..consumers).filter_map(|index| Some(best(index)?.points[index])).collect()
}

fn total(scores: &[Score]) -> Score {
    scores.iter().fold((0.0, 0.0), |sum, score| (sum.0 + score.0, sum.1 + score.1))
}

fn order(a: Score, b: Score) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
}

fn three_digits(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}
