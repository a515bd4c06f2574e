use std::process::ExitCode;

use tidegate_store::Apply;

use crate::args::output::OutputArgs;
use crate::args::rule_file::RuleFileArgs;
use crate::args::store::StoreArgs;
use crate::args::values;
use crate::rule_report;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate apply -f rules.yaml
  tidegate apply -f rules.yaml --prune --dry-run --db postgres://tidegate@db/ops")]
pub struct Args {
    /// Also delete the stored consumers and budgets that the file does not list
    #[arg(long, env = "TIDEGATE_PRUNE", value_parser = values::switch())]
    prune: bool,
    /// Print the difference, and store nothing
    #[arg(long, env = "TIDEGATE_DRY_RUN", value_parser = values::switch())]
    dry_run: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    file: RuleFileArgs,
    #[command(flatten)]
    store: StoreArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let editor = self.store.store()?.editor()?;
        let how = Apply { prune: self.prune, dry_run: self.dry_run };
        let outcome = editor.apply(self.file.read()?, &self.file.context()?, how).await;
        rule_report::edit(outcome, self.output.output, self.dry_run)?;
        Ok(ExitCode::SUCCESS)
    }
}
