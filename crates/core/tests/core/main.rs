//! The policy and the drain, on a fake clock: stories, properties, and a model of a cluster with faults.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a story that goes wrong is a failed test")]

mod active;
mod budgets;
mod capacity;
mod counts;
mod demand;
mod forecast;
mod guard;
mod health;
mod inputs;
mod limits;
mod model;
mod properties;
mod resources;
mod scale_in;
mod story;
mod usage;
mod wait;
