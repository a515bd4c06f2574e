//! Tokens from an OAuth server, by the client credentials grant.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, PoisonError};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tidegate_connect::http::{Http, HttpKeys};
use tidegate_connect::{Access, Address, Failure, Tls};
use tidegate_core::Name;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::error::excerpt;

/// It leaves time to log in with the old token, if that still holds.
const PATIENCE: Duration = Duration::from_millis(2500);
/// The part of a token's life after which the next login gets a new one.
const RENEW_AFTER: f64 = 0.75;
/// For a server that does not say.
const USUAL_LIFETIME: Duration = Duration::from_secs(5 * 60);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Servers limit and charge for tokens, so trouble has them asked no more often than this.
const SHORTEST_RETRY: Duration = Duration::from_secs(10);

type Slot = Arc<Mutex<Option<Token>>>;
/// The source, its token endpoint, its client id and its scope.
type CacheKey = (Name, String, Option<String>, Option<String>);

/// A source is opened anew after every failure, and its token has to outlast that.
static TOKENS: LazyLock<std::sync::Mutex<HashMap<CacheKey, Slot>>> = LazyLock::new(Default::default);

pub(super) struct TokenEndpoint {
    /// Without a path.
    server: Address,
    path_and_query: String,
    scope: Option<String>,
    ca_file: Option<PathBuf>,
}

struct Token {
    secret: SecretString,
    issued: Instant,
    renew: Instant,
    expires: Instant,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    access_token: Option<String>,
    /// A number, or with some servers a text.
    expires_in: Value,
    error: String,
    error_description: String,
}

impl TokenEndpoint {
    pub fn new(url: &str, scope: Option<String>, ca_file: Option<PathBuf>) -> Result<Self, String> {
        let mut server = Address::parse(url).map_err(|error| format!("`token_url`: {error}"))?;
        if !["http", "https"].contains(&server.scheme.as_str()) || server.hosts.len() != 1 {
            return Err("`token_url` must be one https:// or http:// URL".into());
        }
        if server.user.is_some() || server.password.is_some() {
            return Err("the client's id and secret go in the source's URL, not in `token_url`".into());
        }
        if ca_file.is_some() && server.scheme == "http" {
            return Err("`token_ca_file` is given, but http:// has no TLS; write https:// in `token_url`".into());
        }
        let query = url.find('?').map_or("", |start| url[start..].trim_end());
        let path_and_query = std::mem::take(&mut server.path) + query;
        Ok(Self { server, path_and_query, scope, ca_file })
    }

    /// The client's id and secret are the user and password of `access`.
    pub async fn token(&self, access: &Access) -> Result<SecretString, Failure> {
        let slot = self.slot(access);
        let mut current = slot.lock().await;
        if let Some(token) = current.as_ref().filter(|token| Instant::now() < token.renew) {
            return Ok(token.secret.clone());
        }
        let silent = |_| Err(format!("no answer from {} within {PATIENCE:?}", self.server).into());
        match (timeout(PATIENCE, self.fetch(access)).await.unwrap_or_else(silent), &mut *current) {
            (Ok(token), current) => Ok(current.insert(token).secret.clone()),
            (Err(_), Some(old)) if Instant::now() < old.expires => {
                old.renew = old.expires.min(Instant::now() + SHORTEST_RETRY);
                Ok(old.secret.clone())
            }
            (Err(failure), _) => Err(failure),
        }
    }

    /// A broker has refused the token. The server's settings may be mended at any time, so a new one is tried soon.
    pub async fn note_refusal(&self, access: &Access) {
        if let Some(token) = &mut *self.slot(access).lock().await {
            token.renew = token.renew.min(token.issued + SHORTEST_RETRY);
        }
    }

    fn slot(&self, access: &Access) -> Slot {
        let url = format!("{}{}", self.server, self.path_and_query);
        let key = (access.profile.name().clone(), url, access.address.user.clone(), self.scope.clone());
        TOKENS.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone()
    }

    async fn fetch(&self, access: &Access) -> Result<Token, Failure> {
        let issued = Instant::now();
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let (status, body) = self.client(access).await?.post(&self.path_and_query, &form).await?;

        let reply: Reply = serde_json::from_slice(&body).unwrap_or_default();
        let token = if status.is_success() { reply.access_token } else { None };
        let Some(secret) = token else {
            let said = excerpt(&access.profile, &format!("{} {}", reply.error, reply.error_description));
            let advice = "check `token_url`, the client's id and secret, and `scope`";
            return Err(format!("{} answered {status} with no token{said}; {advice}", self.server).into());
        };
        access.profile.remember(&secret);
        let seconds = reply.expires_in.as_u64().or_else(|| reply.expires_in.as_str()?.parse().ok());
        let lifetime = seconds.map_or(USUAL_LIFETIME, Duration::from_secs).min(LONGEST_LIFETIME);
        let (renew, expires) = (issued + lifetime.mul_f64(RENEW_AFTER), issued + lifetime);
        Ok(Token { secret: secret.into(), issued, renew, expires })
    }

    /// The brokers' authority and our certificate for them have nothing to do with this server.
    async fn client(&self, access: &Access) -> Result<Http, Failure> {
        let mut tls = Tls::default();
        if let Some(file) = &self.ca_file {
            tls.ca = Some(access.profile.read_secret("token_ca_file", file).await?.expose_secret().into());
        }
        let mut server = self.server.clone();
        server.user = access.address.user.clone();
        server.password = access.address.password.clone();
        Ok(Http::new(&Access { tls, ..access.clone() }, &server, &HttpKeys::default()).await?)
    }
}
