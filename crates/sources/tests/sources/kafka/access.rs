//! Reaching Kafka: TLS, secrets, and mistakes in the URL.

use serde_json::json;
use tidegate_lab::{Kafka, KafkaOptions, PASSWORD, Redis, Tls, scratch_dir};
use tidegate_sources::Config;

use super::{lag_of, reaches};
use crate::reader::{Reader, in_group, only_mutual_trust_gets_in};

#[tokio::test]
async fn tls_verifies_both_sides_and_carries_sasl() {
    let kafka = Kafka::mock(KafkaOptions { tls: Tls::Mutual, sasl: Some("PLAIN"), ..KafkaOptions::default() }).await;
    kafka.create_topic("orders", 3).await;
    only_mutual_trust_gets_in(json!({"url": kafka.url()}), in_group("orders", "g")).await;
    let cause = lag_of(&Reader::new(&kafka.url().replace("kafkas:", "kafka:")), "orders").await.unwrap_err();
    assert!(cause.contains("TLS"), "{cause}");
}

#[tokio::test]
async fn a_rotated_password_is_picked_up() {
    let kafka = Kafka::mock(KafkaOptions { sasl: Some("SCRAM-SHA-512"), ..KafkaOptions::default() }).await;
    kafka.create_topic("orders", 3).await;
    let file = scratch_dir("secret").join("password");
    std::fs::write(&file, PASSWORD).unwrap();
    let url = kafka.url().replace(&format!(":{PASSWORD}"), "");
    let reader = Reader::declared(json!({"url": url, "password_file": file}));
    reaches(&reader, "orders", 0.0).await;
    kafka.set_password("pass,wörd=2");
    kafka.server().restart().await;
    assert!(lag_of(&reader, "orders").await.unwrap_err().contains("refused the login"));
    std::fs::write(&file, "pass,wörd=2").unwrap();
    reaches(&reader, "orders", 0.0).await;
}

#[tokio::test]
async fn each_way_to_get_the_url_wrong_is_told_apart() {
    let kafka = Kafka::mock(KafkaOptions { sasl: Some("SCRAM-SHA-512"), ..KafkaOptions::default() }).await;
    for (url, words) in [
        (kafka.url().replace("SCRAM-SHA-512", "plain"), "only [SCRAM-SHA-512]"),
        (format!("kafka://{}", kafka.server().address()), "SASL"),
        (format!("kafka://{}", tidegate_lab::free_address()), "cannot connect"),
        (format!("kafka://{}", Redis::shared().await.server().address()), "broker 127.0.0.1"),
    ] {
        let cause = lag_of(&Reader::new(&url), "orders").await.unwrap_err();
        assert!(cause.contains(words), "{cause}");
    }
    for (url, fix) in [("kafka://me:word@localhost", "?sasl="), ("kafka://localhost/orders", "no path")] {
        assert!(Config::from_url(url).err().unwrap().to_string().contains(fix), "{url}");
    }
}
