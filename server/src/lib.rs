//! The informerd server. This library exists for its own binary, and is not an API.
//!
//! The modules are listed in the order of the data's flow. Each imports only from those before
//! it, which the test in `layout.rs` checks.

// Plain types that every layer shares.
mod model;

// The config file.
mod config;

// Each caller's share of a shared service, and what it uses of that.
mod quota;

// The objects of one resource, with their indexes and their change log.
mod store;

// Everything that talks to the apiserver: the client, discovery, reflectors and Lease election.
mod upstream;

// Which caches run, and which of them serves a request.
mod registry;

// Who a caller is, and what it may do.
mod auth;

// Get, list, lookup and watch, in terms of no protocol.
mod read;

// Work queues.
mod queue;

// Listeners, TLS, limits, and the guards for stalled and revoked streams.
mod net;

// The front ends: gRPC, and the probes and metrics.
mod api;

// The commands, which put the parts together.
mod cli;

#[cfg(test)]
mod layout;

#[doc(hidden)]
pub use cli::main;
