//! End-to-end tests: real sidecars against a real kube-apiserver.
//!
//! They are one binary, so that they share one control plane and are linked once.

mod harness;
