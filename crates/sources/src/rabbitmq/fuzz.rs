//! For [`crate::fuzz`].

use std::io::Cursor;

use futures::FutureExt;
use serde::de::DeserializeOwned;
use tidegate_core::Name;
use tidegate_core::reading::{Depth, InFlight};
use tokio::time::Instant;

use super::advice;
use super::census::Census;
use super::endpoint::Endpoint;
use super::ledger::Ledger;
use super::management::{Counters, by_peer};
use super::wire::{Answer, Wire};

fn queues() -> [Name; 3] {
    ["a", "b", "c"].map(Name::from)
}

/// The input is all that a broker says, either from its greeting on or from after the login.
pub fn frames(input: &[u8]) {
    let wire = || Wire::over(Box::new(tokio::io::join(Cursor::new(input.to_vec()), tokio::io::sink())));
    let (host, vhost, user) = Default::default();
    let endpoint = Endpoint { host, port: 0, tls: false, vhost, user, password: "".into() };
    wire().log_in(&endpoint).now_or_never();
    if let Some(Ok(answers)) = wire().declare(&queues()).now_or_never() {
        assert!(answers.len() <= queues().len());
        sweep(answers, None);
    }
}

pub fn management(input: &[u8]) {
    let answers = vec![Answer::Counts { ready: 2, consumers: 1 }, Answer::Refused { code: 405, text: String::new() }];
    sweep(answers, Some(&Census::of(Instant::now(), list(input))));
    assert!(list(input).iter().filter_map(Counters::acknowledged).all(f64::is_finite));
    by_peer(list(input));
    advice::about(&queues(), list(input));
}

fn list<T: DeserializeOwned>(input: &[u8]) -> Vec<T> {
    serde_json::from_slice(input).unwrap_or_default()
}

fn sweep(answers: Vec<Answer>, census: Option<&Census>) {
    let (mut ledger, queues, now) = (Ledger::default(), queues(), Instant::now());
    let due = ledger.due(queues.iter(), census, now);
    ledger.record(due.iter().zip(answers.into_iter().map(Some)), now);
    for Depth { ready, in_flight, .. } in queues.iter().flat_map(|queue| ledger.depth(queue, census, now)) {
        assert!(ready >= 0.0 && !matches!(in_flight, InFlight::Counted(count) if count < 0.0));
    }
}
