//! One source: how to reach it, and what kind it is.

use std::ops::Deref;

use tidegate_connect::{Access, AccessError, Profile};
use tidegate_core::Name;
use tidegate_core::reading::Abilities;

use crate::Kind;

/// It stands in wherever the connection layer wants a [`Profile`].
#[derive(Clone)]
pub struct Settings {
    pub(crate) profile: Profile,
    pub(crate) kind: &'static Kind,
    pub(crate) abilities: Abilities,
}

impl Settings {
    pub fn name(&self) -> &Name {
        self.profile.name()
    }

    /// Such as `rabbitmq` or `redis`.
    pub fn kind(&self) -> &'static str {
        self.kind.name
    }

    /// The URL without its password and options.
    pub fn redacted_url(&self) -> &Name {
        self.profile.redacted_url()
    }

    /// Masks this source's secrets in text that a server or a library wrote.
    pub fn scrub(&self, text: &str) -> String {
        self.profile.scrub(text)
    }

    /// An error with its causes, safe to show.
    pub fn describe(&self, error: &(dyn std::error::Error + 'static)) -> String {
        self.profile.describe(error)
    }

    /// Reads the source's files. Call it for each connection, so that a rotated secret is picked up.
    pub async fn access(&self) -> Result<Access, AccessError> {
        self.profile.access().await
    }
}

impl Deref for Settings {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}
