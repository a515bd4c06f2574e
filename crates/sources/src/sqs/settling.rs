//! SQS adds up its counts from many servers, and may say zero of a queue that has messages. So a zero has to last.

use std::time::Duration;

use tidegate_core::reading::Depth;
use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
pub struct Settling {
    /// What the queue last showed that was not zero.
    work: f64,
    empty_since: Option<Instant>,
}

impl Settling {
    pub fn depth(&mut self, visible: u64, not_visible: u64, zero_after: Duration, now: Instant) -> Depth {
        let (visible, not_visible) = (visible as f64, not_visible as f64);
        if visible + not_visible > 0.0 {
            *self = Self { work: visible + not_visible, empty_since: None };
            return known(visible, not_visible);
        }
        let empty_since = *self.empty_since.get_or_insert(now);
        if now < empty_since + zero_after {
            return Depth { unsettled: true, ..known(0.0, self.work) };
        }
        known(0.0, 0.0)
    }
}

/// Delayed messages are in neither count, and become visible with no worker's help.
fn known(ready: f64, in_flight: f64) -> Depth {
    Depth { deferred: Some(0.0), ..Depth::new(ready, in_flight) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_stands_for_the_last_count_until_it_has_lasted() {
        let (mut settling, start) = (Settling::default(), Instant::now());
        let mut read =
            |second, visible| settling.depth(visible, 0, Duration::from_secs(60), start + Duration::from_secs(second));
        let unsettled = |work| Depth { unsettled: true, ..known(0.0, work) };
        assert_eq!(read(0, 0), unsettled(0.0));
        assert_eq!([read(1, 9), read(2, 0), read(61, 0)], [known(9.0, 0.0), unsettled(9.0), unsettled(9.0)]);
        assert_eq!([read(62, 1), read(63, 0), read(122, 0)], [known(1.0, 0.0), unsettled(1.0), unsettled(1.0)]);
        assert_eq!(read(123, 0), known(0.0, 0.0));
    }
}
