//! Runs the `tidegate` binary as a user would, against real servers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken fixture fails its test")]

mod doctor;
mod metrics_api;
mod record;
mod rule_commands;
mod scale_in;
mod secrets;
mod simulate;
mod source_faults;
mod understanding;
