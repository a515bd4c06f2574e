//! What people and node autoscalers do to the workers' pods, which only the guard can make safe.

use std::time::{Duration, Instant};

use fastrand::Rng;
use kube::ResourceExt;
use serde_json::json;
use tidegate_lab::{Process, unix_time};
use tokio::time::sleep;

use super::journal::{Journal, Promise};
use super::world::World;
use super::{between, deck, load};

/// For a drain, and for the pods to be at rest again. Other faults go on meanwhile.
const PATIENCE: Duration = Duration::from_secs(240);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Rollout,
    RolloutUndone,
    /// A version whose pods cannot start, which is then rolled back.
    BrokenRollout,
    Drain,
    ScaleToOne,
}

const FAULTS: [Fault; 5] =
    [Fault::Rollout, Fault::RolloutUndone, Fault::BrokenRollout, Fault::Drain, Fault::ScaleToOne];

pub async fn run(world: &World, journal: &Journal, mut rng: Rng, until: Instant) {
    let targets = deck(world.workloads(), rng.fork());
    let faults = deck(&FAULTS, rng.fork()).zip(targets).take_while(|_| Instant::now() < until);
    for (number, (fault, workload)) in faults.enumerate() {
        sleep(between(&mut rng, 2..10)).await;
        journal.fault(format_args!("{fault:?} of {workload}"));
        let began = unix_time();
        let _drain = inflict(fault, world, workload, number, &mut rng).await;
        let has_ended = load::within(PATIENCE, async || world.is_undisturbed(workload).await).await;
        journal.check(Promise::NoFenceLeft, has_ended, || format!("{fault:?} of {workload} did not end"));
        journal.disruptions.borrow_mut().push(began..unix_time());
    }
}

/// Returns a drain that may still be going on.
async fn inflict(fault: Fault, world: &World, workload: &str, number: usize, rng: &mut Rng) -> Option<Process> {
    let deployment = format!("deployment/{workload}");
    let kubectl = async |arguments: &[&str]| {
        let _turn = world.api_turn.lock().await;
        world.namespace.kubectl(arguments).await;
    };
    let rollout = ["set", "env", &deployment, &format!("RELEASE={number}")];
    match fault {
        Fault::Rollout => kubectl(&rollout).await,
        Fault::RolloutUndone => {
            kubectl(&rollout).await;
            sleep(between(rng, 0..4)).await;
            kubectl(&["set", "env", &deployment, "RELEASE-"]).await;
        }
        Fault::BrokenRollout => {
            let selector = |value| json!({"spec": {"template": {"spec": {"nodeSelector": value}}}}).to_string();
            kubectl(&["patch", &deployment, "-p", &selector(json!({"no-such": "node"}))]).await;
            sleep(between(rng, 5..20)).await;
            kubectl(&["patch", &deployment, "-p", &selector(json!(null))]).await;
        }
        Fault::Drain => {
            let _turn = world.api_turn.lock().await;
            let mut pods: Vec<_> = world.namespace.pods(workload).await.iter().map(ResourceExt::name_any).collect();
            rng.shuffle(&mut pods);
            pods.truncate((pods.len() * 2).div_ceil(3));
            let drain = world.namespace.start_drain(&pods, &[]).await;
            // Its first evictions must have been tried before the pods can count as undisturbed.
            let _ = tokio::time::timeout(Duration::from_secs(3), drain.wait()).await;
            return Some(drain);
        }
        Fault::ScaleToOne => kubectl(&["scale", &deployment, "--replicas=1"]).await,
    }
    None
}
