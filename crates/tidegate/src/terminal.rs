//! Everything that commands print goes through here, so that a name can never carry a control sequence to a terminal.

use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::{Table, presets};
use tidegate_sources::mask_url_passwords;

/// Prints a result, and a line break, to standard output.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", escaped(text, true))
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout().lock(), "{}", json(value)?)?)
}

pub fn print_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    print(&table(header, rows))
}

/// A table after an empty line, or nothing if it has no rows.
pub fn print_section(header: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    print("")?;
    print_table(header, rows)
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| escaped(cell, false)).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints a remark that is not the result, such as a warning, to standard error.
pub fn remark(text: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr().lock(), "{}", escaped(text, true));
}

/// A mistake on the command line that clap cannot see. It ends the command with 2, as clap's own do.
pub fn wrong_usage(problem: &str) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{problem}\n")).into()
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref() {
        return report_usage(usage);
    }
    let reader_left = error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    if reader_left {
        return ExitCode::SUCCESS;
    }
    remark(&mask_url_passwords(&format!("error: {error:#}")));
    ExitCode::FAILURE
}

/// Clap quotes an argument that it did not expect, which may be a URL that lost its flag.
pub fn report_usage(error: &clap::Error) -> ExitCode {
    let text = error.to_string();
    let masked = mask_url_passwords(&text);
    if !error.use_stderr() || masked == text {
        error.exit();
    }
    remark(masked.trim_end());
    ExitCode::from(2)
}

/// JSON lets the control characters from DEL upwards stand as they are, and a terminal obeys some of those.
fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut safe = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        if character.is_control() && character != '\n' {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    Ok(safe)
}

fn escaped(text: &str, keep_lines: bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !(keep_lines && character == '\n') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::{escaped, json};

    #[test]
    fn control_sequences_are_shown_and_not_sent() {
        assert_eq!(escaped("a\x1b[2Jb\r\nç", true), "a\\u{1b}[2Jb\\r\nç");
        assert_eq!(escaped("a\nb", false), "a\\nb");
    }

    #[test]
    fn json_escapes_every_control_character() {
        assert_eq!(json(&"\x1b\x7f\u{9b}2J\nç").unwrap(), r#""\u001b\u007f\u009b2J\nç""#);
    }
}
