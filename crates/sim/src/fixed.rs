//! The smallest constant fleet that meets each consumer's goal, within its `min` and `max`.

use crate::compare::Runner;
use crate::replay::Replay;

/// Bisects all the consumers' sizes in the same replays.
pub(crate) fn smallest(runner: Runner<'_>, goals: &[f64]) -> (Vec<u32>, Replay) {
    let rules = &runner.scenario.rules.consumers;
    let meets = |replay: &Replay, index: usize| replay.consumers[index].1.waits.percentile(95) <= goals[index];
    // A pod for each task is always enough, and keeps a huge `max` from being built.
    let enough = u32::try_from(runner.scenario.trace.tasks()).unwrap_or(u32::MAX);
    let mut ranges: Vec<_> = rules.iter().map(|rule| (rule.min, rule.max.min(enough).max(rule.min))).collect();
    let most: Vec<u32> = ranges.iter().map(|range| range.1).collect();
    while ranges.iter().any(|(low, high)| low < high) {
        let pods: Vec<u32> = ranges.iter().map(|(low, high)| low + (high - low) / 2).collect();
        let replay = runner.with_pods(&pods);
        for (index, (low, high)) in ranges.iter_mut().enumerate().filter(|(_, (low, high))| low < high) {
            if meets(&replay, index) {
                *high = pods[index];
            } else {
                *low = pods[index] + 1;
            }
        }
    }
    // Consumers of one queue shrank together, each relying on the other's size at the time.
    let mut pods: Vec<u32> = ranges.iter().map(|range| range.1).collect();
    loop {
        let replay = runner.with_pods(&pods);
        let short: Vec<_> =
            (0..pods.len()).filter(|&index| !meets(&replay, index) && pods[index] < most[index]).collect();
        if short.is_empty() {
            return (pods, replay);
        }
        short.into_iter().for_each(|index| pods[index] += 1);
    }
}
