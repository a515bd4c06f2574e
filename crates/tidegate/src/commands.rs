//! One module for each subcommand.

mod adapter;
mod apply;
mod certify;
mod completions;
mod crd;
mod delete;
mod doctor;
mod explain;
mod get;
mod history;
mod import;
mod pause;
mod plan;
mod record;
mod release;
mod report;
mod run;
mod set;
mod simulate;
mod status;
mod validate;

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
    /// List the latest changes to replica counts and rules, with their reasons
    History(history::Args),
    /// Show how long tasks waited, the pod-hours that were used, and what that saved
    Report(report::Args),
    /// Check a rule file or ScalingRules, with no cluster and no source
    Validate(validate::Args),
    /// Store the rules of a file, all or nothing, and print the difference
    Apply(apply::Args),
    /// Print rules, as a table, a rule file or ScalingRules
    Get(get::Args),
    /// Change a stored rule, or override its bounds for a while
    Set(set::Args),
    /// Delete stored rules
    Delete(delete::Args),
    /// Stop scaling one consumer or all, or hold them at a size
    Pause(pause::PauseArgs),
    /// End a pause
    Resume(pause::ResumeArgs),
    /// Hand workloads back when no controller runs: lift fences, remove annotations, wake what is at zero
    Release(release::Args),
    /// Replay a trace of tasks under some rules, and see their waits and cost beside the HPA's and KEDA's
    Simulate(simulate::Args),
    /// Check sources, permissions, targets and worker settings, and say how to mend each finding
    Doctor(doctor::Args),
    /// Print rules for HorizontalPodAutoscalers and KEDA ScaledObjects
    Import(import::Args),
    /// Write a trace for `simulate` from the task events of a live Celery fleet
    Record(record::Args),
    /// Print the definitions of the custom resources ScalingRule and ScalingBudget
    Crd(crd::Args),
    /// Print an adapter that gives BullMQ, RQ or Celery on SQS a drain URL, as a ConfigMap
    Adapter(adapter::Args),
    /// Print a completion script for your shell
    Completions(completions::Args),
    /// For the chart's hook: make the guard's certificate once, and have the API server trust it
    #[command(hide = true)]
    Certify(certify::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => args.run().await,
            Self::Plan(args) => args.run().await,
            Self::Status(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::History(args) => args.run().await,
            Self::Report(args) => args.run().await,
            Self::Validate(args) => args.run(),
            Self::Apply(args) => args.run().await,
            Self::Get(args) => args.run().await,
            Self::Set(args) => args.run().await,
            Self::Delete(args) => args.run().await,
            Self::Pause(args) => args.run().await,
            Self::Resume(args) => args.run().await,
            Self::Release(args) => args.run().await,
            Self::Simulate(args) => args.run(),
            Self::Doctor(args) => args.run().await,
            Self::Import(args) => args.run().await,
            Self::Record(args) => args.run().await,
            Self::Crd(_) => crd::run(),
            Self::Adapter(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Certify(args) => args.run().await,
        }
    }
}
