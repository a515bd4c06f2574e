//! Offsets that are not what they seem. Of the two brokers, only the mock has transactions.

use std::collections::BTreeSet;

use serde_json::json;
use tidegate_lab::{Kafka, KafkaOptions};

use super::{from_earliest, lag_of, reaches};
use crate::reader::{Reader, in_group};

const FETCH: i16 = 1;
/// The first request on every connection.
const API_VERSIONS: i16 = 18;
/// Fetch, ListOffsets, Metadata, OffsetFetch, FindCoordinator and ApiVersions.
const READ_ONLY: [i16; 6] = [FETCH, 2, 3, 9, 10, API_VERSIONS];

#[tokio::test]
async fn a_commit_below_the_log_start_counts_from_the_log_start() {
    let kafka = Kafka::mock(KafkaOptions::default()).await;
    kafka.create_topic("orders", 1).await;
    for _ in 0..2 {
        kafka.produce("orders", 0, 50).await;
    }
    kafka.commit("g", "orders", &[3]).await;
    kafka.control("partition_delete_records", json!(["orders", 0, 50])).await;
    let reader = Reader::new(&kafka.url());
    assert_eq!(lag_of(&reader, "orders").await, Ok(50.0));
    assert_eq!(reader.depth(from_earliest("orders", "new")).await.ready, 50.0);
}

#[tokio::test]
async fn transaction_markers_are_no_lag_but_one_record_is() {
    let kafka = Kafka::mock(KafkaOptions::default()).await;
    kafka.create_topic("orders", 3).await;
    kafka.transact("orders", &[0, 1, 2]).await;
    for partition in 0..3 {
        kafka.consume("g", "orders", partition, 1).await;
    }
    assert_eq!(kafka.time_lags(&[("g".into(), "orders".into())], 3).await.1, 3, "the offsets alone show a lag");
    let reader = Reader::new(&kafka.url());
    assert_eq!(lag_of(&reader, "orders").await, Ok(0.0));

    kafka.produce("orders", 0, 1).await;
    assert!(lag_of(&reader, "orders").await.unwrap() >= 1.0);
    reaches(&reader, "orders", 1.0).await;
    kafka.transact("orders", &[1]).await;
    reaches(&reader, "orders", 2.0).await;
    kafka.consume("g", "orders", 0, 1).await;
    kafka.consume("g", "orders", 1, 1).await;
    reaches(&reader, "orders", 0.0).await;

    let before = kafka.requests();
    assert_eq!(lag_of(&reader, "orders").await, Ok(0.0));
    assert!(!kafka.requests()[before.len()..].contains(&FETCH), "a tail is fetched once");
    assert_eq!(BTreeSet::from_iter(before), READ_ONLY.into());
}

#[tokio::test]
async fn two_hundred_groups_take_one_connection_to_each_broker() {
    let kafka = Kafka::mock(KafkaOptions::default()).await;
    kafka.create_topic("orders", 6).await;
    let reader = Reader::new(&kafka.url());
    let probes: Vec<_> = (0..200).map(|group| in_group("orders", &format!("g{group}"))).collect();
    for _ in 0..3 {
        reader.read(&probes).await;
    }
    // At the start all three are tried, and the two that answer later are hung up on.
    let connections = kafka.requests().into_iter().filter(|&key| key == API_VERSIONS).count();
    assert!((3..=5).contains(&connections), "{connections}");
}
