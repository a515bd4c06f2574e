use std::time::Duration;

use tidegate_core::Name;
use tidegate_formats::scalar;
use tidegate_sim::{Conditions, PerConsumer};

use crate::args::rounding::RoundingArgs;

const MAX_DURATION: Duration = Duration::from_secs(24 * 3_600);
const MAX_CONCURRENCY: u32 = 10_000;

/// A value for one consumer, or for all.
type Scoped<T> = (Option<Name>, T);

#[derive(clap::Args)]
#[command(next_help_heading = "Conditions")]
pub struct ConditionArgs {
    /// From asking for a pod until it takes tasks; NAME=25s for one consumer [default: 10s]
    #[arg(long, env = "TIDEGATE_STARTUP", value_name = "[NAME=]DURATION")]
    #[arg(value_parser = |text: &str| scoped(text, duration))]
    startup: Vec<Scoped<Duration>>,
    /// Tasks that one pod runs at once; NAME=8 for one consumer [default: 1]
    #[arg(long, env = "TIDEGATE_CONCURRENCY", value_name = "[NAME=]TASKS")]
    #[arg(value_parser = |text: &str| scoped(text, concurrency))]
    concurrency: Vec<Scoped<u32>>,
    /// How long a deleted pod may go on with its tasks before they are killed and delivered again [default: 30s]
    #[arg(long, env = "TIDEGATE_GRACE", value_name = "DURATION", value_parser = duration)]
    grace: Option<Duration>,
    /// How long a deleted pod takes to exit once it is idle [default: 0s]
    #[arg(long, env = "TIDEGATE_SHUTDOWN", value_name = "DURATION", value_parser = duration)]
    shutdown: Option<Duration>,
    /// The time between two of Tidegate's readings, such as the scrape interval through Prometheus [default: 500ms]
    #[arg(long, env = "TIDEGATE_READING_DELAY", value_name = "DURATION", value_parser = duration)]
    reading_delay: Option<Duration>,
    #[command(flatten)]
    rounding: RoundingArgs,
}

impl ConditionArgs {
    pub fn conditions(&self) -> Conditions {
        let default = Conditions::default();
        Conditions {
            startup: per_consumer(&self.startup, default.startup),
            concurrency: per_consumer(&self.concurrency, default.concurrency),
            grace: self.grace.unwrap_or(default.grace),
            shutdown: self.shutdown.unwrap_or(default.shutdown),
            reading_delay: self.reading_delay.unwrap_or(default.reading_delay),
            rounding: self.rounding.rounding(),
        }
    }
}

fn per_consumer<T: Copy>(given: &[Scoped<T>], mut values: PerConsumer<T>) -> PerConsumer<T> {
    for (name, value) in given {
        match name {
            Some(name) => values.named.push((name.clone(), *value)),
            None => values.default = *value,
        }
    }
    values
}

fn scoped<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Scoped<T>, String> {
    match text.split_once('=') {
        Some((name, value)) => Ok((Some(name.trim().into()), parse(value.trim())?)),
        None => Ok((None, parse(text)?)),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = scalar::duration(text).map_err(|error| error.to_string())?;
    if duration > MAX_DURATION { Err("the most is 24h".into()) } else { Ok(duration) }
}

fn concurrency(text: &str) -> Result<u32, String> {
    let tasks = text.parse().ok().filter(|tasks| (1..=MAX_CONCURRENCY).contains(tasks));
    tasks.ok_or_else(|| format!("give a whole number from 1 to {MAX_CONCURRENCY}"))
}
