//! The tokens with which a client goes on: with a watch, or with the next page of a list.
//!
//! A resume token is 24 bytes, as in every release. A server that lays them out differently finds
//! a filter that is not the request's, and answers with RESET.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

/// The bytes of `epoch`, `filter`, `position` and `version`.
const WIDTHS: [usize; 4] = [5, 6, 6, 7];

/// A point in one cache's history, as seen through one filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    /// Identifies the store, since positions in the logs of two stores are unrelated.
    pub epoch: u64,
    /// A hash of the cluster, the cache's scope and the watch's filter. Replicas agree on it.
    pub filter: u64,
    /// The position in the log of the next change to send.
    pub position: u64,
    /// The resource version that this position amounts to, if there is one. Any store can resume
    /// from it.
    pub version: Option<u64>,
}

impl Token {
    pub const MAX_EPOCH: u64 = largest(WIDTHS[0]);
    pub const MAX_FILTER: u64 = largest(WIDTHS[1]);
    const MAX_VERSION: u64 = largest(WIDTHS[3]);

    /// Returns `None` if the text is not a token.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64.decode(text).ok()?;
        if bytes.len() != WIDTHS.iter().sum::<usize>() {
            return None;
        }
        let mut bytes = bytes.into_iter();
        let [epoch, filter, position, version] = WIDTHS.map(|width| {
            bytes.by_ref().take(width).fold(0, |number, byte| number << 8 | u64::from(byte))
        });
        Some(Self { epoch, filter, position, version: (version > 0).then_some(version) })
    }
}

const fn largest(width: usize) -> u64 {
    (1 << (8 * width)) - 1
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version.filter(|version| *version <= Self::MAX_VERSION).unwrap_or(0);
        let mut bytes = Vec::new();
        for (number, width) in [self.epoch, self.filter, self.position, version].iter().zip(WIDTHS)
        {
            bytes.extend_from_slice(&number.to_be_bytes()[8 - width..]);
        }
        f.write_str(&BASE64.encode(bytes))
    }
}

/// Where a page starts, in a snapshot that the server holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageToken {
    /// The snapshot's random identifier.
    pub id: u128,
    pub offset: usize,
}

impl PageToken {
    /// Returns `None` if the text is not a token. The identifier may lack its leading zeros.
    pub fn parse(text: &str) -> Option<Self> {
        let (id, offset) = text.split_once('.')?;
        Some(Self { id: u128::from_str_radix(id, 16).ok()?, offset: offset.parse().ok()? })
    }
}

impl fmt::Display for PageToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}.{}", self.id, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::Token;

    #[test]
    fn a_token_has_32_characters_and_drops_only_a_version_that_does_not_fit() {
        for (version, kept) in [(Token::MAX_VERSION, true), (Token::MAX_VERSION + 2, false)] {
            let token = Token {
                epoch: Token::MAX_EPOCH,
                filter: Token::MAX_FILTER - 1,
                position: 1 << 47,
                version: Some(version),
            };
            let text = token.to_string();
            assert_eq!(text.len(), 32);
            let expected = Token { version: kept.then_some(version), ..token };
            assert_eq!(Token::parse(&text), Some(expected));
        }
    }
}
