//! Asks a source one thing at a time, and unwraps the kind of answer that a test expects.

use tidegate_core::reading::{Depth, InFlight, Probe, QueueProbe, Reading, Unknown};
use tidegate_core::rule::QueueSelector;
use tidegate_lab::{Pki, USER, scratch_dir};
use tidegate_sources::{Advice, Link};

use crate::watch::config_in;

pub struct Reader {
    pub link: Link,
}

pub fn in_group(queue: &str, group: &str) -> Probe {
    probe(QueueSelector::Name(queue.into()), Some(group))
}

pub fn pattern(glob: &str, group: Option<&str>) -> Probe {
    probe(QueueSelector::Pattern(glob.into()), group)
}

fn probe(selector: QueueSelector, group: Option<&str>) -> Probe {
    Probe::Queue(QueueProbe { selector, group: group.map(Into::into), offset_reset: None, counters: false })
}

impl Reader {
    pub fn new(url: &str) -> Self {
        Self::declared(serde_json::json!({"url": url}))
    }

    /// From a source's keys in the config file.
    pub fn declared(keys: serde_json::Value) -> Self {
        Self { link: Link::new(config_in(&scratch_dir("config"), keys).source("default").unwrap().clone()) }
    }

    pub async fn read(&self, probes: &[Probe]) -> Vec<Reading> {
        self.link.read(probes).await.unwrap()
    }

    pub async fn one(&self, probe: Probe) -> Reading {
        self.read(&[probe]).await.remove(0)
    }

    pub async fn depth(&self, probe: Probe) -> Depth {
        match self.one(probe).await {
            Reading::Queue(depth) => depth,
            other => panic!("expected a depth: {other:?}"),
        }
    }

    pub async fn unknown(&self, probe: Probe) -> Unknown {
        match self.one(probe).await {
            Reading::Unknown(unknown) => unknown,
            other => panic!("expected an unknown: {other:?}"),
        }
    }

    /// What is ready, and what is in flight.
    pub async fn work(&self, queue: &str) -> (f64, f64) {
        match self.depth(Probe::queue(queue)).await {
            Depth { ready, in_flight: InFlight::Counted(in_flight), .. } => (ready, in_flight),
            other => panic!("expected both counts: {other:?}"),
        }
    }

    /// Each queue that fits, with what is ready in it.
    pub async fn matches(&self, glob: &str, group: Option<&str>) -> Vec<(String, f64)> {
        match self.one(pattern(glob, group)).await {
            Reading::Matches(all) => all.into_iter().map(|(name, it)| (name.to_string(), it.unwrap().ready)).collect(),
            other => panic!("expected matches: {other:?}"),
        }
    }

    pub async fn advice(&self, queue: &str) -> Vec<Advice> {
        self.link.advise(&[Probe::queue(queue)]).await.unwrap()
    }
}

/// Asks a source with a private authority and mutual TLS for `probe`, with each part of its settings right and wrong.
pub async fn only_mutual_trust_gets_in(keys: serde_json::Value, probe: Probe) {
    let (ours, theirs) = (Pki::shared(), Pki::generate());
    let (known, stranger) = (ours.client(USER), theirs.client(USER));
    for (authority, identity, gets_in) in [
        (Some(ours), Some(&known), true),
        (Some(ours), None, false),
        (Some(ours), Some(&stranger), false),
        (Some(&theirs), Some(&known), false),
        (None, Some(&known), false),
    ] {
        let mut keys = keys.clone();
        if let Some(authority) = authority {
            keys["ca_file"] = serde_json::json!(authority.ca_file());
        }
        if let Some(identity) = identity {
            keys["cert_file"] = serde_json::json!(identity.cert_file);
            keys["key_file"] = serde_json::json!(identity.key_file);
        }
        let outcome = Reader::declared(keys.clone()).link.read(std::slice::from_ref(&probe)).await;
        assert_eq!(matches!(outcome.as_deref(), Ok([Reading::Queue(_)])), gets_in, "{keys}: {outcome:?}");
    }
}
