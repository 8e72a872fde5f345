//! Results go to stdout and the rest to stderr. Text from plugins and clusters stays text.

use std::io::{self, Write};

use clap::ValueEnum;
use comfy_table::{Table, presets};
use serde::Serialize;
use trimtab_decision::text::printable;

use crate::failure::Failure;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    Json,
}

/// Prints a result. A reader that has seen enough, such as `head`, is no failure.
pub fn result(text: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn file(path: &std::path::Path, content: &[u8]) -> Result<(), Failure> {
    std::fs::write(path, content)
        .map_err(|error| Failure::failed(format!("cannot write {}: {error}", path.display())))
}

pub fn note(line: &str) {
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

pub fn json(value: &impl Serialize) -> Result<(), Failure> {
    json_text(&serde_json::to_string_pretty(value)?)
}

pub fn yaml(documents: &[impl Serialize]) -> Result<(), Failure> {
    let documents: Result<Vec<_>, _> = documents.iter().map(serde_saphyr::to_string).collect();
    result(&documents?.join("---\n"))
}

pub fn json_line(value: &impl Serialize) -> Result<(), Failure> {
    json_text(&serde_json::to_string(value)?)
}

fn json_text(text: &str) -> Result<(), Failure> {
    // serde_json escapes only the controls below space; terminals act on others too.
    let mut safe = String::new();
    for c in text.chars() {
        if c == '\n' || !trimtab_decision::text::is_active(c) {
            safe.push(c);
        } else {
            safe += &format!("\\u{:04x}", u32::from(c));
        }
    }
    result(&safe)
}

/// Rows of a table, with the label on the first.
pub fn labelled(label: &str, lines: Vec<String>) -> impl Iterator<Item = [String; 2]> + use<> {
    let labels = [format!("{label}:")].into_iter().chain(std::iter::repeat(String::new()));
    labels.zip(lines).map(Into::into)
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<(), Failure> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    result(&table.trim_fmt())
}
