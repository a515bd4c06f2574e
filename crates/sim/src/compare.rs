//! One scenario under several policies, each held to the same waits.

use std::time::Duration;

use tidegate_core::time::Brief;
use tidegate_core::{Name, Rule, RuleSet};

use crate::replay::{Replay, replay};
use crate::scaler::Constant;
use crate::scaler::peer::{Kind, Peer};
use crate::scaler::tidegate::Tidegate;
use crate::{Scenario, fixed, tune};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Tidegate,
    Hpa,
    Keda,
    /// The smallest constant fleet that meets the goal.
    Fixed,
}

impl Policy {
    pub const ALL: [Self; 4] = [Self::Tidegate, Self::Hpa, Self::Keda, Self::Fixed];

    pub fn name(self) -> &'static str {
        ["tidegate", "hpa", "keda", "fixed"][self as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub policies: Vec<Policy>,
    /// Search each policy's thresholds and windows.
    pub tune: bool,
    /// The p95 wait that tuning and `fixed` must meet where a rule has no `wait`. Default: what the rule achieves.
    pub goal: Option<Duration>,
}

/// Hears how many more tasks have been replayed under a policy. A search replays the trace many times.
pub type Progress<'a> = &'a (dyn Fn(Policy, usize) + Sync);

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub outcomes: Vec<Outcome>,
    /// The rules as they were written, at Tidegate's best setting, if it was tuned.
    pub tuned: Option<RuleSet>,
    /// The consumers whose goal no setting of Tidegate meets, if it was tuned.
    pub untunable: Vec<Name>,
    /// What a reader must know to judge the figures.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub policy: Policy,
    pub replay: Replay,
    /// For each consumer, the setting that it ran with.
    pub settings: Vec<String>,
}

/// Replays one scenario under one policy, at any setting.
#[derive(Clone, Copy)]
pub(crate) struct Runner<'a> {
    pub scenario: &'a Scenario,
    pub policy: Policy,
    tuned: bool,
    progress: Progress<'a>,
}

impl Runner<'_> {
    pub fn with_rules(self, rules: &[Rule]) -> Replay {
        let progress = |tasks| (self.progress)(self.policy, tasks);
        if self.policy == Policy::Tidegate {
            return replay(self.scenario, Tidegate::new(self.scenario, rules), &progress);
        }
        let kind = Kind { keda: self.policy == Policy::Keda, tuned: self.tuned };
        replay(self.scenario, Peer::new(self.scenario, rules, kind), &progress)
    }

    pub fn with_pods(self, pods: &[u32]) -> Replay {
        replay(self.scenario, Constant(pods), &|tasks| (self.progress)(self.policy, tasks))
    }

    fn describe(self, rule: &Rule) -> String {
        let is_peer = self.policy != Policy::Tidegate;
        let slots = f64::from(self.scenario.conditions.concurrency.of(rule));
        let thresholds: Vec<_> = rule.queues.iter().map(|queue| queue.threshold.unwrap_or(slots).to_string()).collect();
        let target = match rule.wait {
            Some(wait) if !is_peer => format!("wait {}", Brief(wait)),
            _ => format!("threshold {}", thresholds.join("/")),
        };
        let default_window = if is_peer { crate::hpa::DEFAULT_DOWN_WINDOW } else { rule.down_window() };
        let window = Brief(rule.scale_down.window.unwrap_or(default_window));
        let steps = if is_peer && self.tuned && rule.scale_up.step.is_none() { ", no step limit" } else { "" };
        let poll = if self.policy == Policy::Keda && self.tuned { ", polling 1s" } else { "" };
        let forecast = if rule.forecast && !is_peer { ", forecast" } else { "" };
        format!("{target}{forecast}, window {window}{steps}{poll}")
    }
}

