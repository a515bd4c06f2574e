//! Makes the manual's page of flags from the command line's definition, and checks that it is current.

use std::collections::BTreeMap;
use std::{env, fs};

use clap::{Arg, CommandFactory};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/flags.md");
const HEAD: &str = "\
# Flags

Made from the code, and grouped by the commands that take them. [Command line](cli.md) says how variables stand for flags.
";

fn page() -> String {
    let cli = crate::Cli::command();
    let commands = cli.get_subcommands().filter(|command| !command.is_hide_set());
    let own_flags = commands.flat_map(|command| command.get_arguments().map(|flag| (command.get_name(), flag)));
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (command, flag) in cli.get_arguments().map(|flag| ("Every command", flag)).chain(own_flags) {
        if let Some(name) = flag.get_long()
            && !flag.is_hide_set()
        {
            users.entry((name, meaning(flag))).or_default().push(command);
        }
    }
    let mut sections = BTreeMap::<_, String>::new();
    for ((name, meaning), users) in users {
        *sections.entry(users.join(", ")).or_default() += &format!("- `--{name}`: {meaning}\n");
    }
    sections.iter().fold(HEAD.to_owned(), |page, (commands, flags)| format!("{page}\n## {commands}\n\n{flags}"))
}

fn meaning(flag: &Arg) -> String {
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    match flag.get_default_values() {
        [default] => format!("{}. Default: `{}`", help.trim_end_matches('.'), default.display()),
        _ => help,
    }
}

#[test]
fn the_generated_page_is_current() {
    if env::var_os("TIDEGATE_REGENERATE").is_some() {
        fs::write(PATH, page()).unwrap();
    }
    let stored = fs::read_to_string(PATH).unwrap();
    assert!(stored == page(), "{PATH} is outdated; run `TIDEGATE_REGENERATE=1 ./dev test generated`");
}
