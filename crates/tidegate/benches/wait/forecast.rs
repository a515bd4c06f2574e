//! A burst every two minutes, pods that take 20 s to start, and a goal of 5 s. The leader is killed before the last burst.

use std::time::Duration;

use tidegate_lab::{Task, unix_time};
use tokio::time::{Instant, sleep_until};

use crate::fleet::{Fleet, NAME};
use crate::{p95_wait, verdict};

const RULES: &str =
    "consumers: [{name: jobs, min: 0, max: 12, wait: 5s, forecast: true, workers: celery, queues: [{name: jobs}]}]";
const GOAL_SECONDS: f64 = 5.0;
const STARTUP_SECONDS: u32 = 20;
const PERIOD_SECONDS: f64 = 120.0;
const BURSTS: u32 = 6;
const MET_FROM_BURST: u32 = 5;
const TASK_SECONDS: [f64; 8] = [3.0, 2.0, 4.0, 3.0, 5.0, 2.0, 3.0, 4.0];

pub async fn run() -> bool {
    let fleet = Fleet::deploy(RULES, STARTUP_SECONDS).await;
    let leader = fleet.start(&["--leader-elect", "--identity", "first"]).await;
    leader.process().wait_for_log("leading").await;
    let follower = fleet.start(&["--leader-elect", "--identity", "second"]).await;
    let (began, start) = (unix_time(), Instant::now());
    let at = |seconds: f64| sleep_until(start + Duration::from_secs_f64(seconds));
    for burst in 0..BURSTS {
        let due = f64::from(burst) * PERIOD_SECONDS;
        if burst == BURSTS - 1 {
            at(due - PERIOD_SECONDS / 2.0).await;
            leader.process().kill();
        }
        at(due).await;
        fleet.app.send_all(NAME, TASK_SECONDS.map(Task::seconds)).await;
    }
    let played = fleet.finish(began, &follower).await;
    println!("forecast: {BURSTS} bursts of {} tasks; {:.0} pod-seconds", TASK_SECONDS.len(), played.pod_seconds);
    played.explanation.lines().filter(|line| line.starts_with("Forecast")).for_each(|line| println!("  {line}"));
    let mut met = true;
    for burst in 1..=BURSTS {
        let due = f64::from(burst - 1) * PERIOD_SECONDS;
        let p95 = p95_wait(&played, due - 1.0..due + PERIOD_SECONDS / 2.0);
        let line = format!(
            "  burst {burst}{}: p95 wait {p95:.1} s",
            if burst == BURSTS { ", after the failover" } else { "" }
        );
        if burst < MET_FROM_BURST {
            println!("{line}");
        } else {
            met &= verdict(format!("{line} (target {GOAL_SECONDS} s)"), p95 <= GOAL_SECONDS);
        }
    }
    met & crate::report_agrees(&played)
}
