//! What the end-to-end tests, the benchmark and the demo stand on: a throwaway real control
//! plane, sidecars, and faulty links to put between them.
//!
//! Everything listens on loopback, and no child outlives this process, however it ends. A
//! helper that can't do its job panics with the cause, so that tests need no error handling.

mod api;
mod control_plane;
pub mod history;
mod https;
mod process;
mod proxy;
mod relay;
mod sidecar;
pub mod soak;
mod wait;
mod watcher;

pub use api::{Api, User, config_map, unique};
pub use control_plane::{ControlPlane, Etcd, Peer};
pub use https::{HttpClient, HttpReply, HttpWatch, KubeSidecar, outcome};
pub use process::{Process, Scratch, binary, free_address, repo_root, tool, tool_path};
pub use proxy::{Action, Proxy, Seen};
pub use relay::Relay;
pub use sidecar::{Sidecar, names, parse};
pub use wait::{PATIENCE, eventually, within};
pub use watcher::{Watcher, summary};
