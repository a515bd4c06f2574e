//! Keeps the writes to one object in single file, and notices somebody else's.

use std::time::Duration;

use crate::action::{Outcome, WRITE_DEADLINE};
use crate::time::Alarm;
use crate::{Name, Time};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const MOST_DOUBLINGS: u32 = 4;
/// A failure is shown for this long after the last try, so that it goes away when nothing needs writing any more.
const FAILURE_SHOWN_FOR: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Writing {
    in_flight: bool,
    /// The version that was last written against, and how long to wait for the watch to show a newer one.
    awaited: Option<(Name, Time)>,
    failure: Option<(Name, Time)>,
    failures: u32,
}

impl Writing {
    pub fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    /// Whether a write against `version` could go out now.
    pub fn is_free(&self, version: &Name, alarm: &mut Alarm) -> bool {
        !self.in_flight && self.awaited.as_ref().is_none_or(|(old, until)| old != version || !alarm.is_before(*until))
    }

    pub fn start(&mut self) {
        self.in_flight = true;
    }

    pub fn finish(&mut self, version: &Name, outcome: &Outcome, now: Time) {
        self.in_flight = false;
        let wait = if let Outcome::Failed(cause) = outcome {
            self.failure = Some((cause.clone(), now));
            self.failures += 1;
            FIRST_RETRY * (1 << (self.failures - 1).min(MOST_DOUBLINGS))
        } else {
            (self.failure, self.failures) = (None, 0);
            WRITE_DEADLINE
        };
        self.awaited = Some((version.clone(), now + wait));
    }

    pub fn failure(&self, alarm: &mut Alarm) -> Option<&Name> {
        self.failure.as_ref().filter(|(_, at)| alarm.is_before(*at + FAILURE_SHOWN_FOR)).map(|(cause, _)| cause)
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
        if matches!(outcome, Outcome::Failed(_)) {
            self.until = now + 2 * WRITE_DEADLINE;
        }
    }

    pub fn may_have_landed(&self, version: &Name, alarm: &mut Alarm) -> bool {
        self.version == *version && alarm.is_before(self.until)
    }
}

const CONTEST_REMEMBERED_FOR: Duration = Duration::from_secs(600);
const PAUSE_AFTER_RESET: Duration = Duration::from_secs(5);

/// Notices when somebody undoes our changes to `replicas`. Once may be a person; twice is a controller.
#[derive(Debug, Default)]
pub struct Contest {
    /// The count that we last wrote, and the version that it was written against.
    written: Option<(u32, Name)>,
    /// When it was last undone, and the time before that.
    resets: [Option<Time>; 2],
    writer: Option<Name>,
}

impl Contest {
    pub fn wrote(&mut self, replicas: Option<u32>, version: &Name) {
        self.written = replicas.map(|replicas| (replicas, version.clone()));
    }

    pub fn observe(&mut self, replicas: u32, version: &Name, writer: Option<&Name>, now: Time) {
        if self.written.take_if(|(written, before)| before != version && *written != replicas).is_some() {
            self.resets = [Some(now), self.resets[0]];
            self.writer = writer.cloned();
        }
    }

    /// The other writer's name, as far as known, while there is a contest.
    pub fn writer(&self, alarm: &mut Alarm) -> Option<Option<Name>> {
        self.resets[1].is_some_and(|at| alarm.is_before(at + CONTEST_REMEMBERED_FOR)).then(|| self.writer.clone())
    }

    /// Answering every reset at once would flood the API server, and churn pods.
    pub fn should_pause(&self, alarm: &mut Alarm) -> bool {
        self.writer(alarm).is_some() && self.resets[0].is_some_and(|at| alarm.is_before(at + PAUSE_AFTER_RESET))
    }
}
