//! The read-only HTTP side: dashboard, JSON API, metrics, probes, and the external metrics server.
//!
//! The controller keeps its fleet inside [`Shared`]. Every answer is made from that when it is asked for, so a
//! controller that nobody watches formats and copies nothing.

mod api;
mod client;
mod dashboard;
pub mod external_metrics;
mod history;
mod metrics;
pub mod model;
pub mod report;
mod server;
pub mod tls;
mod view;

pub use client::{Client, ClientError};
pub use metrics::MoreMetrics;
pub use server::{connections, serve, serve_with_metrics};
use tidegate_controller::timeline;
pub use tidegate_controller::{Change, Leader, Role, Shared, SourceHealth, State};
