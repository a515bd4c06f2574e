//! What a team has before it starts Tidegate: a namespace, a virtual host, and a command line that points at both.

use std::time::Duration;

use serde_json::Value;
use tidegate_lab::{Cluster, Controller, Namespace, RabbitMq, Tidegate, Vhost, Workload};
use tidegate_lab::{eventually, eventually_eq, http, throughout};

/// Many times what it takes to notice a change, so enough to show that none is made.
pub const A_WHILE: Duration = Duration::from_secs(2);

pub struct Site {
    pub namespace: Namespace,
    pub vhost: Vhost,
    /// It has the cluster, but no rules and no source.
    pub bare: Tidegate,
}

impl Site {
    pub async fn new() -> Self {
        let (cluster, rabbit) = tokio::join!(Cluster::shared(), RabbitMq::shared());
        let (namespace, vhost) = tokio::join!(cluster.namespace(), rabbit.vhost());
        Self { bare: Tidegate::new(env!("CARGO_BIN_EXE_tidegate")).namespace(&namespace), namespace, vhost }
    }

    /// Creates a Deployment whose pods stay Pending, and a queue of the same name with this many messages.
    pub async fn consumer(&self, name: &str, replicas: i32, messages: usize) {
        self.namespace.apply(Workload::new(name).replicas(replicas).pending().manifest()).await;
        self.vhost.declare(name).await;
        self.vhost.publish(name, messages).await;
    }

    /// Has the virtual host as its default source.
    pub fn tidegate(&self) -> Tidegate {
        self.bare.clone().env("TIDEGATE_SOURCE_DEFAULT", self.vhost.url())
    }

    /// Writes the rule file, or replaces it under a running controller.
    pub fn with_rules(&self, rules: &str) -> Tidegate {
        self.tidegate().env("TIDEGATE_RULES", self.bare.write("rules.yaml", rules))
    }

    pub async fn reaches(&self, name: &str, replicas: i32) {
        eventually_eq(&format!("the replicas of {name}"), replicas, async || self.namespace.replicas(name).await).await;
    }

    pub async fn stays_at(&self, name: &str, replicas: i32) {
        throughout(A_WHILE, &format!("{name} has {replicas} replicas"), async || {
            let seen = self.namespace.replicas(name).await;
            if seen == replicas { Ok(()) } else { Err(seen) }
        })
        .await;
    }

    /// Waits until the controller gives a reason with this code for the consumer, and returns its text.
    pub async fn reason(&self, controller: &Controller, name: &str, code: &str) -> String {
        let url = format!("{}/api/v1/consumers/{}/{name}", controller.url(), self.namespace.name());
        eventually(&format!("the reason {code}"), async || {
            let reply = http().get(&url).send().await.map_err(|error| error.to_string())?;
            let consumer: Value = reply.json().await.map_err(|error| error.to_string())?;
            let reason = consumer["reasons"].as_array().into_iter().flatten().find(|reason| reason["code"] == code);
            reason.map(|reason| reason["text"].as_str().unwrap().to_owned()).ok_or_else(|| consumer.to_string())
        })
        .await
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = Cluster::shared().await.kubectl();
        kubectl.args(["--namespace", self.namespace.name()]).args(arguments);
        succeed(kubectl).await
    }
}

/// A rule file that gives each consumer one pod for each message in the queue of its name, and shrinks at once.
/// `more` are further keys, each with a comma in front.
pub fn one_for_one(consumers: &[(&str, &str)]) -> String {
    let rules = consumers.iter().map(|(name, more)| {
        let queues = format!("queues: [{{name: {name}, threshold: 1}}]");
        format!("  - {{name: {name}, min: 0, max: 10, {queues}, scale_down: {{window: 0s}}{more}}}\n")
    });
    format!("consumers:\n{}", rules.collect::<String>())
}

/// Runs a program to its end, and returns what it printed.
pub async fn succeed(command: std::process::Command) -> String {
    let shown = format!("{:?}", command.get_args());
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    assert!(output.status.success(), "{shown} failed:\n{}{}", text(&output.stdout), text(&output.stderr));
    text(&output.stdout)
}
