//! Runs the `tidegate` binary as a user would, against real servers.
#![allow(clippy::unwrap_used, reason = "test fixtures fail by panicking")]

mod metrics_api;
mod simulate;
mod understanding;
