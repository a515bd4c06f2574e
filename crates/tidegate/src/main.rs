//! The `tidegate` command: parses the command line and hands over to one module under `commands`.

mod args;
mod clock;
mod commands;
mod controller;
mod effects;
mod logging;
mod rule_report;
mod survey;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Scales queue workers on Kubernetes, at once and without interrupting their tasks.
#[derive(Parser)]
#[command(name = "tidegate", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    logging: logging::Args,
}

// One thread serves 10,000 consumers, and keeps the allocator to one arena.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return terminal::report_usage(&error),
    };
    cli.logging.install();
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; it is the one provider that we link")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    cli.command.run().await.unwrap_or_else(|error| terminal::report(&error))
}
