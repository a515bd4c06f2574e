use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use tidegate_core::rule::Context;
use tidegate_formats::document::{self, Node};
use tidegate_formats::{print, resource, text};

use crate::args::cluster::ClusterArgs;
use crate::args::values;
use crate::{rule_report, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "The rules go to standard output. What was dropped, the sources to configure and the steps to cut over go to \
standard error. Nothing is changed, and no Secret is read.

Examples:
  tidegate import > rules.yaml                     every namespace of the cluster
  tidegate import -n billing > rules.yaml
  helm template ./chart | tidegate import -f -"
)]
pub struct Args {
    /// Manifests in YAML or JSON; repeat it for several files; - is standard input [default: the cluster's]
    #[arg(short, long, env = "TIDEGATE_FILE", value_name = "FILE", num_args = 1.., value_parser = values::file())]
    file: Vec<PathBuf>,
    /// The form of the rules: a rule file, or with crd, ScalingRules
    #[arg(short, long, env = "TIDEGATE_OUTPUT", value_enum, ignore_case = true, default_value_t)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Output {
    #[default]
    #[value(alias = "text")]
    Yaml,
    Json,
    Crd,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut documents = Vec::new();
        for path in &self.file {
            documents.extend(read(path).with_context(|| format!("cannot read {}", path.display()))?);
        }
        if self.file.is_empty() {
            let (cluster, namespace) = (self.cluster.connect().await?, self.cluster.namespace.as_deref());
            let manifests = cluster.autoscalers(namespace).await;
            let manifests =
                manifests.context("cannot list the autoscalers (--namespace lists only one namespace's)")?;
            let authentications = cluster.trigger_authentications(namespace).await;
            let authentications = authentications.context("cannot list KEDA's TriggerAuthentications")?;
            documents.extend(manifests.iter().chain(&authentications).map(Node::from));
        }
        let import = tidegate_import::import(&documents, &Context::new(self.cluster.default_namespace()));
        if import.autoscalers.is_empty() {
            bail!("found no HorizontalPodAutoscaler and no ScaledObject");
        } else if import.rules.consumers.is_empty() {
            terminal::remark(import.to_string().trim_end());
            bail!("no autoscaler could be made into a rule");
        }
        match self.output {
            Output::Yaml => terminal::print(&print::yaml(&import.rules))?,
            Output::Json => terminal::print_json(&print::file(&import.rules))?,
            Output::Crd => {
                let printed = resource::print(&import.rules, &self.cluster.default_namespace());
                terminal::print(&printed.yaml)?;
                rule_report::print_problems(&printed.problems);
            }
        }
        terminal::remark(&format!("\n{}", import.to_string().trim_end()));
        Ok(ExitCode::SUCCESS)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<Node>> {
    let text = if path == "-" { text::read(io::stdin().lock()) } else { text::read(File::open(path)?) };
    Ok(document::parse(&text?)?)
}
