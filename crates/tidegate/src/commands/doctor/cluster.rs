//! Whether the cluster lets us scale each workload, and whether anything else scales it too.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};
use tidegate_cluster::{Cluster, Permission, PodTemplate, Update};
use tidegate_core::fleet::{ConsumerView, Fleet};
use tidegate_core::rule::Workers;
use tidegate_core::workload::WorkloadId;
use tidegate_core::{Name, Reason, Time};
use tidegate_formats::resource::Kind;
use tidegate_store::custom_kind;

use super::findings::{Findings, Issue, Severity};
use super::manifest;
use crate::{ports, survey};

const REQUESTS_AT_ONCE: usize = 8;

pub type Templates = HashMap<WorkloadId, PodTemplate>;

/// Checks the permissions, and shows the fleet its workloads and pods. Fails if the cluster cannot be asked at all.
pub async fn visit(
    cluster: &Cluster,
    allowed: &[Name],
    lease: Option<&str>,
    fleet: &mut Fleet,
    now: Time,
    findings: &mut Findings,
) -> anyhow::Result<Templates> {
    for update in survey::look(cluster, allowed, fleet).await? {
        if let Update::Workload(id, Ok((workload, _))) = &update
            && let Some((consumer, issue)) = fleet.consumer_of(id).zip(manifest::other_writer(workload))
        {
            findings.add(format!("consumer {}", consumer.id), issue);
        }
        ports::observation(update).record(fleet, now);
    }
    let wanted: Vec<_> = fleet.workloads().map(|(id, needs_usage)| (id.clone(), needs_usage)).collect();
    let mut missing = cluster.missing_permissions(&wanted, lease).await?;
    if let Some(lease) = lease {
        missing.extend(cluster.missing_archive_permissions(&ports::config_map_name(lease, 0)).await?);
    }
    let guarded = fleet.consumers().filter(|consumer| consumer.rule.guard.is_some());
    missing.extend(cluster.missing_guard_permissions(guarded.map(|consumer| consumer.workload)).await?);
    let has_final_fence = |workers: &Workers| workers.abilities().has_final_fence;
    let replaced = fleet.consumers().filter(|consumer| consumer.rule.workers.as_ref().is_some_and(has_final_fence));
    missing.extend(cluster.missing_replacement_permissions(replaced.map(|consumer| consumer.workload)).await?);
    for (namespace, issue) in permissions(missing) {
        findings.add(format!("namespace {namespace}"), issue);
    }
    Ok(templates(cluster, fleet).await)
}

/// For rules in the cluster. That they can be listed has been seen already.
pub async fn check_status_rights(cluster: &Cluster, fleet: &Fleet, findings: &mut Findings) -> anyhow::Result<()> {
    let of_rules = fleet.consumers().map(|consumer| (custom_kind(Kind::Rule), consumer.id.namespace.clone()));
    let scopes = of_rules.chain([(custom_kind(Kind::Budget), cluster.namespace().clone())]).collect();
    for (namespace, issue) in permissions(cluster.missing_custom_permissions(scopes).await?) {
        findings.add(format!("namespace {namespace}"), issue);
    }
    Ok(())
}

/// One issue for each rule that a Role lacks.
fn permissions(missing: Vec<Permission>) -> impl Iterator<Item = (Name, Issue)> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for Permission { namespace, group, resource, verb, purpose, .. } in missing {
        rules.entry((namespace, group, resource, purpose)).or_default().push(verb);
    }
    rules.into_iter().map(|((namespace, group, resource, purpose), verbs)| {
        let scales_without = ["configmaps", "events", "horizontalpodautoscalers", "scaledobjects"]
            .contains(&&*resource)
            || resource.ends_with("/status");
        let issue = Issue::new(
            if scales_without { Severity::Warning } else { Severity::Error },
            "permission",
            format!("these credentials may not {} {resource}, which is needed {purpose}", verbs.join(" or ")),
            format!(
                "add to their Role: {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{}]}}",
                verbs.join(", ")
            ),
        );
        (namespace, issue)
    })
}

async fn templates(cluster: &Cluster, fleet: &Fleet) -> Templates {
    let visible = fleet.consumers().filter(|consumer| consumer.visible).map(|consumer| consumer.workload.clone());
    // A template that cannot be read is a missing permission, which is reported already.
    let requests =
        visible.map(|id| async { cluster.template(&id).await.ok().flatten().map(|template| (id, template)) });
    let templates: Vec<_> = stream::iter(requests).buffer_unordered(REQUESTS_AT_ONCE).collect().await;
    templates.into_iter().flatten().collect()
}

pub fn judge(consumer: ConsumerView<'_>) -> Vec<Issue> {
    let issues = consumer.decision.reasons.iter().filter_map(|reason| match reason {
        Reason::NoWorkload { cause } => {
            Some(Issue::explained(Severity::Error, "target", cause, "check the rule's target"))
        }
        Reason::Rival { rival } | Reason::DuplicateRule { rival } => Some(Issue::warning(
            "rival",
            format!("it is only observed, because {rival} targets the same workload"),
            format!("remove {rival} when Tidegate is to take over"),
        )),
        Reason::Paused { .. } | Reason::PausedUntil { .. } => {
            Some(Issue::note("paused", "it is paused", "`tidegate resume NAME` ends the pause"))
        }
        _ => None,
    });
    issues.collect()
}
