//! A cluster that changes under the reader. A wrong number is never acceptable; an unknown one is, for a while.

use serde_json::json;
use tidegate_core::reading::Reading;
use tidegate_lab::{Kafka, KafkaOptions, eventually, eventually_eq};

use super::lag_of;
use crate::gateway;
use crate::reader::{Reader, in_group};

const LIST_OFFSETS: i16 = 2;
const OFFSET_FETCH: i16 = 9;

/// Group `g` is 40 behind on `orders`, which broker 1 leads, and 50 behind on `mail`, which broker 2 leads.
async fn cluster() -> (Kafka, Reader) {
    let kafka = Kafka::mock(KafkaOptions { bare: true, ..KafkaOptions::default() }).await;
    kafka.control("coordinator_set", json!(["group", "g", 2])).await;
    for (topic, leader, records) in [("orders", 1, 41), ("mail", 2, 51)] {
        kafka.create_topic(topic, 1).await;
        kafka.control("partition_set_leader", json!([topic, 0, leader])).await;
        kafka.produce(topic, 0, records).await;
        kafka.commit("g", topic, &[1]).await;
    }
    let reader = Reader::new(&kafka.url());
    assert_eq!(lag_of(&reader, "orders").await, Ok(40.0));
    (kafka, reader)
}

async fn recovers(reader: &Reader) {
    assert_eq!(eventually("a reading", async || lag_of(reader, "orders").await).await, 40.0);
}

#[tokio::test]
async fn a_leader_and_a_coordinator_that_move_are_followed() {
    let (kafka, reader) = cluster().await;
    kafka.control("partition_set_leader", json!(["orders", 0, 3])).await;
    recovers(&reader).await;
    kafka.control("coordinator_set", json!(["group", "g", 1])).await;
    kafka.control("broker_set_down", json!([2])).await;
    recovers(&reader).await;
}

#[tokio::test]
async fn a_broker_that_is_replaced_is_held_for_and_then_found() {
    let (kafka, reader) = cluster().await;
    kafka.control("broker_set_down", json!([1])).await;
    assert!(lag_of(&reader, "orders").await.is_err());
    assert_eq!(lag_of(&reader, "mail").await, Ok(50.0));
    kafka.control("broker_add", json!([4])).await;
    kafka.control("partition_set_leader", json!(["orders", 0, 4])).await;
    recovers(&reader).await;
}

#[tokio::test]
async fn a_broker_that_hangs_blinds_only_its_own_partitions() {
    let (kafka, reader) = cluster().await;
    kafka.control("broker_set_rtt", json!([1, 600_000])).await;
    let readings = reader.read(&[in_group("orders", "g"), in_group("mail", "g")]).await;
    let [Reading::Unknown(orders), Reading::Queue(mail)] = &readings[..] else { panic!("{readings:?}") };
    assert!(orders.detail.contains("no answer") && mail.ready == 50.0, "{readings:?}");
    kafka.control("broker_set_rtt", json!([1, 0])).await;
    recovers(&reader).await;
}

#[tokio::test]
async fn an_error_in_a_reply_is_never_taken_for_an_offset() {
    let (kafka, reader) = cluster().await;
    for (request, code, words) in [
        (LIST_OFFSETS, 78, "OffsetNotAvailable"),
        (LIST_OFFSETS, 29, "Describe on the topic"),
        (OFFSET_FETCH, 14, "CoordinatorLoadInProgress"),
        (OFFSET_FETCH, 30, "Describe on the group"),
    ] {
        kafka.control("push_request_errors", json!([request, 4, code, code, code, code])).await;
        let cause = lag_of(&reader, "orders").await.unwrap_err();
        assert!(cause.contains(words), "{cause}");
        kafka.control("clear_request_errors", json!([request])).await;
        recovers(&reader).await;
    }
}

#[tokio::test]
async fn a_partition_with_no_leader_makes_its_topic_unknown() {
    let (kafka, reader) = cluster().await;
    kafka.control("partition_set_leader", json!(["orders", 0, -1])).await;
    let leaderless = async || lag_of(&reader, "orders").await.unwrap_err().contains("LeaderNotAvailable");
    eventually_eq("the cause to be the election", true, leaderless).await;
}

#[tokio::test]
async fn a_broker_so_old_that_asking_could_create_a_topic_is_not_asked() {
    let kafka = Kafka::mock(KafkaOptions::default()).await;
    kafka.control("set_apiversion", json!([3, 0, 3])).await;
    let cause = lag_of(&Reader::new(&kafka.url()), "orders").await.unwrap_err();
    assert!(cause.contains("Metadata") && cause.contains("Kafka 1.0"), "{cause}");
}

#[tokio::test]
async fn a_huge_reply_is_refused_by_its_length_alone() {
    let broker = gateway::greeting(b"\x7f\xff\xff\xff\0\0\0\0").await;
    let cause = lag_of(&Reader::new(&format!("kafka://{broker}")), "orders").await.unwrap_err();
    assert!(cause.contains("larger than 64 MiB"), "{cause}");
}
