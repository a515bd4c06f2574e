//! The settings of pods and of Celery workers that defeat scaling.

use std::time::Duration;

use tidegate_cluster::{PodTemplate, ProbeFacts};
use tidegate_core::Rule;
use tidegate_core::time::Brief;
use tidegate_core::worker::Report;
use tidegate_workers::CelerySettings;

use super::findings::{Issue, Severity};

const USUAL_GRACE_PERIOD: Duration = Duration::from_secs(30);
const USUAL_CONSUMER_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const USUAL_VISIBILITY_TIMEOUT: Duration = Duration::from_secs(60 * 60);

pub fn of_template(template: &PodTemplate, rule: &Rule) -> Vec<Issue> {
    template.probes.iter().filter_map(probe).chain(grace_period(template.grace_period, rule)).collect()
}

fn grace_period(period: Duration, rule: &Rule) -> Option<Issue> {
    let raise = "raise terminationGracePeriodSeconds above the longest task";
    match (&rule.workers, Brief(period)) {
        _ if period > USUAL_GRACE_PERIOD || rule.queues.is_empty() => None,
        (None, period) => Some(Issue::warning(
            "grace_period",
            format!("scale-in may pick a busy pod, which is then killed after {period}"),
            format!("give the rule `workers`, so that only idle pods go; or {raise}"),
        )),
        (Some(_), period) if rule.guard.is_some() => Some(Issue::note(
            "grace_period",
            format!(
                "while the guard's webhook is down, or if a pod is deleted or preempted, a task is killed after {period}"
            ),
            raise,
        )),
        (Some(_), period) => Some(Issue::note(
            "grace_period",
            format!("scale-in removes only idle pods, but a rollout or an eviction kills a task after {period}"),
            raise,
        )),
    }
}

/// A probe that goes through Celery's remote control fails when the worker or the broker is busy.
fn probe(ProbeFacts { container, role, command, .. }: &ProbeFacts) -> Option<Issue> {
    let command = command.join(" ");
    let asks_celery =
        command.contains("celery") && command.split_whitespace().any(|word| ["inspect", "status"].contains(&word));
    let harm = match *role {
        "liveness" => "which kills its tasks",
        _ => "and Kubernetes removes a pod that is not ready first, so scale-in has to wait for it",
    };
    asks_celery.then(|| {
        Issue::warning(
            "probe",
            format!(
                "the {role} probe of container {container} asks Celery, so it can fail when the worker is busy, {harm}"
            ),
            "remove the probe, or have it check a file that the worker touches",
        )
    })
}

/// `deferred` counts the tasks of this worker's pod that are due later. `holding` is what the consumer's pods hold now,
/// which turns some notes into warnings.
pub fn of_worker(settings: &CelerySettings, deferred: u32, broker: &str, holding: &Report) -> Vec<Issue> {
    let early_acks = (settings.acks_late == Some(false)).then(|| {
        Issue::note(
            "early_acks",
            "tasks are acknowledged before they run: scale-in is safe, but a crash or an eviction loses them",
            "set task_acks_late = True if a task may safely run twice",
        )
    });
    let solo = (settings.pool.as_deref() == Some("solo")).then(|| {
        Issue::warning(
            "solo_pool",
            "a busy solo worker cannot answer, so its pod shows as silent",
            "start it with --pool threads --concurrency 1",
        )
    });
    let broadcast = (!settings.broadcast_queues.is_empty()).then(|| {
        Issue::note(
            "broadcast_queue",
            "a fence leaves broadcast queues open, so a task from one may start just as its pod is removed",
            "keep such tasks shorter than the pod's grace period",
        )
    });
    let rate_limit = (settings.rate_limited_tasks > 0).then(|| {
        Issue::warning(
            "rate_limit",
            "a task has a `rate_limit`, which holds for each worker, so more pods raise the total",
            "set the limit for the rule's `max` pods, or keep it outside Celery",
        )
    });
    let prefetch =
        if settings.disables_prefetch && broker == "redis" { None } else { prefetch(settings, deferred, holding) };
    [prefetch, redelivery(settings, broker, holding), early_acks, solo, broadcast, rate_limit]
        .into_iter()
        .flatten()
        .collect()
}

