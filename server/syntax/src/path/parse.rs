//! The grammar of paths.

use super::{Step, Test};

const MAX_BYTES: usize = 1024;
const MAX_STEPS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a path may have at most {MAX_BYTES} bytes and {MAX_STEPS} steps")]
    TooLong,
    #[error("path {path:?}: expected {expected} at character {at}")]
    Syntax { path: String, at: usize, expected: &'static str },
}

/// What should have come next.
type Parsed<T> = Result<T, &'static str>;

pub(super) fn steps(text: &str) -> Result<Vec<Step>, Error> {
    if text.len() > MAX_BYTES {
        return Err(Error::TooLong);
    }
    let mut input = Input(text);
    match input.path() {
        Ok(steps) if steps.len() > MAX_STEPS => Err(Error::TooLong),
        Ok(steps) => Ok(steps),
        Err(expected) => {
            let at = text.chars().count() - input.0.chars().count() + 1;
            Err(Error::Syntax { path: text.to_owned(), at, expected })
        }
    }
}

/// The text not yet read.
struct Input<'a>(&'a str);

impl Input<'_> {
    fn path(&mut self) -> Parsed<Vec<Step>> {
        self.spaces();
        let braced = self.eat("{");
        self.spaces();
        if self.0.starts_with("$.") || self.0.starts_with("$[") {
            self.eat("$");
        }
        self.eat(".");
        let mut steps = vec![if self.eat("[") { self.bracket()? } else { self.dotted()? }];
        loop {
            if self.eat(".[") || self.eat("[") {
                steps.push(self.bracket()?);
            } else if self.eat(".") {
                steps.push(self.dotted()?);
            } else {
                break;
            }
        }
        if braced {
            self.expect("}", "`}`")?;
        }
        self.spaces();
        if self.0.is_empty() { Ok(steps) } else { Err("`.`, `[` or the end") }
    }

    fn dotted(&mut self) -> Parsed<Step> {
        if self.eat("*") { Ok(Step::Each) } else { self.name().map(Step::Key) }
    }

    fn bracket(&mut self) -> Parsed<Step> {
        self.spaces();
        let step = if self.eat("*") {
            Step::Each
        } else if self.eat("?(") {
            Step::Where(self.test()?)
        } else if let Some(key) = self.quoted()? {
            Step::Key(key)
        } else {
            let digits = self.take(|c| c.is_ascii_digit() || c == '-');
            Step::Index(digits.parse().map_err(|_| "`*`, a number, a quoted key or `?(`")?)
        };
        self.expect("]", "`]` (slices and unions are not supported)")?;
        Ok(step)
    }

    fn test(&mut self) -> Parsed<Test> {
        self.expect("@", "`@`")?;
        let mut field = Vec::new();
        while field.len() < MAX_STEPS {
            if self.eat(".") {
                field.push(Step::Key(self.name()?));
            } else if self.eat("[") {
                field.push(Step::Key(self.quoted()?.ok_or("a quoted key")?));
                self.expect("]", "`]`")?;
            } else {
                break;
            }
        }
        self.spaces();
        let equal = self.eat("==");
        let comparison =
            if equal || self.eat("!=") { Some((equal, self.literal()?)) } else { None };
        self.expect(")", "`==`, `!=` or `)`")?;
        Ok(Test { field, comparison })
    }

    fn literal(&mut self) -> Parsed<String> {
        self.spaces();
        if let Some(text) = self.quoted()? {
            return Ok(text);
        }
        let word = self.take(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.'));
        let plain = matches!(word.as_str(), "true" | "false") || word.parse::<f64>().is_ok();
        if plain { Ok(word) } else { Err("a quoted string, a number or a boolean") }
    }

    fn name(&mut self) -> Parsed<String> {
        let name = self.escaped(|c| c.is_whitespace() || ".[]{}()=!<>,'\"*@".contains(c))?;
        if name.is_empty() { Err("a field name") } else { Ok(name) }
    }

    fn quoted(&mut self) -> Parsed<Option<String>> {
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        let text = self.escaped(|c| quote.contains(c))?;
        self.expect(quote, "a closing quote")?;
        Ok(Some(text))
    }

    /// Reads up to a character that `ends` it. A backslash takes the next one as it is.
    fn escaped(&mut self, ends: impl Fn(char) -> bool) -> Parsed<String> {
        let mut text = String::new();
        loop {
            text += &self.take(|c| c != '\\' && !ends(c));
            if !self.eat("\\") {
                return Ok(text);
            }
            let mut chars = self.0.chars();
            text.push(chars.next().ok_or("a character after `\\`")?);
            self.0 = chars.as_str();
        }
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken.to_owned()
    }

    fn expect(&mut self, token: &str, expected: &'static str) -> Parsed<()> {
        self.spaces();
        if self.eat(token) { Ok(()) } else { Err(expected) }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn spaces(&mut self) {
        self.0 = self.0.trim_start();
    }
}
