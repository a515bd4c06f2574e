//! Reads queues and metrics from brokers, Prometheus and databases.
//!
//! The operator's [`Config`] names each source. A `Kind` opens a `Source`, which only has to answer probes. What
//! all sources need is done once, around them: deadlines, pacing, reconnecting, and keeping secrets out of errors.

mod access;
mod address;
mod config;
#[doc(hidden)]
pub mod fuzz;
mod http;
mod kafka;
mod link;
mod poller;
mod prometheus;
pub mod rabbitmq;
pub mod redis;
mod secrets;
mod settings;
mod source;
mod sql;
mod tls;

pub use address::Address;
pub use config::{Config, ConfigError};
pub use link::Link;
pub use poller::{Health, Probes, Sources, read_once};
pub use secrets::mask_url_passwords;
pub use settings::Settings;
pub use source::{Advice, DEADLINE, Failure};

use self::access::{Access, AccessError, Stream};
use self::address::{AddressError, Host};
use self::source::{Kind, Source};
use self::tls::{Identity, Tls, TlsError};

/// Every kind of source. A new one adds its line here.
#[rustfmt::skip]
const KINDS: &[&Kind] = &[
    &rabbitmq::KIND,
    &prometheus::KIND,
    &redis::KIND,
    &kafka::KIND,
    &sql::POSTGRES,
    &sql::MYSQL,
    &sql::SQLITE,
];
