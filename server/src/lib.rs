//! The informerd server. This library exists for the binary and its tests: it is not an API.
#![doc(hidden)]

pub mod json;
pub mod path;
