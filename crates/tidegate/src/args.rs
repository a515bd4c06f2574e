//! Groups of flags that several commands share.

pub mod output;
pub mod sources;
