//! The status that an object should have, and how much that differs from the one that it has.

use std::time::Duration;

use tidegate_core::fleet::ConsumerView;
use tidegate_core::{ConsumerId, Fleet, Reason};
use tidegate_formats::resource::{Condition, Kind, ObjectId, Status};
use tidegate_store::Standing;
use tokio::time::Instant;

const READY: &str = "Ready";
const HEALTHY: &str = "Healthy";
/// Leaves out a reconnect, and the wait for the first readings of a new rule or a new leader.
const TROUBLE_LASTS: Duration = Duration::from_secs(10);

/// Since when a generation of a rule has been in trouble.
#[derive(Default)]
pub struct Trouble(Option<(i64, Instant)>);

impl Trouble {
    /// Whether time alone may yet change the condition, with a round to spare.
    pub fn is_young(&self) -> bool {
        self.0.is_some_and(|(_, since)| since.elapsed() < 2 * TROUBLE_LASTS)
    }

    /// Starts the timer if this generation has none yet. Returns whether its trouble has lasted for `TROUBLE_LASTS`.
    fn observe(&mut self, generation: i64) -> bool {
        self.0.take_if(|(earlier, _)| *earlier != generation);
        self.0.get_or_insert((generation, Instant::now())).1.elapsed() >= TROUBLE_LASTS
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Of the generation or a condition, which somebody may be waiting for.
    Verdict,
    Counts,
    /// Of a trouble, which may quote a time that keeps growing.
    Wording,
}

impl Change {
    /// The sentence in `reason` quotes every count of messages, so it alone is never worth a write.
    pub fn between(old: &Status, new: &Status) -> Option<Self> {
        let conditions = || old.conditions.iter().zip(&new.conditions);
        let has_same_verdict = old.observed_generation == new.observed_generation
            && old.conditions.len() == new.conditions.len()
            && conditions().all(|(old, new)| {
                let is_worded_alike = new.r#type != READY || old.message == new.message;
                old.status == new.status && old.reason == new.reason && is_worded_alike
            });
        let counts = |it: &Status| ([it.replicas, it.ready_replicas, it.wanted_replicas], [it.used, it.wanted]);
        if !has_same_verdict {
            Some(Self::Verdict)
        } else if counts(old) != counts(new) || old.reason_codes != new.reason_codes {
            Some(Self::Counts)
        } else {
            (old.conditions != new.conditions).then_some(Self::Wording)
        }
    }

    /// Since the object's last write.
    pub fn least_gap(self) -> Duration {
        match self {
            Self::Verdict => Duration::ZERO,
            Self::Counts => Duration::from_secs(5),
            Self::Wording => Duration::from_secs(60),
        }
    }
}

/// `None` while it is too early to say.
pub fn status(id: &ObjectId, standing: &Standing<'_>, fleet: &Fleet, trouble: &mut Trouble) -> Option<Status> {
    let mut status =
        Status { observed_generation: standing.generation, conditions: vec![ready(standing)], ..Status::default() };
    match (id.kind, standing.verdict.rule) {
        (Kind::Rule, Some(rule)) => {
            let view = fleet.consumer(&ConsumerId { namespace: id.namespace.clone(), name: id.name.clone() })?;
            if view.rule != rule || view.decision.reasons.contains(&Reason::Undecided) {
                return None;
            }
            status.conditions.push(healthy(standing, view, trouble)?);
            status.replicas = view.visible.then_some(view.decision.current);
            status.ready_replicas = view.visible.then_some(view.ready);
            status.wanted_replicas = view.visible.then_some(view.decision.desired);
            status.reason_codes = Some(view.decision.reasons.iter().map(|reason| reason.code().to_owned()).collect());
            status.reason = Some(view.decision.sentence());
        }
        (Kind::Rule, None) => {
            *trouble = Trouble::default();
            let message = "the rule is not valid, so its workload is left alone".to_owned();
            status.conditions.push(condition(standing, HEALTHY, "False", "NotInForce", message));
        }
        (Kind::Budget, _) => {
            if let Some(limit) = standing.verdict.limit {
                let budget = fleet.budgets().find(|budget| *budget.name == id.name && budget.limit == limit)?;
                status.used = Some(budget.used);
                status.wanted = Some(budget.wanted);
            }
        }
    }
    Some(status)
}

fn ready(standing: &Standing<'_>) -> Condition {
    let verdict = &standing.verdict;
    let message = verdict.flaws.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ");
    if verdict.flaws.is_empty() {
        condition(standing, READY, "True", "InForce", message)
    } else if verdict.rule.is_some() || verdict.limit.is_some() {
        condition(standing, READY, "False", "LastValidFormInForce", message)
    } else {
        condition(standing, READY, "False", "Invalid", message)
    }
}

/// `None` while a trouble is too young to overturn what the object says.
fn healthy(standing: &Standing<'_>, view: ConsumerView<'_>, trouble: &mut Trouble) -> Option<Condition> {
    let troubles: Vec<&Reason> = view.decision.reasons.iter().filter(|reason| reason.is_trouble()).collect();
    let Some(first) = troubles.first() else {
        *trouble = Trouble::default();
        return Some(condition(standing, HEALTHY, "True", "NoTrouble", String::new()));
    };
    let message = troubles.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    let has_lasted = trouble.observe(standing.generation);
    if has_lasted {
        Some(condition(standing, HEALTHY, "False", &pascal_case(first.code()), message))
    } else if standing.status.observed_generation == standing.generation {
        None
    } else {
        Some(condition(standing, HEALTHY, "Unknown", "Settling", message))
    }
}

fn condition(standing: &Standing<'_>, of_type: &str, status: &str, reason: &str, message: String) -> Condition {
    let unchanged = standing.status.conditions.iter().find(|old| old.r#type == of_type && old.status == status);
    let now = || format!("{:.0}", jiff::Timestamp::now());
    Condition {
        r#type: of_type.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: standing.generation,
        last_transition_time: unchanged.map_or_else(now, |old| old.last_transition_time.clone()),
    }
}

fn pascal_case(code: &str) -> String {
    let words = code.split('_').filter_map(|word| word.split_at_checked(1));
    words.flat_map(|(initial, rest)| [initial.to_ascii_uppercase(), rest.to_owned()]).collect()
}
