use std::process::ExitCode;

use tidegate_core::rule::Context;

use crate::args::cluster::ClusterArgs;
use crate::args::consumer::ConsumerName;
use crate::args::output::OutputArgs;
use crate::args::store::StoreArgs;
use crate::rule_report;

#[derive(clap::Args)]
#[command(after_help = "The workload is left at its size.\n\nExample:\n  tidegate delete mailer search/indexer")]
pub struct Args {
    /// The consumers, as NAME or NAMESPACE/NAME
    #[arg(required = true, value_name = "NAME")]
    names: Vec<ConsumerName>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let store = self.store.store(&self.cluster)?;
        let editor = store.editor()?;
        let context = Context::new(self.cluster.default_namespace());
        let rules = store.load(&context).await?;
        let ids: Result<Vec<_>, _> = self.names.iter().map(|name| name.find(&rules, &self.cluster, &context)).collect();
        rule_report::print_edit(editor.delete(&ids?, &context).await, self.output.output, false)?;
        Ok(ExitCode::SUCCESS)
    }
}
