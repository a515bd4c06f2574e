//! The lab does what other crates' tests take on trust.

mod cluster;
mod pods;
mod processes;
mod servers;
