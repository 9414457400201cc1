//! Cuts a reply into objects as it arrives, so that no list or page is ever held whole.
//! How the bytes were chunked makes no difference, and each is looked at once.

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    json::{Value, quote_or_backslash},
    meta::{ParsedMeta, Unreadable},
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
    /// What is wrong with the reply. It quotes no object.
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
}

impl Buffer {
    fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.compact();
        if self.scanned > MAX_FRAME_BYTES {
            return Err(too_long());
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
    fn take(&mut self) -> Result<&str, Error> {
        let start = std::mem::replace(&mut self.start, self.scanned);
        std::str::from_utf8(&self.bytes[start..self.scanned]).map_err(|_| unreadable("bad UTF-8"))
    }
}

fn unreadable(why: &str) -> Error {
    Error::Unreadable(why.to_owned())
}

fn too_long() -> Error {
    Error::Unreadable(format!("an object is longer than {} MiB", MAX_FRAME_BYTES >> 20))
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
    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.0.push(chunk)
    }

    /// The text of the next whole event.
    pub fn pop(&mut self) -> Result<Option<&str>, Error> {
        let buffer = &mut self.0;
        while let Some(end) = memchr::memchr(b'\n', &buffer.bytes[buffer.scanned..]) {
            buffer.scanned += end + 1;
            if !buffer.bytes[buffer.start..buffer.scanned].trim_ascii_start().is_empty() {
                return buffer.take().map(Some);
            }
            buffer.start = buffer.scanned;
        }
        buffer.scanned = buffer.bytes.len();
        buffer.compact();
        Ok(None)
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
        let parsed = ParsedMeta::parse(object.onwards())?;
        // Whatever else is on the line could be another event.
        if object.onwards()[parsed.text.len()..].trim_ascii() != "}" {
            serde_json::from_str::<IgnoredAny>(line).map_err(Unreadable::from)?;
        }
        if parsed.metadata.resource_version.is_empty() {
            return Err(unreadable("an event has no version"));
        }
        match &*kind {
            "ADDED" => named(parsed).map(Self::Added),
            "MODIFIED" => named(parsed).map(Self::Modified),
            "DELETED" => named(parsed).map(Self::Deleted),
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

pub fn named(parsed: ParsedMeta<'_>) -> Result<ParsedMeta<'_>, Error> {
    if parsed.metadata.name.is_empty() {
        Err(unreadable("an object has no name"))
    } else {
        Ok(parsed)
    }
}

/// The items of a list, which are the objects in its one top-level array.
#[derive(Default)]
pub struct Items {
    buffer: Buffer,
    /// The list with its items left out. Its `metadata` may come before them or after.
    envelope: Vec<u8>,
    depth: usize,
    in_array: bool,
    in_string: bool,
    escaped: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    pub r#continue: String,
}

impl Items {
    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.buffer.push(chunk)
    }

    /// The text of the next whole item.
    pub fn pop(&mut self) -> Result<Option<&str>, Error> {
        while let Some(&byte) = self.buffer.bytes.get(self.buffer.scanned) {
            let was_in_item = self.in_item();
            let between_items = self.in_array && self.depth == 2 && !self.in_string;
            self.step(byte);
            if was_in_item && !self.in_item() {
                return self.buffer.take().map(Some);
            }
            if !self.in_item() {
                let Buffer { bytes, start, scanned } = &mut self.buffer;
                if !(between_items && byte == b',') {
                    self.envelope.extend_from_slice(&bytes[*start..*scanned]);
                }
                *start = *scanned;
            }
        }
        if self.envelope.len() > MAX_FRAME_BYTES { Err(too_long()) } else { Ok(None) }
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
                self.in_array = if self.depth == 1 { byte == b'[' } else { self.in_array };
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
            kind: String,
            metadata: ListMeta,
            /// Empty, unless an item was not an object.
            items: Option<Vec<IgnoredAny>>,
        }
        let list: Envelope = serde_json::from_slice(&self.envelope).map_err(Unreadable::from)?;
        let whole = list.items.is_none_or(|rest| rest.is_empty())
            && list.kind != "Status"
            && !list.metadata.resource_version.is_empty();
        if whole { Ok(list.metadata) } else { Err(unreadable("it is not a list with a version")) }
    }
}
