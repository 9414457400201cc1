//! The benchmark's timing-critical clients. Each prints its results as lines of JSON, and runs
//! on one thread, which leaves the other cores to what is measured.

mod apiserver;
mod bare;
mod reads;
mod sidecar;
mod spread;
mod watches;

use std::{io, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Probe {
    /// Waits until the sidecar has synced, and answers from each of these indexes.
    Synced { socket: PathBuf, resource: String, indexes: Vec<String> },
    /// Lists every object with its body, and adds up their versions and sizes.
    Census { socket: PathBuf, resource: String },
    /// Prints the status of the sidecar's caches, added up.
    Status { socket: PathBuf },
    /// Times Gets of random pods, from the sidecar and then from the apiserver.
    Get { socket: PathBuf },
    /// Times lookups of the pods of a random node.
    Index { socket: PathBuf },
    /// Times Lists, and watches until SYNCED, that select the pods of a random node.
    Select { socket: PathBuf },
    /// Opens watchers that each follow their own part of the pods, and prints a line. After a line
    /// on standard input it prints how many events they have had.
    Spread { socket: PathBuf, watchers: usize, by: spread::By },
    /// Lists all pods again and again, with a line for each list.
    ListForever { socket: PathBuf },
    /// Watches on one connection each; prints when all are open, and when all saw the events.
    Watch(watches::Args),
    /// Times how much later each event comes from the sidecar than from the apiserver.
    Delay { socket: PathBuf, events: usize },
    /// Reads a streaming list of pods and the events after it, and keeps nothing.
    Floor { objects: usize, events: usize },
    /// Accepts readers; after a line on standard input, writes messages to each at a rate.
    BareWrite { socket: PathBuf, readers: usize, messages: u32, rate: u32, size: usize },
    /// Reads to the end on that many connections, and prints the bytes read.
    BareRead { socket: PathBuf, readers: usize },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Probe::parse() {
        Probe::Synced { socket, resource, indexes } => {
            sidecar::synced(&socket, &resource, &indexes).await
        }
        Probe::Census { socket, resource } => sidecar::census(&socket, &resource).await,
        Probe::Status { socket } => sidecar::status(&socket).await,
        Probe::Get { socket } => reads::get(&socket).await,
        Probe::Index { socket } => reads::index(&socket).await,
        Probe::Select { socket } => reads::select(&socket).await,
        Probe::Spread { socket, watchers, by } => spread::watch(&socket, watchers, by).await,
        Probe::ListForever { socket } => loop {
            sidecar::census(&socket, "pods").await?;
        },
        Probe::Watch(args) => watches::watch(args).await,
        Probe::Delay { socket, events } => watches::delay(&socket, events).await,
        Probe::Floor { objects, events } => apiserver::floor(objects, events).await,
        Probe::BareWrite { socket, readers, messages, rate, size } => {
            bare::write(&socket, readers, messages, rate, size)
        }
        Probe::BareRead { socket, readers } => bare::read(&socket, readers).await,
    }
}

/// Blocks the whole runtime until the driver sends a line or goes away.
fn wait_for_driver() -> io::Result<()> {
    io::stdin().read_line(&mut String::new()).map(drop)
}

/// The nearest-rank percentile, in microseconds.
fn percentile(samples: &mut [Duration], percent: usize) -> f64 {
    samples.sort_unstable();
    samples[(samples.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e6
}
