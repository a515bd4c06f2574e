//! A queue that does not answer keeps a channel waiting, and a lost node can have more queues than a connection has
//! channels. So once several of a node's queues are silent, only those are asked, until one of them answers.
//! That goes for classic queues alone, since a quorum queue moves to another node.

use std::collections::HashMap;

use tidegate_core::Name;

use super::census::Census;
use super::management::{QueueType, Totals};

const ENOUGH_SILENT: usize = 16;

#[derive(Default)]
pub struct LostNodes<'a> {
    listing: Option<&'a Census>,
    /// The queues that are still asked, by their node.
    samples: HashMap<&'a Name, Vec<&'a Name>>,
}

impl<'a> LostNodes<'a> {
    pub fn by<'n>(silent: impl Iterator<Item = &'n Name>, listing: &'a Census) -> Self {
        let mut samples = HashMap::<_, Vec<_>>::new();
        for queue in silent.filter_map(|name| listing.queues.get(name)) {
            if let Some(node) = node_of_classic_queue(queue) {
                samples.entry(node).or_default().push(&queue.name);
            }
        }
        samples.retain(|_, queues| queues.len() >= ENOUGH_SILENT);
        for queues in samples.values_mut() {
            queues.sort_unstable();
            queues.truncate(ENOUGH_SILENT);
        }
        Self { listing: (!samples.is_empty()).then_some(listing), samples }
    }

    pub fn is_worth_asking(&self, queue: &Name) -> bool {
        let node = self.listing.and_then(|listing| node_of_classic_queue(listing.queues.get(queue)?));
        node.and_then(|node| self.samples.get(node)).is_none_or(|sample| sample.contains(&queue))
    }
}

fn node_of_classic_queue(queue: &Totals) -> Option<&Name> {
    if queue.kind == QueueType::Classic { queue.node.as_ref() } else { None }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[test]
    fn a_node_with_many_silent_queues_is_asked_for_few_and_other_nodes_for_all() {
        let queue = |number: usize| {
            let node = if number < 100 { "lost" } else { "sound" };
            serde_json::from_value(serde_json::json!({"name": format!("{number:03}"), "node": node})).unwrap()
        };
        let listing = Census::of(Instant::now(), (0..150).map(queue));
        let asked = |silent| {
            let lost = LostNodes::by(listing.queues.keys().take(silent), &listing);
            listing.queues.keys().filter(|name| lost.is_worth_asking(name)).count()
        };
        assert_eq!([asked(0), asked(15), asked(16), asked(33)], [150, 150, 66, 66]);
    }
}
