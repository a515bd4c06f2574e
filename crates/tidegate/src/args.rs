//! Groups of flags that several commands share.

pub mod cluster;
pub mod fleet;
pub mod metrics_api;
pub mod output;
pub mod server;
pub mod sources;
pub mod store;
