//! One module for each subcommand.

mod completions;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a completion script for your shell
    Completions(completions::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Completions(args) => args.run(),
        }
    }
}
