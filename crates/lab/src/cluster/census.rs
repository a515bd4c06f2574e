//! How many pods each workload has had over time, from a watch.

use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::{Namespace, client};
use crate::runtime::Background;
use crate::unix_time;

/// Counts a namespace's pods until it is dropped. A pod counts from its creation until its containers have ended.
pub struct Census {
    changes: watch::Receiver<Vec<Change>>,
    _watch: Background,
}

struct Change {
    time: f64,
    workload: String,
    by: i32,
}

impl Namespace {
    pub fn census(&self) -> Census {
        let (log, changes) = watch::channel(Vec::new());
        let (kubeconfig, name) = (self.access.admin_kubeconfig.clone(), self.name().to_owned());
        let watch =
            Background::spawn(async move { count(Api::namespaced(client(&kubeconfig).await, &name), log).await });
        Census { changes, _watch: watch }
    }
}

impl Census {
    /// The pods of these workloads together: each new count, with its time in seconds since 1970.
    pub fn steps(&self, workloads: &[&str]) -> Vec<(f64, u32)> {
        let changes = self.changes.borrow();
        let step = |count: &mut u32, change: &Change| {
            *count = count.saturating_add_signed(change.by);
            Some((change.time, *count))
        };
        changes.iter().filter(|change| workloads.contains(&change.workload.as_str())).scan(0, step).collect()
    }

    pub fn peak(&self, workloads: &[&str]) -> u32 {
        self.steps(workloads).iter().map(|&(_, count)| count).max().unwrap_or(0)
    }

    /// What `workload` cost between two times.
    pub fn pod_seconds(&self, workload: &str, from: f64, to: f64) -> f64 {
        let changes = self.changes.borrow();
        let lasting_effect = |change: &Change| f64::from(change.by) * (to - change.time.clamp(from, to));
        changes.iter().filter(|change| change.workload == workload).map(lasting_effect).sum()
    }
}

async fn count(pods: Api<Pod>, log: watch::Sender<Vec<Change>>) {
    let mut events = watcher(pods, watcher::Config::default()).default_backoff().boxed();
    let (mut living, mut listed) = (BTreeMap::<String, String>::new(), BTreeMap::new());
    while let Some(event) = events.next().await {
        let before = living.clone();
        match event {
            Ok(watcher::Event::Apply(pod)) => note(&mut living, &pod),
            Ok(watcher::Event::Delete(pod)) => drop(living.remove(&pod.uid().unwrap_or_default())),
            Ok(watcher::Event::Init) => listed.clear(),
            Ok(watcher::Event::InitApply(pod)) => note(&mut listed, &pod),
            Ok(watcher::Event::InitDone) => living = std::mem::take(&mut listed),
            // The watcher retries by itself.
            Err(_) => {}
        }
        // Departures first, so that a new listing shows no false peak.
        for (these, others, by) in [(&before, &living, -1), (&living, &before, 1)] {
            for (_, workload) in these.iter().filter(|(uid, _)| !others.contains_key(*uid)) {
                log.send_modify(|log| log.push(Change { time: unix_time(), workload: workload.clone(), by }));
            }
        }
    }
}

/// Keeps `living`, the workload of each pod by its uid, in step with `pod`.
fn note(living: &mut BTreeMap<String, String>, pod: &Pod) {
    let uid = pod.uid().unwrap_or_default();
    match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Succeeded" | "Failed") => living.remove(&uid),
        _ => living.insert(uid, pod.labels().get("app").cloned().unwrap_or_default()),
    };
}
