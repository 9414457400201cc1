//! Cuts a reply into objects as it arrives, so that no list or page is ever held whole.
//! How the bytes were chunked makes no difference, and no byte is scanned again for a later chunk.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    json::{Value, quote_or_backslash},
    meta::{ParsedMeta, Unreadable, describe},
    repair::repair,
};

/// The longest event or list item. The largest legal object is under a third of this, with
/// every byte escaped.
pub const MAX_FRAME_BYTES: usize = 64 << 20;
/// A buffer that one large object grew past this is given back.
const SPARE_BYTES: usize = 256 << 10;

/// Why a reply gives no further object.
#[derive(Debug)]
pub enum Error {
    /// The watch sent an ERROR event. This is the JSON of its `Status` object.
    Status(String),
    /// What is wrong with the reply. It may name an object, and quotes no more of it.
    Unreadable(String),
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// Bytes that have arrived and are not yet part of a finished frame.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    /// Where the unfinished frame starts.
    start: usize,
    scanned: usize,
    /// The objects may embed JSON that the apiserver has not parsed.
    raw_json: bool,
}

impl Buffer {
    fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.compact();
        if self.scanned > MAX_FRAME_BYTES {
            let frame = String::from_utf8_lossy(&self.bytes);
            let event = Value::new(&frame);
            let object = event.get("metadata").map_or_else(|| event.get("object"), |_| Some(event));
            return Err(too_long(&describe(object.map_or("", Value::onwards))));
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    fn compact(&mut self) {
        self.bytes.drain(..self.start);
        self.scanned -= self.start;
        self.start = 0;
        if self.bytes.len() < SPARE_BYTES / 2 {
            self.bytes.shrink_to(SPARE_BYTES);
        }
    }

    /// The frame that ends where the scan is.
    fn take(&mut self) -> Cow<'_, str> {
        let start = std::mem::replace(&mut self.start, self.scanned);
        repair(&self.bytes[start..self.scanned], self.raw_json)
    }
}

fn unreadable(why: &str) -> Error {
    Error::Unreadable(why.to_owned())
}

fn too_long(what: &str) -> Error {
    Error::Unreadable(format!("{what} is longer than {} MiB", MAX_FRAME_BYTES >> 20))
}

/// Reads the object that `text` starts with. An error names the object.
pub fn parse_object(text: &str) -> Result<ParsedMeta<'_>, Error> {
    ParsedMeta::parse(text)
        .map_err(|error| Error::Unreadable(format!("{} has {error}", describe(text))))
}

/// The events of a watch, one a line.
#[derive(Default)]
pub struct Events(Buffer);

