//! Writes the status of each ScalingRule and ScalingBudget, when it differs from what the object has.
//!
//! This runs beside the loop and only reads its state, so no write is ever waited for.

mod candidates;
mod describe;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tidegate_cluster::{ApiError, Cluster, Leadership};
use tidegate_controller::Shared;
use tidegate_core::Name;
use tidegate_formats::resource::{ObjectId, Status};
use tidegate_store::{Objects, custom_kind};
use tokio::time::{Instant, sleep};

use self::candidates::Candidates;
use self::describe::{Change, Trouble};

const ROUND: Duration = Duration::from_secs(1);
const MOST_IN_A_ROUND: usize = 50;
/// Of those, the most that carry no new verdict. A busy fleet always has new counts.
const MOST_ROUTINE: usize = 10;
const WRITES_AT_ONCE: usize = 4;
/// The loop shares our thread, and gets a turn after this many objects.
const YIELD_EVERY: usize = 200;
const AFTER_A_FAILURE: Duration = Duration::from_secs(15);

pub struct Reporter {
    objects: Objects,
    own_namespace: Name,
    shared: Arc<Shared>,
    cluster: Cluster,
    leadership: Leadership,
    histories: HashMap<ObjectId, WriteHistory>,
    /// Found due, and not yet written. Thousands can wait for minutes, so they are not looked at again until their turn.
    waiting: HashMap<ObjectId, Due>,
    last_logged_failure: Option<Instant>,
}

struct WriteHistory {
    /// The last write, or else when it was first seen in this term, so a new leader has time to learn the counts.
    written_at: Instant,
    has_failed: bool,
    trouble: Trouble,
}

#[derive(Clone)]
struct Due {
    change: Change,
    written_at: Instant,
    id: ObjectId,
}

struct Write {
    id: ObjectId,
    version: String,
    status: Status,
}

enum Finding {
    Gone,
    Current,
    /// The status is not known yet, or the last write was too recent.
    TooEarly,
    Due(Due, Box<Write>),
}

impl Finding {
    fn into_write(self) -> Option<Write> {
        if let Self::Due(_, write) = self { Some(*write) } else { None }
    }
}

impl Reporter {
    pub fn new(objects: Objects, shared: Arc<Shared>, cluster: Cluster, leadership: Leadership) -> Self {
        let own_namespace = cluster.namespace().clone();
        let (histories, waiting) = Default::default();
        Self { objects, own_namespace, shared, cluster, leadership, histories, waiting, last_logged_failure: None }
    }

    pub async fn run(mut self) {
        let mut this_term = None;
        loop {
            sleep(ROUND).await;
            if !self.leadership.is_leader() {
                this_term = None;
                self.histories = HashMap::new();
                self.waiting = HashMap::new();
                self.objects.take_changed();
                continue;
            }
            let candidates =
                this_term.get_or_insert_with(|| Candidates::all(&self.objects, self.own_namespace.clone()));
            candidates.add_changed(&self.objects, &self.shared.read().fleet);
            self.find_due(&mut candidates.ids).await;
            let chosen = choose(self.waiting.values().cloned().collect());
            // The next round sees whether each write has landed.
            candidates.ids.extend(chosen.iter().cloned());
            let writes: Vec<Write> = chosen.iter().filter_map(|id| self.examine(id).into_write()).collect();
            let sends: Vec<_> = writes.into_iter().map(|write| self.send(write)).collect();
            let outcomes: Vec<_> = stream::iter(sends).buffer_unordered(WRITES_AT_ONCE).collect().await;
            for (id, outcome) in outcomes {
                self.record_outcome(&id, outcome);
            }
        }
    }

    /// Moves the candidates that are due to `waiting`. Only those for which it is too early stay candidates.
    async fn find_due(&mut self, candidates: &mut BTreeSet<ObjectId>) {
        for (id, number) in std::mem::take(candidates).into_iter().zip(1..) {
            if number % YIELD_EVERY == 0 {
                tokio::task::yield_now().await;
            }
            self.waiting.remove(&id);
            match self.examine(&id) {
                Finding::Gone => drop(self.histories.remove(&id)),
                Finding::Current => {}
                Finding::TooEarly => drop(candidates.insert(id)),
                Finding::Due(found, _) => drop(self.waiting.insert(id, found)),
            }
        }
    }

