//! The part of `./dev` that needs the lab. It is an example and not a binary, so that `cargo install` finds only one
//! binary in the workspace.

use clap::{Parser, ValueEnum};
use tidegate_lab::Tool;

#[derive(Parser)]
#[command(name = "./dev", bin_name = "./dev")]
enum Command {
    /// Install programs into the cache folder, and print where they are
    Install {
        /// Default: all
        tools: Vec<Tool>,
    },
}

fn main() {
    match Command::parse() {
        Command::Install { tools } => {
            for tool in if tools.is_empty() { Tool::value_variants() } else { &tools } {
                println!("{}", tool.install().display());
            }
        }
    }
}
