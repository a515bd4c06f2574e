use std::collections::BTreeSet;

use anyhow::bail;
use tidegate_core::Rule;
use tidegate_core::rule::{Context, Target};
use tidegate_core::workload::WorkloadId;

use super::cluster::ClusterArgs;
use super::consumer::ConsumerName;
use super::store::StoreArgs;
use super::{subject, values};
use crate::{rule_report, terminal};

/// One consumer, or all of them.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct SelectionArgs {
    /// The consumer, as NAME or NAMESPACE/NAME
    #[arg(group = "which")]
    pub name: Option<ConsumerName>,
    /// Every consumer; with --namespace, those in that namespace
    // It has no variable, since TIDEGATE_ALL may be set for `release`.
    #[arg(long, group = "which", conflicts_with = "name", value_parser = values::switch())]
    all: bool,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl SelectionArgs {
    pub async fn one(&self, name: &ConsumerName) -> anyhow::Result<(WorkloadId, Option<Rule>)> {
        subject::workload(name, &self.store, &self.cluster).await
    }

    /// The workload of every rule. A controller may still follow a rule that has turned invalid, so for that one it
    /// is the Deployment of its name.
    pub async fn every(&self) -> anyhow::Result<BTreeSet<WorkloadId>> {
        let mut context = Context::new(self.cluster.default_namespace());
        if self.store.rules_in_cluster {
            context.namespaces.extend(self.cluster.namespace.clone());
        }
        let store = self.store.store(&self.cluster)?;
        let snapshot = store.load(&context).await?;
        let errors = snapshot.problems.iter().filter(|problem| problem.is_error());
        let has_errors = rule_report::print_problems(errors.clone());
        if has_errors {
            terminal::remark("warning: taking the name of an invalid rule for a Deployment's");
        }
        let valid =
            snapshot.rules.consumers.iter().map(|rule| (rule.id(&context.default_namespace), rule.target.clone()));
        let invalid = errors.filter_map(|problem| Some((problem.consumer.clone()?, None)));
        let workloads: BTreeSet<_> = valid
            .chain(invalid)
            .filter(|(id, _)| self.cluster.namespace.as_ref().is_none_or(|only| *only == id.namespace))
            .map(|(id, target)| WorkloadId {
                namespace: id.namespace,
                target: target.unwrap_or(Target::deployment(id.name)),
            })
            .collect();
        if workloads.is_empty() {
            bail!("found no consumer in {store}; give the controller's --db, --rules or --rules-in-cluster");
        }
        Ok(workloads)
    }
}
