//! The simulator against queueing theory and worked cases, and `wait` against traces of many shapes.

#![expect(clippy::unwrap_used, reason = "a scene that goes wrong is a failed test")]

mod forecast;
mod hpa;
mod model;
mod scene;
mod search;
mod traces;
mod wait;
