//! Reasons as clauses, which read as one sentence when joined with semicolons.

use std::fmt::{self, Display, Formatter};

use super::{KeepOne, Reason};
use crate::rule::AfterTimeout;
use crate::time::Brief;

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undecided => f.write_str("not decided yet: its rule was just loaded"),
            Self::Work { pods, work, queue, other_queues } => {
                write!(f, "wants {pods} for {} in {queue}", Counted(*work, "message"))?;
                if *other_queues > 0 {
                    write!(f, " and {}", Counted(f64::from(*other_queues), "other queue"))?;
                }
                Ok(())
            }
            Self::Wait(wait) => wait.fmt(f),
            Self::Forecast { pods, tasks, at, every } => {
                let (tasks, every) = (Counted(f64::from(*tasks), "task"), Brief(*every));
                write!(f, "has {pods} ready for about {tasks} expected at {at}, as every {every}")
            }
            Self::Share { queue, part, work } => {
                write!(f, "its share of {queue} is {} of {}", Number(*part), Number(*work))
            }
            Self::Metric { pods, name, value, unit, target } => {
                write!(f, "wants {pods} for {name} at {}{unit} against {}{unit}", Number(*value), Number(*target))
            }
            Self::BelowActivation { work } => write!(f, "stays asleep: {} is not over activate_above", Number(*work)),
            Self::Unknown { what, name, cause } => write!(f, "{what} {name} is unknown: {cause}"),
            Self::Unsettled { queue } => {
                write!(f, "{queue} reads empty, but its counts are approximate, so that has to last before it counts")
            }
            Self::CutShort { queue } => write!(f, "{queue} may have more messages than could be counted"),
            Self::ReadyOnly { queue } => write!(
                f,
                "only the waiting messages of {queue} can be read, which never shrinks a consumer: let the source see \
                 unacknowledged ones, or give the rule `workers`, or the queue `count: ready`"
            ),
            Self::HeldUnknown { pods } => write!(f, "stays at {pods} until every reading is whole"),
            Self::OnUnknown { pods, after } => {
                write!(f, "raised to {pods} by on_unknown, with an unknown reading for over {}", Brief(*after))
            }
            Self::KeepOne(KeepOne::MissingQueue) => f.write_str("keeps 1 so that the worker can declare its queue"),
            Self::KeepOne(KeepOne::DeferredTasks) => f.write_str("keeps 1 for tasks that are due later"),
            Self::KeepOne(KeepOne::NoCommit) => f.write_str("keeps 1 until the group has committed an offset"),
            Self::KeepOne(KeepOne::RecentTasks) => f.write_str("keeps 1 since tasks ran within the scale-down window"),
            Self::NoWork => f.write_str("needs none, since there is no work"),
            Self::Spare { pods, spare } => write!(f, "raised to {pods} by {spare} spare"),
            Self::UpWindow { pods, window } => {
                write!(f, "held to {pods} until demand has lasted the scale-up window of {}", Brief(*window))
            }
            Self::DownWindow { pods, until } => write!(f, "kept at {pods} by the scale-down window until {until}"),
            Self::WarmingUp { pods, until } => {
                write!(f, "kept at {pods} until {until}, when there is a full scale-down window of readings")
            }
            Self::Cooldown { pods, until } => write!(f, "held at {pods} by the cooldown until {until}"),
            Self::Step { pods, step } => write!(f, "goes to {pods} first, in steps of {step}"),
            Self::Active { pods, until: None } => write!(f, "has at least {pods} while it is active"),
            Self::Active { pods, until: Some(until) } => write!(f, "kept at {pods} by active.cooldown until {until}"),
            Self::Inactive { pods } => write!(f, "rests at {pods}, since nothing is over activate_above"),
            Self::BrakeHold { pods, name, value, limit } => {
                write!(f, "held to {pods} by brake {name} at {}, above {}", Number(*value), Number(*limit))
            }
            Self::BrakeShed { pods, name, value, limit } => {
                write!(f, "lowered to {pods} by brake {name} at {}, above {}", Number(*value), Number(*limit))
            }
            Self::BrakeUnknown { name, cause } => write!(f, "may not grow while brake {name} is unknown: {cause}"),
            Self::Min { pods } => write!(f, "raised to {pods} by min"),
            Self::Schedule { pods } => write!(f, "raised to {pods} by a schedule"),
            Self::Max { pods } => write!(f, "held to {pods} by max"),
            Self::Override { pods, until } => write!(f, "set to {pods} by an override until {until}"),
            Self::Partitions { pods } => write!(f, "held to {pods} by the number of partitions"),
            Self::HotPartitions { pods } => write!(f, "held to {pods}, since more pods could not split the lag"),
            Self::Unconfirmed { pods } => write!(f, "held to {pods} until the workers say what they have taken"),
            Self::PausedUntil { pods, until } => write!(f, "paused at {pods} until {until}"),
            Self::Paused { pods } => write!(f, "paused at {pods} until `tidegate resume`"),
            Self::Budget { pods, name } => write!(f, "held to {pods} by budget {name}"),
            Self::BudgetInUse { pods, name } => {
                write!(f, "held to {pods} until other pods give up their units of budget {name}")
            }
            Self::Lingering { pods, lingering } => {
                let lingering = Counted(f64::from(*lingering), "pod");
                write!(f, "held to {pods} because max also counts {lingering} on the way out")
            }
            Self::BeyondMax { pods } => {
                write!(f, "goes to {pods} for min or waiting work, though pods on the way out fill max")
            }
            Self::Draining { leaving, busy } => {
                write!(f, "draining {}, {busy} still busy", Counted(f64::from(*leaving), "pod"))
            }
            Self::Silent { pod, cause, others: 0 } => write!(f, "pod {pod} cannot be proved idle and is kept: {cause}"),
            Self::Silent { pod, cause, others } => {
                write!(f, "pod {pod} and {others} more cannot be proved idle and are kept: {cause}")
            }
            Self::ApiRestart { until } => write!(
                f,
                "scale-in waits until {until}: the API server was down, and Kubernetes could still pick a busy pod"
            ),
            Self::Health(reason) => reason.fmt(f),
            Self::Drain(reason) => reason.fmt(f),
            Self::Guard(reason) => reason.fmt(f),
            Self::Rollout => f.write_str("scale-in waits for the rollout, in which Kubernetes could pick a busy pod"),
            Self::NextPodBusy { pod } => {
                write!(
                    f,
                    "scale-in waits for pod {pod}, which Kubernetes could remove first and is not known to be idle"
                )
            }
            Self::DrainTimeout { pod, timeout, then } => {
                let outcome = match then {
                    AfterTimeout::Hold => "is still held",
                    AfterTimeout::Unfence => "takes work again",
                    AfterTimeout::Remove => "is removed with its tasks",
                };
                write!(f, "pod {pod} did not drain within {} and {outcome}", Brief(*timeout))
            }
            Self::WrongPodRemoved { pod } => {
                write!(f, "pod {pod} was deleted during a scale-in that had not chosen it, and may have been working")
            }
            Self::WriteFailed { cause } => write!(f, "the last write failed: {cause}"),
            Self::NoWorkload { cause } => write!(f, "nothing is scaled: {cause}"),
            Self::Observing => f.write_str("only observes, by `mode: observe`"),
            Self::Rival { rival } | Self::DuplicateRule { rival } => {
                write!(f, "only observes, because {rival} targets the same workload")
            }
            Self::OtherWriter { writer } => write!(
                f,
                "{} keeps resetting replicas: take `replicas` out of its manifest, or pause this consumer",
                writer.as_deref().unwrap_or("another writer")
            ),
        }
    }
}

/// A number with at most three decimals, and no trailing zeros.
struct Number(f64);

impl Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0.abs() >= 1e15 {
            return write!(f, "{:.2e}", self.0);
        }
        write!(f, "{}", (self.0 * 1000.0).round() / 1000.0 + 0.0)
    }
}

struct Counted(f64, &'static str);

impl Display for Counted {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", Number(self.0), self.1, if self.0 == 1.0 { "" } else { "s" })
    }
}
