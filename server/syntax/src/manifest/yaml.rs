//! Turns YAML into the JSON that kubectl would send for it.
//!
//! It reads the parser's events, and not serde's values, for two reasons. kubectl leaves strings
//! such as the commit `12e4567` or `oN` unquoted, which serde_saphyr takes for a number and a
//! boolean. And a tree of a large list would take many times the memory of its text.

mod scalar;

use std::{collections::HashMap, mem};

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::{
    SyntaxError,
    json::{Document, Members, array},
};
use crate::json::Value;

/// Anchors and aliases may copy this much, and [`COPIES_PER_BYTE`] times the file's size.
const FREE_COPIES: usize = 16 << 20;
const COPIES_PER_BYTE: usize = 4;

/// The documents of `text`, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Document<'static>>, SyntaxError> {
    let options = granit_parser::options! { emit_comments: false };
    let mut converter = Converter {
        parser: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        budget: FREE_COPIES + COPIES_PER_BYTE * text.len(),
        item_lines: Vec::new(),
    };
    let mut documents = Vec::new();
    loop {
        match converter.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (event, at) if event.is_node() => {
                let json = converter.node(event, at, Role::Document)?;
                let item_lines = mem::take(&mut converter.item_lines);
                if json != "null" {
                    documents.push(Document { line: at.line(), json: json.into(), item_lines });
                }
            }
            _ => converter.anchors.clear(),
        }
    }
}

/// What a node is to its document.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Document,
    /// The value of the document's key `items`.
    Items,
    Other,
}

struct Converter<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// The JSON of each node of this document that has an anchor.
    anchors: HashMap<usize, String>,
    /// How many more bytes may be copied for anchors and aliases.
    budget: usize,
    /// Where each item of this document starts.
    item_lines: Vec<usize>,
}

impl<'a> Converter<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Marker), SyntaxError> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, span.start)),
            Some(Err(cause)) => Err(error(*cause.marker(), &cause.info())),
            None => Ok((Event::StreamEnd, Marker::default())),
        }
    }

    /// The JSON of the node that `event` starts. The parser limits how deep this recurses.
    fn node(&mut self, event: Event<'a>, at: Marker, role: Role) -> Result<String, SyntaxError> {
        let anchor = event.anchor_id();
        let json = match event {
            Event::Scalar(text, style, _, tag) => {
                scalar::to_json(&text, style, tag.as_deref()).map_err(|why| error(at, why))?
            }
            Event::SequenceStart(..) => self.sequence(role)?,
            Event::MappingStart(..) => self.mapping(role)?,
            Event::Alias(id) => {
                let json = self.anchors.get(&id).cloned();
                let json = json.ok_or_else(|| error(at, "the alias is inside its own anchor"))?;
                self.spend(&json, at)?;
                json
            }
            _ => return Err(error(at, "expected a value")),
        };
        if let Some(id) = anchor {
            self.spend(&json, at)?;
            self.anchors.insert(id, json.clone());
        }
        Ok(json)
    }

    fn spend(&mut self, json: &str, at: Marker) -> Result<(), SyntaxError> {
        let left = self.budget.checked_sub(json.len());
        self.budget = left.ok_or_else(|| error(at, "the aliases expand to too much text"))?;
        Ok(())
    }

    fn sequence(&mut self, role: Role) -> Result<String, SyntaxError> {
        let mut items = Vec::new();
        loop {
            let (event, at) = match self.next()? {
                (Event::SequenceEnd, _) => return Ok(array(&items)),
                next => next,
            };
            if role != Role::Other {
                self.item_lines.push(at.line());
            }
            items.push(self.node(event, at, Role::Other)?);
        }
    }

    fn mapping(&mut self, role: Role) -> Result<String, SyntaxError> {
        let is_root = role == Role::Document;
        let mut members = Members::default();
        loop {
            let (event, key_at) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(members.to_json()),
                next => next,
            };
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.node(event, key_at, Role::Other)?;
            let Some(key) = Value::new(&key).scalar() else {
                let why = "the key is not a string; if this is a template, render it first";
                return Err(error(key_at, why));
            };
            // kubectl would keep the last, and drop an object without a word.
            if is_root && key == "kind" && members.get("kind").is_some() {
                return Err(error(key_at, "a second `kind`; put `---` between two objects"));
            }
            let (event, at) = self.next()?;
            let role = if is_root && key == "items" { Role::Items } else { Role::Other };
            let value = self.node(event, at, role)?;
            if is_merge {
                merge(&mut members, &value).map_err(|why| error(at, why))?;
            } else {
                members.set(key.into_owned(), value);
            }
        }
    }
}

/// Applies a `<<` key. As in kubectl, it replaces the keys that were written before it.
fn merge(members: &mut Members<'_>, json: &str) -> Result<(), &'static str> {
    let value = Value::new(json);
    let sources = if value.is_array() { value.items().collect() } else { vec![value] };
    for source in sources.into_iter().rev() {
        if !source.is_object() {
            return Err("`<<` takes a mapping, or a list of them");
        }
        for (key, json) in Members::of(source.text()).iter() {
            members.set(key.to_owned(), json.to_owned());
        }
    }
    Ok(())
}

fn error(at: Marker, message: &str) -> SyntaxError {
    SyntaxError { line: at.line(), column: at.col() + 1, message: message.to_owned() }
}
