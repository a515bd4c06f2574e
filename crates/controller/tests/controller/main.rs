//! The loop on a paused clock, with the world in memory. A sleep takes no real time, so stories can say "for a minute".
#![allow(clippy::unwrap_used, clippy::panic, reason = "a broken fixture fails its test")]

mod adoption;
mod clock;
mod guard;
mod leadership;
mod learning;
mod ordering;
mod reporting;
mod rule_changes;
mod scene;
mod world;
