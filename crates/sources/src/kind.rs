//! A kind of source, and its typed configuration. `docs/design/adding-a-source.md` walks through it.

use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use serde::de::DeserializeOwned;
use tidegate_connect::{Profile, typed};
use tidegate_core::reading::{Abilities, Probe};

use crate::{Access, Address, Failure, Source};

/// What one kind of source was told. It is parsed at start-up, and again for each connection, since a `url_file` may
/// have changed.
pub trait SourceConfig: Sized + Send + 'static {
    /// As shown to users and in metrics, such as `rabbitmq`.
    const NAME: &'static str;
    const SCHEMES: &'static [&'static str];
    /// The shortest time between sweeps that is of any use.
    const FASTEST: Duration;

    /// Its own keys in the config file: a struct with `deny_unknown_fields`, or [`typed::Nothing`].
    type Keys: DeserializeOwned;

    /// Judges the URLs, of which there is at least one, with no I/O. The error says how to mend them.
    ///
    /// It must refuse an option that it does not know, as [`Address::options_as`] does.
    fn parse(urls: &[Address], keys: Self::Keys) -> Result<Self, String>;

    fn abilities(&self) -> Abilities;

    fn open(self, access: Access) -> impl Future<Output = Result<Box<dyn Source>, Failure>> + Send;

    /// Whether a probe may be slow, as a user's query may. It then gets a loop of its own, and delays no other.
    fn read_alone(_probe: &Probe) -> bool {
        false
    }

    /// For a kind that takes no list of URLs.
    fn only_url(urls: &[Address]) -> Result<&Address, String> {
        match urls {
            [url] => Ok(url),
            _ => Err(format!("a {} source takes one URL, not a list", Self::NAME)),
        }
    }
}

type Opening = BoxFuture<'static, Result<Box<dyn Source>, Failure>>;

/// A [`SourceConfig`] without its type, so that all kinds fit in one list.
pub struct Kind {
    pub name: &'static str,
    pub schemes: &'static [&'static str],
    pub fastest: Duration,
    pub key_names: fn() -> &'static [&'static str],
    pub check: fn(&[Address], &Profile) -> Result<Abilities, String>,
    pub open: fn(Access) -> Opening,
    pub read_alone: fn(&Probe) -> bool,
}

impl Kind {
    pub const fn of<C: SourceConfig>() -> Self {
        Self {
            name: C::NAME,
            schemes: C::SCHEMES,
            fastest: C::FASTEST,
            key_names: typed::key_names::<C::Keys>,
            check: |urls, profile| Ok(C::parse(urls, profile.keys()?)?.abilities()),
            open: |access| open::<C>(access).boxed(),
            read_alone: C::read_alone,
        }
    }
}

async fn open<C: SourceConfig>(access: Access) -> Result<Box<dyn Source>, Failure> {
    let urls: Vec<_> = access.addresses().cloned().collect();
    let config = C::parse(&urls, access.profile.keys()?)?;
    config.open(access).await
}
