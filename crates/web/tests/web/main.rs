//! The servers, on real sockets and around a real fleet that is fed by hand.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test fixtures fail by panicking")]

mod api;
mod browser;
mod dashboard;
mod external_metrics;
mod guard;
mod health;
mod limits;
mod monitoring;
mod scene;
mod usage;
mod wall_clock;

use std::path::PathBuf;

/// The first of these programs on the PATH. Without one a test is skipped, except in CI.
fn program(names: &[&str]) -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let found =
        names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).find(|path| path.is_file());
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{} must be on the PATH in CI", names[0]);
        // Unlike `eprintln!`, this is not captured.
        let notice = format!("SKIPPED: {} is not on the PATH\n", names[0]);
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    found
}
