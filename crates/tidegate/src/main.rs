//! The `tidegate` command: parses the command line and hands over to one module under `commands`.

mod args;
mod commands;
mod figures;
#[cfg(test)]
mod flag_reference;
mod logging;
mod ports;
mod rule_report;
mod signals;
mod survey;
mod terminal;

use std::mem::ManuallyDrop;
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

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return terminal::report_usage(&error),
    };
    cli.logging.install();
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange; it is the one provider that we link")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    run(cli.command).unwrap_or_else(|error| terminal::report(&error))
}

fn run(command: commands::Command) -> anyhow::Result<ExitCode> {
    // One thread serves 10,000 consumers, and keeps the allocator to one arena.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // It ends with the process. Shutting it down first would wait for any name lookup that hangs.
    ManuallyDrop::new(runtime).block_on(command.run())
}
