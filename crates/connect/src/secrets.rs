//! Keeps secrets out of text that servers and libraries wrote.
//!
//! Our own messages never hold a secret. Theirs may: a driver quotes its URL, a proxy echoes a header. So every secret
//! that a source has used is remembered, and masked in every message about that source.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};

use crate::Address;
use crate::address::encode;

pub(crate) const MASK: &str = "***";
/// Enough for the secrets in use and those that they replaced, however often a token is rotated.
const REMEMBERED: usize = 128;
/// A shorter secret is masked only where it stands alone, or the password `a` would garble every message.
const SHORTEST_MASKED_IN_WORDS: usize = 6;

#[derive(Default)]
pub struct Secrets(Mutex<VecDeque<SecretString>>);

impl Secrets {
    pub fn remember(&self, secret: &str) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for form in [secret.to_owned(), encode(secret)].into_iter().filter(|form| !form.is_empty()) {
            known.retain(|other| other.expose_secret() != form);
            known.push_front(form.into());
        }
        known.truncate(REMEMBERED);
    }

    pub fn remember_those_in(&self, address: &Address) {
        if let Some(password) = address.password.as_ref().map(ExposeSecret::expose_secret) {
            self.remember(password);
            self.remember(&BASE64_STANDARD.encode(format!("{}:{password}", address.user.as_deref().unwrap_or(""))));
        }
        for (key, value) in address.options() {
            if names_a_secret(&key) {
                self.remember(&value);
            } else if let Ok(inner) = Address::parse(&value) {
                inner.password.iter().for_each(|password| self.remember(password.expose_secret()));
            }
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut longest_first: Vec<_> = known.iter().map(ExposeSecret::expose_secret).collect();
        longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        longest_first.into_iter().fold(text.to_owned(), |text, secret| mask(&text, secret))
    }
}

/// Masks the password of each `scheme://user:password@host` in a text, for URLs that were given in the wrong place and so
/// were never parsed.
pub fn mask_url_passwords(text: &str) -> String {
    let masked = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let (login, host) = rest.rsplit_once('@')?;
        Some(format!("{scheme}://{}:{MASK}@{host}", login.split_once(':')?.0))
    };
    text.split_inclusive(char::is_whitespace).map(|word| masked(word).unwrap_or_else(|| word.into())).collect()
}

/// Whether an option or header of this name carries a credential.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["pass", "pwd", "secret", "token", "authorization", "cookie"].iter().any(|word| name.contains(word))
        || name.ends_with("key")
}

fn mask(text: &str, secret: &str) -> String {
    let mut scrubbed = String::with_capacity(text.len());
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let inside_a_word =
            text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= SHORTEST_MASKED_IN_WORDS || !inside_a_word {
            scrubbed.push_str(&text[copied..start]);
            scrubbed.push_str(MASK);
            copied = end;
        }
    }
    scrubbed + &text[copied..]
}
