//! One module for each subcommand.

mod completions;
mod explain;
mod history;
mod plan;
mod run;
mod status;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the controller
    Run(Box<run::Args>),
    /// Show what the controller would do now, and why; writes nothing
    Plan(plan::Args),
    /// Show what the running controller sees: consumers, sources and budgets
    Status(status::Args),
    /// Show how the running controller came to one consumer's count, stage by stage
    Explain(explain::Args),
    /// List the latest changes to replica counts, with their reasons
    History(history::Args),
    /// Print a completion script for your shell
    Completions(completions::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => args.run().await,
            Self::Plan(args) => args.run().await,
            Self::Status(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::History(args) => args.run().await,
            Self::Completions(args) => args.run(),
        }
    }
}
