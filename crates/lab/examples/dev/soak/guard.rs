//! The guard as the chart sets it up, with a webhook for each replica, and the times at which it failed open.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tidegate_lab::{Namespace, Webhook};

/// Both are asked at once, and each may take five seconds to fail. A pod's removal is stamped to the second.
const ONE_CALL_SECONDS: f64 = 7.0;

pub struct Guard {
    pub webhooks: [Webhook; 2],
}

impl Guard {
    pub async fn register(namespace: &Namespace) -> Self {
        Self { webhooks: [namespace.webhook().await, namespace.further_webhook("b").await] }
    }

    /// Whether neither webhook answered a call at about that time, which the promise excepts.
    pub fn failed_open_at(&self, time: f64) -> bool {
        self.webhooks.iter().all(|webhook| {
            webhook
                .failed_calls()
                .iter()
                .filter_map(|line| logged_at(line))
                .any(|at| (at - time).abs() < ONE_CALL_SECONDS)
        })
    }
}

/// A line begins like `W1231 10:07:20.123456`, in local time and without a year.
fn logged_at(line: &str) -> Option<f64> {
    let zone = TimeZone::system();
    let stamp = format!("{}{}", zone.to_datetime(Timestamp::now()).year(), line.get(1..21)?);
    let time = zone.to_timestamp(DateTime::strptime("%Y%m%d %H:%M:%S%.f", stamp).ok()?).ok()?;
    Some(time.as_duration().as_secs_f64())
}
