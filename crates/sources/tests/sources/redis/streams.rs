use tidegate_core::reading::{Depth, Reading, UnknownKind};
use tidegate_lab::{Redis, RedisDatabase, eventually_eq};

use crate::reader::{Reader, in_group, pattern};

async fn stream(entries: u32) -> (RedisDatabase, Reader) {
    let database = Redis::shared().await.database();
    add(&database, 1..=entries).await;
    let reader = Reader::new(&format!("{}?layout=stream", database.url()));
    (database, reader)
}

async fn add(database: &RedisDatabase, ids: impl Iterator<Item = u32>) {
    let mut fill = redis::pipe();
    for id in ids {
        fill.cmd("XADD").arg("events").arg(id).arg(&["field", "value"]);
    }
    fill.exec_async(&mut database.connect().await).await.unwrap();
}

#[tokio::test]
async fn work_is_a_groups_lag_and_what_it_has_not_acknowledged() {
    let (database, reader) = stream(10).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "idle", "0"]).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "busy", "0"]).await;
    database.query::<()>(&["XREADGROUP", "GROUP", "busy", "pod", "COUNT", "4", "STREAMS", "events", ">"]).await;
    database.query::<()>(&["XACK", "events", "busy", "1-0"]).await;
    assert_eq!(reader.depth(in_group("events", "busy")).await, Depth { finished: Some(1.0), ..Depth::new(6.0, 3.0) });
    assert_eq!(reader.depth(in_group("events", "idle")).await, Depth::new(10.0, 0.0));
}

#[tokio::test]
async fn a_group_made_at_the_end_wakes_for_its_first_entry() {
    let (database, reader) = stream(10).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "g", "$"]).await;
    assert_eq!(reader.depth(in_group("events", "g")).await.ready, 0.0);
    add(&database, 11..=11).await;
    assert_eq!(reader.depth(in_group("events", "g")).await, Depth::new(1.0, 0.0));
}

#[tokio::test]
async fn after_a_deletion_entries_are_counted_and_a_count_that_was_cut_short_says_so() {
    let (database, reader) = stream(600).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "g", "0"]).await;
    database.query::<()>(&["XDEL", "events", "5-0"]).await;
    assert_eq!(reader.depth(in_group("events", "g")).await, Depth::new(599.0, 0.0));
    add(&database, 601..=11_000).await;
    let depth = reader.depth(in_group("events", "g")).await;
    assert!(depth.cut_short && (1.0..=10_000.0).contains(&depth.ready), "{depth:?}");
}

#[tokio::test]
async fn a_stream_or_group_that_a_worker_has_yet_to_create_is_missing() {
    let (_, reader) = stream(1).await;
    for (stream, named) in [("events", "no group \"g\""), ("other", "\"other\" does not exist")] {
        let unknown = reader.unknown(in_group(stream, "g")).await;
        assert!(unknown.kind == UnknownKind::Missing && unknown.detail.contains(named), "{unknown:?}");
    }
}

#[tokio::test]
async fn a_deleted_stream_leaves_its_pattern() {
    let (database, reader) = stream(2).await;
    database.query::<()>(&["XGROUP", "CREATE", "events", "g", "0"]).await;
    assert_eq!(reader.matches("*", Some("g")).await, [("events".into(), 2.0)]);
    database.query::<()>(&["DEL", "events"]).await;
    eventually_eq("the matches", Reading::Matches(vec![]), async || reader.one(pattern("*", Some("g"))).await).await;
}
