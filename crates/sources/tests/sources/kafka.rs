//! Kafka's protocol, against librdkafka's mock cluster. `./dev test-tansu` runs `lag` and `login` against tansu.

mod access;
mod faults;
mod lag;
mod login;
mod offsets;

use tidegate_core::reading::{Probe, QueueProbe, Reading};
use tidegate_core::rule::OffsetReset;
use tidegate_lab::{Kafka, KafkaOptions, eventually_eq};

use crate::reader::{Reader, in_group};

async fn broker(sasl: Option<&'static str>) -> Kafka {
    match std::env::var("TIDEGATE_LAB_KAFKA").as_deref() {
        Ok("tansu") => Kafka::tansu(sasl).await,
        _ => Kafka::mock(KafkaOptions { sasl, ..KafkaOptions::default() }).await,
    }
}

fn from_earliest(topic: &str, group: &str) -> Probe {
    let Probe::Queue(queue) = in_group(topic, group) else { unreachable!() };
    Probe::Queue(QueueProbe { offset_reset: Some(OffsetReset::Earliest), ..queue })
}

/// The lag of group `g`, or why it is not known.
async fn lag_of(reader: &Reader, topic: &str) -> Result<f64, String> {
    match reader.link.read(&[in_group(topic, "g")]).await.map_err(|cause| cause.to_string())?.remove(0) {
        Reading::Queue(depth) => Ok(depth.ready),
        other => Err(format!("{other:?}")),
    }
}

async fn reaches(reader: &Reader, topic: &str, lag: f64) {
    eventually_eq("the lag", Ok(lag), async || lag_of(reader, topic).await).await;
}
