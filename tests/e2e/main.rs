//! End-to-end tests: real sidecars against a real kube-apiserver.
//!
//! They are one binary, so that they share one control plane and are linked once.

mod absence;
mod access;
mod connecting;
mod crds;
mod demand;
mod demo;
mod fidelity;
mod files;
mod fixture;
mod grpcurl;
mod harness;
mod informerctl;
mod kube_api;
mod limits;
mod memory;
mod odd_objects;
mod operations;
mod outages;
mod query;
mod queue;
mod readers;
mod reads;
mod refusals;
mod reload;
mod replicas;
mod rust_client;
mod shared;
mod soak;
mod startup;
mod throttling;
mod tokens;
mod upstream;
