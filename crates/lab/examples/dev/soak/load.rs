//! Bursts of long and short tasks with lulls between, so that pods are for ever being added and given up.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;
use kube::ResourceExt;
use serde_json::Value;
use tidegate_lab::{Celery, Namespace, Task};
use tokio::time::{sleep, timeout};

use super::between;
use super::journal::{Journal, Promise, say};
use super::world::{BUDGET, JOBS, WORKERS, World};

/// Celery's workers wait up to 32 s to reconnect, and on Redis restore lost tasks about every 100 s.
/// Scale-in waits 120 s after a restart of the API server.
const SETTLING: Duration = Duration::from_secs(240);

pub async fn send_bursts(world: &World, mut rng: Rng, until: Instant) {
    let feeds = world.workloads().iter().map(|queue| feed(world, queue, rng.fork()));
    let _ = timeout(until.saturating_duration_since(Instant::now()), join_all(feeds)).await;
}

async fn feed(world: &World, queue: &str, mut rng: Rng) {
    loop {
        // A burst, and then stragglers, which arrive just as pods are being chosen for removal.
        for size in [rng.usize(3..8), 1, 1] {
            let tasks = mixed_tasks(size, &mut rng);
            if let Some(app) = world.jobs.as_ref().filter(|_| queue == JOBS) {
                app.send_all(queue, tasks).await;
            } else {
                let _turn = world.broker_turn.lock().await;
                world.app.send_all(queue, tasks).await;
            }
            sleep(between(&mut rng, 4..16)).await;
        }
    }
}

/// One in four is long.
pub fn mixed_tasks(count: usize, rng: &mut Rng) -> Vec<Task> {
    let task = |_| Task::seconds(if rng.u8(..4) == 0 { 8.0 + rng.f64() * 8.0 } else { rng.f64() * 3.0 });
    (0..count).map(task).collect()
}

/// With the faults over, the fleet must come to rest, and what is left of it must take work. `apps` are those of
/// [`WORKERS`].
pub async fn settle(namespace: &Namespace, apps: [&Celery; 2], journal: &Journal) {
    say("the faults are over");
    apps.into_iter().for_each(|app| app.release_all());
    let at_rest = within(SETTLING, async || {
        let mut pods = namespace.pods("mail").await;
        pods.extend(namespace.pods("reports").await);
        let fenced =
            |record: &String| !serde_json::from_str(record).is_ok_and(|record: Value| record["lifted"] == true);
        pods.len() == 1 && !pods.iter().any(|pod| pod.annotations().get("tidegate/fence").is_some_and(fenced))
    });
    journal.check(Promise::NoFenceLeft, at_rest.await, || "the fleet did not come to rest at one unfenced pod".into());

    let send = async |queue, app: &Celery| app.send_all(queue, (0..BUDGET / WORKERS.len()).map(|_| Task::held())).await;
    let (mails, held) = (send(WORKERS[0], apps[0]).await, send(WORKERS[1], apps[1]).await);
    let survivor = namespace.pods("reports").await.first().map(ResourceExt::name_any);
    let takes_work = within(SETTLING, async || {
        let [mail, reports] = apps.map(|app| app.truth());
        let pods: Vec<_> = held.iter().flat_map(|task| reports.runs_of(task)).map(|run| Some(&run.pod)).collect();
        // Not all need run: with Celery's default prefetch, the first mailer to start may take them all.
        let are_taken = mails.iter().all(|task| mail.receiver(task).is_some());
        pods.contains(&survivor.as_ref()) && are_taken && mails.iter().any(|task| !mail.runs_of(task).is_empty())
    });
    journal.check(Promise::NoFenceLeft, takes_work.await, || format!("{survivor:?} or the mailers take no work"));
}

/// The same for BullMQ's workers, if there are any.
pub async fn settle_second_framework(world: &World, journal: &Journal) {
    let Some(app) = &world.jobs else { return };
    let at_rest = within(SETTLING, async || world.namespace.pods(JOBS).await.len() == 1).await;
    let job = app.send(JOBS, Task::seconds(0.0)).await;
    let takes_work = within(SETTLING, async || !app.truth().unfinished().contains(&job.as_str())).await;
    journal
        .check(Promise::NoFenceLeft, at_rest && takes_work, || "jobs did not come to rest at one working pod".into());
}

pub async fn within(limit: Duration, reached: impl AsyncFn() -> bool) -> bool {
    let wait = async {
        while !reached().await {
            sleep(Duration::from_millis(500)).await;
        }
    };
    timeout(limit, wait).await.is_ok()
}
