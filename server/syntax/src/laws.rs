//! What holds for each parser on any input. A broken law panics.
//!
//! The property tests and the fuzz targets in `server/fuzz` both call these.

use std::collections::{BTreeMap, HashSet};

use serde::de::IgnoredAny;
use serde_json::Value as Tree;

use crate::{
    frames::{Event, Events, Items},
    json::{Value, unescape_needless},
    manifest::{
        self, SyntaxError,
        json::{Members, compact},
    },
    meta::ParsedMeta,
    path::{self, Path, template::Template},
    repair::{repair, without_repeated_keys},
    selector::{self, FieldSelector, LabelSelector},
    token::{PageToken, Token},
};

pub fn label_selector(text: &str) {
    let Ok(selector) = LabelSelector::parse(text) else { return };
    match LabelSelector::parse(&selector.to_string()) {
        Err(selector::Error::TooLong(_)) => {}
        again => assert_eq!(again.unwrap(), selector),
    }
    assert!(selector.implies(&selector));
}

/// A selector in an object implies itself, and selects the labels that it spells out.
pub fn selector_in_object(json: &str) {
    let Some(selector) = LabelSelector::from_json(Value::new(json)) else { return };
    assert!(selector.implies(&selector));
    let Ok(labels) = serde_json::from_str::<BTreeMap<String, String>>(json) else { return };
    // A repeated key is two requirements, and only one label.
    if labels.len() == Value::new(json).members().count() && json.starts_with('{') {
        assert!(selector.matches(|key| labels.get(key).map(String::as_str)));
        assert_eq!(selector.matches(|_| None), labels.is_empty());
    }
}

pub fn field_selector(text: &str, json: &str) {
    let Ok(selector) = FieldSelector::parse(text) else { return };
    match FieldSelector::parse(&selector.to_string()) {
        Err(selector::Error::TooLong(_) | selector::Error::Path(path::Error::TooLong)) => {}
        again => assert_eq!(again.unwrap(), selector),
    }
    assert!(selector.implies(&selector) && selector.without(&selector).is_empty());
    for (group, plural) in [("", "pods"), ("example.com", "widgets")] {
        let Ok(filter) = selector.bind(group, plural, true) else { continue };
        if filter.matches("a", "a", || json) {
            for (path, value) in filter.equalities() {
                assert!(path.select(json).iter().any(|v| v.scalar().as_deref() == Some(value)));
            }
        }
    }
}

pub fn path(text: &str, json: &str) {
    let Ok(parsed) = Path::parse(text) else { return };
    match Path::parse(&parsed.to_string()) {
        Err(path::Error::TooLong) => {}
        again => assert_eq!(again.unwrap(), parsed),
    }
    let selected = |json| parsed.select(json).into_iter().map(Value::text).collect::<Vec<_>>();
    let found = selected(json);
    let kept = path::keep(json, [&parsed]);
    let rest = path::remove(json, std::slice::from_ref(&parsed));
    if tree(json).is_some() {
        assert!(tree(&kept).is_some() && tree(&rest).is_some(), "{kept} and {rest}");
        assert_eq!(selected(&kept), found);
        let places = parsed.select(json).into_iter().map(|value| value.onwards().len());
        assert_eq!(places.collect::<HashSet<_>>().len(), found.len(), "a value came twice");
        assert!(found.is_empty() || rest.len() < json.len());
    }
    assert!(parsed.overlaps(&parsed) && parsed.hides(&parsed));
    if let Some(mended) = parsed.mended(json, |_, _| true) {
        assert_ne!(mended, parsed);
    }
}

/// Paths with commas between them read back from their canonical forms.
pub fn path_list(text: &str) {
    let Ok(paths) = Path::parse_list(text) else { return };
    let canonical = Vec::from_iter(paths.iter().map(Path::to_string)).join(",");
    match Path::parse_list(&canonical) {
        Err(path::Error::TooLong) => {}
        again => assert_eq!(again.unwrap(), paths),
    }
}

/// A template is refused, fails or ends, whatever it is given.
pub fn template(text: &str, json: &str) {
    if let Ok(template) = Template::parse(text) {
        _ = template.evaluate(json);
    }
}

pub fn json(text: &str) {
    let (read, plain) = (rebuild(Value::new(text), 128), unescape_needless(text));
    if let Some(expected) = tree(text) {
        assert_eq!(read.as_ref(), Some(&expected));
        assert_eq!(tree(&plain), Some(expected));
    }
}

/// Mending leaves text that needs no more, keeps valid JSON valid, and keeps its meaning to a
/// parser for which the last of a repeated key counts.
pub fn mending(bytes: &[u8]) {
    let mended = repair(bytes, true);
    let lossy = String::from_utf8_lossy(bytes);
    if serde_json::from_str::<IgnoredAny>(&lossy).is_err() {
        return;
    }
    assert!(serde_json::from_str::<IgnoredAny>(&mended).is_ok(), "{mended}");
    assert_eq!(repair(mended.as_bytes(), true), mended);
    if let Ok(expected) = serde_json::from_slice::<Tree>(bytes) {
        assert_eq!(tree(&mended).as_ref(), Some(&expected));
        assert_eq!(tree(&without_repeated_keys(&lossy)), Some(expected));
    }
}

