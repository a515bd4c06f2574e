//! All that a kind of source has to provide. `docs/adding-a-source.md` walks through it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, ready};
use tidegate_core::Name;
use tidegate_core::reading::{Abilities, Probe, Reading};

use crate::{Access, Address};

/// The least time that opening a source, or one call to it, is given. A source that limits its own queries should do so
/// a little sooner, since a call that runs out of this time costs the connection.
pub const DEADLINE: Duration = Duration::from_secs(5);

/// Why a connection is of no more use. It is shown with its causes, after secrets were taken out.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// An open connection. It is dropped, and another opened, after a call fails or runs out of time.
pub trait Source: Send + Sync {
    /// Answers every probe, in order. Trouble with one probe is an unknown reading, not a failure.
    ///
    /// Calls overlap only where [`Kind::read_alone`] splits the probes.
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>>;

    /// What `doctor` should say about these probes, besides their readings.
    fn advise<'a>(&'a self, _probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Advice>, Failure>> {
        ready(Ok(Vec::new())).boxed()
    }

    /// The unacknowledged messages that each client address holds, where the server can tell.
    fn unacknowledged_by_peer(&self) -> BoxFuture<'_, Option<HashMap<IpAddr, u64>>> {
        ready(None).boxed()
    }
}

/// Something that works, but probably not as the user means it to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// Names the kind of finding, such as `near_match`. Part of `doctor`'s JSON.
    pub code: &'static str,
    pub queue: Option<Name>,
    pub text: String,
    pub fix: String,
}

type Opening = BoxFuture<'static, Result<Box<dyn Source>, Failure>>;

pub struct Kind {
    /// As shown to users and in metrics, such as `rabbitmq`.
    pub name: &'static str,
    pub schemes: &'static [&'static str],
    /// The `?options` that its URLs may have. `None` leaves them to the driver.
    pub options: Option<&'static [&'static str]>,
    /// Which of `token_file`, `headers` and `queries` mean something to it.
    pub keys: &'static [&'static str],
    /// Whether it takes several URLs, separated by `;`.
    pub failover: bool,
    /// Judges a URL at start-up, with no I/O. The error says how to mend it.
    pub check: fn(&Address) -> Result<Abilities, String>,
    pub open: fn(Access) -> Opening,
    /// Whether a probe may be slow, as a user's query may. It then gets a loop of its own, and delays no other.
    pub read_alone: fn(&Probe) -> bool,
    /// The shortest time between sweeps that is of any use.
    pub fastest: Duration,
}

/// A failure and its causes on one line. Libraries often repeat a cause in their own text; it is shown once.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
