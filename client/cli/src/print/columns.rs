//! `-o custom-columns`: a table whose headers and paths the user gives.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use informerd_syntax::{
    json::Value,
    path::template::{Piece, Template},
};

use crate::output::NONE;

#[derive(Clone)]
pub struct Column {
    pub header: String,
    path: Template,
}

impl Column {
    /// The path's braces and leading dot are optional.
    pub fn new(header: &str, path: &str) -> Result<Self, String> {
        let bare = path.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(path);
        let dot = if bare.starts_with(['.', '[', '$', '@']) { "" } else { "." };
        match Template::parse(&format!("{{{dot}{bare}}}")) {
            Ok(path) => Ok(Self { header: header.into(), path }),
            Err(error) => Err(format!("the column {header}, as {{{dot}{bare}}}: {error}")),
        }
    }

    /// Parses `HEADER:PATH,HEADER:PATH`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let mut depth = 0_usize;
        // A comma in brackets is part of a union or a filter.
        let parts = text.split(|character| {
            match character {
                '[' => depth += 1,
                ']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            character == ',' && depth == 0
        });
        let column = |part: &str| match part.split_once(':') {
            Some((header, path)) => Self::new(header, path),
            None => Err(format!("expected HEADER:PATH, and not {part:?}")),
        };
        parts.map(column).collect()
    }

    /// Parses a line of headers, and a line of paths.
    pub fn parse_lines(text: &str) -> Result<Vec<Self>, String> {
        let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        match (lines.next(), lines.next()) {
            (Some(headers), Some(paths)) if headers.len() == paths.len() && !paths.is_empty() => {
                headers.iter().zip(paths).map(|(header, path)| Self::new(header, path)).collect()
            }
            _ => Err("expected a line of headers, and then a line with a path for each".into()),
        }
    }

    pub fn values<'a>(&'a self, json: &'a str) -> Result<Vec<Value<'a>>> {
        let pieces =
            self.path.evaluate(json).with_context(|| format!("the column {}", self.header));
        let values = pieces?.into_iter().flat_map(|piece| match piece {
            Piece::Values(values) => values,
            Piece::Text(_) => Vec::new(),
        });
        Ok(values.collect())
    }

    pub fn cell(&self, json: &str) -> Result<String> {
        let words: Vec<_> = self.values(json)?.into_iter().map(as_go_prints).collect();
        Ok(if words.is_empty() { NONE.into() } else { words.join(",") })
    }
}

/// As Go's `%v`, which kubectl uses here: `map[a:1 b:[x y]]`.
fn as_go_prints(value: Value<'_>) -> String {
    if value.is_array() {
        format!("[{}]", value.items().map(as_go_prints).collect::<Vec<_>>().join(" "))
    } else if value.is_object() {
        let sorted: BTreeMap<_, _> =
            value.members().filter_map(|it| Some((it.key.scalar()?, it.value))).collect();
        let pairs = sorted.into_iter().map(|(key, value)| format!("{key}:{}", as_go_prints(value)));
        format!("map[{}]", pairs.collect::<Vec<_>>().join(" "))
    } else {
        value.scalar().map_or("<nil>".into(), String::from)
    }
}
