//! What every broker must agree on.

use tidegate_core::reading::{Depth, Partitions, Reading, UnknownKind};

use super::{broker, from_earliest};
use crate::reader::{Reader, in_group};

#[tokio::test]
async fn lag_follows_a_real_consumer_and_shows_that_one_hot_partition_holds_it_all() {
    let kafka = broker(None).await;
    kafka.create_topic("orders", 3).await;
    for (partition, records) in [(0, 2), (1, 100), (2, 1)] {
        kafka.produce("orders", partition, records).await;
        kafka.consume("g", "orders", partition, records.min(2)).await;
    }
    let partitions = Some(Partitions { total: 3, with_work: 1 });
    let expected = Depth { partitions, finished: Some(5.0), ..Depth::whole(98.0) };
    assert_eq!(Reader::new(&kafka.url()).depth(in_group("orders", "g")).await, expected);
}

#[tokio::test]
async fn a_group_with_no_commit_follows_its_reset_policy_and_needs_a_pod_until_it_has_one() {
    let kafka = broker(None).await;
    kafka.create_topic("orders", 1).await;
    kafka.produce("orders", 0, 7).await;
    let reader = Reader::new(&kafka.url());
    let read = async |probe| {
        let depth = reader.depth(probe).await;
        (depth.ready, depth.needs_a_pod, depth.finished)
    };
    assert_eq!(read(from_earliest("orders", "g")).await, (7.0, true, None));
    assert_eq!(read(in_group("orders", "g")).await, (0.0, true, None));
    kafka.consume("g", "orders", 0, 1).await;
    assert_eq!(read(in_group("orders", "g")).await, (6.0, false, Some(1.0)));
}

#[tokio::test]
async fn groups_and_topics_that_are_read_together_keep_their_own_lags() {
    let kafka = broker(None).await;
    let (mut probes, mut expected) = (Vec::new(), Vec::new());
    for (topic, records) in [("orders-eu", 10), ("orders-us", 20), ("mail", 30)] {
        kafka.create_topic(topic, 2).await;
        kafka.produce(topic, 1, records).await;
        for committed in 1..=4 {
            kafka.commit(&format!("g{committed}"), topic, &[0, committed.into()]).await;
            probes.push(in_group(topic, &format!("g{committed}")));
            expected.push(Some(f64::from(records - committed)));
        }
    }
    let reader = Reader::new(&kafka.url());
    let lag = |reading| if let Reading::Queue(depth) = reading { Some(depth.ready) } else { None };
    assert_eq!(reader.read(&probes).await.into_iter().map(lag).collect::<Vec<_>>(), expected);
    assert_eq!(reader.matches("orders-*", Some("g1")).await, [("orders-eu".into(), 9.0), ("orders-us".into(), 19.0)]);
}

#[tokio::test]
async fn a_topic_that_does_not_exist_is_missing_and_is_not_created() {
    let kafka = broker(None).await;
    kafka.create_topic("orders", 1).await;
    let readings = Reader::new(&kafka.url()).read(&[in_group("ordres", "g"), in_group("orders", "g")]).await;
    let [Reading::Unknown(typo), Reading::Queue(_)] = &readings[..] else { panic!("{readings:?}") };
    assert!(typo.kind == UnknownKind::Missing && typo.detail.contains("ordres"), "{typo:?}");
    assert_eq!(kafka.topics().await, ["orders"]);
}
