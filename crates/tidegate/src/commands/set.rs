mod temporary;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use tidegate_core::rule::Context;
use tidegate_formats::scalar;
use tidegate_store::{Error, Setting};

use crate::args::output::OutputArgs;
use crate::args::subject::SubjectArgs;
use crate::args::values;
use crate::rule_report;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate set mailer --max 30
  tidegate set search/indexer --queue bulk --threshold 5
  tidegate set mailer --min 10 --for 2h
  tidegate set mailer --for 0s              ends that early")]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    /// The fewest pods to run
    #[arg(long, env = "TIDEGATE_MIN", group = "change", value_name = "PODS", value_parser = values::pods())]
    min: Option<u32>,
    /// The most pods to run
    #[arg(long, env = "TIDEGATE_MAX", group = "change", value_name = "PODS", value_parser = values::pods())]
    max: Option<u32>,
    /// Override --min and --max for this long. That is kept on the workload, so it works with any kind of rule store
    #[arg(long = "for", env = "TIDEGATE_FOR", group = "change", value_name = "DURATION", value_parser = scalar::duration)]
    #[arg(conflicts_with_all = ["threshold", "spare", "priority", "weight", "mode", "scale_down_window", "guard_timeout"])]
    lasting: Option<Duration>,
    /// The work that one pod should hold
    #[arg(long, env = "TIDEGATE_THRESHOLD", group = "change", value_name = "WORK")]
    threshold: Option<String>,
    /// The queue or pattern whose threshold to set, if the consumer has several
    #[arg(long, env = "TIDEGATE_QUEUE", requires = "threshold", value_name = "NAME")]
    queue: Option<String>,
    /// Idle pods to keep on top of the work
    #[arg(long, env = "TIDEGATE_SPARE", group = "change", value_name = "PODS")]
    spare: Option<String>,
    /// Higher is served first by a budget
    #[arg(long, env = "TIDEGATE_PRIORITY", group = "change", value_name = "NUMBER", allow_negative_numbers = true)]
    priority: Option<String>,
    /// Its part of a budget, among consumers of equal priority
    #[arg(long, env = "TIDEGATE_WEIGHT", group = "change", value_name = "NUMBER")]
    weight: Option<String>,
    /// Whether to scale, or only to decide and report
    #[arg(long, env = "TIDEGATE_MODE", group = "change", value_parser = ["scale", "observe"], ignore_case = true)]
    mode: Option<String>,
    /// Shrink only to the highest count that was wanted within this time
    #[arg(long, env = "TIDEGATE_SCALE_DOWN_WINDOW", group = "change", value_name = "DURATION")]
    scale_down_window: Option<String>,
    /// Guard busy pods through rollouts and evictions, each for at most this long; `off` ends that
    #[arg(long, env = "TIDEGATE_GUARD_TIMEOUT", group = "change", value_name = "DURATION")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    guard_timeout: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    subject: SubjectArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self.lasting {
            Some(lasting) => temporary::run(self, lasting).await?,
            None => self.change_rule().await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn change_rule(self) -> anyhow::Result<()> {
        let SubjectArgs { name, store, cluster } = &self.subject;
        let (store, context) = (store.store(cluster)?, &Context::new(cluster.default_namespace()));
        let editor = match store.editor() {
            Err(error @ Error::ReadOnly { .. }) => bail!("{error}, or override --min and --max for a while with --for"),
            editor => editor?,
        };
        let id = name.find(&store.load(context).await?, cluster, context)?;
        let guard = match self.guard_timeout {
            Some(word) if word.eq_ignore_ascii_case("off") => ("guard", Some(word)),
            timeout => ("guard.timeout", timeout),
        };
        let keys = [
            ("min", self.min.map(|min| min.to_string())),
            ("max", self.max.map(|max| max.to_string())),
            ("spare", self.spare),
            ("priority", self.priority),
            ("weight", self.weight),
            ("mode", self.mode),
            ("scale_down.window", self.scale_down_window),
            guard,
        ];
        let keys = keys.into_iter().filter_map(|(path, value)| Some(Setting::Key { path, value: value? }));
        let threshold = self.threshold.map(|value| Setting::Threshold { queue: self.queue, value });
        let settings: Vec<Setting> = keys.chain(threshold).collect();
        rule_report::print_edit(editor.set(&id, &settings, context).await, self.output.output, false)
    }
}