fn prefetch(settings: &CelerySettings, deferred: u32, holding: &Report) -> Option<Issue> {
    let (limit, slots) = settings.prefetch.zip(settings.concurrency)?;
    // Each task that is due later raises the limit by one.
    let configured = limit.saturating_sub(deferred);
    let allowance = match limit {
        0 => "any number of tasks".to_owned(),
        _ if configured <= slots => return None,
        _ => format!("{configured} tasks"),
    };
    let now = if holding.held > 0 { format!(" ({} wait there now)", holding.held) } else { String::new() };
    Some(Issue::warning(
        "prefetch",
        format!("a worker takes {allowance} and runs {slots} at a time; new pods cannot take those that it holds{now}"),
        "set worker_prefetch_multiplier = 1, unless tasks take well under a second",
    ))
}

/// A broker takes back a message that stays unacknowledged for too long.
fn redelivery(settings: &CelerySettings, broker: &str, holding: &Report) -> Option<Issue> {
    let (code, limit, caveat, fix) = match broker {
        "redis" => (
            "visibility_timeout",
            settings.visibility_timeout.unwrap_or(USUAL_VISIBILITY_TIMEOUT),
            "",
            "raise visibility_timeout in broker_transport_options above the longest task and countdown",
        ),
        _ => (
            "consumer_timeout",
            USUAL_CONSUMER_TIMEOUT,
            ", unless the broker's default was changed",
            "raise RabbitMQ's consumer_timeout above the longest task and countdown",
        ),
    };
    let acks_late = settings.acks_late == Some(true);
    let longest_task = if acks_late { holding.ages.iter().copied().max() } else { None };
    let longest = longest_task.max(holding.next_due);
    let severity = match longest {
        Some(longest) if longest > limit / 2 => Severity::Warning,
        _ if acks_late => Severity::Note,
        _ => return None,
    };
    let seen = if severity == Severity::Warning { "; a task that is held now takes over half of that" } else { "" };
    let text =
        format!("a task that is unacknowledged for {} is delivered again and runs twice{caveat}{seen}", Brief(limit));
    Some(Issue::new(severity, code, text, fix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sound() -> CelerySettings {
        CelerySettings {
            node: "celery@mailer".into(),
            version: None,
            pool: Some("prefork".into()),
            concurrency: Some(2),
            prefetch: Some(2),
            disables_prefetch: false,
            rate_limited_tasks: 0,
            acks_late: None,
            visibility_timeout: None,
            broadcast_queues: Vec::new(),
        }
    }

    fn found(settings: &CelerySettings, holding: &Report) -> Vec<(Severity, &'static str)> {
        of_worker(settings, 0, "rabbitmq", holding).iter().map(|issue| (issue.severity, issue.code)).collect()
    }

    #[test]
    fn a_solo_pool_and_a_broadcast_queue_are_found() {
        assert_eq!(found(&sound(), &Report::default()), []);
        let settings = CelerySettings { pool: Some("solo".into()), broadcast_queues: vec!["all".into()], ..sound() };
        let expected = [(Severity::Warning, "solo_pool"), (Severity::Note, "broadcast_queue")];
        assert_eq!(found(&settings, &Report::default()), expected);
    }

    #[test]
    fn the_consumer_timeout_is_a_warning_once_an_unacknowledged_task_has_run_for_half_of_it() {
        let running_for = |minutes| Report { ages: vec![Duration::from_mins(minutes)], ..Report::default() };
        let acks_late = CelerySettings { acks_late: Some(true), ..sound() };
        assert_eq!(found(&acks_late, &running_for(15)), [(Severity::Note, "consumer_timeout")]);
        assert_eq!(found(&acks_late, &running_for(16)), [(Severity::Warning, "consumer_timeout")]);
        let acks_early = CelerySettings { acks_late: Some(false), ..sound() };
        assert_eq!(found(&acks_early, &running_for(16)), [(Severity::Note, "early_acks")]);
    }

    #[test]
    fn tasks_that_are_due_later_are_no_part_of_the_prefetch() {
        let text = |limit, deferred| {
            let settings = CelerySettings { prefetch: Some(limit), ..sound() };
            prefetch(&settings, deferred, &Report::default()).map(|issue| issue.text)
        };
        assert_eq!(text(502, 500), None);
        assert!(text(508, 500).unwrap().starts_with("a worker takes 8 tasks and runs 2"));
        assert!(text(0, 500).unwrap().starts_with("a worker takes any number of tasks"));
    }
}
