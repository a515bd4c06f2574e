use std::process::ExitCode;

use clap::CommandFactory;

use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(tidegate completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "tidegate", &mut script);
        terminal::print(String::from_utf8_lossy(&script).trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}
