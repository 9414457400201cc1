//! The least that a fan-out can cost: one `write` for each message and reader, on plain Unix
//! sockets.

use std::{
    io::Write,
    os::unix::net::UnixListener,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;
use tokio::{
    io::{self, BufReader},
    net::UnixStream,
};

use crate::wait_for_driver;

pub fn write(socket: &Path, readers: usize, messages: u32, rate: u32, size: usize) -> Result<()> {
    let listener = UnixListener::bind(socket)?;
    println!("{{}}");
    let mut readers = listener.incoming().take(readers).collect::<Result<Vec<_>, _>>()?;
    println!("{{}}");
    wait_for_driver()?;
    let (message, started) = (vec![b'x'; size], Instant::now());
    for sent in 0..messages {
        let due = started + Duration::from_secs(sent.into()) / rate;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        for reader in &mut readers {
            reader.write_all(&message)?;
        }
    }
    println!("{{}}");
    Ok(wait_for_driver()?)
}

pub async fn read(socket: &Path, readers: usize) -> Result<()> {
    let mut tasks = Vec::new();
    for _ in 0..readers {
        let mut stream = BufReader::with_capacity(64 << 10, UnixStream::connect(socket).await?);
        tasks.push(tokio::spawn(async move { io::copy_buf(&mut stream, &mut io::sink()).await }));
    }
    let mut bytes = 0;
    for task in tasks {
        bytes += task.await??;
    }
    println!("{}", json!({"bytes": bytes}));
    Ok(())
}
