//! Rewrites an object's text to what Go's JSON decoder, and so kubectl, makes of it.
//!
//! The apiserver passes some bytes through as a client sent them: the field sets in
//! `managedFields`, and raw JSON such as a ControllerRevision's `data`. Those can hold invalid
//! UTF-8, half a surrogate pair or a repeated key. Each is mended once, on arrival, so that
//! paths, indexes and every client's parser read the same object.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use memchr::memmem::Finder;

use crate::json::Value;

const REPLACEMENT: char = char::REPLACEMENT_CHARACTER;

/// The text of one object or event. It is borrowed unless something had to be mended.
///
/// Looking for repeated keys takes a pass of its own, so it is done only where they can occur: if
/// the object may embed `raw_json`, or where a replacement may have made two keys alike.
pub fn repair(bytes: &[u8], raw_json: bool) -> Cow<'_, str> {
    let mut text = match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => Cow::Owned(replace_invalid_bytes(bytes)),
    };
    if may_escape_a_bad_character(&text) {
        text = Cow::Owned(replace_lone_surrogates(&text));
    }
    let may_repeat_keys = matches!(text, Cow::Owned(_)) || raw_json && !is_from_a_map(bytes);
    if may_repeat_keys && let Cow::Owned(shorter) = without_repeated_keys(&text) {
        return Cow::Owned(shorter);
    }
    text
}

/// Go replaces each invalid byte, where `String::from_utf8_lossy` replaces a cut letter as a whole.
fn replace_invalid_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| REPLACEMENT));
    }
    text
}

/// Whether the text seems to escape a surrogate, or the U+FFFD that Go writes for an invalid byte.
fn may_escape_a_bad_character(text: &str) -> bool {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u"));
    ESCAPE
        .find_iter(text.as_bytes())
        .any(|at| matches!(code_unit(&text[at..]), Some(0xD800..=0xDFFF | 0xFFFD)))
}

/// The value of the `\uXXXX` that `text` starts with.
fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok()
}

fn replace_lone_surrogates(text: &str) -> String {
    const ESCAPE_LEN: usize = r"\uXXXX".len();
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        out.push_str(before);
        let next = || code_unit(&escape[ESCAPE_LEN..]);
        let kept = match code_unit(escape) {
            Some(0xD800..=0xDBFF) if matches!(next(), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE_LEN,
            Some(0xD800..=0xDFFF) => {
                out.push(REPLACEMENT);
                rest = &escape[ESCAPE_LEN..];
                continue;
            }
            _ if escape.starts_with(r"\\") => 2,
            _ => 1,
        };
        out.push_str(&escape[..kept]);
        rest = &escape[kept..];
    }
    out + rest
}

/// Whether the object starts as a custom resource does. The apiserver writes those from maps, in
/// which no key can repeat. It writes a Go struct with `kind` or `metadata` first.
fn is_from_a_map(bytes: &[u8]) -> bool {
    const START: &[u8] = br#"{"apiVersion":"#;
    let longest_prefix = r#"{"type":"MODIFIED","object":"#.len();
    bytes.windows(START.len()).take(longest_prefix + 1).any(|window| window == START)
}

/// A member of a JSON object, from the start of its key to the start of the next member's key.
struct Member<'a> {
    key: Cow<'a, str>,
    span: Range<usize>,
}

/// The text with only the last of the members of each object that have the same key.
pub fn without_repeated_keys(text: &str) -> Cow<'_, str> {
    // The members so far of all open objects, and where those of each object begin.
    let mut members: Vec<Member<'_>> = Vec::new();
    let mut firsts = Vec::new();
    let mut dropped = Vec::new();
    let mut at = 0;
    while let Some(found) = memchr::memchr3(b'"', b'{', b'}', &text.as_bytes()[at..]) {
        let start = at + found;
        at = start + 1;
        match (text.as_bytes()[start], firsts.last().copied()) {
            (b'{', _) => firsts.push(members.len()),
            (b'}', Some(first)) => {
                let own = &mut members[first..];
                own.sort_by(|a, b| a.key.cmp(&b.key));
                let repeated = own.windows(2).filter(|pair| pair[0].key == pair[1].key);
                dropped.extend(repeated.map(|pair| pair[0].span.clone()));
                members.truncate(first);
                firsts.pop();
            }
            (b'"', Some(first)) => {
                let string = Value::new(&text[start..]);
                at = start + string.text().len();
                if text[at..].trim_ascii_start().starts_with(':') {
                    if let Some(previous) = members[first..].last_mut() {
                        previous.span.end = start;
                    }
                    let key = string.scalar().unwrap_or(Cow::Borrowed(string.text()));
                    members.push(Member { key, span: start..start });
                }
            }
            (b'"', None) => at = start + Value::new(&text[start..]).text().len(),
            _ => {}
        }
    }
    if dropped.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(without(text, dropped)) }
}

/// The text outside `spans`, of which some may lie within others.
fn without(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let mut out = String::new();
    let mut copied_to = 0;
    for span in spans {
        if span.start >= copied_to {
            out.push_str(&text[copied_to..span.start]);
            copied_to = span.end;
        }
    }
    out + &text[copied_to..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_mended_as_go_reads_it() {
        for (sent, expected) in [
            (&b"[\"a\xe4\xb8\",\"\xff\xc3\xa9\xed\xa0\x80\"]"[..], r#"["a��","�é���"]"#),
            (br#"["\ud800","\uDC00\ud800","\ud800\ud83e\udd80"]"#, r#"["�","��","�\ud83e\udd80"]"#),
            (br#"["\\ud800","\\\ud800"]"#, r#"["\\ud800","\\�"]"#),
            (b"{\"k\xe4\":1,\"k\\ufffd\":2,\"k\xe5\":3}", r#"{"k�":3}"#),
            (
                br#"{"a":{"b":1,"b":2}, "A":"}", "\u0061":[{"c":1,"c":2}]}"#,
                r#"{"A":"}", "\u0061":[{"c":2}]}"#,
            ),
        ] {
            assert_eq!(repair(sent, true), expected);
        }
    }

    #[test]
    fn sound_text_is_not_copied() {
        let text = r#"{"kind":"K","a":{"a":"é\u003c\"a\":"},"b":[{"a":1},{"a":1}]}"#;
        assert!(matches!(repair(text.as_bytes(), true), Cow::Borrowed(_)));
    }
}
