//! Redis and Valkey, filled by Celery's own client.

mod access;
mod celery;
mod lists;
mod streams;

use serde_json::Value;
use tidegate_lab::{Options, PASSWORD, Process, Redis, RedisDatabase, Tool, eventually};

use crate::reader::Reader;

/// Runs steps such as `["send", 3, {"queue": "mail"}]`, `["take", 1, "mail"]` and `["give back", 1, null]`.
async fn celery(database: &RedisDatabase, options: Value, steps: Value) {
    let mut python = Tool::Celery.command("python");
    python.args(["-c", include_str!("redis/celery_client.py"), &database.url()]);
    let client = Process::spawn("celery-client", python.arg(options.to_string()).arg(steps.to_string()));
    assert!(client.wait().await.success());
}

#[tokio::test]
async fn the_documented_rights_are_enough_on_valkey_and_allow_no_script_keys_or_write() {
    let valkey = Redis::start_valkey(Options::default()).await;
    let [_, database] = [valkey.database(), valkey.database()];
    let rights = include_str!("../../../../docs/redis.md").lines().find_map(|line| line.strip_prefix("ACL SETUSER "));
    database.query::<()>(&["ACL", "SETUSER"].into_iter().chain(rights.unwrap().split(' ')).collect::<Vec<_>>()).await;
    let steps = serde_json::json!([["send", 3, {"queue": "routed"}], ["take", 1, "routed"]]);
    celery(&database, Value::Null, steps).await;
    database.query::<()>(&["XADD", "events", "*", "a", "b"]).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "g", "$"]).await;
    database.query::<()>(&["XADD", "events", "*", "a", "b"]).await;

    let url = database.url().replace(&format!(":{PASSWORD}"), "tidegate:PASSWORD");
    let reader = Reader::new(&url);
    assert_eq!(reader.work("routed").await, (2.0, 1.0));
    assert_eq!(reader.matches("rout*", None).await, [("routed".into(), 2.0)]);
    assert_eq!(reader.advice("route").await.len(), 1);
    assert_eq!(Reader::new(&format!("{url}?layout=stream")).matches("ev*", Some("g")).await, [("events".into(), 1.0)]);
    assert_eq!(database.query::<Vec<redis::Value>>(&["ACL", "LOG"]).await, []);
}

#[tokio::test]
async fn dropping_a_connection_closes_it_even_while_a_command_waits() {
    let database = Redis::shared().await.database();
    let proxy = tidegate_lab::Proxy::to(Redis::shared().await.server().address());
    let reader = Reader::new(&proxy.reroute(&database.url()));
    let mut connection = tidegate_sources::redis::connect(reader.link.settings()).await.unwrap();
    let wait_for_ever = redis::Cmd::brpop("nothing", 0.0);
    tokio::select! {
        reply = wait_for_ever.exec_async(&mut connection) => panic!("{reply:?}"),
        () = eventually("the command to block", async || {
            database.query::<String>(&["CLIENT", "LIST"]).await.contains("cmd=brpop")
        }) => {}
    }
    drop(connection);
    eventually("the socket to close", async || proxy.open_connections() == 0).await;
}
