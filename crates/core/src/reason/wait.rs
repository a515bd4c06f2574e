//! The reasons of a `wait` rule.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use crate::Time;
use crate::decision::Stage;
use crate::time::Brief;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Demand {
        pods: u32,
        goal: Duration,
        waiting: f64,
        running: f64,
    },
    /// One slot for each task: no task time is known yet, or none has ended for too long.
    Fallback {
        pods: u32,
        work: f64,
        stalled: bool,
    },
    Estimates(Estimates),
    /// Idle pods stay, since starting them again would cost more.
    KeptIdle {
        pods: u32,
    },
    /// Another pod is needed, but not yet.
    PutOff {
        until: Time,
    },
    /// A new pod comes too late for the task that it was started for. `startup` is in seconds.
    SlowStartup {
        goal: Duration,
        startup: f64,
        reserve: u32,
    },
    /// A brake, a bound or a budget, which gives its own reason, holds it below what the goal takes.
    Limited {
        goal: Duration,
        needed: u32,
        pods: u32,
    },
}

/// What has been learned so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimates {
    pub task_seconds: Option<f64>,
    pub arrivals_per_second: f64,
    /// Tasks that one pod runs at once.
    pub slots: u32,
    pub startup_seconds: Option<f64>,
    /// Tasks are planned for as if they took this many times as long, because some have started late.
    pub caution: f64,
}

impl Wait {
    pub(super) fn class(&self) -> (&'static str, Stage) {
        match self {
            Self::Demand { .. } => ("wait", Stage::Demand),
            Self::Fallback { .. } => ("wait_fallback", Stage::Demand),
            Self::Estimates(_) => ("wait_estimates", Stage::Demand),
            Self::KeptIdle { .. } => ("wait_kept_idle", Stage::Demand),
            Self::PutOff { .. } => ("wait_put_off", Stage::Demand),
            Self::SlowStartup { .. } => ("wait_slow_startup", Stage::Demand),
            Self::Limited { .. } => ("wait_limited", Stage::Budgets),
        }
    }
}

impl Display for Wait {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Demand { pods, goal, waiting, running } => {
                write!(
                    f,
                    "wants {pods} for a wait of {}, with {waiting:.0} waiting and {running:.0} running",
                    Brief(goal)
                )
            }
            Self::Fallback { pods, work, stalled } => {
                let why = if stalled { "no task has ended lately" } else { "no task time is known yet" };
                write!(f, "wants {pods} for {work:.0} waiting or running, at one slot each because {why}")
            }
            Self::Estimates(Estimates { task_seconds, arrivals_per_second, slots, startup_seconds, caution }) => {
                write!(
                    f,
                    "estimates: task time {}, arrivals {}/s, concurrency {slots}, start-up {}",
                    Seconds(task_seconds),
                    Rounded(arrivals_per_second),
                    Seconds(startup_seconds),
                )?;
                if caution >= 1.05 {
                    write!(f, ", and plans for {caution:.1} times that task time since some started late")?;
                }
                Ok(())
            }
            Self::KeptIdle { pods } => {
                write!(f, "keeps {pods}, since tasks come too often to start pods again for them")
            }
            Self::PutOff { until } => write!(f, "adds a pod at {until} if it is still needed, which is soon enough"),
            Self::SlowStartup { goal, startup, reserve } => write!(
                f,
                "a burst cannot meet the wait of {}, since start-up takes {}: keeps {reserve} for the steady load, and \
                 `forecast`, `min` or `spare` would have more ready",
                Brief(goal),
                Seconds(Some(startup)),
            ),
            Self::Limited { goal, needed, pods } => {
                write!(f, "cannot keep to the wait of {} with {pods} of the {needed} pods it takes", Brief(goal))
            }
        }
    }
}

struct Seconds(Option<f64>);

impl Display for Seconds {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(seconds) => write!(f, "{}s", Rounded(seconds)),
            None => f.write_str("not known yet"),
        }
    }
}

/// An estimate deserves two or three digits.
struct Rounded(f64);

impl Display for Rounded {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let decimals = [100.0, 1.0, 0.1].into_iter().take_while(|&limit| self.0 < limit && self.0 >= 0.0005).count();
        write!(f, "{:.decimals$}", self.0)
    }
}
