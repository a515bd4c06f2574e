//! What an open source has to provide. `docs/design/adding-a-source.md` walks through it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, ready};
use tidegate_core::reading::{Advice, Probe, Reading};

use crate::Failure;

/// The least time that opening a source, or one call to it, is given. A source that limits its own queries should do so
/// a little sooner, since a call that runs out of this time costs the connection.
pub const DEADLINE: Duration = Duration::from_secs(5);

/// An open connection. It is dropped, and another opened, after a call fails or runs out of time.
pub trait Source: Send + Sync {
    /// Answers every probe, in order. Trouble with one probe is an unknown reading, not a failure.
    ///
    /// Calls overlap only where [`crate::SourceConfig::read_alone`] splits the probes.
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>>;

    /// What `doctor` should say about these probes, besides their readings.
    fn advise<'a>(&'a self, _probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Advice>, Failure>> {
        ready(Ok(Vec::new())).boxed()
    }

    /// The unacknowledged messages that each client address holds, where the server can tell.
    fn unacknowledged_by_peer(&self) -> BoxFuture<'_, Option<HashMap<IpAddr, u64>>> {
        ready(None).boxed()
    }

    /// For a server that bills each request, and so is read at a pace that the operator sets.
    fn metering(&self) -> Option<Metering> {
        None
    }

    /// Whether it replaces its own connection, and so is kept after a call fails or runs out of time.
    fn reconnects(&self) -> bool {
        false
    }
}

pub struct Metering {
    /// From the start of one sweep to the start of the next.
    pub interval: Duration,
    pub requests_per_sweep: f64,
}
