//! Text for standard output: tables, JSON and YAML, with no colour. A reader that leaves early,
//! as `head` does, ends the command quietly.

use std::{
    fmt,
    io::{self, Write},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::to_raw_value;

use crate::exact::Exact;

/// The cell of a table that has no value.
pub const NONE: &str = "<none>";

/// Nobody reads standard output any more.
#[derive(Debug)]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for Closed {}

pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        result => result.context("cannot write to standard output"),
    }
}

/// A line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn note(line: &str) {
    _ = writeln!(io::stderr(), "{line}");
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Exact(&to_raw_value(value)?))? + "\n")
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(&Exact(&to_raw_value(value)?))?)
}

/// Aligns columns. Columns never narrow, so the rows that a watch prints one by one line up too.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// kubectl makes each of its `columns` at least three characters wide.
    pub fn like_kubectl(columns: usize) -> Self {
        Self { widths: vec![3; columns] }
    }

    pub fn render(&mut self, rows: &[Vec<String>]) -> String {
        // A cell may hold any text, such as a worker's error.
        let escape_row = |row: &Vec<String>| row.iter().map(|cell| escape(cell)).collect();
        let rows: Vec<Vec<String>> = rows.iter().map(escape_row).collect();
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let mut text = String::new();
        for row in rows {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(&self.widths) {
                line += cell;
                line += &" ".repeat(width - cell.chars().count() + 3);
            }
            text += line.trim_end();
            text.push('\n');
        }
        text
    }
}

/// Spells out control characters, as `\n` or `\u{1b}`, so that text can't drive a terminal.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_debug());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn row<const N: usize>(cells: [&dyn ToString; N]) -> Vec<String> {
    cells.map(ToString::to_string).into()
}

/// `namespace/name`, or the name of a cluster-scoped object.
pub fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}

/// The time since `timestamp`, in one unit, if it is a time.
pub fn age(timestamp: &str) -> Option<String> {
    let then: Timestamp = timestamp.parse().ok()?;
    Some(match Timestamp::now().duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    })
}
