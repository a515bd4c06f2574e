//! One program for every target, chosen by `TIDEGATE_FUZZ`. A target fails by panicking, hanging or taking memory.
#![cfg_attr(feature = "libfuzzer", no_main)]
#![allow(clippy::unwrap_used, clippy::panic, reason = "that is how a target fails")]

mod files;
mod learned;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match &*std::env::var("TIDEGATE_FUZZ").unwrap_or_default() {
    "rules" => files::rules,
    "manifests" => files::manifests,
    "sources" => files::sources,
    "trace" => files::trace,
    "learned" => learned::state,
    "replies" => replies,
    "pickles" => tidegate_workers::fuzz::pickles,
    "reviews" => tidegate_webhook::fuzz::review,
    "queues" => tidegate_sources::fuzz::queues,
    "kafka" => tidegate_sources::fuzz::kafka,
    other => panic!("TIDEGATE_FUZZ names no target: {other:?}"),
});

fn replies(input: &[u8]) {
    tidegate_sources::fuzz::replies(input);
    tidegate_workers::fuzz::replies(input);
}

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    std::env::args_os().skip(1).for_each(|path| TARGET(&std::fs::read(path).unwrap()));
}
