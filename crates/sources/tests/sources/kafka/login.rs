//! Logins, and the shared suite, on every broker.

use tidegate_core::reading::Probe;
use tidegate_lab::{Kafka, KafkaOptions, PASSWORD, Server};
use tidegate_sources::Config;

use super::{broker, from_earliest, lag_of, reaches};
use crate::reader::Reader;
use crate::suite::{Subject, conforms};

impl Subject for Kafka {
    fn config(&self, password: &str) -> Config {
        Config::from_url(&self.url().replace(PASSWORD, password)).unwrap()
    }

    fn server(&self) -> &Server {
        self.server()
    }

    async fn create(&self, queue: &str, messages: usize) {
        self.create_topic(queue, 2).await;
        self.produce(queue, 1, messages as u32).await;
    }

    fn probe(&self, queue: &str) -> Probe {
        from_earliest(queue, "g")
    }
}

#[tokio::test]
async fn passes_the_shared_suite() {
    conforms(&broker(Some("SCRAM-SHA-256")).await).await;
}

async fn only_the_right_password_gets_in(kafka: Kafka) {
    kafka.create_topic("orders", 1).await;
    kafka.produce("orders", 0, 3).await;
    kafka.commit("g", "orders", &[1]).await;
    reaches(&Reader::new(&kafka.url()), "orders", 2.0).await;

    let refusal = lag_of(&Reader::new(&kafka.url().replace(PASSWORD, "a-wrong-word")), "orders").await.unwrap_err();
    assert!(refusal.contains("password") && !refusal.contains("a-wrong-word"), "{refusal}");
}

#[tokio::test]
async fn scram_sha_256_admits_only_the_right_password() {
    only_the_right_password_gets_in(broker(Some("SCRAM-SHA-256")).await).await;
}

#[tokio::test]
async fn scram_sha_512_admits_only_the_right_password() {
    only_the_right_password_gets_in(broker(Some("SCRAM-SHA-512")).await).await;
}

/// tansu has no PLAIN.
#[tokio::test]
async fn plain_admits_only_the_right_password() {
    only_the_right_password_gets_in(Kafka::mock(KafkaOptions { sasl: Some("PLAIN"), ..KafkaOptions::default() }).await)
        .await;
}
