//! Notices when somebody undoes our changes to `replicas`. Once may be a person; twice is a controller.

use std::time::Duration;

use crate::time::Alarm;
use crate::{Name, Time};

const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const PAUSE_AFTER_RESET: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct ReplicaConflict {
    /// The count that we last wrote, and the version that it was written against.
    written: Option<(u32, Name)>,
    /// When it was last undone, and the time before that.
    resets: [Option<Time>; 2],
    writer: Option<Name>,
}

impl ReplicaConflict {
    pub fn wrote(&mut self, replicas: Option<u32>, version: &Name) {
        self.written = replicas.map(|replicas| (replicas, version.clone()));
    }

    pub fn observe(&mut self, replicas: u32, version: &Name, writer: Option<&Name>, now: Time) {
        let Some((written, written_against)) = &self.written else { return };
        let is_undone = written_against != version && *written != replicas;
        if is_undone {
            self.written = None;
            self.resets = [Some(now), self.resets[0]];
            self.writer = writer.cloned();
        }
    }

    /// The other writer's name, as far as known, while there is a conflict.
    pub fn writer(&self, alarm: &mut Alarm) -> Option<Option<Name>> {
        self.resets[1].is_some_and(|at| alarm.waits_for(at + REMEMBERED_FOR)).then(|| self.writer.clone())
    }

    /// Answering every reset at once would flood the API server, and churn pods.
    pub fn should_pause(&self, alarm: &mut Alarm) -> bool {
        self.writer(alarm).is_some() && self.resets[0].is_some_and(|at| alarm.waits_for(at + PAUSE_AFTER_RESET))
    }
}
