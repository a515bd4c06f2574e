use std::path::PathBuf;

use tidegate_core::rule::Context;
use tidegate_formats::draft::Draft;

use super::cluster::ClusterArgs;
use super::sources::SourceArgs;

/// A rule file, and what to check it against.
#[derive(clap::Args)]
pub struct RuleFileArgs {
    /// The rule file: YAML, JSON or CSV; - is standard input
    #[arg(short, long, env = "TIDEGATE_FILE", value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl RuleFileArgs {
    pub fn read(&self) -> Result<Draft, tidegate_store::Error> {
        tidegate_store::read_file(&self.file)
    }

    /// The sources that rules name are checked only if some are given. None is contacted.
    pub fn context(&self) -> anyhow::Result<Context> {
        let config = self.sources.load()?;
        Ok(Context {
            default_namespace: self.cluster.default_namespace(),
            namespaces: config.namespaces().unwrap_or_default().to_vec(),
            catalog: Some(config.catalog()).filter(|catalog| !catalog.0.is_empty()),
        })
    }
}
