//! One look at everything, for commands that run without a controller. It writes nothing.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::bail;
use tidegate_cluster::{Cluster, Update};
use tidegate_controller::Clock;
use tidegate_core::{Fleet, Name, RuleSet};
use tidegate_store::Snapshot;

use crate::args::fleet::Setup;
use crate::ports;

const CLUSTER_ANSWERS_WITHIN: Duration = Duration::from_secs(10);
/// Listing every pod of a large cluster takes a while.
const LISTED_WITHIN: Duration = Duration::from_secs(60);

/// Decides once on what sources, cluster and workers say now. `setup` must be for [`tidegate_core::Run::Plan`].
pub async fn survey(setup: &Setup, rules: &Snapshot) -> anyhow::Result<Fleet> {
    let mut fleet = Fleet::new(setup.settings.clone());
    fleet.set_rules(RuleSet::clone(&rules.rules));
    let (sweeps, updates) = tokio::join!(
        tidegate_sources::read_once(&setup.sources, fleet.probes()),
        look(&setup.cluster, &setup.context.namespaces, &fleet)
    );
    // It is all taken as of one moment, so that a slow source does not make a quick one stale.
    let now = Clock::start().now();
    sweeps.into_iter().for_each(|sweep| fleet.record_sweep(sweep, now));
    updates?.into_iter().for_each(|update| ports::observation(update).record(&mut fleet, now));

    let mut asking = ports::effects(setup);
    asking.start(fleet.decide(now), &fleet);
    while !asking.is_idle() {
        asking.next().await?.record(&mut fleet, now);
    }
    fleet.decide(now);
    Ok(fleet)
}

pub async fn reach(cluster: &Cluster) -> anyhow::Result<()> {
    let client = cluster.client();
    let cause = match tokio::time::timeout(CLUSTER_ANSWERS_WITHIN, client.apiserver_version()).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => anyhow::Error::from(error).root_cause().to_string(),
        Err(_) => format!("no answer within {} s", CLUSTER_ANSWERS_WITHIN.as_secs()),
    };
    bail!("cannot reach the cluster: {cause}; check that `kubectl version` works with the same kubeconfig and context")
}

/// Watches until every workload has been reported.
pub async fn look(cluster: &Cluster, allowed: &[Name], fleet: &Fleet) -> anyhow::Result<Vec<Update>> {
    reach(cluster).await?;
    let mut watch = cluster.watch(allowed);
    watch.want(fleet.workloads().map(|(id, needs_usage)| (id.clone(), needs_usage)));
    let mut unseen: HashSet<_> = fleet.workloads().map(|(id, _)| id).collect();
    let mut unsampled: HashSet<_> =
        fleet.workloads().filter_map(|(id, needs_usage)| needs_usage.then_some(id)).collect();
    let mut updates = Vec::new();
    let watching = async {
        while !(unseen.is_empty() && unsampled.is_empty()) {
            for update in watch.next().await {
                match &update {
                    Update::Workload(id, Ok(_)) => _ = unseen.remove(id),
                    Update::Workload(id, Err(_)) => {
                        unseen.remove(id);
                        unsampled.remove(id);
                    }
                    Update::Usage(id, _) => _ = unsampled.remove(id),
                    Update::Missing(..) | Update::Restart => {}
                }
                updates.push(update);
            }
        }
    };
    // What is not seen by then is reported as such.
    let _ = tokio::time::timeout(LISTED_WITHIN, watching).await;
    Ok(updates)
}
