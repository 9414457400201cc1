//! Resume tokens: a position in one cache's log, as seen through one filter.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    /// Identifies the store, since positions in the logs of two stores are unrelated.
    pub epoch: u64,
    /// A hash of the watch's filter.
    pub filter: u64,
    /// The position in the log of the next change to send.
    pub position: u64,
}

impl Token {
    /// Returns `None` if the text is not a token.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64.decode(text).ok()?;
        let (&[epoch, filter, position], []) = bytes.as_chunks() else { return None };
        let [epoch, filter, position] = [epoch, filter, position].map(u64::from_be_bytes);
        Some(Self { epoch, filter, position })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [self.epoch, self.filter, self.position].map(u64::to_be_bytes);
        f.write_str(&BASE64.encode(words.as_flattened()))
    }
}
