//! Resume tokens: a position in one cache's log, as seen through one filter.

use std::fmt;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

use crate::error::{Error, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub(super) epoch: u64,
    pub(super) filter: u64,
    pub(super) position: u64,
}

impl Token {
    pub fn parse(text: &str) -> Result<Self, Error> {
        match BASE64.decode(text).unwrap_or_default().as_chunks() {
            (&[epoch, filter, position], []) => {
                let [epoch, filter, position] = [epoch, filter, position].map(u64::from_be_bytes);
                Ok(Self { epoch, filter, position })
            }
            _ => Err(Reason::InvalidToken.because(
                "`resume_token` is not one that a watch sent: pass it unchanged, or none",
            )),
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [self.epoch, self.filter, self.position].map(u64::to_be_bytes);
        f.write_str(&BASE64.encode(words.as_flattened()))
    }
}
