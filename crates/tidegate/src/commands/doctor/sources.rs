//! Whether each source answers, and whether each rule's readings are whole.

use std::collections::HashSet;

use tidegate_core::fleet::{ConsumerView, Fleet};
use tidegate_core::reading::{Probe, Reading, Sweep, UnknownKind};
use tidegate_core::{Name, Reason, Time};
use tidegate_sources::{Advice, Config, Link};

use super::findings::{Findings, Issue, Severity};

/// The causes of unknown readings that are not a consumer's own error.
#[derive(Default)]
pub struct Read {
    /// Reported once, for the source.
    outages: HashSet<Name>,
    /// A worker may yet declare the queue.
    missing: HashSet<Name>,
}

pub async fn read(config: &Config, fleet: &mut Fleet, now: Time, findings: &mut Findings) -> Read {
    let mut probes = fleet.probes();
    let visits = config
        .sources()
        .map(|source| visit(Link::new(source.clone()), probes.remove(source.name()).unwrap_or_default()));
    let mut read = Read::default();
    for (sweep, advice) in futures::future::join_all(visits).await {
        let subject = format!("source {}", sweep.source);
        findings.checked.sources += 1;
        match advice {
            Ok(advice) => advice.into_iter().for_each(|advice| findings.add(&subject, issue(advice))),
            Err(cause) => {
                let fix = "check the source's URL, and that its server is up and can be reached from here";
                findings.add(&subject, Issue::explained(Severity::Error, "source_down", &cause, fix));
                read.outages.insert(cause);
            }
        }
        for (_, reading) in &sweep.readings {
            if let Reading::Unknown(why) = reading
                && why.kind == UnknownKind::Missing
            {
                read.missing.insert(why.detail.clone());
            }
        }
        fleet.record_sweep(sweep, now);
    }
    read
}

async fn visit(link: Link, probes: Vec<Probe>) -> (Sweep, Result<Vec<Advice>, Name>) {
    let sweep = link.sweep_once(probes.clone()).await;
    (sweep, link.advise(&probes).await)
}

fn issue(Advice { code, text, fix, .. }: Advice) -> Issue {
    // Where ready counts alone do hold a consumer back, that consumer has a warning of its own.
    Issue::new(if code == "ready_only" { Severity::Note } else { Severity::Warning }, code, text, fix)
}

impl Read {
    pub fn judge(&self, consumer: ConsumerView<'_>) -> Vec<Issue> {
        let issues = consumer.decision.reasons.iter().filter_map(|reason| match reason {
            Reason::Unknown { cause, .. } | Reason::BrakeUnknown { cause, .. } if self.outages.contains(cause) => None,
            Reason::Unknown { cause, .. } if self.missing.contains(cause) => {
                Some(Issue::explained(Severity::Warning, "missing_queue", cause, "check the queue's name"))
            }
            Reason::Unknown { .. } | Reason::BrakeUnknown { .. } => {
                Some(Issue::explained(Severity::Error, "unknown", &reason.to_string(), "check the rule and its source"))
            }
            Reason::ReadyOnly { .. } => Some(Issue::warning(
                "never_shrinks",
                "only waiting messages can be read, and such a reading never shrinks a consumer",
                "let the source see unacknowledged messages, give the rule `workers`, or say `count: ready` beside the queue",
            )),
            _ => None,
        });
        issues.collect()
    }
}
