//! The grammar of paths.

use super::{Step, Test};

const MAX_BYTES: usize = 1024;
const MAX_STEPS: usize = 64;
const MAX_PATHS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a path may have at most {MAX_BYTES} bytes and {MAX_STEPS} steps")]
    TooLong,
    #[error("a list may have at most {MAX_PATHS} paths")]
    TooMany,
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
    let steps = input.bounded_path(text)?;
    if input.0.is_empty() { Ok(steps) } else { Err(input.error(text, "`.`, `[` or the end")) }
}

pub(super) fn list(text: &str) -> Result<Vec<Vec<Step>>, Error> {
    if text.len() > MAX_PATHS * MAX_BYTES {
        return Err(Error::TooLong);
    }
    let mut input = Input(text);
    let mut paths = vec![input.bounded_path(text)?];
    while input.eat(",") {
        if paths.len() == MAX_PATHS {
            return Err(Error::TooMany);
        }
        paths.push(input.bounded_path(text)?);
    }
    if input.0.is_empty() { Ok(paths) } else { Err(input.error(text, "`.`, `[`, `,` or the end")) }
}

/// What `letter` stands for after a backslash in a Go string, or else `letter` itself.
fn control_character(letter: char) -> char {
    match letter {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        other => other,
    }
}

/// The text not yet read.
struct Input<'a>(&'a str);

impl Input<'_> {
    /// Reads a path that is within the limits. `whole` is all of the text, for an error to quote.
    fn bounded_path(&mut self, whole: &str) -> Result<Vec<Step>, Error> {
        let before = self.0.len();
        match self.path() {
            _ if before - self.0.len() > MAX_BYTES => Err(Error::TooLong),
            Ok(steps) if steps.len() > MAX_STEPS => Err(Error::TooLong),
            parsed => parsed.map_err(|expected| self.error(whole, expected)),
        }
    }

    fn error(&self, whole: &str, expected: &'static str) -> Error {
        let at = whole.chars().count() - self.0.chars().count() + 1;
        Error::Syntax { path: whole.to_owned(), at, expected }
    }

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
        Ok(steps)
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
        if let Some(quote) = self.opening_quote() {
            return self.go_string(quote);
        }
        let word = self.take(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.'));
        let plain = matches!(word.as_str(), "true" | "false") || word.parse::<f64>().is_ok();
        if plain { Ok(word) } else { Err("a quoted string, a number or a boolean") }
    }

    fn name(&mut self) -> Parsed<String> {
        let name = self.escaped(|c| c.is_whitespace() || ".[]{}()=!<>,'\"*@".contains(c))?;
        if name.is_empty() { Err("a field name") } else { Ok(name) }
    }

    fn opening_quote(&mut self) -> Option<&'static str> {
        ["'", "\""].into_iter().find(|quote| self.eat(quote))
    }

    /// The rest of a quoted value, with Go's escapes, as kubectl reads it. Before anything that is
    /// not one of those, a backslash takes the next character as it is.
    fn go_string(&mut self, quote: &str) -> Parsed<String> {
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take(|c| c != '\\' && !quote.contains(c)).bytes());
            if !self.eat("\\") {
                self.expect(quote, "a closing quote")?;
                return String::from_utf8(bytes).map_err(|_| "escapes that spell valid UTF-8");
            }
            if let Some(byte) = self.number("x", 2, 16).or_else(|| self.number("", 3, 8)) {
                bytes.push(byte);
                continue;
            }
            let character = match self.number("u", 4, 16).or_else(|| self.number("U", 8, 16)) {
                Some(character) => character,
                None => control_character(self.character()?),
            };
            bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
    }

    /// Reads `prefix` and then exactly so many `digits`, if they are next and spell a valid `T`.
    fn number<T: TryFrom<u32>>(&mut self, prefix: &str, digits: usize, radix: u32) -> Option<T> {
        let (number, rest) = self.0.strip_prefix(prefix)?.split_at_checked(digits)?;
        let number = number.chars().try_fold(0, |sum, c| Some(sum * radix + c.to_digit(radix)?))?;
        let value = T::try_from(number).ok()?;
        self.0 = rest;
        Some(value)
    }

    /// A quoted key. kubectl reads no escapes in one: it only drops the backslashes.
    fn quoted(&mut self) -> Parsed<Option<String>> {
        let Some(quote) = self.opening_quote() else { return Ok(None) };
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
            text.push(self.character()?);
        }
    }

    /// The character after a backslash.
    fn character(&mut self) -> Parsed<char> {
        let mut chars = self.0.chars();
        let character = chars.next().ok_or("a character after `\\`")?;
        self.0 = chars.as_str();
        Ok(character)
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
