//! Picks the objects out of files, and checks what identifies each one.

use std::{collections::HashMap, fs, path::Path, sync::Arc};

use anyhow::{anyhow, bail, ensure};
use informerd_syntax::{
    frames::MAX_FRAME_BYTES,
    json::Value,
    manifest::{
        SyntaxError,
        json::{self, Document, Members},
        yaml,
    },
};

use super::{
    place::{Place, printable},
    walk::{has_extension, unreadable},
};

/// How deep lists may be within lists.
const MAX_LIST_DEPTH: usize = 8;
/// A kustomization looks like an object, but no cluster takes one.
const KUSTOMIZE: &str = "kustomize.config.k8s.io/";

/// An object as a file has it.
pub struct Manifest {
    pub place: Place,
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty if the object names none.
    pub namespace: String,
    pub name: String,
    /// Empty if the object has none.
    pub uid: String,
    /// Empty unless the object is from a cluster.
    pub resource_version: String,
    pub json: Box<str>,
}

/// The type of an object, or that which a list such as PodList gives its items.
#[derive(Default)]
struct Type {
    api_version: String,
    kind: String,
}

#[derive(Default)]
pub struct Reader {
    pub manifests: Vec<Manifest>,
    /// The first thing in each file that was not an object.
    pub skipped: Vec<Place>,
    /// How many names have been made from each `generateName`.
    generated: HashMap<String, usize>,
    /// The current file was found in a folder, and so may be meant for another program.
    may_skip: bool,
}

impl Reader {
    /// Reads one file, and returns how many objects and empty lists it has.
    pub fn read(&mut self, path: &Path, is_in_folder: bool) -> anyhow::Result<usize> {
        let file: Arc<str> = printable(path).into();
        let bytes = fs::read(path).map_err(|error| unreadable(path, &error))?;
        // A byte order mark selects the UTF-16 that PowerShell's `>` writes.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
            bail!("{file}:{line}: not text; save it as UTF-8");
        }
        // Files that were joined keep their marks.
        let text = text.replace("\n\u{feff}", "\n");
        let documents = documents(path, &text).map_err(|error| anyhow!("{file}:{error}"))?;
        self.may_skip = is_in_folder;
        let mut found = 0;
        for Document { line, json, item_lines } in documents {
            let place = Place { file: file.clone(), line, item: None };
            found += self.value(&json, &place, &item_lines, &Type::default(), 0)?;
        }
        Ok(found)
    }

    /// Reads a document or an item, which has the type `implied` unless it names its own.
    fn value(
        &mut self,
        json: &str,
        place: &Place,
        item_lines: &[usize],
        implied: &Type,
        depth: usize,
    ) -> anyhow::Result<usize> {
        ensure!(depth <= MAX_LIST_DEPTH, "{place}: the lists are nested too deeply");
        let mut read_items = |items: &str, implied: &Type| {
            ensure!(Value::new(items).is_array(), "{place}: `items` must be a list");
            let mut found = 0;
            for (index, item) in Value::new(items).items().enumerate() {
                let line = item_lines.get(index).copied().unwrap_or(place.line);
                let place = Place { line, item: place.item.or(Some(index + 1)), ..place.clone() };
                found += self.value(item.text(), &place, &[], implied, depth + 1)?;
            }
            Ok(found)
        };
        if Value::new(json).is_array() {
            return read_items(json, implied);
        }
        let mut members = Members::of(json);
        members.fill("apiVersion", &implied.api_version);
        members.fill("kind", &implied.kind);
        let Type { api_version, kind } = Type::of(&members);
        let is_named = members.child("metadata").get("name").is_some();
        let has_items = members.iter().any(|(key, _)| key == "items");
        if let Some(kind) = kind.strip_suffix("List").filter(|_| has_items && !is_named) {
            let items = members.get("items").unwrap_or("[]");
            let api_version = if kind.is_empty() { String::new() } else { api_version };
            let found = read_items(items, &Type { api_version, kind: kind.into() })?;
            return Ok(found.max(1));
        }
        // kubectl writes a list's `kind` after its items.
        let is_cut_short = has_items && kind.is_empty() && api_version == "v1";
        ensure!(!is_cut_short, "{place}: the list has no `kind`; the file may be cut short");
        let is_untyped = api_version.is_empty() && kind.is_empty();
        if is_untyped || members.get("metadata").is_none() || api_version.starts_with(KUSTOMIZE) {
            self.skip(place, &api_version)?;
            return Ok(0);
        }
        let manifest = self.manifest(&members, place).map_err(|why| anyhow!("{place}: {why}"))?;
        self.manifests.push(manifest);
        Ok(1)
    }

    fn skip(&mut self, place: &Place, api_version: &str) -> anyhow::Result<()> {
        let why = if api_version.starts_with(KUSTOMIZE) {
            "render it with `kubectl kustomize`"
        } else {
            "one has `apiVersion`, `kind` and `metadata`"
        };
        ensure!(self.may_skip, "{place}: not a Kubernetes object; {why}");
        if self.skipped.last().is_none_or(|last| last.file != place.file) {
            self.skipped.push(place.clone());
        }
        Ok(())
    }

    fn manifest(&mut self, members: &Members<'_>, place: &Place) -> anyhow::Result<Manifest> {
        let Type { api_version, kind } = Type::of(members);
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        ensure!(
            is_word(version) && (group.is_empty() || is_word(group)),
            "`apiVersion` must be a version such as `v1` or `apps/v1`"
        );
        ensure!(is_word(&kind) && kind.len() > 1, "`kind` must be a name such as `Pod`");
        let metadata = members.child("metadata");
        check_metadata(&metadata)?;
        let json = json::compact(&members.to_json());
        ensure!(
            json.len() < MAX_FRAME_BYTES / 2,
            "the object is over {} MiB",
            MAX_FRAME_BYTES >> 21
        );
        Ok(Manifest {
            place: place.clone(),
            group: group.into(),
            version: version.into(),
            kind,
            namespace: metadata.text("namespace"),
            name: self.name(&metadata)?,
            uid: metadata.text("uid"),
            resource_version: metadata.text("resourceVersion"),
            json: json.into(),
        })
    }

    fn name(&mut self, metadata: &Members<'_>) -> anyhow::Result<String> {
        let name = metadata.text("name");
        if !name.is_empty() {
            return Ok(name);
        }
        let prefix = metadata.text("generateName");
        ensure!(!prefix.is_empty(), "the object has no `metadata.name`");
        let count = self.generated.entry(prefix.clone()).or_default();
        *count += 1;
        Ok(format!("{prefix}{count:05}"))
    }
}

