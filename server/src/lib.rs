//! The informerd server. This library exists for the binary and its tests: it is not an API.
#![doc(hidden)]

pub mod admin;
pub mod auth;
pub mod backoff;
pub mod cache;
pub mod config;
pub mod error;
pub mod json;
pub mod object;
pub mod path;
pub mod patience;
#[cfg(test)]
mod properties;
pub mod query;
pub mod queue;
pub mod reflector;
pub mod registry;
pub mod rpc;
pub mod scope;
pub mod selector;
pub mod upstream;
pub mod version;
