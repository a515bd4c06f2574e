mod conditions;
mod progress;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};
use tidegate_core::RuleSet;
use tidegate_core::rule::Context;
use tidegate_formats::{print, scalar};
use tidegate_sim::{Comparison, Figures, Fortnight, Outcome, Policy, Report, Request, Scenario, ScenarioError, Trace};

use self::conditions::ConditionArgs;
use self::progress::Progress;
use crate::args::output::{Output, OutputArgs};
use crate::args::values;
use crate::{rule_report, terminal};

const EXAMPLE: &str = "example:";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate simulate --rules rules.yaml --trace example:day --policy tidegate,hpa,keda,fixed
  tidegate simulate --rules rules.yaml --trace monday.csv --startup 25s --concurrency 4 --html report.html
  tidegate simulate --rules rules.yaml --trace monday.csv --tune --goal 30s > tuned.yaml")]
pub struct Args {
    /// The rules to try: a YAML, JSON or CSV file
    #[arg(long, env = "TIDEGATE_RULES", value_name = "FILE", value_parser = values::file())]
    rules: PathBuf,
    /// A CSV file with the columns arrival, duration and queue; - for standard input; or example:day, example:beat,
    /// example:office, example:stops or example:unannounced
    #[arg(long, env = "TIDEGATE_TRACE", value_name = "FILE", value_parser = values::file())]
    trace: PathBuf,
    /// Leave out the trace's queues that no rule names, such as other teams' on the same broker
    #[arg(long, env = "TIDEGATE_SKIP_OTHER_QUEUES", value_parser = values::switch())]
    skip_other_queues: bool,
    /// The policies to replay; fixed is the smallest constant fleet that meets the goal
    #[arg(long, env = "TIDEGATE_POLICY", value_delimiter = ',', ignore_case = true, default_value = "tidegate")]
    #[arg(value_parser = policy())]
    policy: Vec<Policy>,
    /// Show each policy at its cheapest thresholds and windows that meet the goal, and print Tidegate's as a rule file
    #[arg(long, env = "TIDEGATE_TUNE", value_parser = values::switch())]
    tune: bool,
    /// The p95 wait that --tune and fixed must meet for a rule without `wait` [default: what that rule achieves]
    #[arg(long, env = "TIDEGATE_GOAL", value_name = "DURATION", value_parser = scalar::duration)]
    goal: Option<Duration>,
    /// What one pod costs an hour, in any currency
    #[arg(long, env = "TIDEGATE_POD_HOUR_PRICE", value_name = "PRICE", value_parser = values::price)]
    pod_hour_price: Option<f64>,
    /// Also write a page that plots the backlog, pods and waits of each policy
    #[arg(long, env = "TIDEGATE_HTML", value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    conditions: ConditionArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.check_page_path()?;
        let read = tidegate_store::read_file(&self.rules)?.settle(&Context::new("default"), &RuleSet::default());
        let has_errors = rule_report::print_problems(&read.problems);
        if has_errors {
            return Ok(ExitCode::FAILURE);
        }
        let progress = Progress::start();
        let trace = self.read_trace(&read.rules).with_context(|| self.trace.display().to_string())?;
        let trace = if self.skip_other_queues { trace.within(&read.rules) } else { trace };
        if trace.tasks() == 0 && self.skip_other_queues {
            bail!("{}: no rule names any of its queues; check the rules' `queues`", self.trace.display());
        }
        let scenario =
            Scenario::new(RuleSet::clone(&read.rules), trace, self.conditions.conditions()).map_err(|error| {
                let file = if matches!(error, ScenarioError::UnservedQueue { .. }) { &self.trace } else { &self.rules };
                anyhow::Error::new(error).context(file.display().to_string())
            })?;

        let mut policies = Vec::new();
        for policy in self.policy.iter().copied().chain(self.tune.then_some(Policy::Tidegate)) {
            if !policies.contains(&policy) {
                policies.push(policy);
            }
        }
        let request = Request { policies, tune: self.tune, goal: self.goal };
        let all_tasks = scenario.trace().tasks();
        let comparison =
            tidegate_sim::compare(&scenario, &request, &|policy, tasks| progress.advance(policy, tasks, all_tasks));
        drop(progress);

