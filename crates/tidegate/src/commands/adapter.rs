use std::process::ExitCode;

use crate::args::values;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "The top of each file says how to load it. docs/guides/frameworks.md has whole recipes.

Examples:
  tidegate adapter bullmq | kubectl apply -n shop -f -
  tidegate adapter rq --file > tidegate_rq.py")]
pub struct Args {
    /// The framework
    #[arg(ignore_case = true)]
    name: Adapter,
    /// Print only the file, to build it into an image
    #[arg(long, env = "TIDEGATE_ADAPTER_FILE", value_parser = values::switch())]
    file: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Adapter {
    Bullmq,
    Rq,
    Celery,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (name, file, code) = match self.name {
            Adapter::Bullmq => {
                ("bullmq", "tidegate_bullmq.cjs", include_str!("../../../../adapters/tidegate_bullmq.cjs"))
            }
            Adapter::Rq => ("rq", "tidegate_rq.py", include_str!("../../../../adapters/tidegate_rq.py")),
            Adapter::Celery => {
                ("celery", "tidegate_celery.py", include_str!("../../../../adapters/tidegate_celery.py"))
            }
        };
        let text = if self.file { code.to_owned() } else { config_map(name, file, code) };
        terminal::print(text.trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn config_map(name: &str, file: &str, code: &str) -> String {
    let indented: String =
        code.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") }).collect();
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: tidegate-{name}\ndata:\n  {file}: |\n{indented}")
}
