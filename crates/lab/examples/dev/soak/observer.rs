//! A watch on the cluster, straight from the API server, that checks every replica count and notes when pods go.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tidegate_lab::Namespace;

use super::journal::{Journal, Promise, say};
use super::world::{ALL_WORKERS, BUDGET, MAX, STEADY, WORKERS};

pub struct Observer<'a> {
    namespace: &'a Namespace,
    journal: &'a Journal,
    replicas: RefCell<BTreeMap<String, usize>>,
    /// For each worker's pod that was removed, a time by which that had begun, in seconds since 1970.
    pub removed: RefCell<HashMap<String, f64>>,
}

impl<'a> Observer<'a> {
    pub fn new(namespace: &'a Namespace, journal: &'a Journal) -> Self {
        Self { namespace, journal, replicas: RefCell::default(), removed: RefCell::default() }
    }

    pub async fn watch(&self) {
        tokio::join!(
            follow(self.namespace.api(), |deployment| self.see_deployment(&deployment), || drop(self.replicas.take())),
            follow(self.namespace.api(), |pod| self.see_pod(&pod), || {}),
        );
    }

    fn see_deployment(&self, deployment: &Deployment) {
        let name = deployment.name_any();
        let count = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0) as usize;
        if name == "steady" {
            self.journal.check(Promise::UnknownIsNotZero, count == STEADY, || format!("steady was set to {count}"));
        }
        let mut replicas = self.replicas.borrow_mut();
        if WORKERS.contains(&name.as_str()) && replicas.insert(name, count) != Some(count) {
            say(format_args!("    {replicas:?}"));
            let within_limits = count <= MAX && replicas.values().sum::<usize>() <= BUDGET;
            self.journal.check(Promise::Limits, within_limits, || format!("replicas were {replicas:?}"));
        }
    }

    fn see_pod(&self, pod: &Pod) {
        let Some(deadline) = &pod.metadata.deletion_timestamp else { return };
        if pod.labels().get("app").is_some_and(|app| ALL_WORKERS.contains(&app.as_str())) {
            // The stamp is the end of the grace period, rounded down to a second. The watch itself may be late.
            let stamped = deadline.0.as_second() - pod.metadata.deletion_grace_period_seconds.unwrap_or(0) + 1;
            let seen = Timestamp::now().as_duration().as_secs_f64();
            self.removed.borrow_mut().entry(pod.name_any()).or_insert(seen.min(stamped as f64));
        }
    }
}

/// `forget` is called before a new list, whose objects must not be added up with older ones.
async fn follow<K>(api: Api<K>, see: impl Fn(K), forget: impl Fn())
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut events = watcher(api, watcher::Config::default()).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object) | Event::InitApply(object) | Event::Delete(object)) => see(object),
            Ok(Event::Init) => forget(),
            Ok(Event::InitDone) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}