impl Type {
    fn of(members: &Members<'_>) -> Self {
        Self { api_version: members.text("apiVersion"), kind: members.text("kind") }
    }
}

/// A file is JSON if its name says so, or if it looks and parses like it. Otherwise it is YAML.
fn documents<'a>(path: &Path, text: &'a str) -> Result<Vec<Document<'a>>, SyntaxError> {
    if has_extension(path, "json") {
        return json::documents(text);
    }
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml::documents(text);
    }
    json::documents(text).or_else(|json_error| {
        // The parser that got further is the one that the file was written for.
        let line = json_error.line;
        yaml::documents(text).map_err(|error| if error.line > line { error } else { json_error })
    })
}

/// Whether `text` can be a group, a version, a kind or a plural, and so a part of a URL.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

/// Refuses, as an apiserver would, what keys and selectors could not read.
fn check_metadata(metadata: &Members<'_>) -> anyhow::Result<()> {
    let is_string = |json: &str| json == "null" || Value::new(json).is_string();
    for key in ["name", "generateName", "namespace", "uid", "resourceVersion"] {
        ensure!(metadata.get(key).is_none_or(is_string), "`metadata.{key}` must be a string");
    }
    ensure!(
        metadata.text("namespace").chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')),
        "`metadata.namespace` must have only lower-case letters, digits and `-`"
    );
    for key in ["name", "generateName"] {
        ensure!(!metadata.text(key).contains('/'), "`metadata.{key}` must not have a `/`");
    }
    for key in ["labels", "annotations"] {
        let Some(json) = metadata.get(key) else { continue };
        ensure!(Value::new(json).is_object(), "`metadata.{key}` must be `key: value` pairs");
        if let Some((name, _)) = Members::of(json).iter().find(|(_, json)| !is_string(json)) {
            bail!("the value of {name:?} in `metadata.{key}` must be a string; quote it");
        }
    }
    Ok(())
}
