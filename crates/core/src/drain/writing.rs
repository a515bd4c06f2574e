//! Allows one write at a time to an object, and remembers those that the watch has yet to show.

use std::time::Duration;

use crate::action::{Outcome, WRITE_DEADLINE};
use crate::time::Alarm;
use crate::{Name, Time};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const MOST_DOUBLINGS: u32 = 4;
/// A failure is shown for this long after the last try, so that it goes away when nothing needs writing any more.
const FAILURE_SHOWN_FOR: Duration = Duration::from_secs(15);
/// As often as `kubectl drain` tries.
const POSTPONED_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Writing {
    in_flight: bool,
    /// Boxed, since most objects are never written to, and every pass reads them all.
    last: Option<Box<Ended>>,
}

#[derive(Debug)]
struct Ended {
    /// What it was written against, and how long to wait for the watch to show a newer version.
    version: Name,
    awaited_until: Time,
    failure: Option<(Name, Time)>,
    failures: u32,
    /// Why a disruption budget refuses, and since when it has.
    postponed: Option<(Name, Time)>,
}

impl Writing {
    pub fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    /// Whether a write against `version` could go out now.
    pub fn is_free(&self, version: &Name, alarm: &mut Alarm) -> bool {
        let is_awaited = |last: &Ended| last.version == *version && alarm.waits_for(last.awaited_until);
        !self.in_flight && !self.last.as_deref().is_some_and(is_awaited)
    }

    pub fn start(&mut self) {
        self.in_flight = true;
    }

    pub fn finish(&mut self, version: &Name, outcome: &Outcome, now: Time) {
        let awaited_until = now + WRITE_DEADLINE;
        let mut ended = Ended { version: version.clone(), awaited_until, failure: None, failures: 0, postponed: None };
        match outcome {
            Outcome::Done | Outcome::Conflict => {}
            Outcome::Failed(cause) => {
                let earlier = self.last.as_ref().map_or(0, |last| last.failures);
                ended.failure = Some((cause.clone(), now));
                ended.failures = earlier.saturating_add(1);
                ended.awaited_until = now + FIRST_RETRY * (1 << earlier.min(MOST_DOUBLINGS));
            }
            Outcome::Postponed(message) => {
                ended.postponed = Some((message.clone(), self.postponed().map_or(now, |(_, since)| since)));
                ended.awaited_until = now + POSTPONED_FOR;
            }
        }
        *self = Self { in_flight: false, last: Some(ended.into()) };
    }

    pub fn has_failed(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.failure.is_some())
    }

    pub fn failure(&self, alarm: &mut Alarm) -> Option<&Name> {
        let (cause, at) = self.last.as_ref()?.failure.as_ref()?;
        alarm.waits_for(*at + FAILURE_SHOWN_FOR).then_some(cause)
    }

    pub fn postponed(&self) -> Option<(&Name, Time)> {
        let (message, since) = self.last.as_ref()?.postponed.as_ref()?;
        Some((message, *since))
    }
}

/// A write that may have landed though the watch does not show it yet.
#[derive(Debug)]
pub struct Unseen<T> {
    pub value: T,
    /// The version that it was written against. Any other one shows whether it landed.
    version: Name,
    until: Time,
}

impl<T> Unseen<T> {
    pub fn new(value: T, version: &Name) -> Self {
        Self { value, version: version.clone(), until: Time::NEVER }
    }

    pub fn finish(&mut self, outcome: &Outcome, now: Time) {
        // A refused write never changes the version, so it cannot be waited for without end.
        match outcome {
            Outcome::Failed(_) => self.until = now + 2 * WRITE_DEADLINE,
            Outcome::Postponed(_) => self.until = now,
            Outcome::Done | Outcome::Conflict => {}
        }
    }

    pub fn may_have_landed(&self, version: &Name, alarm: &mut Alarm) -> bool {
        self.version == *version && alarm.waits_for(self.until)
    }
}
