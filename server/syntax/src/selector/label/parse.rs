//! The grammar of label selectors. It accepts exactly the texts that the apiserver accepts,
//! accidents included, so that a selector means the same here and there.

use super::{Requirement, Test};
use crate::selector::{Error, quote};

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];

pub(super) fn requirements(text: &str) -> Result<Vec<Requirement>, Error> {
    let mut parser = Parser { token: "", rest: text };
    parser.advance();
    if parser.token.is_empty() {
        return Ok(Vec::new());
    }
    let mut requirements = vec![parser.requirement()?];
    while parser.eat(",") {
        requirements.push(parser.requirement()?);
    }
    if parser.token.is_empty() { Ok(requirements) } else { Err(parser.expected("`,` or the end")) }
}

struct Parser<'a> {
    /// A symbol or a word; empty at the end.
    token: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Returns the current token and reads the next.
    fn advance(&mut self) -> &'a str {
        let text = self.rest.trim_start_matches(SPACE);
        let len = if text.starts_with("==") || text.starts_with("!=") {
            2
        } else if text.starts_with(SYMBOLS) {
            1
        } else {
            let ends_word = |c| c == '\0' || SPACE.contains(&c) || SYMBOLS.contains(&c);
            text.find(ends_word).unwrap_or(text.len())
        };
        let (token, rest) = text.split_at(len);
        // The apiserver skips a NUL that directly follows a token, and stops at any other.
        self.rest = rest.strip_prefix('\0').unwrap_or(rest);
        std::mem::replace(&mut self.token, token)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    fn word(&mut self) -> Option<&'a str> {
        (!self.token.is_empty() && !self.token.starts_with(SYMBOLS)).then(|| self.advance())
    }

    fn at_requirement_end(&self) -> bool {
        matches!(self.token, "" | ",")
    }

    fn expected(&self, expected: &'static str) -> Error {
        let found = if self.token.is_empty() { "the end".into() } else { quote(self.token) };
        Error::LabelSyntax { expected, found }
    }

    fn requirement(&mut self) -> Result<Requirement, Error> {
        let negated = self.eat("!");
        let key = self.word().ok_or_else(|| self.expected("a label key"))?;
        if !is_key(key) {
            return Err(Error::LabelKey(quote(key)));
        }
        let test = if negated {
            Test::Absent
        } else if self.at_requirement_end() {
            Test::Exists
        } else if self.eat("=") || self.eat("==") {
            Test::In(vec![self.value()?])
        } else if self.eat("!=") {
            Test::NotIn(vec![self.value()?])
        } else if self.eat("in") {
            Test::In(self.set()?)
        } else if self.eat("notin") {
            Test::NotIn(self.set()?)
        } else if self.eat(">") {
            Test::Above(self.bound()?)
        } else if self.eat("<") {
            Test::Below(self.bound()?)
        } else {
            return Err(self.expected("`=`, `!=`, `in`, `notin`, `<`, `>` or `,` after a key"));
        };
        Ok(Requirement { key: key.to_owned(), test })
    }

    fn value(&mut self) -> Result<String, Error> {
        if self.at_requirement_end() {
            return Ok(String::new());
        }
        let value = self.word().ok_or_else(|| self.expected("a label value"))?;
        if is_name(value) { Ok(value.to_owned()) } else { Err(Error::LabelValue(quote(value))) }
    }

    /// A bound must also be a label value, so it has no sign.
    fn bound(&mut self) -> Result<i64, Error> {
        let bound = self.token.parse().ok().filter(|_| is_name(self.token));
        let bound = bound.ok_or_else(|| self.expected("a number from 0 to 2^63-1"))?;
        self.advance();
        Ok(bound)
    }

    /// A missing value in a set is the empty string: `()`, `(,a)`, `(a,)`.
    fn set(&mut self) -> Result<Vec<String>, Error> {
        if !self.eat("(") {
            return Err(self.expected("`(`"));
        }
        let mut values = Vec::new();
        let mut commas = 0;
        loop {
            let missing = matches!(self.token, "," | ")");
            // The apiserver takes commas in pairs, and wants a value after a pair.
            if self.token.is_empty() || (self.token == ")" && commas > 0 && commas % 2 == 0) {
                return Err(self.expected("a label value"));
            }
            values.push(if missing { String::new() } else { self.value()? });
            commas = if missing { commas + 1 } else { 1 };
            if self.eat(")") {
                values.sort_unstable();
                values.dedup();
                return Ok(values);
            }
            if !self.eat(",") {
                return Err(self.expected("`,` or `)`"));
            }
        }
    }
}

fn is_key(key: &str) -> bool {
    let is_dns_label = |part| is_word(part, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), b"-");
    match key.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_name(name)
        }
        None => is_name(key),
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= 63 && is_word(name, u8::is_ascii_alphanumeric, b"-_.")
}

/// Whether `text` is made of `letter`s, with `inner` bytes anywhere but at its ends.
fn is_word(text: &str, letter: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(letter)
        && bytes.last().is_some_and(letter)
        && bytes.iter().all(|b| letter(b) || inner.contains(b))
}
