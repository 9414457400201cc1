//! `-o jsonpath`: prints what a template selects, spelled as kubectl spells it.

use std::io::{IsTerminal, stdout};

use anyhow::{Context, Result};
use informerd_syntax::{
    json::Value,
    path::template::{self, Piece},
};
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, PrettyFormatter, Serializer};

use crate::{exact::Exact, output::escape};

#[derive(Clone)]
pub struct Template {
    parsed: template::Template,
    /// Each piece is printed as a JSON array.
    as_json: bool,
}

impl Template {
    pub fn parse(text: &str, as_json: bool) -> Result<Self, String> {
        let parsed = template::Template::parse(text).map_err(|error| error.to_string())?;
        Ok(Self { parsed, as_json })
    }

    pub fn render(&self, document: &impl Serialize) -> Result<String> {
        let json = serde_json::to_string(document)?;
        let at_terminal = stdout().is_terminal();
        let mut text = String::new();
        for piece in self.parsed.evaluate(&json).context("cannot apply the template")? {
            text += &match piece {
                Piece::Text(literal) if self.as_json => {
                    indented(&serde_json::to_string(&[literal])?)?
                }
                Piece::Values(values) if self.as_json => {
                    let texts: Vec<_> = values.into_iter().map(Value::text).collect();
                    indented(&format!("[{}]", texts.join(",")))?
                }
                Piece::Text(literal) => literal.into(),
                Piece::Values(values) => {
                    let words = values.into_iter().map(word).collect::<Result<Vec<_>>>()?.join(" ");
                    if at_terminal { harmless(&words) } else { words }
                }
            };
        }
        Ok(text)
    }
}

/// A scalar's own text, or else compact JSON.
pub fn word(value: Value<'_>) -> Result<String> {
    match value.scalar() {
        Some(text) => Ok(text.into_owned()),
        None => as_go_writes(value.text(), CompactFormatter),
    }
}

fn indented(json: &str) -> Result<String> {
    Ok(as_go_writes(json, PrettyFormatter::with_indent(b"    "))? + "\n")
}

/// Go sorts a map's keys, and escapes the characters that mean something to HTML or JavaScript.
fn as_go_writes(json: &str, formatter: impl Formatter) -> Result<String> {
    let mut bytes = Vec::new();
    let value: Exact = serde_json::from_str(json)?;
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    let mut text = String::from_utf8(bytes)?;
    for character in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    Ok(text)
}

/// Escapes the control characters that could drive a terminal, and leaves tabs and line breaks.
fn harmless(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(escape).collect::<Vec<_>>().join("\t");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_keeps_its_lines_and_cannot_drive_a_terminal() {
        assert_eq!(super::harmless("a\tb\n\x1b[2J\r\n"), "a\tb\n\\u{1b}[2J\\r\n");
    }
}
