//! The syntax of field selectors, which is the same for every resource.
//!
//! It is the apiserver's, where no field begins with a dot. Here such a field is a path.

use std::fmt::{self, Write};

use super::{Error, FieldFilter, check_length, quote, write_list};
use crate::path::Path;

/// Terms on fields, all of which must hold. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldSelector {
    /// Sorted, with no repeat.
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term {
    /// As written, or a path in its canonical form.
    pub field: String,
    pub negated: bool,
    pub value: String,
}

impl FieldSelector {
    pub fn parse(text: &str) -> Result<Self, Error> {
        check_length(text)?;
        let mut terms = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let path_len = if rest.starts_with('.') { path_len(rest) } else { 0 };
            let (term, after) = rest.split_at(path_len + term_len(&rest[path_len..]));
            rest = after.strip_prefix(',').unwrap_or(after);
            // The apiserver ignores a term with neither a field nor a value.
            if !matches!(term, "" | "=" | "==" | "!=") {
                terms.push(Term::parse(term, path_len)?);
            }
        }
        terms.sort_unstable();
        terms.dedup();
        Ok(Self { terms })
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Each term's field, whether it is negated, and its value. They are sorted by field.
    pub fn terms(&self) -> impl Iterator<Item = (&str, bool, &str)> {
        self.terms.iter().map(|term| (&*term.field, term.negated, &*term.value))
    }

    /// Whether it has a path, which the apiserver would refuse.
    pub fn has_paths(&self) -> bool {
        self.terms.iter().any(Term::is_path)
    }

    /// The terms that the apiserver can apply.
    pub fn without_paths(&self) -> Self {
        Self { terms: self.terms.iter().filter(|term| !term.is_path()).cloned().collect() }
    }

    /// True only if `other` selects everything that this selects. False proves nothing.
    pub fn implies(&self, other: &Self) -> bool {
        other.terms.iter().all(|wanted| {
            self.has(wanted) || self.terms.iter().any(|known| known.rules_out(wanted))
        })
    }

    /// The terms that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        Self { terms: self.terms.iter().filter(|term| !other.has(term)).cloned().collect() }
    }

    /// Gives each field the meaning that it has for one resource.
    pub fn bind(&self, group: &str, plural: &str, namespaced: bool) -> Result<FieldFilter, Error> {
        FieldFilter::new(&self.terms, group, plural, namespaced)
    }

    fn has(&self, term: &Term) -> bool {
        self.terms.binary_search(term).is_ok()
    }
}

impl Term {
    /// The operator is the first one after the `path_len` bytes of a leading path.
    fn parse(text: &str, path_len: usize) -> Result<Self, Error> {
        let equals = text[path_len..].find('=').ok_or_else(|| Error::FieldSyntax(quote(text)))?;
        let (field, value) = (&text[..path_len + equals], &text[path_len + equals + 1..]);
        let (field, negated, value) = match field.strip_suffix('!') {
            Some(field) => (field, true, value),
            None => (field, false, value.strip_prefix('=').unwrap_or(value)),
        };
        let field = if path_len > 0 { Path::parse(field)?.to_string() } else { field.to_owned() };
        let value = unescape(value).ok_or_else(|| Error::FieldValue(quote(value)))?;
        Ok(Self { field, negated, value })
    }

    pub fn is_path(&self) -> bool {
        self.field.starts_with('.')
    }

    /// Whether this is `f=a` and `other` is `f!=b`. A path can have both values at once.
    fn rules_out(&self, other: &Self) -> bool {
        !self.negated
            && other.negated
            && !self.is_path()
            && self.field == other.field
            && self.value != other.value
    }
}

/// The bytes before the first `=` or `,` that is outside brackets, quotes and escapes.
fn path_len(text: &str) -> usize {
    let (mut depth, mut open_quote) = (0_usize, None);
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match (c, open_quote) {
            ('\\', _) => _ = chars.next(),
            (_, Some(quote)) if c == quote => open_quote = None,
            ('\'' | '"', None) if depth > 0 => open_quote = Some(c),
            ('[', None) => depth += 1,
            (']', None) => depth = depth.saturating_sub(1),
            ('=' | ',', None) if depth == 0 => return at,
            _ => {}
        }
    }
    text.len()
}

/// The bytes before the first unescaped comma.
fn term_len(text: &str) -> usize {
    let mut escaped = false;
    let end = text.bytes().position(|byte| {
        let ends = byte == b',' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    });
    end.unwrap_or(text.len())
}

fn needs_escape(c: char) -> bool {
    matches!(c, '\\' | ',' | '=')
}

fn unescape(text: &str) -> Option<String> {
    let mut value = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => chars.next().filter(|&c| needs_escape(c))?,
            _ if needs_escape(c) => return None,
            _ => c,
        });
    }
    Some(value)
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_list(f, &self.terms)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.field, if self.negated { "!=" } else { "=" })?;
        for c in self.value.chars() {
            if needs_escape(c) {
                f.write_char('\\')?;
            }
            f.write_char(c)?;
        }
        Ok(())
    }
}
