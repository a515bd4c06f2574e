//! Reads sources as the controller does.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tidegate_core::reading::{Depth, InFlight, Probe, Reading, Unknown};
use tidegate_lab::{eventually, eventually_eq};
use tidegate_sources::{Config, Health, Sources, read_once};

/// The running poller of the source `default`, and every reading that it has sent.
pub struct Watch {
    pub sources: Sources,
    readings: Arc<Mutex<HashMap<Probe, Vec<Reading>>>>,
}

impl Watch {
    pub fn url(url: &str, probes: &[Probe]) -> Self {
        Self::config(&Config::from_url(url).unwrap(), probes)
    }

    pub fn config(config: &Config, probes: &[Probe]) -> Self {
        let (sources, mut sweeps) = Sources::start(config);
        sources.set_probes([("default".into(), probes.to_vec())].into());
        let watch = Self { sources, readings: Arc::default() };
        let readings = watch.readings.clone();
        tokio::spawn(async move {
            while let Some(sweep) = sweeps.recv().await {
                for (probe, reading) in sweep.readings {
                    readings.lock().unwrap().entry(probe).or_default().push(reading);
                }
            }
        });
        watch
    }

    pub fn history(&self, probe: &Probe) -> Vec<Reading> {
        self.readings.lock().unwrap().get(probe).cloned().unwrap_or_default()
    }

    pub fn latest(&self, probe: &Probe) -> Option<Reading> {
        self.readings.lock().unwrap().get(probe)?.last().cloned()
    }

    pub fn health(&self) -> Health {
        self.sources.health().into_iter().find(|health| &*health.name == "default").unwrap()
    }

    pub async fn until(&self, probe: &Probe, reading: Reading) {
        eventually_eq(&format!("{probe:?}"), Some(reading), async || self.latest(probe)).await;
    }

    /// Waits until ready and in-flight messages come to `expected`.
    pub async fn until_work(&self, probe: &Probe, expected: f64) {
        self.until_that(probe, |reading| (work(reading) == Some(expected)).then_some(())).await;
    }

    /// Waits for an unknown reading that says `words`.
    pub async fn until_unknown(&self, probe: &Probe, words: &str) -> Unknown {
        self.until_that(probe, |reading| match reading {
            Reading::Unknown(unknown) if unknown.detail.contains(words) => Some(unknown.clone()),
            _ => None,
        })
        .await
    }

    pub async fn until_that<T>(&self, probe: &Probe, accept: impl Fn(&Reading) -> Option<T>) -> T {
        eventually(&format!("{probe:?}"), async || {
            let latest = self.latest(probe);
            latest.as_ref().and_then(&accept).ok_or(latest)
        })
        .await
    }
}

pub fn work(reading: &Reading) -> Option<f64> {
    let of = |depth: &Depth| depth.ready + if let InFlight::Counted(count) = depth.in_flight { count } else { 0.0 };
    match reading {
        Reading::Queue(depth) => Some(of(depth)),
        Reading::Matches(queues) => queues.iter().map(|(_, depth)| depth.as_ref().ok().map(of)).sum(),
        Reading::Value(value) => Some(*value),
        Reading::Unknown(_) => None,
    }
}

/// One reading, as `plan` takes it.
pub async fn read(config: &Config, probe: &Probe) -> Reading {
    read_once(config, [("default".into(), vec![probe.clone()])].into()).await.remove(0).readings.remove(0).1
}

pub fn unknown(reading: Reading) -> Unknown {
    match reading {
        Reading::Unknown(unknown) => unknown,
        known => panic!("expected an unknown reading, not {known:?}"),
    }
}

/// Writes a config file whose source `default` has these keys, and loads it.
pub fn config_in(directory: &Path, keys: serde_json::Value) -> Config {
    let path = directory.join("tidegate.yaml");
    std::fs::write(&path, serde_json::json!({"sources": {"default": keys}}).to_string()).unwrap();
    Config::load(Some(&path), [], &[]).unwrap()
}