        let report = Report::new(&scenario, &comparison, self.pod_hour_price);
        // The page comes first, so that it is written even if standard output is a closed pipe.
        let written = self.html.as_ref().map(|path| -> anyhow::Result<()> {
            let page = tidegate_sim::page(&scenario, &comparison, &report)?;
            fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
        });
        match self.output.output {
            Output::Json => terminal::print_json(&self.json(&scenario, &comparison, &report))?,
            Output::Text => print_text(report, &comparison)?,
        }
        written.transpose()?;
        if !comparison.untunable.is_empty() {
            bail!(
                "no setting meets the goal of {}; try a longer goal, a higher `min` or `max`, a faster start-up, or \
                 `forecast: true` if the bursts recur",
                comparison.untunable.join(", ")
            );
        }
        Ok(ExitCode::SUCCESS)
    }

    fn read_trace(&self, rules: &RuleSet) -> anyhow::Result<Trace> {
        Ok(match self.trace.to_str() {
            Some(name) if name.starts_with(EXAMPLE) => example(&name[EXAMPLE.len()..], rules)?,
            Some("-") => Trace::read(io::stdin().lock())?,
            _ => Trace::read(File::open(&self.trace)?)?,
        })
    }

    /// Before a long run, and before an input is lost.
    fn check_page_path(&self) -> anyhow::Result<()> {
        let Some(page) = &self.html else { return Ok(()) };
        let is_the_page = |input: &Path| input.canonicalize().is_ok_and(|real| page.canonicalize().ok() == Some(real));
        if is_the_page(&self.rules) || is_the_page(&self.trace) {
            bail!("--html would overwrite {}, which is an input; name another file", page.display());
        }
        match page.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
            Some(folder) => bail!("cannot write {}: there is no folder {}", page.display(), folder.display()),
            None => Ok(()),
        }
    }

    fn json(&self, scenario: &Scenario, comparison: &Comparison, report: &Report) -> Value {
        let policy = |outcome: &Outcome| {
            let consumers = outcome.replay.consumers.iter().zip(&outcome.settings);
            let consumers: Value = consumers
                .map(|((name, figures), setting)| self.with_figures(json!({"name": name, "setting": setting}), figures))
                .collect();
            let mut policy = self.with_figures(json!({"policy": outcome.policy.name()}), &outcome.replay.total);
            policy["consumers"] = consumers;
            policy
        };
        json!({
            "headline": report.headline,
            "policies": comparison.outcomes.iter().map(policy).collect::<Value>(),
            "tasks": scenario.trace().tasks(),
            "work_hours": rounded(scenario.trace().work_hours()),
            "notes": comparison.notes,
            "tuned_rules": comparison.tuned.as_ref().map(print::file),
        })
    }

    /// The endless wait of a task that never started becomes null.
    fn with_figures(&self, mut object: Value, figures: &Figures) -> Value {
        for (key, percent) in [("wait_p50", 50), ("wait_p95", 95), ("wait_max", 100)] {
            object[key] = figures.waits.percentile(percent).into();
        }
        object["pod_hours"] = rounded(figures.pod_hours).into();
        object["cost"] = self.pod_hour_price.map(|price| rounded(price * figures.pod_hours)).into();
        object["utilisation"] = rounded(figures.utilisation()).into();
        object["interrupted"] = figures.interrupted.into();
        object["changes"] = figures.changes.into();
        object["never_started"] = figures.waits.never_started().into();
        object
    }
}

fn example(name: &str, rules: &RuleSet) -> anyhow::Result<Trace> {
    let queues = tidegate_sim::queues_of(rules);
    let queues: Vec<_> = queues.iter().map(String::as_str).collect();
    match Fortnight::ALL.into_iter().find(|shape| shape.name() == name) {
        Some(shape) => Ok(shape.trace(1, &queues)),
        None if name == "day" => Ok(Trace::example_day(&queues)),
        None => {
            let others = Fortnight::ALL.map(Fortnight::name).join(", ");
            bail!("there is no such example; use example:day, or in its place one of {others}")
        }
    }
}

fn print_text(report: Report, comparison: &Comparison) -> io::Result<()> {
    let header: Vec<_> = report.header.iter().map(|title| title.to_uppercase()).collect();
    let table = terminal::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), report.rows);
    let notes: String = comparison.notes.iter().map(|note| format!("\nnote: {note}")).collect();
    let text = format!("{}\n\n{table}\n{notes}", report.summary);
    let Some(rules) = &comparison.tuned else { return terminal::print(text.trim_end()) };
    // As comments, so that the whole output is a rule file.
    let comments: String =
        text.trim_end().lines().map(|line| format!("{}\n", format!("# {line}").trim_end())).collect();
    terminal::print(&format!("{comments}\n{}", print::yaml(rules).trim_end()))
}

fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

fn policy() -> impl TypedValueParser<Value = Policy> {
    PossibleValuesParser::new(Policy::ALL.map(Policy::name)).try_map(|name| {
        Policy::ALL.into_iter().find(|policy| policy.name().eq_ignore_ascii_case(&name)).ok_or("no such policy")
    })
}
