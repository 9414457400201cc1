//! Reads and edits JSON as text, so that numbers keep their digits and no dump becomes a tree.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

use super::SyntaxError;
use crate::json::Value;

/// One valid JSON value in a file.
pub struct Document<'a> {
    /// Where it starts, from 1.
    pub line: usize,
    pub json: Cow<'a, str>,
    /// Where each item starts, if it is an array or has one named `items`.
    pub item_lines: Vec<usize>,
}

/// The values that follow each other in `text`.
pub fn documents(text: &str) -> Result<Vec<Document<'_>>, SyntaxError> {
    let mut documents = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    // It takes parts of `text`, in order.
    let mut line_of = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count();
        counted = start;
        line
    };
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let json = value.map_err(syntax_error)?.get();
        let line = line_of(json);
        let list = Value::new(json).get("items").unwrap_or(Value::new(json));
        let item_lines = list.items().map(|item| line_of(item.onwards())).collect();
        documents.push(Document { line, json: json.into(), item_lines });
    }
    Ok(documents)
}

fn syntax_error(error: serde_json::Error) -> SyntaxError {
    let text = error.to_string();
    let message = text.split(" at line ").next().unwrap_or_default().to_owned();
    SyntaxError { line: error.line(), column: error.column(), message }
}

/// Valid JSON without the spaces between its tokens, and so on one line.
pub fn compact(mut json: &str) -> String {
    let mut compacted = String::with_capacity(json.len());
    while let Some(first) = json.chars().next() {
        let length = if first == '"' { Value::new(json).text().len() } else { first.len_utf8() };
        let (token, rest) = json.split_at(length);
        compacted.push_str(token);
        json = rest.trim_ascii_start();
    }
    compacted
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn array(items: &[impl std::borrow::Borrow<str>]) -> String {
    format!("[{}]", items.join(","))
}

/// The members of one object, each with the JSON of its value.
#[derive(Default)]
pub struct Members<'a>(BTreeMap<Cow<'a, str>, Cow<'a, str>>);

impl<'a> Members<'a> {
    /// Of a repeated key the last counts. A value that is no object has no members.
    pub fn of(json: &'a str) -> Self {
        let members: BTreeMap<Cow<'a, str>, &RawValue> =
            serde_json::from_str(json).unwrap_or_default();
        Self(members.into_iter().map(|(key, json)| (key, json.get().into())).collect())
    }

    /// The JSON of a member, unless it is missing or null.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|json| &**json).filter(|json| *json != "null")
    }

    /// The members of a member.
    pub fn child(&self, key: &str) -> Members<'_> {
        Members::of(self.get(key).unwrap_or_default())
    }

    /// The text of a member. It is empty unless the member is a string.
    pub fn text(&self, key: &str) -> String {
        self.get(key).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, json)| (&**key, &**json))
    }

    pub fn set(&mut self, key: impl Into<Cow<'a, str>>, json: impl Into<Cow<'a, str>>) {
        self.0.insert(key.into(), json.into());
    }

    /// Sets a string, unless the member is one that is not empty.
    pub fn fill(&mut self, key: &'a str, text: &str) {
        if self.text(key).is_empty() {
            self.set(key, quote(text));
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    /// The object, with its keys in order as kubectl prints them.
    pub fn to_json(&self) -> String {
        let mut object = String::from("{");
        for (key, json) in self.iter() {
            let separator = if object.len() > 1 { "," } else { "" };
            object.extend([separator, &quote(key), ":", json]);
        }
        object + "}"
    }
}
