//! Which objects may have a status that is out of date. At rest there are none, however many rules there are.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use tidegate_core::fleet::ConsumerView;
use tidegate_core::{Fleet, Name, Reason};
use tidegate_formats::resource::{Kind, ObjectId};
use tidegate_store::Objects;

/// A trouble's message can change while the digest stays the same, so troubled rules are checked again this often.
/// The checks are spread over the rounds, since in an outage every rule is in trouble.
const ROUNDS_BETWEEN_LOOKS: u64 = 30;

pub struct Candidates {
    pub ids: BTreeSet<ObjectId>,
    /// Where the budgets are.
    own_namespace: Name,
    /// Of each consumer, as of the last round.
    digests: HashSet<u64>,
    round: u64,
}

impl Candidates {
    /// When a term begins, every object is a candidate.
    pub fn all(objects: &Objects, own_namespace: Name) -> Self {
        Self { ids: objects.ids().into_iter().collect(), own_namespace, digests: HashSet::new(), round: 0 }
    }

    pub fn add_changed(&mut self, objects: &Objects, fleet: &Fleet) {
        self.ids.extend(objects.take_changed());
        self.round = (self.round + 1) % ROUNDS_BETWEEN_LOOKS;
        let before = std::mem::replace(&mut self.digests, HashSet::with_capacity(fleet.consumers().len()));
        for consumer in fleet.consumers() {
            let digest = digest(consumer);
            self.digests.insert(digest);
            let is_its_turn = digest % ROUNDS_BETWEEN_LOOKS == self.round;
            if !before.contains(&digest) || (is_its_turn && consumer.decision.reasons.iter().any(Reason::is_trouble)) {
                let (namespace, name) = (consumer.id.namespace.clone(), consumer.id.name.clone());
                self.ids.insert(ObjectId { kind: Kind::Rule, namespace, name });
            }
        }
        let budgets = fleet.budgets().map(|budget| budget.name.clone());
        self.ids.extend(budgets.map(|name| ObjectId {
            kind: Kind::Budget,
            namespace: self.own_namespace.clone(),
            name,
        }));
    }
}

/// A hash of the fields whose change calls for a write of the consumer's status.
fn digest(consumer: ConsumerView<'_>) -> u64 {
    let (mut hasher, decision) = (DefaultHasher::new(), consumer.decision);
    (consumer.id, consumer.visible, decision.current, consumer.ready, decision.desired).hash(&mut hasher);
    decision.reasons.iter().for_each(|reason| reason.code().hash(&mut hasher));
    hasher.finish()
}
