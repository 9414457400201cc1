//! A command's standard error. All of it passes through to ours, and its last lines are kept for the
//! item's error.

use std::io;

use rustix::io::ioctl_fionread;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, stderr},
    process::{Child, ChildStderr},
};

/// informerd keeps 1 KiB of an error, and the exit status comes first.
const MAX_BYTES: usize = 900;
const MAX_LINES: usize = 10;
const CHUNK_BYTES: usize = 8192;

/// The end of what a command has written.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    /// Passes on what `child` writes to `pipe`, until it exits.
    ///
    /// A process that it left running may hold the pipe open, so this does not wait for the pipe's
    /// end. What such a process writes later still passes through.
    pub async fn follow(child: &mut Child, mut pipe: ChildStderr) -> io::Result<Self> {
        let mut tail = Self::default();
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let length = tokio::select! {
                length = pipe.read(&mut chunk) => length?,
                _ = child.wait() => break,
            };
            if length == 0 {
                return Ok(tail);
            }
            tail.pass_on(&chunk[..length]).await;
        }
        let unread = ioctl_fionread(&pipe)?;
        chunk.clear();
        (&mut pipe).take(unread).read_to_end(&mut chunk).await?;
        tail.pass_on(&chunk).await;
        tokio::spawn(async move { copy(&mut pipe, &mut stderr()).await });
        Ok(tail)
    }

    /// At most the last [`MAX_LINES`] lines, in at most [`MAX_BYTES`].
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.0);
        let text = text.trim_end();
        let last_bytes = text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES));
        let last_lines = text.rmatch_indices('\n').nth(MAX_LINES - 1).map_or(0, |(at, _)| at);
        text[last_bytes.max(last_lines)..].trim_start().into()
    }

    async fn pass_on(&mut self, bytes: &[u8]) {
        self.push(bytes);
        // The command has not failed if our own standard error is closed.
        let mut ours = stderr();
        _ = ours.write_all(bytes).await;
        _ = ours.flush().await;
    }

    fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        self.0.drain(..self.0.len().saturating_sub(CHUNK_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(bytes: impl AsRef<[u8]>) -> String {
        let mut tail = Tail::default();
        bytes.as_ref().chunks(7).for_each(|chunk| tail.push(chunk));
        assert!(tail.0.len() <= CHUNK_BYTES);
        tail.text()
    }

    #[test]
    fn the_text_is_bounded_in_lines_and_bytes() {
        assert_eq!(text("\n"), "");
        assert_eq!(text("a\nb\n".repeat(5000)), "a\nb\n".repeat(5).trim_end());
        assert_eq!(text("é".repeat(9000) + "!"), "é".repeat(449) + "!");
        assert_eq!(text([0xff; 2000]), "\u{fffd}".repeat(300));
    }
}