    fn examine(&mut self, id: &ObjectId) -> Finding {
        let history = self.histories.entry(id.clone()).or_insert_with(WriteHistory::new);
        let state = self.shared.read();
        let finding = self.objects.look_at(id, |standing| {
            let Some(status) = describe::status(id, &standing, &state.fleet, &mut history.trouble) else {
                return Finding::TooEarly;
            };
            let Some(change) = Change::between(standing.status, &status) else {
                return if history.trouble.is_young() { Finding::TooEarly } else { Finding::Current };
            };
            let gap = if history.has_failed { AFTER_A_FAILURE } else { change.least_gap() };
            if history.written_at.elapsed() < gap {
                return Finding::TooEarly;
            }
            let write = Write { id: id.clone(), version: standing.version.to_owned(), status };
            Finding::Due(Due { change, written_at: history.written_at, id: id.clone() }, write.into())
        });
        finding.unwrap_or(Finding::Gone)
    }

    async fn send(&self, Write { id, version, status }: Write) -> (ObjectId, Result<(), ApiError>) {
        if !self.leadership.is_leader() {
            return (id, Ok(()));
        }
        let outcome = self.cluster.set_status(custom_kind(id.kind), (&id.namespace, &id.name), &version, &status).await;
        (id, outcome)
    }

    fn record_outcome(&mut self, id: &ObjectId, outcome: Result<(), ApiError>) {
        const LOG_GAP: Duration = Duration::from_secs(600);
        if let Some(history) = self.histories.get_mut(id) {
            history.written_at = Instant::now();
            history.has_failed = outcome.is_err();
        }
        if let Err(error) = outcome
            && self.last_logged_failure.is_none_or(|logged| logged.elapsed() >= LOG_GAP)
        {
            self.last_logged_failure = Some(Instant::now());
            tracing::warn!(object = %id, %error, "cannot write a status; scaling goes on");
        }
    }
}

impl WriteHistory {
    fn new() -> Self {
        Self { written_at: Instant::now(), has_failed: false, trouble: Trouble::default() }
    }
}

/// Verdicts go first, and namespaces take turns, so that one team's many changes do not keep another's waiting.
fn choose(mut due: Vec<Due>) -> Vec<ObjectId> {
    due.sort_by_key(|due| due.written_at);
    let mut turns = HashMap::new();
    let mut queue = Vec::with_capacity(due.len());
    for Due { change, id, .. } in due {
        let is_routine = change != Change::Verdict;
        let turn: &mut usize = turns.entry((is_routine, id.namespace.clone())).or_default();
        *turn += 1;
        queue.push((is_routine, *turn, id));
    }
    queue.sort_by_key(|(is_routine, turn, _)| (*is_routine, *turn));
    let verdicts = queue.partition_point(|(is_routine, ..)| !is_routine);
    queue.into_iter().take(MOST_IN_A_ROUND.min(verdicts + MOST_ROUTINE)).map(|(.., id)| id).collect()
}

#[cfg(test)]
mod tests {
    use tidegate_formats::resource::Kind;

    use super::*;

    fn due(namespace: &str, change: Change, count: usize) -> Vec<Due> {
        let id =
            |number: usize| ObjectId { kind: Kind::Rule, namespace: namespace.into(), name: number.to_string().into() };
        (0..count).map(|number| Due { change, written_at: Instant::now(), id: id(number) }).collect()
    }

    #[test]
    fn a_flood_of_one_team_keeps_no_other_waiting_and_the_rate_is_bounded() {
        let all =
            [due("busy", Change::Counts, 100), due("flood", Change::Verdict, 1_000), due("shop", Change::Verdict, 1)];
        let chosen = choose(all.into_iter().flatten().collect());
        assert_eq!((chosen.len(), &*chosen[1].namespace), (MOST_IN_A_ROUND, "shop"));
        assert_eq!(choose(due("busy", Change::Counts, 100)).len(), MOST_ROUTINE);
    }
}
