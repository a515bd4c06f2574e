//! Hands out what the consumers have learned, and takes it back in after a restart.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Fleet;
use crate::ConsumerId;
use crate::learned::{Learned, Urgency};
use crate::time::{Alarm, Moment};

/// A rule may be invalid, or deleted by mistake, over a long weekend.
const SHELVED_FOR: Duration = Duration::from_hours(7 * 24);

/// What was learned by consumers that have no rule now. At start-up that can be all of them, so this is a
/// `BTreeMap`, which frees its memory as entries are removed.
#[derive(Debug, Default)]
pub struct Shelf(BTreeMap<ConsumerId, Learned>);

impl Shelf {
    pub fn put(&mut self, id: ConsumerId, learned: Learned) {
        self.0.insert(id, learned);
    }

    pub fn take(&mut self, id: &ConsumerId) -> Option<Learned> {
        self.0.remove(id)
    }

    pub fn forget_old(&mut self, moment: Moment) {
        self.0.retain(|_, learned| moment.wall.since(learned.saved_at) < SHELVED_FOR);
    }
}

impl Fleet {
    /// Adds what an earlier leader saved to what has been learned since. Give each consumer's only once.
    pub fn restore(&mut self, id: ConsumerId, learned: Learned) {
        let moment = self.moment();
        match self.consumers.binary_search_by(|consumer| consumer.id.cmp(&id)) {
            Ok(at) => {
                let consumer = &mut self.consumers[at];
                consumer.learner.restore(learned, &consumer.rule, moment);
            }
            Err(_) => self.shelf.put(id, learned),
        }
    }

    /// What these consumers have learned, as of the last pass. It forgets those that have long had no rule.
    pub fn learned(&mut self, of: impl Fn(&ConsumerId) -> bool) -> Vec<(ConsumerId, Learned)> {
        let moment = self.moment();
        self.shelf.forget_old(moment);
        let shelved = self.shelf.0.iter().filter(|(id, _)| of(id)).map(|(id, learned)| (id.clone(), learned.clone()));
        let present = self.consumers.iter().filter(|consumer| of(&consumer.id));
        present.map(|consumer| (consumer.id.clone(), consumer.learner.learned(moment))).chain(shelved).collect()
    }

    /// The consumers that have learned something since the last call.
    pub fn take_unsaved(&mut self) -> impl Iterator<Item = (&ConsumerId, Urgency)> {
        self.consumers.iter_mut().filter_map(|consumer| Some((&consumer.id, consumer.learner.take_unsaved()?)))
    }

    pub(super) fn moment(&self) -> Moment {
        self.alarm().moment()
    }

    pub(super) fn alarm(&self) -> Alarm {
        Alarm::new(self.present).with_wall_clock_lead(self.wall_clock_lead)
    }
}
