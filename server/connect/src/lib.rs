//! Reaches a Kubernetes apiserver as kubectl does. docs/connecting.md lists each behaviour.
//!
//! [`Context::load`] reads the kubeconfig, and [`Context::connect`] makes a client from it. kube
//! supplies only the client's type: its own loader and transport differ from client-go's.
//!
//! No error of this crate quotes a credential, a kubeconfig's text or a plugin's output.

mod client;
mod credentials;
mod dial;
mod error;
mod forward;
#[cfg(test)]
mod fuzz;
mod kubeconfig;
mod plugin;
mod pool;
mod proxy;
mod tls;
mod url;

pub use client::Client;
pub use error::{Error, SetupError};
pub use forward::ForwardedBody;
pub use kubeconfig::Context;
pub use pool::DEAD_LINK;
pub use url::Url;
