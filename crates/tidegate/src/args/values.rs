//! Kinds of value that several flags take.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PathBufValueParser, RangedI64ValueParser, TypedValueParser};
use tidegate_cluster::{TargetError, check_name};
use tidegate_core::Name;
use tidegate_core::rule::MAX_PODS;
use tidegate_formats::scalar;

/// Lets a switch's variable be `1`, `yes` or `on` as well as `true`.
pub fn switch() -> BoolishValueParser {
    BoolishValueParser::new()
}

pub fn pods() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(0..=i64::from(MAX_PODS))
}

pub fn kubernetes_name(text: &str) -> Result<Name, TargetError> {
    check_name(text).map(|()| text.into())
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "write IP:PORT, with 127.0.0.1 for this machine alone, or 0.0.0.0 or [::] for any")
}

/// A file's name is shown in logs and results, where a URL's password must not be.
pub fn file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        let is_url = path.to_string_lossy().contains("://");
        if is_url { Err("this takes a file; a URL goes with --db or --source") } else { Ok(path) }
    })
}

pub fn price(text: &str) -> Result<f64, String> {
    match scalar::number(text, scalar::DecimalMark::LikelyPoint) {
        Ok(price) if price < 0.0 => Err("a price cannot be negative".into()),
        other => other.map_err(|error| error.to_string()),
    }
}

/// How far to look back.
pub fn span(text: &str) -> Result<Duration, String> {
    match scalar::duration(text) {
        Ok(span) if span.as_secs() == 0 => Err("that is no time at all; use something like 2h or 7d".into()),
        other => other.map_err(|error| error.to_string()),
    }
}
