//! Why a broker gave no answer. One failure is the reason for many readings, so errors are cheap to clone.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use tidegate_connect::Profile;
use tidegate_core::Name;
use tidegate_core::reading::Unknown;

use super::connection::{Address, LARGEST_REPLY, LOGIN_PATIENCE, PATIENCE};
use super::scram::ScramError;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("broker {address}: {cause}")]
    Broker { address: Address, cause: ConnectionError },
    #[error("{0}")]
    NoBroker(Name),
    #[error("topic `{0}` does not exist")]
    NoTopic(Name),
    #[error("{subject}: the broker answered {code:?}{}", advice(*.code))]
    Refused { subject: Name, code: ResponseError },
    #[error("{0}: the broker left it out of its answer")]
    LeftOut(Name),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ConnectionError {
    #[error("cannot connect: {0}")]
    Connect(Name),
    /// Of TLS, or of reading the source's files.
    #[error("{0}")]
    Setup(Name),
    #[error("closed the connection ({0}); if this lasts, check the password, and the listener's TLS and SASL")]
    Lost(Name),
    #[error("no answer within {PATIENCE:?}")]
    Timeout,
    #[error("throttles this user for longer than a reading may take; raise its `request_percentage` quota")]
    Throttled(Duration),
    #[error(
        "left the login unanswered for {LOGIN_PATIENCE:?}; check the credentials, since brokers delay a refusal by \
         `connection.failed.authentication.delay.ms`"
    )]
    SlowLogin,
    #[error("takes no login on this port; use its SASL listener, or take the user and `sasl=` out of the URL")]
    NoSasl,
    #[error("its reply is not Kafka's, or is larger than {} MiB; a listener with TLS needs a `kafkas://` URL", LARGEST_REPLY >> 20)]
    Frame,
    #[error("cannot encode a request or decode its reply: {0}")]
    Codec(Name),
    #[error("speaks no version of {0:?} that Tidegate does; the protocol of Kafka 1.0 or later is needed")]
    Version(ApiKey),
    #[error("does not offer SASL {wanted}, only [{offered}]; change `sasl=` in the URL")]
    Mechanism { wanted: &'static str, offered: Name },
    #[error("refused the login ({0:?}); check the user and password")]
    Login(ResponseError),
    #[error("cannot get a token: {0}")]
    NoToken(Name),
    #[error("refused the token{said}; {advice}")]
    TokenRefused { said: Name, advice: &'static str },
    #[error("login failed: {0}")]
    Scram(#[from] ScramError),
}

impl ConnectionError {
    pub fn codec(error: impl std::fmt::Display) -> Self {
        Self::Codec(error.to_string().into())
    }
}

impl From<std::io::Error> for ConnectionError {
    fn from(error: std::io::Error) -> Self {
        Self::Lost(error.to_string().into())
    }
}

/// A server's own words in parentheses, if it had any. Secrets are struck first, since half of one would not be found.
pub(super) fn excerpt(profile: &Profile, words: &str) -> String {
    const LONGEST: usize = 200;
    let words = profile.scrub(words.trim());
    let printable = words.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    if words.is_empty() { words } else { format!(" ({})", printable.take(LONGEST).collect::<String>()) }
}

fn advice(code: ResponseError) -> &'static str {
    match code {
        ResponseError::TopicAuthorizationFailed => "; grant this user Describe on the topic",
        ResponseError::GroupAuthorizationFailed => "; grant this user Describe on the group",
        _ if code.is_retriable() => "; this usually passes by itself",
        _ => "",
    }
}

impl Error {
    /// Turns an error code in a reply into an error.
    pub fn check(code: i16, subject: impl FnOnce() -> String) -> Result<(), Self> {
        ResponseError::try_from_code(code).map_or(Ok(()), |code| Err(Self::Refused { subject: subject().into(), code }))
    }

    /// Whether a leader or coordinator may have moved, so that fresh metadata could help.
    pub fn suggests_stale_routes(&self) -> bool {
        match self {
            Self::Broker { cause: ConnectionError::Throttled(_), .. } => false,
            Self::Broker { .. } | Self::NoBroker(_) | Self::LeftOut(_) => true,
            Self::Refused { code, .. } => code.is_retriable(),
            Self::NoTopic(_) => false,
        }
    }
}

impl From<Error> for Unknown {
    fn from(error: Error) -> Self {
        match error {
            Error::NoTopic(_) => Self::missing(error.to_string()),
            _ => Self::failed(error.to_string()),
        }
    }
}