pub enum Event<'a> {
    Added(ParsedMeta<'a>),
    Modified(ParsedMeta<'a>),
    Deleted(ParsedMeta<'a>),
    Bookmark { version: String, ends_initial_events: bool },
}

impl Events {
    /// `raw_json` says whether the objects may embed JSON that the apiserver has not parsed.
    pub fn new(raw_json: bool) -> Self {
        Self(Buffer { raw_json, ..Buffer::default() })
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.0.push(chunk)
    }

    /// The text of the next whole event.
    pub fn pop(&mut self) -> Option<Cow<'_, str>> {
        let buffer = &mut self.0;
        while let Some(end) = memchr::memchr(b'\n', &buffer.bytes[buffer.scanned..]) {
            buffer.scanned += end + 1;
            if !buffer.bytes[buffer.start..buffer.scanned].trim_ascii_start().is_empty() {
                return Some(buffer.take());
            }
            buffer.start = buffer.scanned;
        }
        buffer.scanned = buffer.bytes.len();
        buffer.compact();
        None
    }
}

impl<'a> Event<'a> {
    /// An ERROR event comes back as its error.
    pub fn parse(line: &'a str) -> Result<Self, Error> {
        let event = Value::new(line);
        let (Some(kind), Some(object)) =
            (event.get("type").and_then(Value::scalar), event.get("object"))
        else {
            return Err(unreadable("a line is not an event"));
        };
        if kind == "ERROR" {
            return Err(Error::Status(object.text().to_owned()));
        }
        let parsed = parse_object(object.onwards())?;
        // Whatever else is on the line could be another event.
        if object.onwards()[parsed.len..].trim_ascii() != "}" {
            serde_json::from_str::<IgnoredAny>(line).map_err(Unreadable::from)?;
        }
        match &*kind {
            "ADDED" => Ok(Self::Added(parsed)),
            "MODIFIED" => Ok(Self::Modified(parsed)),
            "DELETED" => Ok(Self::Deleted(parsed)),
            "BOOKMARK" => {
                let end = ["metadata", "annotations", "k8s.io/initial-events-end"];
                let end = end.iter().try_fold(object, |value, key| value.get(key));
                let ends_initial_events = end.and_then(Value::scalar).is_some_and(|v| v == "true");
                Ok(Self::Bookmark {
                    version: parsed.metadata.resource_version,
                    ends_initial_events,
                })
            }
            _ => Err(unreadable("an event has an unknown type")),
        }
    }
}

/// The items of a list, which are the objects in its top-level array `items`.
#[derive(Default)]
pub struct Items {
    buffer: Buffer,
    /// The list with its items left out. Its `metadata` may come before them or after.
    envelope: Vec<u8>,
    depth: usize,
    /// The last top-level member that the scan entered is the array of items.
    in_array: bool,
    in_string: bool,
    escaped: bool,
}

/// What a list says of itself. Either field may be empty.
pub struct ListMeta {
    pub resource_version: String,
    pub r#continue: String,
}

impl Items {
    /// `raw_json` is as for [`Events::new`].
    pub fn new(raw_json: bool) -> Self {
        Self { buffer: Buffer { raw_json, ..Buffer::default() }, ..Self::default() }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.buffer.push(chunk)
    }

    /// The text of the next whole item.
    pub fn pop(&mut self) -> Result<Option<Cow<'_, str>>, Error> {
        while let Some(&byte) = self.buffer.bytes.get(self.buffer.scanned) {
            let was_in_item = self.in_item();
            let between_items = self.in_array && self.depth == 2 && !self.in_string;
            self.step(byte);
            if was_in_item && !self.in_item() {
                return Ok(Some(self.buffer.take()));
            }
            if !self.in_item() {
                let Buffer { bytes, start, scanned, .. } = &mut self.buffer;
                if !(between_items && byte == b',') {
                    self.envelope.extend_from_slice(&bytes[*start..*scanned]);
                }
                *start = *scanned;
            }
        }
        if self.envelope.len() > MAX_FRAME_BYTES {
            Err(too_long("a list without its items"))
        } else {
            Ok(None)
        }
    }

    fn in_item(&self) -> bool {
        self.in_array && self.depth > 2
    }

    /// Passes `byte`, or all the plain text of a string that it starts.
    fn step(&mut self, byte: u8) {
        let Buffer { bytes, scanned, .. } = &mut self.buffer;
        *scanned += 1;
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            b'\\' if self.in_string => self.escaped = true,
            _ if self.in_string => {}
            b'{' | b'[' => {
                if self.depth == 1 {
                    let key = self.envelope.trim_ascii_end().strip_suffix(b":").unwrap_or_default();
                    self.in_array = byte == b'[' && key.trim_ascii_end().ends_with(br#""items""#);
                }
                self.depth += 1;
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.in_string && !self.escaped {
            let rest = &bytes[*scanned..];
            *scanned += quote_or_backslash(rest).unwrap_or(rest.len());
        }
    }

    /// At the end of the reply. It fails unless that was one whole list.
    pub fn finish(self) -> Result<ListMeta, Error> {
        #[derive(Deserialize)]
        struct Envelope {
            kind: Option<String>,
            metadata: Option<Metadata>,
            /// Empty, unless an item was not an object.
            items: Option<Vec<IgnoredAny>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: Option<String>,
            r#continue: Option<String>,
        }
        let list: Envelope =
            serde_json::from_str(&repair(&self.envelope, false)).map_err(Unreadable::from)?;
        let metadata = list.metadata.unwrap_or_default();
        let resource_version = metadata.resource_version.unwrap_or_default();
        // A CRD may give its lists any kind, and an aggregated API may give them no version.
        let is_list = list.kind.is_some_and(|kind| kind.ends_with("List"))
            || list.items.is_some() && !resource_version.is_empty();
        if !is_list {
            return Err(unreadable("it is not a list"));
        }
        if list.items.is_some_and(|rest| !rest.is_empty()) {
            return Err(unreadable("an item of the list is not an object"));
        }
        Ok(ListMeta { resource_version, r#continue: metadata.r#continue.unwrap_or_default() })
    }
}
