//! What the guard is doing, or why it cannot, as reasons.

use std::time::Duration;

use crate::drain::{Plan, Tracked, removal};
use crate::guard::RetirementCause;
use crate::reason::GuardReason;
use crate::workload::ReplicaSets;
use crate::{Name, Reason};

const TIMEOUT_SHOWN_FOR: Duration = Duration::from_secs(300);
/// After an outage, one watch may come back this much later than the others.
const SETS_AWAITED_FOR: Duration = Duration::from_secs(5);

pub fn explain(tracked: &Tracked, reasons: &mut Vec<Reason>, plan: &mut Plan<'_>) {
    let Some(state) = &tracked.guard else { return };
    let mut add = |reason: Option<GuardReason>| reasons.extend(reason.map(Reason::Guard));
    add(why_down(tracked, plan).map(|cause| GuardReason::Down { cause }));
    let timed_out = state.timed_out.as_ref().filter(|(_, at)| plan.alarm.waits_for(*at + TIMEOUT_SHOWN_FOR));
    add(timed_out.map(|(pod, _)| GuardReason::TimedOut { pod: pod.clone() }));
    if !tracked.has_touched_pods {
        return;
    }
    RetirementCause::ALL.into_iter().for_each(|cause| add(leaving(tracked, cause)));
    let held = tracked.pods.iter().filter(|pod| pod.exit.as_ref().is_some_and(|exit| !exit.is_admitted)).count();
    add((held > 0).then(|| GuardReason::AwaitsSuccessor { pods: removal::count(held) }));
    add(tracked.pods.iter().filter(|pod| pod.exit.is_some()).find_map(|pod| {
        let (message, _) = pod.writing.postponed()?;
        Some(GuardReason::EvictionRefused { pod: pod.pod.name.clone(), message: message.clone() })
    }));
}

fn why_down(tracked: &Tracked, plan: &mut Plan<'_>) -> Option<Name> {
    let state = tracked.guard.as_ref()?;
    if let Some(ReplicaSets::Unseen(cause)) = tracked.visible()?.replica_sets.as_deref()
        && state.sets_unseen_since.is_some_and(|since| !plan.alarm.waits_for(since + SETS_AWAITED_FOR))
    {
        return Some(cause.clone());
    }
    if state.mark.is_some() { plan.webhook.trouble(&tracked.id.namespace).cloned() } else { None }
}

fn leaving(tracked: &Tracked, cause: RetirementCause) -> Option<GuardReason> {
    let (mut pods, mut busy, mut until) = (0, 0, None);
    for pod in &tracked.pods {
        let Some(exit) = pod.exit.as_ref().filter(|exit| exit.record.cause == cause) else { continue };
        pods += 1;
        busy += u32::from(pod.report().is_some_and(|report| report.load() > 0));
        until = until.max(Some(exit.record.until));
    }
    Some(GuardReason::Leaving { pods, busy, cause, until: until? })
}
