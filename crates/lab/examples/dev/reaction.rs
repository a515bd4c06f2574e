//! How long it takes from the last message of a burst until a watch shows the full `spec.replicas`.
//!
//! Each of 30 consumers gets one burst while the others rest, first from zero pods and then from one. The floor is the
//! same write made by this program, with nothing to notice first.

mod queues;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tidegate_lab::{Cluster, Namespace, PATIENCE};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::queues::{Queues, Source};
use crate::{seconds, tidegate, verdict};

const CONSUMERS: usize = 30;
const BURST: i32 = 20;
const REST: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The broker that holds the queues
    #[arg(long, default_value = "rabbitmq")]
    source: Source,
}

pub async fn run(args: Args) -> bool {
    let broker = Queues::on(args.source).await;
    let namespace = Cluster::shared().await.namespace().await;
    let names: Vec<String> = (0..CONSUMERS).map(|index| format!("consumer-{index}")).collect();
    broker.declare(&names).await;
    for name in &names {
        namespace.deployment(name, 0).await;
    }
    let mut bench = Bench { replicas: watch_replicas(&namespace), namespace, broker, names };

    println!("{CONSUMERS} consumers, bursts of {BURST} messages at threshold 1\n");
    println!("{:<44}{:>9}{:>9}", "", "p50", "max");
    let row = |label: &str, times: &[Duration]| {
        println!("{label:<44}{:>7.3} s{:>7.3} s", seconds(times, 0.5), seconds(times, 1.0));
    };
    row("floor: a direct write to /scale", &bench.direct_writes().await);

    let tidegate = tidegate().namespace(&bench.namespace).args(["--rules=rules.json", "--source", &bench.broker.url()]);
    tidegate.write("rules.json", bench.rules(0).to_string());
    let controller = tidegate.run().await;
    controller.wait_until_ready().await;
    let from_zero = bench.bursts(0).await;
    row("Tidegate, from zero pods", &from_zero);
    tidegate.write("rules.json", bench.rules(1).to_string());
    let from_one = bench.bursts(1).await;
    row("Tidegate, from one pod", &from_one);
    println!("KEDA 2.20.2, measured apart on RabbitMQ: p50 60-88 s with its defaults, 5.6-8.4 s tuned");

    let writes = bench.writes_at_rest().await;
    println!("API writes in {REST:?} at rest: {writes}\n");
    let worst = |fraction| seconds(&from_zero, fraction).max(seconds(&from_one, fraction));
    let is_quick = if args.source == Source::Sqs {
        verdict("p50 at most one poll, of 1 s", worst(0.5) <= 1.0)
    } else {
        verdict("p50 at most 0.15 s", worst(0.5) <= 0.15) & verdict("max at most 0.5 s", worst(1.0) <= 0.5)
    };
    is_quick & verdict("no API writes at rest", writes == 0)
}

/// Each Deployment's `spec.replicas`, and when the watch first showed that count.
type Replicas = watch::Receiver<HashMap<String, (i32, Instant)>>;

struct Bench {
    namespace: Namespace,
    broker: Queues,
    names: Vec<String>,
    replicas: Replicas,
}

impl Bench {
    fn rules(&self, min: i32) -> Value {
        let rule = |name: &String| {
            let queues = json!([self.broker.in_a_rule(name)]);
            json!({"name": name, "min": min, "max": BURST, "queues": queues, "scale_down": {"window": "0s"}})
        };
        json!({"consumers": self.names.iter().map(rule).collect::<Vec<_>>()})
    }

    async fn direct_writes(&mut self) -> Vec<Duration> {
        let mut times = Vec::new();
        for name in self.names.clone().iter().take(10) {
            let start = Instant::now();
            self.namespace.scale(name, BURST).await;
            times.push(self.reached(name, BURST).await - start);
            self.namespace.scale(name, 0).await;
            self.settle(name, 0).await;
        }
        times
    }

    async fn bursts(&mut self, from: i32) -> Vec<Duration> {
        let names = self.names.clone();
        for name in &names {
            self.settle(name, from).await;
        }
        let mut times = Vec::new();
        for name in &names {
            // A burst may fall anywhere between two of Tidegate's readings.
            sleep(Duration::from_millis(300 + fastrand::u64(..self.broker.spread_millis()))).await;
            let last_publish = self.broker.publish_burst(name, BURST).await;
            times.push(self.reached(name, BURST).await - last_publish);
            self.broker.purge(name).await;
            self.settle(name, from).await;
        }
        times
    }

    async fn writes_at_rest(&self) -> usize {
        // The last change's Event may still be on its way.
        sleep(Duration::from_secs(2)).await;
        let writes = || self.namespace.writes().iter().filter(|write| !write.saves_learned_state()).count();
        let before = writes();
        sleep(REST).await;
        writes() - before
    }

    async fn reached(&mut self, name: &str, count: i32) -> Instant {
        let seen = self.replicas.wait_for(|all| all.get(name).is_some_and(|&(replicas, _)| replicas == count));
        timeout(PATIENCE, seen).await.expect("the count is reached").expect("the watch runs")[name].1
    }

    async fn settle(&mut self, name: &str, count: i32) {
        self.reached(name, count).await;
        self.namespace.wait_for_pods(name, count.unsigned_abs() as usize).await;
    }
}

fn watch_replicas(namespace: &Namespace) -> Replicas {
    let (seen, replicas) = watch::channel(HashMap::new());
    let changes = watcher(namespace.api::<Deployment>(), watcher::Config::default()).default_backoff();
    let mut changes = changes.applied_objects().boxed();
    tokio::spawn(async move {
        while let Some(change) = changes.next().await {
            let Ok(deployment) = change else { continue };
            let now = (deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0), Instant::now());
            seen.send_modify(|all| {
                let entry = all.entry(deployment.name_any()).or_insert(now);
                if entry.0 != now.0 {
                    *entry = now;
                }
            });
        }
    });
    replicas
}
