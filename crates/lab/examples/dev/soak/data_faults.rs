//! Faults of the broker, the rule database and the rules. Consumers that do not depend on them must go on.

use std::time::{Duration, Instant};

use fastrand::Rng;
use tidegate_lab::{Proxy, Server};
use tokio::time::sleep;

use super::journal::Journal;
use super::world::{Brokers, World};
use super::{between, deck};

#[derive(Clone, Copy, Debug)]
enum Outage {
    Kill,
    Restart,
    Freeze,
    Cut,
    Stall,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Broker(Outage),
    RuleDatabase(Outage),
    /// A statement, and the one that undoes it.
    Rules(&'static str, &'static str),
}

const EDITS: [Fault; 6] = [
    Fault::Rules(
        "UPDATE tidegate_consumers SET max_pods = 1 WHERE name = 'mail'",
        "UPDATE tidegate_consumers SET max_pods = 3 WHERE name = 'mail'",
    ),
    Fault::Rules(
        "UPDATE tidegate_queues SET threshold = 50 WHERE consumer IN ('mail', 'reports')",
        "UPDATE tidegate_queues SET threshold = 1",
    ),
    Fault::Rules(
        "UPDATE tidegate_consumers SET min_pods = 99 WHERE name = 'reports'",
        "UPDATE tidegate_consumers SET min_pods = 1 WHERE name = 'reports'",
    ),
    Fault::Rules(
        "UPDATE tidegate_queues SET threshold = -1 WHERE consumer = 'steady'",
        "UPDATE tidegate_queues SET threshold = 1",
    ),
    Fault::Rules(
        "UPDATE tidegate_queues SET source = 'typo' WHERE consumer = 'mail'",
        "UPDATE tidegate_queues SET source = NULL WHERE consumer = 'mail'",
    ),
    Fault::Rules("ALTER TABLE tidegate_queues RENAME TO gone", "ALTER TABLE gone RENAME TO tidegate_queues"),
];

pub async fn run(world: &World, journal: &Journal, mut rng: Rng, until: Instant) {
    let outages = [Outage::Kill, Outage::Restart, Outage::Freeze, Outage::Cut, Outage::Stall];
    // A cluster's nodes name each other, so no proxy can stand before them.
    let of_broker = if matches!(world.brokers, Brokers::Cluster(_)) { 3 } else { outages.len() };
    let faults = [&outages.map(Fault::Broker)[..of_broker], &outages.map(Fault::RuleDatabase), &EDITS].concat();
    for fault in deck(&faults, rng.fork()).take_while(|_| Instant::now() < until) {
        let length = between(&mut rng, 1..7);
        match fault {
            Fault::Broker(outage) => {
                let _turn = world.broker_turn.lock().await;
                journal.fault(format_args!("{fault:?}"));
                match &world.brokers {
                    Brokers::Single(server, wires) => inflict(outage, server, wires, length).await,
                    Brokers::Cluster(cluster) => {
                        inflict(outage, cluster.nodes()[rng.usize(..cluster.nodes().len())].server(), &[], length)
                            .await;
                        cluster.wait_until_whole().await;
                    }
                }
            }
            Fault::RuleDatabase(outage) => {
                journal.fault(format_args!("{fault:?}"));
                inflict(outage, world.postgres.server(), std::slice::from_ref(&world.to_rules), length).await;
            }
            Fault::Rules(edit, undo) => {
                journal.fault(edit);
                world.rules.execute(edit).await;
                sleep(length).await;
                world.rules.execute(undo).await;
            }
        }
        sleep(between(&mut rng, 1..5)).await;
    }
}

async fn inflict(outage: Outage, server: &Server, wires: &[Proxy], length: Duration) {
    match outage {
        Outage::Kill => server.kill(),
        Outage::Restart => server.stop().await,
        Outage::Freeze => server.freeze(),
        Outage::Cut => wires.iter().for_each(Proxy::cut),
        Outage::Stall => wires.iter().for_each(Proxy::stall),
    }
    sleep(length).await;
    match outage {
        Outage::Kill | Outage::Restart => server.start().await,
        Outage::Freeze => server.thaw(),
        Outage::Cut | Outage::Stall => wires.iter().for_each(Proxy::mend),
    }
}
