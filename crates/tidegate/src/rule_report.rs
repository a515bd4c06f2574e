//! How the commands that check or change rules say what they found and did.

use serde_json::{Value, json};
use tidegate_store::{Applied, Error, Fate, Problem};

use crate::args::output::Output;
use crate::terminal;

/// Prints problems to standard error, and says whether any of them is an error.
pub fn print_problems<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> bool {
    let mut any_error = false;
    for problem in problems {
        terminal::remark(&format!("{}: {problem}", severity(problem)));
        any_error |= problem.is_error();
    }
    any_error
}

pub fn problems_json(problems: &[Problem]) -> Value {
    problems.iter().map(|problem| json!({"severity": severity(problem), "text": problem.text})).collect()
}

fn severity(problem: &Problem) -> &'static str {
    if problem.is_error() { "error" } else { "warning" }
}

/// Prints the outcome of an edit.
pub fn print_edit(outcome: Result<Applied, Error>, output: Output, dry_run: bool) -> anyhow::Result<()> {
    if let Err(Error::Refused(refusals)) = &outcome {
        print_problems(refusals);
        anyhow::bail!("nothing was changed");
    }
    let Applied { differences, unchanged, warnings } = outcome?;
    if output == Output::Json {
        let change = |it: &tidegate_store::Difference| json!({"kind": it.kind, "name": it.name, "change": it.fate.name(), "details": it.details});
        let changes: Value = differences.iter().map(change).collect();
        let problems = problems_json(&warnings);
        return terminal::print_json(
            &json!({"changes": changes, "unchanged": unchanged, "dry_run": dry_run, "problems": problems}),
        );
    }
    print_problems(&warnings);
    let mut lines = Vec::new();
    for difference in &differences {
        let mark = match difference.fate {
            Fate::Created => '+',
            Fate::Changed => '~',
            Fate::Deleted => '-',
        };
        lines.push(format!("{mark} {} {}", difference.kind, difference.name));
        lines.extend(difference.details.iter().map(|detail| format!("    {detail}")));
    }
    let count = |fate: Fate| (differences.iter().filter(|it| it.fate == fate).count(), fate.name());
    let counts = [count(Fate::Created), count(Fate::Changed), count(Fate::Deleted), (unchanged, "unchanged")];
    let counts: Vec<String> =
        counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}")).collect();
    let summary = if counts.is_empty() { "nothing to do".to_owned() } else { counts.join(", ") };
    lines.push(if dry_run { format!("{summary} (a dry run: nothing was stored)") } else { summary });
    Ok(terminal::print(&lines.join("\n"))?)
}
