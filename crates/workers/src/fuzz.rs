//! The fuzzer's way in to the private parsers of what workers say. It panics if it finds a fault.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::broker::redis::open_envelope;
use crate::celery;
use crate::drain_url::DrainState;
use crate::recorder::ledger::{Event, Ledger};

pub fn replies(input: &[u8]) {
    let envelope = open_envelope(input);
    let body = envelope.as_ref().map_or(input, |message| &message.body);
    celery::fuzz::json(body);
    events(body);
    drain_url(input);
}

pub fn pickles(input: &[u8]) {
    celery::fuzz::pickle(input);
}

fn events(body: &[u8]) {
    let (mut ledger, now) = (Ledger::default(), Instant::now());
    for event in Event::all_in(body).into_iter().flatten() {
        ledger.note(event, now);
    }
    assert!(ledger.ended(now, Duration::ZERO).iter().all(|run| run.seconds >= 0.0 && run.arrival.is_finite()));
}

/// A proof must have been given in so many words.
fn drain_url(body: &[u8]) {
    if let (Some(report), Ok(said)) =
        (DrainState::parse(body).map(DrainState::report), serde_json::from_slice::<Value>(body))
    {
        assert!(said["busy"] == report.running && said["fenced"] == report.intake.is_empty());
    }
}
