//! Reads JSON text in place, with no tree and no recursion, so that depth costs nothing.
//!
//! Text is validated once, when it arrives. On anything else these functions give
//! meaningless answers, but still end in linear time and never panic.

use std::{borrow::Cow, iter, mem};

use wide::u8x16;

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

/// The offset of the first `"` or `\`. Most strings are keys of a few bytes, so it tests a word at
/// a time and skips the set-up of a vectorised search. It was measured with [`container_end`].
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

/// The offset past the bracket that closes the one at the start. It takes 64 bytes at a time,
/// as one bit each, since a branch for each byte would mostly be guessed wrong.
///
/// With this and [`quote_or_backslash`], the benchmark's CPU to sync 10,000 pods is 1.22 s. With a
/// plain loop and `memchr2` in their place it is 1.50 s. Both are medians of five runs.
fn container_end(bytes: &[u8]) -> usize {
    let (mut depth, mut strings) = (0, Strings::default());
    let (whole, tail) = bytes.as_chunks::<64>();
    let mut last = [0; 64];
    for index in 0..=whole.len() {
        let block = whole.get(index).unwrap_or_else(|| {
            last[..tail.len()].copy_from_slice(tail);
            &last
        });
        // `[` and `{` differ in one bit, and so do `]` and `}`.
        let brackets = |brace| positions(block, 0x20, brace);
        let outside = !strings.cover(positions(block, 0, b'"'), positions(block, 0, b'\\'));
        let (opens, mut closes) = (brackets(b'{') & outside, brackets(b'}') & outside);
        while closes != 0 {
            let at = closes.trailing_zeros();
            depth -= 1;
            if depth + i64::from((opens & ((1 << at) - 1)).count_ones()) <= 0 {
                return index * 64 + at as usize + 1;
            }
            closes &= closes - 1;
        }
        depth += i64::from(opens.count_ones());
    }
    bytes.len()
}

/// A bit for each byte that is `wanted`, once the bits of `set` are set in it.
#[inline(always)]
fn positions(block: &[u8; 64], set: u8, wanted: u8) -> u64 {
    let lane = |at: usize| {
        let bytes = u8x16::from_array(block.as_chunks().0[at]) | u8x16::splat(set);
        u64::from(bytes.simd_eq(u8x16::splat(wanted)).to_bitmask()) << (16 * at)
    };
    lane(0) | lane(1) | lane(2) | lane(3)
}

/// How the blocks so far have ended.
#[derive(Default)]
struct Strings {
    open: bool,
    escaping: bool,
}

impl Strings {
    /// The bits of the next block that are inside strings.
    fn cover(&mut self, quotes: u64, backslashes: u64) -> u64 {
        let mut escaped = u64::from(mem::take(&mut self.escaping));
        let mut escapes = backslashes & !escaped;
        while escapes != 0 {
            let escape = 1 << escapes.trailing_zeros();
            escaped |= escape << 1;
            escapes &= !(escape | escape << 1);
            self.escaping = escape == 1 << 63;
        }
        // Each bit becomes the parity of the quotes up to it.
        let mut inside = (quotes & !escaped) ^ u64::from(self.open);
        for shift in [1, 2, 4, 8, 16, 32] {
            inside ^= inside << shift;
        }
        self.open = inside >> 63 == 1;
        inside
    }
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
    fn a_container_ends_in_the_same_place_wherever_its_blocks_begin() {
        for pad in 0..140 {
            for tricky in [r#"\"]"#, r"]\\", r#"\\\"}"#, "é}", &"]".repeat(130)] {
                let text = format!(r#"[{}"{tricky}",{{"a":[[]]}}]"#, " ".repeat(pad));
                assert_eq!(Value::new(&format!("{text},[]]")).text(), text);
                assert_eq!(Value::new(&text).text(), text);
            }
        }
    }

    #[test]
    fn only_needless_escapes_are_rewritten() {
        let text = r#""\u003c \\u003c \u0022 \u005c \u0001 \ud83d\ude00 \u2028""#;
        let expected = "\"< \\\\u003c \\u0022 \\u005c \\u0001 \\ud83d\\ude00 \u{2028}\"";
        assert_eq!(unescape_needless(text), expected);
    }
}
