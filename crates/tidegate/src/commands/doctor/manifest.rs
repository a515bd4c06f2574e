//! What a workload's manifest gives away: how its worker is started, and who would put its `replicas` back.

use tidegate_cluster::PodTemplate;
use tidegate_core::Rule;
use tidegate_core::workload::Workload;
use tidegate_sources::Config;

use super::findings::Issue;

const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];
const DROP_REPLICAS: &str =
    "take `replicas` out of the manifest once Tidegate has scaled it, or have the tool ignore that field";

pub fn judge(template: &PodTemplate, rule: &Rule, config: &Config) -> Vec<Issue> {
    let worker = rule.worker_container.as_ref().or(template.containers.first());
    let command = worker.and_then(|name| template.commands.get(name)).map_or(&[][..], Vec::as_slice);
    let of_command = [shell(command, rule), celery_on_sqs(command, rule, config)];
    of_command.into_iter().flatten().chain(former_writer(template)).collect()
}

fn words(command: &[String]) -> impl Iterator<Item = &str> {
    let words = command.iter().flat_map(|part| part.split(|c: char| c.is_whitespace() || ";&".contains(c)));
    words.filter_map(|word| word.rsplit('/').next())
}

fn shell(command: &[String], rule: &Rule) -> Option<Issue> {
    let shell = words(command).next().filter(|program| SHELLS.contains(program))?;
    let has_inline_script =
        command.iter().any(|part| part.starts_with('-') && !part.starts_with("--") && part.contains('c'));
    let is_wrapped = has_inline_script && words(command).all(|word| word != "exec");
    (is_wrapped && !rule.queues.is_empty()).then(|| {
        Issue::warning(
            "shell_wrapper",
            format!("`{shell} -c` may keep SIGTERM from the worker, which then takes tasks until it is killed"),
            "put `exec` before the worker's command",
        )
    })
}

fn celery_on_sqs(command: &[String], rule: &Rule, config: &Config) -> Option<Issue> {
    let mut sources =
        rule.queues.iter().filter_map(|queue| config.source(queue.source.as_deref().unwrap_or("default")));
    let is_unseen = rule.workers.is_none() && sources.any(|source| source.kind() == "sqs");
    (is_unseen && words(command).any(|word| word == "celery")).then(|| {
        Issue::warning(
            "unseen_tasks",
            "unless Celery has task_acks_late, SQS shows nothing of a running task, and its pod is scaled away",
            "load the adapter that `tidegate adapter celery` prints, and give the rule `workers`",
        )
    })
}

/// Only the tools that put a manifest's count back by themselves.
fn is_reconciler(manager: &str) -> bool {
    ["argocd", "kustomize-controller", "helm-controller"].iter().any(|name| manager.contains(name))
}

pub fn other_writer(workload: &Workload) -> Option<Issue> {
    workload.other_writer.as_deref().filter(|writer| is_reconciler(writer)).map(sets_replicas)
}

fn sets_replicas(writer: &str) -> Issue {
    Issue::warning("other_writer", format!("{writer} sets its `replicas`, and would undo every change"), DROP_REPLICAS)
}

/// Once Tidegate has written `replicas`, the object no longer says who had that field.
fn former_writer(template: &PodTemplate) -> Option<Issue> {
    if !template.is_scaled_by_us {
        return None;
    }
    let tool = template.managers.iter().find(|manager| is_reconciler(manager))?;
    match template.applied_replicas {
        Some(true) => Some(sets_replicas(tool)),
        Some(false) => None,
        None => Some(Issue::note(
            "other_writer",
            format!("{tool} applies its manifest; if that has `replicas`, each sync undoes Tidegate's change"),
            DROP_REPLICAS,
        )),
    }
}
