//! A consumer whose source never fails. It shows whether Tidegate is at work, and how promptly.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use tokio::time::{sleep, timeout};

use super::journal::{Journal, Promise};
use super::world::World;

/// Generous, since the machine is busy: `./dev bench reaction` measures speed. This catches a stalled loop.
const REACTION: Duration = Duration::from_secs(5);
/// A Lease to run out, a replica to start while its database is down, and a window to fill.
const RECOVERY: Duration = Duration::from_secs(45);

pub async fn recover(world: &World, journal: &Journal) {
    let start = Instant::now();
    let cycle = async {
        empty(world).await;
        fill(world, 1).await;
    };
    let recovered = timeout(RECOVERY, cycle).await.is_ok();
    journal.check(Promise::Contained, recovered, || format!("nothing was scaled for {RECOVERY:?} after a fault"));
    journal.recoveries.borrow_mut().push(start.elapsed());
}

pub async fn burst(world: &World, journal: &Journal, work: i32) {
    let emptied = timeout(RECOVERY, empty(world)).await.is_ok();
    journal.check(Promise::Contained, emptied, || "the canary did not shrink".into());
    let start = Instant::now();
    let reached = timeout(REACTION, fill(world, work)).await.ok();
    journal.check(Promise::Noticed, reached == Some(work), || format!("a burst of {work} got {reached:?} at first"));
    journal.reactions.borrow_mut().push(start.elapsed());
}

async fn empty(world: &World) {
    world.canary.query::<()>(&["DEL", "canary"]).await;
    replicas_once(world, |replicas| replicas == 0).await;
}

/// Returns the first count that the work is given.
async fn fill(world: &World, work: i32) -> i32 {
    world.canary.query::<()>(&[vec!["LPUSH", "canary"], vec!["{}"; work as usize]].concat()).await;
    replicas_once(world, |replicas| replicas > 0).await
}

async fn replicas_once(world: &World, wanted: impl Fn(i32) -> bool) -> i32 {
    loop {
        let deployment = world.namespace.api::<Deployment>().get("canary").await.ok();
        match deployment.and_then(|deployment| deployment.spec?.replicas) {
            Some(replicas) if wanted(replicas) => return replicas,
            _ => sleep(Duration::from_millis(50)).await,
        }
    }
}
