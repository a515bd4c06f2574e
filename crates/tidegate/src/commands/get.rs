use std::process::ExitCode;
use std::sync::Arc;

use tidegate_core::Rule;
use tidegate_core::rule::{Context, Mode, QueueSelector};
use tidegate_core::time::Brief;
use tidegate_formats::{print, resource};
use tidegate_store::Snapshot;

use crate::args::cluster::ClusterArgs;
use crate::args::consumer::ConsumerName;
use crate::args::store::StoreArgs;
use crate::{rule_report, terminal};

#[derive(clap::Args)]
#[command(after_help = "An invalid rule is reported and left out, and the exit status is then 1.

Examples:
  tidegate get
  tidegate get search/indexer -o yaml > indexer.yaml
  tidegate get -n tidegate -o crd | kubectl apply -f -")]
pub struct Args {
    /// One consumer, as NAME or NAMESPACE/NAME [default: all]
    name: Option<ConsumerName>,
    /// How to print the rules; yaml and json are rule files, which `apply` reads back, and crd is for kubectl
    #[arg(short, long, env = "TIDEGATE_OUTPUT", value_enum, ignore_case = true, default_value_t)]
    output: Output,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Output {
    #[default]
    Text,
    Yaml,
    Json,
    Crd,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if self.store.rules_in_cluster && matches!(self.output, Output::Crd) {
            return Err(terminal::wrong_usage("these rules are objects already; use `kubectl get tidegate -o yaml`"));
        }
        let context = Context::new(self.cluster.default_namespace());
        let snapshot = self.store.store(&self.cluster)?.load(&context).await?;
        let wanted = self.name.map(|name| name.find(&snapshot, &self.cluster, &context)).transpose()?;
        let Snapshot { rules, mut problems } = snapshot;
        let mut rules = Arc::unwrap_or_clone(rules);
        if let Some(id) = &wanted {
            rules.consumers.retain(|rule| rule.id(&context.default_namespace) == *id);
            rules.budgets.retain(|budget| rules.consumers.iter().any(|rule| rule.uses.contains_key(&budget.name)));
            problems.retain(|problem| problem.consumer.as_ref() == Some(id));
        }
        match self.output {
            Output::Yaml => terminal::print(&print::yaml(&rules))?,
            Output::Json => terminal::print_json(&print::file(&rules))?,
            Output::Crd => {
                // One consumer's view of a budget would shut the other teams out of it.
                if wanted.is_some() {
                    rules.budgets.clear();
                }
                let printed = resource::print(&rules, &context.default_namespace);
                terminal::print(&printed.yaml)?;
                problems.extend(printed.problems);
            }
            Output::Text => {
                let header = ["NAMESPACE", "NAME", "MIN", "MAX", "SCALES ON", "WORKERS", "MODE"];
                terminal::print_table(&header, rules.consumers.iter().map(|rule| row(rule, &context)))?;
                let budgets =
                    rules.budgets.iter().map(|budget| vec![budget.name.to_string(), budget.limit.to_string()]);
                terminal::print_section(&["BUDGET", "LIMIT"], budgets)?;
            }
        }
        let has_errors = rule_report::print_problems(&problems);
        Ok(if has_errors { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn row(rule: &Rule, context: &Context) -> Vec<String> {
    vec![
        rule.id(&context.default_namespace).namespace.to_string(),
        rule.name.to_string(),
        rule.min.to_string(),
        rule.max.to_string(),
        scales_on(rule),
        workers(rule),
        if rule.mode == Mode::Observe { "observe" } else { "scale" }.to_owned(),
    ]
}

fn workers(rule: &Rule) -> String {
    let kind = rule.workers.as_ref().map_or("-", |workers| workers.abilities().key);
    let container = rule.worker_container.as_ref().map(|container| format!("container {container}"));
    let guard = rule.guard.map(|guard| format!("guard {}", Brief(guard.timeout)));
    let details: Vec<String> = container.into_iter().chain(guard).collect();
    if details.is_empty() { kind.to_owned() } else { format!("{kind} ({})", details.join(", ")) }
}

fn scales_on(rule: &Rule) -> String {
    const MOST_SHOWN: usize = 3;
    let queues = rule.queues.iter().map(|queue| {
        let (QueueSelector::Name(name) | QueueSelector::Pattern(name)) = &queue.selector;
        match queue.threshold {
            Some(threshold) => format!("{name} ({threshold} a pod)"),
            None => format!("{name} (wait {})", Brief(rule.wait.unwrap_or_default())),
        }
    });
    let mut signals: Vec<String> =
        queues.chain(rule.metrics.iter().map(|metric| format!("metric {}", metric.name))).collect();
    signals.extend(signals.is_empty().then(|| "schedules".to_owned()));
    if signals.len() > MOST_SHOWN {
        let hidden = signals.split_off(MOST_SHOWN - 1).len();
        signals.push(format!("and {hidden} more"));
    }
    signals.join(", ")
}
