//! The gRPC contract of informerd, with generated messages, clients and servers.

/// The package `informerd.v1`.
// The shapes of generated types are prost's choice.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("informerd.v1");
}

/// The encoded `FileDescriptorSet` of the contract, with comments, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// Where informerd listens, and clients connect, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7411";

/// The domain of the `google.rpc.ErrorInfo` on every error.
pub const ERROR_DOMAIN: &str = "informerd";
