//! Groups of flags that several commands share.

pub mod cluster;
pub mod output;
pub mod sources;
pub mod store;
