//! Logs, on standard error.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// How logs are written to standard error
    #[arg(long, global = true, env = "TIDEGATE_LOG_FORMAT", value_enum, ignore_case = true, default_value_t)]
    log_format: Format,
    /// The least severe level that is logged: error, warn, info or debug
    #[arg(long, global = true, env = "TIDEGATE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Args {
    pub fn install(&self) {
        // Libraries are kept silent at every level: theirs can hold URLs with passwords, and message bodies.
        let ours = Targets::new().with_target("tidegate", self.log_level);
        let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let registry = tracing_subscriber::registry().with(ours);
        match self.log_format {
            Format::Text => registry.with(layer.with_ansi(std::io::stderr().is_terminal())).init(),
            Format::Json => registry.with(layer.json().flatten_event(true)).init(),
        }
    }
}
