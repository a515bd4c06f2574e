//! What following 10,000 rules costs in each store, beside one full read of them, and how soon a change and
//! a server's return are seen.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run says so by panicking")]

use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, Connection, Executor};
use tidegate_core::rule::Context;
use tidegate_lab::{MySql, Postgres, Server};
use tidegate_store::{Address, Apply, Feed, Snapshot, Store};

const CONSUMERS: usize = 10_000;
const REST: Duration = Duration::from_secs(10);
const CHANGES: u32 = 5;
const AS_A_USERS_TABLE: &str = "CREATE TABLE scaling_config AS SELECT consumer AS consumer_name, \
    name AS queue_name, threshold, 0 AS min_pods, 5 AS max_pods FROM tidegate_queues";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("{CONSUMERS} consumers. Targets: a change is seen within 2 s, and a server's return within 10 s.");
    println!("{:<24}{:>14}{:>16}{:>16}", "store", "CPU at rest", "one full read", "slowest change");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rules.yaml");
    let write = async |max| std::fs::write(&path, rule_file(max)).unwrap();
    write(5).await;
    measure("YAML file", &Store::file(&path), write).await;

    let url = format!("sqlite:{}/rules.db", folder.path().display());
    let execute = async |sql: &str| {
        sqlx::SqliteConnection::connect(&url).await.unwrap().execute(AssertSqlSafe(sql)).await.unwrap();
    };
    measure_database("SQLite", &url, execute).await;

    let (postgres, mysql) = (Postgres::start().await, MySql::start().await);
    let servers = [
        ("PostgreSQL", postgres.server(), postgres.database().await),
        ("MySQL", mysql.server(), mysql.database().await),
    ];
    for (name, server, database) in servers {
        let store = measure_database(name, &database.url(), async |sql: &str| database.execute(sql).await).await;
        measure_recovery(name, &store, server).await;
    }
}

fn rule_file(first_max: u32) -> String {
    let rule = |n| {
        let max = if n == 0 { first_max } else { 5 };
        format!("  - name: worker-{n}\n    min: 0\n    max: {max}\n    queues: [{{name: queue-{n}, threshold: 10}}]\n")
    };
    format!("consumers:\n{}", (0..CONSUMERS).map(rule).collect::<String>())
}

async fn measure_database(name: &str, url: &str, execute: impl AsyncFn(&str)) -> Store {
    let own = Store::database(Address::parse(url).unwrap());
    let file = tidegate_formats::rule_file::read("rules.yaml", rule_file(5).as_bytes()).unwrap();
    own.editor().unwrap().apply(file, &Context::new("default"), Apply::default()).await.unwrap();
    execute(AS_A_USERS_TABLE).await;
    let users = Store::user_table(Address::parse(url).unwrap(), "scaling_config");
    for (kind, store, table, key) in
        [("own", &own, "tidegate_consumers", "name"), ("user's", &users, "scaling_config", "consumer_name")]
    {
        let change =
            async |max| execute(&format!("UPDATE {table} SET max_pods = {max} WHERE {key} = 'worker-0'")).await;
        measure(&format!("{name}, {kind}"), store, change).await;
    }
    own
}

async fn measure(name: &str, store: &Store, change: impl AsyncFn(u32)) {
    let started = Instant::now();
    assert_eq!(store.load(&Context::new("default")).await.unwrap().rules.consumers.len(), CONSUMERS);
    let full_read = started.elapsed();

    let mut feed = store.watch(Context::new("default"));
    feed.next().await.unwrap();
    let before = cpu_time();
    assert!(tokio::time::timeout(REST, feed.next()).await.is_err());
    let at_rest = 100.0 * cpu_time().saturating_sub(before).as_secs_f64() / REST.as_secs_f64();

    let mut slowest = Duration::ZERO;
    for max in 10..10 + CHANGES {
        change(max).await;
        slowest = slowest.max(time_until(&mut feed, |snapshot| snapshot.rules.consumers[0].max == max).await);
    }
    println!("{name:<24}{at_rest:>13.1}%{:>13} ms{:>13} ms", full_read.as_millis(), slowest.as_millis());
}

async fn measure_recovery(name: &str, store: &Store, server: &Server) {
    let (is_down, is_up) = (|it: &Snapshot| !it.problems.is_empty(), |it: &Snapshot| it.problems.is_empty());
    let mut feed = store.watch(Context::new("default"));
    feed.next().await.unwrap();
    server.freeze();
    time_until(&mut feed, is_down).await;
    server.thaw();
    let after_hang = time_until(&mut feed, is_up).await;
    server.stop().await;
    time_until(&mut feed, is_down).await;
    server.start().await;
    println!(
        "{name} is seen again {after_hang:.1?} after a hang, and {:.1?} after a restart",
        time_until(&mut feed, is_up).await
    );
}

async fn time_until(feed: &mut Feed, fits: impl Fn(&Snapshot) -> bool) -> Duration {
    let started = Instant::now();
    while !fits(&feed.next().await.unwrap()) {}
    started.elapsed()
}

/// Of this process, so the database server's share is not in it.
fn cpu_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let user_and_system = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    Duration::from_millis(10 * user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}
