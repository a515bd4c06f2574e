//! Kafka: a queue is a topic, and its work is a consumer group's lag.
//!
//! A client library holds one consumer, with its own connections, for each group. Lag needs only a few kinds of
//! request, so they are sent directly, for all groups together, and finding the right broker is done here.

mod brokers;
mod connection;
mod decode;
mod error;
pub(crate) mod fuzz;
mod lag;
mod login;
mod markers;
mod offsets;
mod routes;
mod scram;
mod sweep;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use tidegate_core::reading::{Abilities, Probe, Reading};
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::brokers::Brokers;
use self::login::{Login, Mechanism};
use self::routes::Scope;
use self::sweep::Cluster;
use crate::{Access, Address, Failure, Kind, Source};

const DEFAULT_PORT: u16 = 9092;
/// When one broker refuses credentials that were read longer ago than this, all is reopened to read them again.
const CREDENTIALS_LAST: Duration = Duration::from_secs(30);

pub(crate) const KIND: Kind = Kind {
    name: "kafka",
    schemes: &["kafka", "kafkas"],
    options: Some(&["sasl"]),
    keys: &[],
    failover: false,
    check,
    open: |access| open(access).boxed(),
    read_alone: |_| false,
    fastest: Duration::from_millis(250),
};

fn check(url: &Address) -> Result<Abilities, String> {
    if !url.path_name().is_empty() {
        return Err("a Kafka URL has no path; a rule names the topic, as its queue".into());
    }
    Mechanism::of(url)?;
    Ok(Abilities { patterns: true, groups: true, wait: true, ..Abilities::default() })
}

async fn open(access: Access) -> Result<Box<dyn Source>, Failure> {
    let seeds = access.address.hosts.iter();
    let seeds = seeds.map(|host| connection::Address::new(&host.name, host.port.unwrap_or(DEFAULT_PORT).into()));
    let seeds = seeds.collect();
    let mut cluster = Cluster::new(Brokers::new(Login::new(access)?, seeds));
    cluster.reroute(&Scope::Named(BTreeSet::new())).await?;
    Ok(Box::new(Kafka { cluster: Mutex::new(cluster), opened: Instant::now() }))
}

struct Kafka {
    cluster: Mutex<Cluster>,
    opened: Instant,
}

impl Source for Kafka {
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>> {
        Box::pin(async move {
            let mut cluster = self.cluster.lock().await;
            let readings = cluster.read(probes).await?;
            match cluster.brokers.refusal() {
                Some(refusal) if self.opened.elapsed() > CREDENTIALS_LAST => Err(refusal.into()),
                _ => Ok(readings),
            }
        })
    }
}
