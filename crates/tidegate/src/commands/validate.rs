use std::process::ExitCode;

use serde_json::json;
use tidegate_store::{Problem, Snapshot};

use crate::args::output::{Output, OutputArgs};
use crate::args::rule_file::RuleFileArgs;
use crate::rule_report;
use crate::terminal::{self, counted};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate validate -f rules.yaml
  tidegate validate -f rules.yaml --config tidegate.yaml    also checks the sources that rules name, contacting none
  kustomize build . | tidegate validate -f -                checks the ScalingRules among the manifests")]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    file: RuleFileArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let context = self.file.context()?;
        let Snapshot { rules, problems } = match self.file.check(&context) {
            Ok(snapshot) => snapshot,
            Err(error) => Snapshot { problems: vec![Problem::error(error.to_string())], ..Snapshot::default() },
        };
        let valid = !problems.iter().any(Problem::is_error);
        let (consumers, budgets) = (rules.consumers.len(), rules.budgets.len());
        if self.output.output == Output::Json {
            let problems = rule_report::problems_json(&problems);
            terminal::print_json(
                &json!({"valid": valid, "consumers": consumers, "budgets": budgets, "problems": problems}),
            )?;
        } else {
            rule_report::print_problems(&problems);
            if valid {
                terminal::print(&format!("valid: {}, {}", counted(consumers, "consumer"), counted(budgets, "budget")))?;
            }
        }
        Ok(if valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
