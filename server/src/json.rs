//! Reads JSON text in place, with no tree and no recursion, so that depth costs nothing.
//!
//! Text is validated once, when it arrives. On anything else these functions give
//! meaningless answers, but still end in linear time and never panic.

use std::{borrow::Cow, iter};

/// A position in a document: the start of one value. Its end is found only when needed.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a>(&'a str);

/// One entry of a JSON object.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// A JSON string.
    pub key: Value<'a>,
    pub value: Value<'a>,
}

impl<'a> Value<'a> {
    /// The value that `text` starts with.
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii_start())
    }

    /// The value's own text.
    pub fn text(self) -> &'a str {
        self.split().0
    }

    /// The value's text and all that follows it.
    pub fn onwards(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0.starts_with('n')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    /// A string's content, or the text of a number or a boolean.
    pub fn scalar(self) -> Option<Cow<'a, str>> {
        match self.0.as_bytes().first()? {
            b'{' | b'[' | b'n' => None,
            b'"' => match self.text() {
                text if text.contains('\\') => serde_json::from_str(text).ok().map(Cow::Owned),
                text => text.get(1..text.len() - 1).map(Cow::Borrowed),
            },
            _ => Some(Cow::Borrowed(self.text())),
        }
    }

    /// The member named `key`, if this is an object that has one.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find(|member| member.key.scalar().is_some_and(|k| k == key)).map(|m| m.value)
    }

    /// An object's members; none for any other value.
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        let mut previous: Option<Self> = None;
        iter::from_fn(move || {
            let key = match previous {
                None => Self::new(self.0.strip_prefix('{')?),
                Some(value) => value.after(',')?,
            };
            let value = Some(key).filter(|key| key.is_string())?.after(':')?;
            previous = Some(value);
            Some(Member { key, value })
        })
    }

    /// An array's items; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut previous: Option<Self> = None;
        iter::from_fn(move || {
            let item = match previous {
                None => Self::new(self.0.strip_prefix('[')?),
                Some(item) => item.after(',')?,
            };
            previous = Some(item);
            Some(item).filter(|item| !item.0.starts_with(']'))
        })
    }

    fn after(self, separator: char) -> Option<Self> {
        self.split().1.trim_ascii_start().strip_prefix(separator).map(Self::new)
    }

    fn split(self) -> (&'a str, &'a str) {
        let bytes = self.0.as_bytes();
        let end = match bytes.first() {
            Some(b'"') => string_end(bytes, 1),
            Some(b'{' | b'[') => container_end(bytes),
            _ => bytes
                .iter()
                .position(|b| matches!(b, b',' | b'}' | b']') || b.is_ascii_whitespace())
                .unwrap_or(bytes.len()),
        };
        // Every end follows or precedes an ASCII byte, so it is on a character boundary.
        self.0.split_at(end)
    }
}

/// The offset past the quote that closes the string whose content starts at `at`.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(quote_or_backslash) {
        at += found;
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    bytes.len()
}

/// The offset of the first `"` or `\`. Most strings are keys of a few bytes, for which
/// testing a word at a time beats the set-up of a vectorised search.
#[inline]
pub fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let hits = zero_bytes(word ^ (ONES * 0x22)) | zero_bytes(word ^ (ONES * 0x5c));
        if hits != 0 {
            return Some(index * 8 + hits.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|b| matches!(b, b'"' | b'\\')).map(|at| words.len() * 8 + at)
}

fn container_end(bytes: &[u8]) -> usize {
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return at,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    bytes.len()
}

/// The same value without the `\u` escapes that JSON does not require. Go writes `<`, `>`
/// and `&` so, which can make a legal object six times its size.
pub fn unescape_needless(text: &str) -> String {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, escape)) = rest.split_once('\\') {
        out.push_str(before);
        let needless = escape
            .strip_prefix('u')
            .and_then(|hex| u32::from_str_radix(hex.get(..4)?, 16).ok())
            .and_then(char::from_u32)
            .filter(|c| *c >= ' ' && !matches!(c, '"' | '\\'));
        let mut chars = escape.chars();
        if let Some(c) = needless {
            out.push(c);
            chars.nth(4);
        } else {
            out.push('\\');
            out.extend(chars.next());
        }
        rest = chars.as_str();
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_past_strings_that_look_like_structure() {
        let doc = Value::new(r#" {"a":"}\"{", "b\u00e9" : [1, {"c":"\\"}, null] ,"d":-1.5e3}"#);
        assert_eq!(doc.get("a").unwrap().scalar().unwrap(), "}\"{");
        let items: Vec<_> = doc.get("bé").unwrap().items().map(Value::text).collect();
        assert_eq!(items, ["1", r#"{"c":"\\"}"#, "null"]);
        assert_eq!(doc.get("d").unwrap().scalar().unwrap(), "-1.5e3");
        assert!(doc.get("c").is_none());
    }

    #[test]
    fn only_needless_escapes_are_rewritten() {
        let text = r#""\u003c \\u003c \u0022 \u005c \u0001 \ud83d\ude00 \u2028""#;
        let expected = "\"< \\\\u003c \\u0022 \\u005c \\u0001 \\ud83d\\ude00 \u{2028}\"";
        assert_eq!(unescape_needless(text), expected);
    }
}
