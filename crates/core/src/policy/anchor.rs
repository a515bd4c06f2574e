//! The pods that a level, or the use of CPU or memory, is a measure of.
//!
//! Pods x value / threshold compounds if the pods after a change are multiplied by a value from before it, and passes
//! come many times a second. So after each change the count from before it is used, until the value has had time to
//! settle.

use std::time::Duration;

use super::Pass;
use crate::Time;

/// How long a value such as latency is given to show the effect of a change in pods.
const SETTLES_WITHIN: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Anchor {
    ready: HeldCount,
    started: HeldCount,
}

impl Anchor {
    /// For a level, which only ready pods have a part in.
    pub fn pods(&mut self, pass: &mut Pass<'_>, ready: u32) -> u32 {
        self.ready.pods(pass, ready)
    }

    /// For CPU and memory, which unready pods use too.
    pub fn started_pods(&mut self, pass: &mut Pass<'_>, started: u32) -> u32 {
        self.started.pods(pass, started)
    }
}

#[derive(Debug, Default)]
struct HeldCount {
    pods: u32,
    replicas: Option<u32>,
    held_until: Time,
}

impl HeldCount {
    fn pods(&mut self, pass: &mut Pass<'_>, present: u32) -> u32 {
        let is_resized = self.replicas.is_some_and(|before| before != pass.current);
        self.replicas = Some(pass.current);
        if is_resized {
            self.held_until = pass.alarm.now + SETTLES_WITHIN;
        }
        if !pass.alarm.waits_for(self.held_until) {
            self.pods = present;
        }
        self.pods
    }
}
