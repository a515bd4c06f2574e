//! The smallest constant fleet that meets each consumer's goal, within its `min` and `max`.

use crate::compare::Runner;
use crate::replay::Replay;

pub(crate) fn smallest(runner: Runner<'_>, goals: &[f64]) -> (Vec<u32>, Replay) {
    let rules = &runner.scenario.rules.consumers;
    // A pod for each task is always enough, and keeps a huge `max` from being built.
    let enough = u32::try_from(runner.scenario.trace.tasks()).unwrap_or(u32::MAX);
    let most: Vec<u32> = rules.iter().map(|rule| rule.max.min(enough).max(rule.min)).collect();
    let mut ranges: Vec<_> = rules.iter().zip(&most).map(|(rule, &most)| (rule.min, most)).collect();
    loop {
        let pods = bisect(runner, goals, ranges);
        let replay = runner.with_pods(&pods);
        // Consumers of one queue shrank together, each relying on the other's size at the time.
        let is_short = |index: usize| !meets(&replay, goals, index) && pods[index] < most[index];
        if !(0..pods.len()).any(is_short) {
            return (pods, replay);
        }
        let range =
            |index: usize| if is_short(index) { (pods[index] + 1, most[index]) } else { (pods[index], pods[index]) };
        ranges = (0..pods.len()).map(range).collect();
    }
}

/// Narrows all the consumers' ranges in the same replays.
fn bisect(runner: Runner<'_>, goals: &[f64], mut ranges: Vec<(u32, u32)>) -> Vec<u32> {
    while ranges.iter().any(|(low, high)| low < high) {
        let pods: Vec<u32> = ranges.iter().map(|(low, high)| low + (high - low) / 2).collect();
        let replay = runner.with_pods(&pods);
        for (index, (low, high)) in ranges.iter_mut().enumerate().filter(|(_, (low, high))| low < high) {
            if meets(&replay, goals, index) {
                *high = pods[index];
            } else {
                *low = pods[index] + 1;
            }
        }
    }
    ranges.into_iter().map(|(_, high)| high).collect()
}

fn meets(replay: &Replay, goals: &[f64], index: usize) -> bool {
    replay.consumers[index].1.waits.percentile(95) <= goals[index]
}
