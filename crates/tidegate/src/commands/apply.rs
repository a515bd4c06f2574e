use std::process::ExitCode;

use tidegate_core::Name;
use tidegate_formats::draft::Draft;
use tidegate_store::Apply;

use crate::args::output::OutputArgs;
use crate::args::rule_file::RuleFileArgs;
use crate::args::store::StoreArgs;
use crate::args::values;
use crate::{rule_report, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate apply -f rules.yaml
  tidegate apply -f shop.yaml --prune -n shop
  tidegate apply -f rules.yaml --prune --dry-run --db postgres://tidegate@db/ops")]
pub struct Args {
    /// Also delete the stored consumers and budgets that the file does not list; with --namespace and a file that
    /// is all in it, only that namespace's consumers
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
        let editor = self.store.store(&self.file.cluster)?.editor()?;
        let how = Apply { prune: self.prune, dry_run: self.dry_run };
        let (file, context) = (self.file.read()?, self.file.context()?);
        let pruned_namespace = if self.prune { self.file.namespace() } else { None };
        let outcome = match pruned_namespace {
            Some(namespace) if is_all_in(&file, namespace) => {
                terminal::remark(&format!("--prune deletes only in namespace {namespace}, and leaves budgets alone"));
                editor.apply_in(namespace, file, &context, how).await
            }
            Some(namespace) => {
                terminal::remark(&format!(
                    "the file has rules outside namespace {namespace}, so --prune deletes in every namespace, and budgets too"
                ));
                editor.apply(file, &context, how).await
            }
            None => editor.apply(file, &context, how).await,
        };
        rule_report::print_edit(outcome, self.output.output, self.dry_run)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn is_all_in(file: &Draft, namespace: &Name) -> bool {
    file.consumers.iter().filter_map(|entry| entry.id(namespace)).all(|id| id.namespace == *namespace)
}
