//! Redis and Valkey, filled by Celery's own client.

mod access;
mod celery;
mod cluster;
mod frameworks;
mod lists;
mod proxies;
mod replicas;
mod sentinel;
mod streams;
mod unacked;
mod urls;

use serde_json::Value;
use tidegate_lab::{Options, PASSWORD, Process, Redis, RedisDatabase, Tool, eventually};

use crate::reader::Reader;

/// The rights that release 0.1 asked for.
const RELEASED_RIGHTS: &str =
    "~* +ping +select +exists +scan +llen +lrange +zscan +hmget +smembers +xinfo|groups +xrange";

/// The manual's `ACL SETUSER` line that has this right, in words.
fn documented_user(right: &str) -> Vec<&'static str> {
    let mut lines = include_str!("../../../../docs/reference/sources/redis.md").lines();
    lines.find(|line| line.starts_with("ACL SETUSER ") && line.contains(right)).unwrap().split(' ').collect()
}

/// Makes a user with [`RELEASED_RIGHTS`], and returns its URL.
async fn released_user(database: &RedisDatabase) -> String {
    let user = ["ACL", "SETUSER", "released", "on", ">word"].into_iter().chain(RELEASED_RIGHTS.split(' '));
    database.query::<()>(&user.collect::<Vec<_>>()).await;
    database.url().replace(&format!(":{PASSWORD}"), "released:word")
}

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
    database.query::<()>(&documented_user("+llen")).await;
    let steps = serde_json::json!([["send", 3, {"queue": "routed"}], ["take", 1, "routed"]]);
    celery(&database, Value::Null, steps).await;
    database.query::<()>(&["XADD", "events", "*", "a", "b"]).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "g", "$"]).await;
    database.query::<()>(&["XADD", "events", "*", "a", "b"]).await;
    database.query::<()>(&["ZADD", "ranked", "1", "a"]).await;
    unacked::deliver(&database, "later", 0..2000, None).await;

    let url = database.url().replace(&format!(":{PASSWORD}"), "tidegate:PASSWORD");
    let reader = Reader::new(&url);
    assert_eq!(reader.work("routed").await, (2.0, 1.0));
    assert_eq!([reader.work("ranked").await, reader.work("later").await], [(1.0, 0.0), (0.0, 2000.0)]);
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
