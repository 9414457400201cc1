//! The front ends. Each translates one protocol, and none imports another.

pub mod admin;
pub mod grpc;
pub mod kube;
