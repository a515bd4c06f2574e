//! What happened during a soak. Lines are stamped in UTC, as Tidegate's log is.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Noticed,
    NoInterruption,
    UnknownIsNotZero,
    Limits,
    Contained,
    Reasons,
    NoFenceLeft,
}

#[derive(Default)]
pub struct Journal {
    pub faults: Cell<usize>,
    pub broken: RefCell<Vec<(Promise, String)>>,
    /// How long new work took to get its pods, where no fault stood in its way.
    pub reactions: RefCell<Vec<Duration>>,
    /// How long scaling took to come back after a fault that did.
    pub recoveries: RefCell<Vec<Duration>>,
    /// From each rollout or drain until its last old pod had gone, in seconds since 1970.
    pub disruptions: RefCell<Vec<Range<f64>>>,
    pub reasons_seen: Cell<usize>,
    pub readings_seen: Cell<usize>,
    /// Of the replica that is never killed.
    pub resident_bytes: RefCell<Vec<u64>>,
}

impl Journal {
    pub fn fault(&self, what: impl Display) {
        self.faults.update(|count| count + 1);
        say(format_args!("fault {}: {what}", self.faults.get()));
    }

    pub fn check(&self, promise: Promise, kept: bool, otherwise: impl FnOnce() -> String) {
        if kept {
            return;
        }
        let broken = (promise, otherwise());
        if !self.broken.borrow().contains(&broken) {
            say(format_args!("BROKEN {promise:?}: {}", broken.1));
            self.broken.borrow_mut().push(broken);
        }
    }
}

pub fn say(what: impl Display) {
    println!("{:.3}  {what}", jiff::Timestamp::now());
}
