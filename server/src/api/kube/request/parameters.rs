//! Reads a URL's parameters. It accepts only spellings that the apiserver surely reads the same way.

use std::collections::BTreeMap;

use informerd_syntax::version;

use super::{Bypass, Recency};

/// The parameters that have not been read yet.
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn parse(query: &str) -> Result<Self, Bypass> {
        // Go drops a pair that has a semicolon or a broken escape.
        let is_escape = |rest: &str| {
            rest.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        if query.contains(';') || !query.split('%').skip(1).all(is_escape) {
            return Err(Bypass::Parameters);
        }
        let mut parameters = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
            let is_text = !value.contains(char::REPLACEMENT_CHARACTER);
            if !is_text || parameters.insert(name, value).is_some() {
                return Err(Bypass::Parameters);
            }
        }
        Ok(Self(parameters))
    }

    pub fn has_unread(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn text(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }

    /// Python writes `True`.
    pub fn flag(&mut self, name: &str) -> Result<Option<bool>, Bypass> {
        match self.0.remove(name).as_deref() {
            None => Ok(None),
            Some("true" | "True" | "1") => Ok(Some(true)),
            Some("false" | "False" | "0") => Ok(Some(false)),
            Some(_) => Err(Bypass::Parameters),
        }
    }

    /// A number of up to 32 bits. Zero means none.
    pub fn number(&mut self, name: &str) -> Result<Option<u64>, Bypass> {
        let Some(text) = self.0.remove(name) else { return Ok(None) };
        let number = version::number(&text).filter(|number| *number <= u32::MAX.into());
        Ok(Some(number.ok_or(Bypass::Parameters)?).filter(|number| *number > 0))
    }

    pub fn recency(&mut self) -> Result<Recency, Bypass> {
        match &*self.text("resourceVersion") {
            "" => Ok(Recency::Consistent),
            "0" => Ok(Recency::Any),
            // etcd's revisions are signed.
            text => version::number(text)
                .filter(|number| i64::try_from(*number).is_ok())
                .map(Recency::NotOlderThan)
                .ok_or(Bypass::Parameters),
        }
    }

    /// client-go sends its own timeout, such as `5m30s`. Whole seconds are accepted, and ignored.
    pub fn check_timeout(&mut self) -> Result<(), Bypass> {
        let text = self.text("timeout");
        let is_part = |part: &str| {
            let digits = part.strip_suffix(['h', 'm', 's']);
            digits.and_then(version::number).is_some_and(|number| number < 100_000)
        };
        let parts: Vec<_> = text.split_inclusive(['h', 'm', 's']).collect();
        if parts.len() <= 3 && parts.into_iter().all(is_part) {
            Ok(())
        } else {
            Err(Bypass::Parameters)
        }
    }
}
