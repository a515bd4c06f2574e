//! Whether the guard works. It fails open in silence, so only a dry run through the API server can tell.
//!
//! Tidegate's own account may read neither webhook configurations nor disruption budgets. What cannot be read is
//! passed over.

mod budgets;
mod certificate;
mod registration;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures::{StreamExt, stream};
use tidegate_cluster::Cluster;
use tidegate_core::Name;
use tidegate_core::fleet::{ConsumerView, Fleet};
use tidegate_core::guard::{CheckOutcome, GuardCheck};
use tidegate_core::workload::Pod;

use self::certificate::Chain;
use self::registration::Registrations;
use super::findings::{Findings, Issue, Severity};

/// More than one, since a pod may be deleted while it is being tried.
const PODS_TRIED: usize = 3;
const NAMESPACES_AT_ONCE: usize = 8;
const READ_WITHIN: Duration = Duration::from_secs(10);

pub async fn visit(cluster: &Cluster, fleet: &Fleet, certificate_file: Option<&Path>, findings: &mut Findings) {
    let mut marked = BTreeMap::<&Name, Vec<&Name>>::new();
    for consumer in fleet.consumers().filter(|consumer| consumer.rule.guard.is_some()) {
        let pods = staying_pods(consumer).filter(|pod| pod.notes.guard.is_some());
        marked.entry(&consumer.workload.namespace).or_default().extend(pods.map(|pod| &pod.name));
        if let Some(issue) = unmarked(consumer) {
            findings.add(format!("consumer {}", consumer.id), issue);
        }
    }
    if marked.is_empty() {
        return;
    }
    let chain = match certificate_file {
        Some(file) => Chain::read(file).await.map_err(|issue| findings.add("guard", issue)).ok(),
        None => None,
    };
    if let Some(issue) = chain.as_ref().and_then(|chain| chain.expiry(jiff::Timestamp::now())) {
        findings.add("guard", issue);
    }
    let (registrations, chain) = (&Registrations::read(cluster).await, chain.as_ref());
    let visits = marked.into_iter().map(|(namespace, pods)| async move {
        let mut issues = Vec::from_iter(try_out(cluster, namespace, &pods).await);
        let works = issues.is_empty();
        if let Some(registrations) = registrations {
            issues.extend(registrations.judge(cluster, namespace, chain, works).await);
        }
        issues.extend(budgets::overlap(cluster, namespace).await);
        (namespace, issues)
    });
    for (namespace, issues) in stream::iter(visits).buffer_unordered(NAMESPACES_AT_ONCE).collect::<Vec<_>>().await {
        issues.into_iter().for_each(|issue| findings.add(format!("namespace {namespace}"), issue));
    }
}

/// Tidegate takes the label off a pod that it has proved idle.
fn staying_pods(consumer: ConsumerView<'_>) -> impl Iterator<Item = &Pod> {
    consumer.pods().map(|view| view.pod).filter(|pod| !pod.terminating && !pod.has_ended && !pod.notes.leaving)
}

fn unmarked(consumer: ConsumerView<'_>) -> Option<Issue> {
    let has_pods = staying_pods(consumer).next().is_some();
    (has_pods && staying_pods(consumer).all(|pod| pod.notes.guard.is_none())).then(|| {
        Issue::warning(
            "guard_unmarked",
            "its rule has `guard`, but none of its pods has the label tidegate/guard, so none is guarded",
            "run Tidegate with this rule and --guard (the chart's `guard.enabled`), and without --dry-run",
        )
    })
}

/// `None` if the webhook has answered.
async fn try_out(cluster: &Cluster, namespace: &Name, pods: &[&Name]) -> Option<Issue> {
    for &pod in pods.iter().take(PODS_TRIED) {
        match cluster.check_guard(&GuardCheck { namespace: namespace.clone(), pod: pod.clone() }).await {
            CheckOutcome::Works => return None,
            CheckOutcome::Broken(cause) => {
                return Some(Issue::explained(Severity::Error, "guard_down", &cause, "see the controller's log"));
            }
            CheckOutcome::Inconclusive => {}
        }
    }
    Some(match pods {
        [] => Issue::note(
            "guard_unchecked",
            "no pod has the label tidegate/guard, so the guard's webhook was not tried",
            "run this again while a guarded pod runs",
        ),
        _ => Issue::warning(
            "guard_unchecked",
            "the dry runs that try the guard's webhook showed nothing: the pods went, or the API server failed",
            "run this again",
        ),
    })
}

async fn if_readable<T>(request: impl Future<Output = kube::Result<T>>) -> Option<T> {
    tokio::time::timeout(READ_WITHIN, request).await.ok()?.ok()
}
