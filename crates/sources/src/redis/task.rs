//! The little that is read of a Celery message: where it was sent, and when it is due. Its body is skipped.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::Deserialize;

/// Tasks fetched by one command. They may be large, and Redis serves nobody else while it copies them.
pub(super) const BATCH: usize = 32;

#[derive(Deserialize)]
struct Message {
    headers: Option<Headers>,
}

#[derive(Deserialize)]
struct Headers {
    eta: Option<String>,
}

impl Message {
    /// A time with no offset is in UTC, as it is to Celery. One that cannot be read counts as now, so that it
    /// cannot hide work.
    fn due(self) -> Option<Timestamp> {
        let eta = self.headers?.eta?;
        eta.parse().ok().or_else(|| Offset::UTC.to_timestamp(eta.parse::<DateTime>().ok()?).ok())
    }
}

/// For an element of a queue's list.
pub(super) fn due(message: &[u8]) -> Option<Timestamp> {
    serde_json::from_slice::<Message>(message).ok()?.due()
}

/// A value in the hash of unacknowledged tasks.
pub(super) struct Delivery {
    pub exchange: String,
    pub routing_key: String,
    pub due: Option<Timestamp>,
}

impl Delivery {
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let (message, exchange, key): (Message, Option<String>, Option<String>) = serde_json::from_slice(entry).ok()?;
        Some(Self { exchange: exchange.unwrap_or_default(), routing_key: key.unwrap_or_default(), due: message.due() })
    }
}
