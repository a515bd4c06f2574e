//! What brokers and workers answer. These parsers are private to their crates, so their files are compiled in here.
#![allow(dead_code, reason = "only the parsing is called")]

#[path = "../../crates/workers/src/celery/reply.rs"]
mod celery;
#[path = "../../crates/workers/src/recorder/ledger.rs"]
mod celery_events;
#[path = "../../crates/sources/src/kafka/decode.rs"]
mod kafka;
#[path = "../../crates/sources/src/prometheus/reply.rs"]
mod prometheus;
#[path = "../../crates/sources/src/redis/task.rs"]
mod redis;

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{
    ApiVersionsResponse, FetchResponse, FindCoordinatorResponse, ListOffsetsResponse, MetadataResponse,
    OffsetFetchResponse, SaslAuthenticateResponse, SaslHandshakeResponse,
};

/// Stands in for the module beside `celery`.
mod command {
    use tidegate_core::Name;

    pub struct Binding {
        pub exchange: Name,
        pub exchange_type: Name,
        pub routing_key: Name,
    }
}

/// Stands in for the module beside `kafka`.
mod error {
    #[derive(Debug)]
    pub struct ConnectionError;

    impl ConnectionError {
        pub fn codec<E>(_: E) -> Self {
            Self
        }
    }
}

pub fn json(input: &[u8]) {
    if let Some(Ok(number)) = prometheus::parse(input).map(|series| prometheus::one_number(&series?, "up")) {
        assert!(number.is_finite());
    }
    redis::due(input);
    redis::Delivery::parse(input);

    let body = celery::Body(input.to_vec());
    body.node();
    body.answer::<Vec<celery::Task>>();
    body.answer::<Vec<celery::Scheduled>>();
    body.answer::<Vec<celery::Queue>>().iter().flatten().for_each(|queue| drop(queue.binding()));
    if let Some(stats) = body.answer::<celery::Stats>() {
        let _ = (stats.started(), stats.slots(), stats.prefetch(), stats.pool());
    }

    let (mut ledger, now) = (celery_events::Ledger::default(), tokio::time::Instant::now());
    for event in celery::from_python::<Vec<celery_events::Event>>(input).into_iter().flatten() {
        ledger.note(event, now);
    }
    assert!(ledger.ended(now, Duration::ZERO).iter().all(|run| run.seconds >= 0.0 && run.arrival.is_finite()));
}

/// The first two bytes choose the kind of reply, and one of the versions of it that Tidegate speaks.
pub fn kafka(input: &[u8]) {
    let [kind, version, frame @ ..] = input else { return };
    let frame = Bytes::copy_from_slice(frame);
    let within = |first: i16, last: i16| first + i16::from(*version) % (last - first + 1);
    match kind % 8 {
        0 => drop(kafka::decode::<ApiVersionsResponse>(frame, 0)),
        1 => drop(kafka::decode::<SaslHandshakeResponse>(frame, 1)),
        2 => drop(kafka::decode::<SaslAuthenticateResponse>(frame, within(0, 1))),
        3 => drop(kafka::decode::<MetadataResponse>(frame, within(4, 8))),
        4 => drop(kafka::decode::<FindCoordinatorResponse>(frame, within(1, 2))),
        5 => drop(kafka::decode::<OffsetFetchResponse>(frame, within(3, 8))),
        6 => drop(kafka::decode::<ListOffsetsResponse>(frame, within(2, 3))),
        _ => drop(kafka::decode::<FetchResponse>(frame, within(4, 11))),
    }
}
