//! SIGTERM and Ctrl-C, for the commands that have something to finish first.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// From this call on, those signals cancel the token instead of ending the process.
pub fn stop_token() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => stopping.cancel(),
            _ = interrupt.recv() => stopping.cancel(),
        }
    });
    Ok(stop)
}