/// Every JSON object can be held, and has the name that a tree gives it.
pub fn object(text: &str) {
    let parsed = ParsedMeta::parse(text);
    if let Ok(parsed) = &parsed {
        assert!(serde_json::from_str::<IgnoredAny>(&parsed.text).is_ok());
        assert!(Value::new(&parsed.text).members().next().is_some());
    }
    if let Some(expected) = tree(text).filter(|_| text.starts_with('{')) {
        let parsed = parsed.unwrap();
        if let Some(name) = expected["metadata"]["name"].as_str() {
            assert_eq!(parsed.metadata.name, name);
        }
    }
}

/// A resume token has one spelling, and a page token reads back.
pub fn token(text: &str) {
    if let Some(token) = Token::parse(text) {
        assert_eq!(token.to_string(), text);
    }
    if let Some(token) = PageToken::parse(text) {
        assert_eq!(PageToken::parse(&token.to_string()), Some(token));
    }
}

/// Both readers of manifests give valid JSON that survives editing, and they agree on any object
/// that both accept. A refusal is one line of plain text.
pub fn manifest(text: &str) {
    let read = [manifest::json::documents(text), manifest::yaml::documents(text)];
    let [as_json, as_yaml] = read.map(|documents| {
        let check = |error: &SyntaxError| {
            assert!(
                !error.message.is_empty() && !error.message.contains(char::is_control),
                "{error:?}"
            );
        };
        documents.inspect_err(check).unwrap_or_default()
    });
    for document in as_json.iter().chain(&as_yaml) {
        let json = &*document.json;
        assert!(serde_json::from_str::<IgnoredAny>(json).is_ok(), "{json}");
        assert!(document.item_lines.is_sorted());
        let compacted = compact(json);
        assert!(!compacted.contains('\n'));
        assert_eq!(tree(&compacted), tree(json));
        if let Some(object) = tree(json).filter(Tree::is_object) {
            assert_eq!(tree(&Members::of(json).to_json()), Some(object));
        }
    }
    if let ([from_json], [from_yaml]) = (&as_json[..], &as_yaml[..])
        && let Some(expected) = tree(&from_json.json).filter(Tree::is_object)
    {
        assert_eq!(tree(&from_yaml.json).map(rounded), Some(rounded(expected)));
    }
}

/// The tree with its numbers to single precision, since YAML's reader may spell them anew.
fn rounded(tree: Tree) -> Tree {
    match tree {
        Tree::Number(number) => number.as_f64().map(|number| number as f32).into(),
        Tree::Array(items) => items.into_iter().map(rounded).collect(),
        Tree::Object(members) => members.into_iter().map(|(key, it)| (key, rounded(it))).collect(),
        other => other,
    }
}

/// However a watch is chunked, its events are its whole lines that are not blank, mended.
pub fn watch(reply: &[u8], chunk_len: usize) {
    let (mut events, mut found) = (Events::default(), Vec::new());
    for chunk in reply.chunks(chunk_len) {
        events.push(chunk).unwrap();
        while let Some(line) = events.pop() {
            if let Ok(Event::Added(parsed)) = Event::parse(&line) {
                assert!(serde_json::from_str::<IgnoredAny>(&parsed.text).is_ok());
            }
            found.push(line.into_owned());
        }
    }
    let lines = (reply.split_inclusive(|byte| *byte == b'\n'))
        .filter(|line| line.ends_with(b"\n") && !line.trim_ascii().is_empty());
    assert_eq!(found, Vec::from_iter(lines.map(|line| repair(line, false))));
}

/// However a list is chunked it reads alike. Returns its items and version, if it is whole.
pub fn list(reply: &[u8], chunk_len: usize) -> Option<(Vec<String>, String)> {
    let [chunked, whole] = [chunk_len, usize::MAX].map(|chunk_len| {
        let (mut items, mut found) = (Items::default(), Vec::new());
        for chunk in reply.chunks(chunk_len) {
            items.push(chunk).ok()?;
            while let Some(item) = items.pop().ok()? {
                found.push(item.into_owned());
            }
        }
        Some((found, items.finish().ok()?.resource_version))
    });
    assert_eq!(chunked, whole);
    whole
}

fn tree(text: &str) -> Option<Tree> {
    serde_json::from_str(text).ok()
}

/// The tree that our own reader sees, to the depth that serde_json reads.
fn rebuild(value: Value<'_>, depth: usize) -> Option<Tree> {
    let child = |value| rebuild(value, depth.checked_sub(1)?);
    if value.is_object() {
        value.members().map(|m| Some((m.key.scalar()?, child(m.value)?))).collect()
    } else if value.is_array() {
        value.items().map(child).collect()
    } else if value.is_null() {
        Some(Tree::Null)
    } else if value.is_string() {
        value.scalar().map(Tree::from)
    } else {
        tree(&value.scalar()?)
    }
}
