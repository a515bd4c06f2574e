//! Tidegate's decisions, as pure functions of state and a time that is passed in.
//!
//! Nothing here reads a clock, does I/O or logs. The controller and the simulator both feed a [`Fleet`] with rules,
//! readings, workloads and workers' replies, call [`Fleet::decide`], and carry out the [`Action`]s that it returns.
//! The simulator's actions take no time, so it does the last two in one: [`Fleet::decide_and_act`].

pub mod action;
pub mod causes;
pub mod decision;
mod drain;
pub mod fleet;
mod gauges;
pub mod guard;
pub mod learned;
mod links;
mod policy;
pub mod quantity;
pub mod reading;
pub mod reason;
pub mod rule;
mod settings;
pub mod time;
pub mod usage;
pub mod worker;
pub mod workload;

pub use action::Action;
pub use decision::Decision;
pub use fleet::{Fleet, Run, Settings, Step};
pub use reason::Reason;
pub use rule::{ConsumerId, Rule, RuleSet};
pub use time::Time;

/// A name that is cheap to clone: of a consumer, queue, source, pod or budget.
pub type Name = std::sync::Arc<str>;
