//! An Event and a log line when a guarded pod begins to leave, and when it goes.
//!
//! They follow the watch and not our own writes, since the webhook on any replica may write the record, and whoever
//! asked for a pod's removal may be the one to carry it out.

use std::collections::HashMap;
use std::time::Duration;

use tidegate_core::guard::{Retirement, RetirementCause};
use tidegate_core::workload::{Pod, WorkloadId};
use tidegate_core::{Name, Time};

use crate::ports::Writer;

/// A record that is older when it is first seen was announced by an earlier leader.
const ANNOUNCED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Departures {
    by_workload: HashMap<WorkloadId, Vec<Departure>>,
}

struct Departure {
    pod: Name,
    uid: Name,
    retirement: Retirement,
}

impl Departures {
    /// Takes all the pods that a workload has now.
    pub fn see(&mut self, workload: &WorkloadId, pods: &[Pod], wall_clock: Time, writer: &dyn Writer) {
        let before = self.by_workload.remove(workload).unwrap_or_default();
        let now: Vec<_> = pods.iter().filter_map(Departure::of).collect();
        for departure in &now {
            let is_news = match before.iter().find(|known| known.uid == departure.uid) {
                Some(known) => known.retirement.cause != departure.retirement.cause,
                None => wall_clock < departure.retirement.since + ANNOUNCED_WITHIN,
            };
            if is_news {
                departure.announce_start(workload, writer);
            }
        }
        for departure in before.iter().filter(|known| now.iter().all(|it| it.uid != known.uid)) {
            if pods.iter().any(|pod| pod.uid == departure.uid && !pod.terminating) {
                tracing::info!(%workload, pod = &*departure.pod, "no longer leaving");
            } else {
                departure.announce_end(workload, writer);
            }
        }
        if !now.is_empty() {
            self.by_workload.insert(workload.clone(), now);
        }
    }

    pub fn retain(&mut self, is_followed: impl Fn(&WorkloadId) -> bool) {
        self.by_workload.retain(|workload, _| is_followed(workload));
    }
}

impl Departure {
    fn of(pod: &Pod) -> Option<Self> {
        if pod.terminating {
            return None;
        }
        let retirement = **pod.notes.retirement.as_ref()?;
        Some(Self { pod: pod.name.clone(), uid: pod.uid.clone(), retirement })
    }

    fn announce_start(&self, workload: &WorkloadId, writer: &dyn Writer) {
        let Self { pod, retirement: Retirement { cause, until, .. }, .. } = self;
        tracing::info!(%workload, pod = &**pod, %cause, %until, "leaving");
        let message = format!("Pod {pod} is leaving for {}, once it is idle and by {until} at the latest", self.why());
        writer.inform(workload, "pod_leaving", &message);
    }

    fn announce_end(&self, workload: &WorkloadId, writer: &dyn Writer) {
        let Self { pod, retirement: Retirement { cause, since, .. }, .. } = self;
        tracing::info!(%workload, pod = &**pod, %cause, %since, "left");
        let message = format!("Pod {pod} was removed; it had been leaving for {} since {since}", self.why());
        writer.inform(workload, "pod_removed", &message);
    }

    fn why(&self) -> &'static str {
        match self.retirement.cause {
            RetirementCause::Rollout => "a rollout",
            RetirementCause::Eviction => "an eviction",
            RetirementCause::Scale => "a lower `replicas`",
        }
    }
}
