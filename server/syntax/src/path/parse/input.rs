//! The tokens of paths and templates: names, quoted text and punctuation.

/// What should have come next.
pub type Parsed<T> = Result<T, &'static str>;

/// The text not yet read.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub rest: &'a str,
    /// In a template a key keeps its backslashes, since there `['a.b']` is two keys and
    /// `['a\.b']` is one.
    pub in_template: bool,
}

impl Input<'_> {
    /// Which character of `whole` is next, counted from 1.
    pub fn position(&self, whole: &str) -> usize {
        whole.chars().count() - self.rest.chars().count() + 1
    }

    pub fn name(&mut self) -> Parsed<String> {
        let name = self.escaped(|c| c.is_whitespace() || ".[]{}()=!<>,'\"*@".contains(c))?;
        if name.is_empty() { Err("a field name") } else { Ok(name) }
    }

    pub fn opening_quote(&mut self) -> Option<&'static str> {
        ["'", "\""].into_iter().find(|quote| self.eat(quote))
    }

    /// The rest of a quoted value, with Go's escapes, as kubectl reads it. Before anything that is
    /// not one of those, a backslash takes the next character as it is.
    pub fn go_string(&mut self, quote: &str) -> Parsed<String> {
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
        let (number, rest) = self.rest.strip_prefix(prefix)?.split_at_checked(digits)?;
        let number = number.chars().try_fold(0, |sum, c| Some(sum * radix + c.to_digit(radix)?))?;
        let value = T::try_from(number).ok()?;
        self.rest = rest;
        Some(value)
    }

    /// A quoted key. kubectl reads no escapes in one: it only drops the backslashes.
    pub fn quoted(&mut self) -> Parsed<Option<String>> {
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
            if self.in_template {
                text.push('\\');
            }
            text.push(self.character()?);
        }
    }

    /// The character after a backslash.
    fn character(&mut self) -> Parsed<char> {
        let mut chars = self.rest.chars();
        let character = chars.next().ok_or("a character after `\\`")?;
        self.rest = chars.as_str();
        Ok(character)
    }

    pub fn take(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken.to_owned()
    }

    pub fn expect(&mut self, token: &str, expected: &'static str) -> Parsed<()> {
        self.spaces();
        if self.eat(token) { Ok(()) } else { Err(expected) }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }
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
