//! Finds out whether the API server reaches the webhook, which answers every dry run with a warning.

use std::time::Duration;

use http::StatusCode;
use kube::api::DeleteParams;
use tidegate_core::guard::{CheckOutcome, GuardCheck};

use super::pod_address;
use crate::Cluster;
use crate::api::{ApiError, Request};

const REACHED: &str = "tidegate guard:";
const OPEN: &str = "tidegate guard is open:";
/// The API server waits 5 s for a webhook that hangs, and only its answer after that shows that it does.
const DEADLINE: Duration = Duration::from_secs(12);

/// What one dry run showed.
enum DryRunResult {
    Reached,
    /// With the webhook's own words.
    Open(String),
    /// It passed admission without a word from the webhook.
    Missed,
    Refused(String),
    Inconclusive,
}

impl Cluster {
    /// Changes nothing, and asks for no dry run twice.
    pub async fn check_guard(&self, GuardCheck { namespace, pod }: &GuardCheck) -> CheckOutcome {
        let Ok(address) = pod_address(namespace, pod) else { return CheckOutcome::Inconclusive };
        let dry_run = DeleteParams::default().dry_run();
        let findings =
            tokio::join!(self.send_dry_run(address.evict(&dry_run)), self.send_dry_run(address.delete(&dry_run)));
        let cause = match findings {
            (DryRunResult::Reached, DryRunResult::Reached) => return CheckOutcome::Works,
            (DryRunResult::Open(why), _) | (_, DryRunResult::Open(why)) => {
                format!("the webhook allows everything: {why}")
            }
            (DryRunResult::Refused(why), _) => {
                format!("Tidegate may not evict pods in {namespace}; grant it `create` on `pods/eviction`: {why}")
            }
            (_, DryRunResult::Refused(why)) => {
                format!("Tidegate may not delete pods in {namespace}; grant it `delete` on `pods`: {why}")
            }
            (DryRunResult::Missed, DryRunResult::Missed) => format!(
                "the webhook did not answer for evictions or deletions in {namespace}; check that its \
                 ValidatingWebhookConfiguration exists and selects that namespace, that its caBundle fits the \
                 certificate, and that the API server can reach its port"
            ),
            (DryRunResult::Missed, _) => format!(
                "the webhook did not answer for evictions in {namespace}; check the entry for CREATE of \
                 `pods/eviction` in its ValidatingWebhookConfiguration, and that every replica answers"
            ),
            (_, DryRunResult::Missed) => format!(
                "the webhook did not answer for deletions in {namespace}; check the entry for DELETE of `pods` in its \
                 ValidatingWebhookConfiguration, which must let dry runs through, and that every replica answers"
            ),
            _ => return CheckOutcome::Inconclusive,
        };
        // The webhook is not asked about a pod that is terminating, or about the deletion of one without the label.
        match self.pod(namespace, pod).await {
            Ok(Some(pod)) if pod.notes.guard.is_some() && !pod.terminating => CheckOutcome::Broken(cause.into()),
            _ => CheckOutcome::Inconclusive,
        }
    }

    async fn send_dry_run(&self, dry_run: Request) -> DryRunResult {
        let Ok((warnings, result)) = self.api.call_for_warnings(dry_run.within(DEADLINE)).await else {
            return DryRunResult::Inconclusive;
        };
        if let Some(why) = warnings.iter().find_map(|warning| warning.strip_prefix(OPEN)) {
            return DryRunResult::Open(why.trim().to_owned());
        }
        if warnings.iter().any(|warning| warning.starts_with(REACHED)) {
            return DryRunResult::Reached;
        }
        match result {
            Ok(()) => DryRunResult::Missed,
            Err(ApiError::Refused { message, .. }) if is_from_a_budget(&message) => DryRunResult::Missed,
            Err(ApiError::Refused { status: StatusCode::FORBIDDEN, message, .. }) => DryRunResult::Refused(message),
            Err(_) => DryRunResult::Inconclusive,
        }
    }
}

/// Disruption budgets are looked at after admission. Flow control, which comes before it, answers 429 too.
fn is_from_a_budget(message: &str) -> bool {
    message.contains("disruption budget") || message.contains("PodDisruptionBudget")
}