pub fn compare(scenario: &Scenario, request: &Request, progress: Progress<'_>) -> Comparison {
    let rules = &scenario.rules.consumers;
    let runner = |policy| Runner { scenario, policy, tuned: request.tune, progress };
    let mut as_written = None;
    let mut goals = Vec::new();
    if request.tune || request.policies.contains(&Policy::Fixed) {
        goals.extend(rules.iter().enumerate().map(|(index, rule)| match rule.wait.or(request.goal) {
            Some(goal) => goal.as_secs_f64(),
            None => {
                let replay = as_written.get_or_insert_with(|| runner(Policy::Tidegate).with_rules(rules));
                replay.consumers[index].1.waits.percentile(95)
            }
        }));
    }

    let mut comparison =
        Comparison { outcomes: Vec::new(), tuned: None, untunable: Vec::new(), notes: scenario.notes().to_vec() };
    for &policy in &request.policies {
        let runner = runner(policy);
        let describe = |rules: &[Rule]| rules.iter().map(|rule| runner.describe(rule)).collect();
        let (settings, replay) = if policy == Policy::Fixed {
            let (pods, replay) = fixed::smallest(runner, &goals);
            (pods.iter().map(|pods| format!("{pods} pod{}", if *pods == 1 { "" } else { "s" })).collect(), replay)
        } else if request.tune {
            let (best, replay) = tune::best(runner, &goals);
            if policy == Policy::Tidegate {
                comparison.tuned = Some(written_with(scenario, &best));
                comparison.untunable = late(&replay, &goals).map(|(name, _)| name.clone()).collect();
                comparison.notes.extend(rules.iter().zip(&best).filter_map(replaced_goal));
            }
            (describe(&best), replay)
        } else {
            let known = as_written.take_if(|_| policy == Policy::Tidegate);
            (describe(rules), known.unwrap_or_else(|| runner.with_rules(rules)))
        };
        let outcome = Outcome { policy, replay, settings };
        let searched = if request.tune || policy == Policy::Fixed { goals.as_slice() } else { &[] };
        comparison.notes.extend(shortcomings(&outcome, searched));
        comparison.outcomes.push(outcome);
    }
    let has_limits = rules.iter().any(|rule| !rule.uses.is_empty() || !rule.schedules.is_empty() || rule.spare > 0);
    if has_limits && request.policies.iter().any(|&policy| policy != Policy::Tidegate) {
        comparison.notes.push("only tidegate runs with the rules' budgets, schedules and spare pods".into());
    }
    comparison
}

/// The consumers that miss their goal.
fn late<'a>(replay: &'a Replay, goals: &'a [f64]) -> impl Iterator<Item = (&'a Name, f64)> {
    let each = replay.consumers.iter().zip(goals);
    each.filter(|((_, figures), goal)| figures.waits.percentile(95) > **goal).map(|((name, _), &goal)| (name, goal))
}

fn replaced_goal((written, tuned): (&Rule, &Rule)) -> Option<String> {
    if tuned.wait.is_some() {
        return None;
    }
    let goal = Brief(written.wait?);
    Some(format!(
        "tuning replaces `wait: {goal}` of {} with a threshold, which suits this trace and will not follow a change in \
         the tasks or the start-up",
        written.name
    ))
}

fn shortcomings(outcome: &Outcome, goals: &[f64]) -> Vec<String> {
    let policy = outcome.policy.name();
    let mut notes = Vec::new();
    for (name, goal) in late(&outcome.replay, goals) {
        notes
            .push(format!("{policy}: no setting keeps the p95 wait of {name} within {goal:.1}s; the nearest is shown"));
    }
    let waits = &outcome.replay.total.waits;
    if waits.never_started() > 0 {
        let (never, all) = (waits.never_started(), waits.tasks());
        notes.push(format!(
            "{policy}: {never} of {all} tasks never started, and count as the longest waits; look at `max`, \
             `activate_above`, `rounding` and budgets"
        ));
    }
    notes
}

/// Only what tuning changes is carried over, since the replayed rules lack what a trace cannot feed.
fn written_with(scenario: &Scenario, tuned: &[Rule]) -> RuleSet {
    let mut rules = scenario.written.clone();
    for (rule, tuned) in rules.consumers.iter_mut().filter(|rule| !rule.queues.is_empty()).zip(tuned) {
        rule.wait = tuned.wait;
        rule.scale_down.window = tuned.scale_down.window;
        rule.queues.iter_mut().zip(&tuned.queues).for_each(|(queue, tuned)| queue.threshold = tuned.threshold);
    }
    rules
}
