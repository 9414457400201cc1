//! The parsers of the informerd server: everything that reads text from a client, a cluster or a
//! manifest.
//!
//! They do no I/O and need no runtime, so the fuzzer runs them as they are. This crate is a part
//! of the server and not an API: any release may change it.

pub mod frames;
pub mod json;
#[cfg(any(test, feature = "laws"))]
pub mod laws;
pub mod manifest;
pub mod meta;
pub mod path;
#[cfg(test)]
mod properties;
mod repair;
pub mod selector;
pub mod token;
pub mod version;
