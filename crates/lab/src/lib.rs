//! Real servers for tests, benchmarks and the demo.
//!
//! A server is installed on first use, listens on free loopback ports, keeps its state in a temporary folder and ends
//! with its handle or, at the latest, with this process. `X::shared()` is one instance for a whole test binary, in
//! which each test takes a virtual host, database or namespace of its own. `X::start()` is a private instance, for a
//! test that stops or freezes it. No handle is tied to the runtime that made it.
//!
//! ```no_run
//! # async fn example() {
//! use tidegate_lab::{Cluster, RabbitMq, eventually_eq};
//!
//! let vhost = RabbitMq::shared().await.vhost().await;
//! let namespace = Cluster::shared().await.namespace().await;
//! namespace.deployment("mailer", 1).await;
//! vhost.declare("mail").await;
//! vhost.publish("mail", 3).await;
//! eventually_eq("the mailer's replicas", 3, async || namespace.replicas("mailer").await).await;
//! # }
//! ```
//!
//! # Where a test runs
//!
//! Each crate has one integration-test binary, and the command line's is `crates/tidegate/tests/end_to_end`. A test's
//! name decides whether `./dev test` also runs it on the real node:
//!
//! - In a module `scale_in`, or ending in `on_any_node`: on process pods, and again on the real node.
//! - With `real_node` in its name, and beginning with [`Cluster::with_real_node`]: only there. Elsewhere it prints
//!   `SKIPPED`. Pods there reach the lab's servers at their usual URLs, but have no DNS and no other Service.
//! - In the module `stalls`, with [`Cluster::exclusive`]: on process pods. On the real node these take turns, so
//!   `./dev test` repeats only two, and `./dev test-node stalls::` all.
//!
//! # Writing one
//!
//! - Wait for a condition with [`eventually`], never for a fixed time. Show that nothing happens with [`throughout`].
//! - Judge by evidence that Tidegate has no say in: `app.truth()` is the tasks' own records, `namespace.requests()` the
//!   API server's audit log, and `namespace.census()` a watch on the pods.
//! - A `Proxy` cuts or stalls a connection without harming a shared server. To stop at an exact step, put an `ApiProxy`
//!   before Tidegate and pass its writes on one at a time. `cluster.controller_manager()` freezes, kills and resumes
//!   Kubernetes's controllers.
//! - Scale-in tests run Celery with its own defaults, such as early acknowledgement and a prefetch of four.
//!   `app.workers()` by itself has late acknowledgement and a prefetch of one.
//! - `namespace.webhook()` registers the guard's webhook for one namespace. `namespace.start_drain` runs `kubectl drain`
//!   on some pods only, and the lab's schedulers ignore its cordon, so replacements start as if on another node.
//! - Make pods sick with `Workload::crashing`, `missing_image` and `unschedulable`, or `namespace.limit_pods`.
//!
//! Process pods differ from a node's in these ways too: a back-off is never reset, nothing is killed for memory, no
//! image is pulled, no Secret or ConfigMap is read, and a pod that is deleted while it is being created always starts.
//! A container without a command is only reported as running, which makes hundreds of them cheap.
//!
//! A benchmark is `benches/NAME.rs` in any crate, with `harness = false`, and prints its figures beside a baseline and
//! its targets. `TIDEGATE_LAB_LAST_RELEASE` names a binary of the last release, which is then not built.
#![allow(clippy::expect_used, clippy::panic, reason = "a lab that cannot be set up fails the test that asked for it")]

mod bursts;
mod celery;
mod cluster;
mod frameworks;
mod network;
mod pki;
mod process;
mod records;
mod runtime;
mod scratch;
mod servers;
mod tidegate;
mod tools;
mod wait;

pub use bursts::{BurstTally, ShortBursts};
pub use celery::{Broker, Celery, Task, Workers};
pub use cluster::{
    ApiRequest, Census, Cleanup, Cluster, ClusterOptions, ControllerManager, Exclusive, IMAGE, Namespace, Stall,
    Webhook, Workload, client as kube_client, is_ready, on_real_node,
};
pub use frameworks::{App, Framework, Program, RunningWorker};
pub use network::{ApiProxy, HeldWrite, HeldWrites, Mischief, Proxy, free_address, host, http};
pub use pki::{Identity, Pki, Tls};
pub use process::Process;
pub use records::{Records, Run, RunEnd, Truth, percentile, unix_time};
pub use scratch::{scratch_dir, unique_name};
pub use servers::{
    Exporter, Held, Kafka, KafkaClient, KafkaOptions, KafkaWorkers, Listener, MySql, Options, PASSWORD, PgBouncer,
    Postgres, Prometheus, RabbitMq, RabbitMqCluster, Redis, RedisDatabase, Server, SqlDatabase, TokenIssuer, USER,
    Vhost,
};
pub use servers::{Nats, RedisCluster, RedisSentinel, Sqs, SqsQueues};
pub use tidegate::{Controller, Output, Tidegate};
pub use tools::{LAST_RELEASE, Tool, given_last_release, last_release};
pub use wait::{Outcome, PATIENCE, eventually, eventually_eq, eventually_within, throughout};
