//! The values of `-o`.

use std::{ffi::OsStr, fs};

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};

use super::{columns::Column, template::Template};

const FORMATS: [&str; 9] = [
    "json",
    "yaml",
    "name",
    "wide",
    "jsonpath=",
    "jsonpath-as-json=",
    "jsonpath-file=",
    "custom-columns=",
    "custom-columns-file=",
];

#[derive(Clone)]
pub enum Format {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
    Template(Template),
    Columns(Vec<Column>),
}

impl Format {
    fn parse(text: &str) -> Result<Self, String> {
        let read = |file| fs::read_to_string(file).map_err(|error| format!("{file}: {error}"));
        match text.split_once('=').unwrap_or((text, "")) {
            ("json", "") => Ok(Self::Json),
            ("yaml", "") => Ok(Self::Yaml),
            ("name", "") => Ok(Self::Name),
            ("wide", "") => Ok(Self::Wide),
            (name, "") if FORMATS.contains(&format!("{name}=").as_str()) => {
                Err(format!("{name} needs a value after `=`"))
            }
            ("jsonpath", template) => Template::parse(template, false).map(Self::Template),
            ("jsonpath-as-json", template) => Template::parse(template, true).map(Self::Template),
            ("jsonpath-file", file) => Template::parse(&read(file)?, false).map(Self::Template),
            ("custom-columns", list) => Column::parse_list(list).map(Self::Columns),
            ("custom-columns-file", file) => Column::parse_lines(&read(file)?).map(Self::Columns),
            _ => Err(format!("the formats are {}", FORMATS.join(", "))),
        }
    }
}

/// Parses a [`Format`], and names the formats for the help and for completion.
#[derive(Clone)]
pub struct FormatParser;

impl TypedValueParser for FormatParser {
    type Value = Format;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Format, clap::Error> {
        StringValueParser::new()
            .try_map(|text| Format::parse(&text))
            .parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(FORMATS.into_iter().map(PossibleValue::new)))
    }
}
