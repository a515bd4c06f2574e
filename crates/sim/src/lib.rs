//! Replays a trace of tasks through Tidegate's own `Fleet`, and through models of its peers.
//!
//! A [`Scenario`] joins rules, a [`Trace`] and [`Conditions`]. [`compare`] replays it under each [`Policy`], in one
//! simulated broker and cluster, and [`page`] draws the result. The same input always gives the same output.

mod clock;
mod compare;
mod fixed;
mod page;
mod replay;
mod report;
mod scaler;
mod scenario;
mod timeline;
mod trace;
mod tune;
mod waits;
mod world;

pub use compare::{Comparison, Outcome, Policy, Progress, Request, compare};
pub use page::page;
pub use replay::{Figures, Replay};
pub use report::Report;
pub use scaler::hpa;
pub use scenario::{Conditions, PerConsumer, Scenario, ScenarioError, queues_of};
pub use trace::{Fortnight, Trace, TraceError};
pub use waits::Waits;
