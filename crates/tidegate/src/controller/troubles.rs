//! Logs each trouble once when it begins, and once when it ends.

use std::collections::{HashMap, HashSet};

use tidegate_core::{ConsumerId, Name, Reason};
use tidegate_web::{Role, State};

/// One dead broker troubles every consumer at once. `tidegate status` lists the rest.
const MOST_LINES_AT_ONCE: usize = 20;

#[derive(Default)]
pub struct Troubles {
    consumers: HashMap<ConsumerId, Trouble>,
    /// In a dry run, the count that was last logged for each consumer that is not at it.
    would_scale: HashMap<ConsumerId, u32>,
    election: Option<Name>,
}

#[derive(Default)]
struct Trouble {
    seen: Vec<Reason>,
    logged: Vec<Reason>,
}

impl Troubles {
    /// Call about once a second. A trouble is logged when it is seen twice, which leaves out the wait for a first reading.
    pub fn log(&mut self, state: &State, election: Option<Name>) {
        if let Some(problem) = election.as_ref().filter(|_| election != self.election) {
            tracing::warn!(problem = &**problem, "cannot take part in the election");
        }
        self.election = election;
        self.consumers.retain(|id, _| state.fleet.consumer(id).is_some());
        self.would_scale
            .retain(|id, _| state.fleet.consumer(id).is_some_and(|it| it.decision.desired != it.decision.current));
        let mut changed = 0;
        for view in state.fleet.consumers() {
            let (consumer, decision) = (view.id, view.decision);
            let (from, to) = (decision.current, decision.desired);
            if state.role == Role::DryRun && to != from && self.would_scale.insert(consumer.clone(), to) != Some(to) {
                tracing::info!(%consumer, from, to, reason = decision.sentence(), "would scale");
            }
            let now: Vec<_> = decision.reasons.iter().filter(|reason| reason.is_trouble()).cloned().collect();
            if now.is_empty() && !self.consumers.contains_key(consumer) {
                continue;
            }
            let trouble = self.consumers.entry(consumer.clone()).or_default();
            if now == trouble.seen && now != trouble.logged {
                changed += 1;
                if changed <= MOST_LINES_AT_ONCE {
                    log_change(consumer, &trouble.logged, &now);
                }
                trouble.logged.clone_from(&now);
            }
            trouble.seen = now;
            if trouble.seen.is_empty() && trouble.logged.is_empty() {
                self.consumers.remove(consumer);
            }
        }
        if changed > MOST_LINES_AT_ONCE {
            tracing::warn!(consumers = changed - MOST_LINES_AT_ONCE, "more have changed; see `tidegate status`");
        }
    }
}

fn log_change(consumer: &ConsumerId, before: &[Reason], now: &[Reason]) {
    for reason in now.iter().filter(|reason| !before.contains(reason)) {
        tracing::warn!(%consumer, code = reason.code(), reason = reason.to_string(), "in trouble");
    }
    if now.is_empty() {
        tracing::info!(%consumer, "recovered");
    }
}

pub fn log_new_problems(before: &[String], now: &[String]) {
    let before: HashSet<_> = before.iter().collect();
    for problem in now.iter().filter(|problem| !before.contains(problem)) {
        tracing::warn!(problem, "a problem with the rules");
    }
}
