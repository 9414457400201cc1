//! A Unix connection that is watched for room to write only while it has none.
//!
//! Linux announces room each time the peer reads. With tokio's own stream, every message sent
//! would therefore wake a thread a second time. The benchmark's CPU per delivery to 100 watchers is
//! 26.6 µs this way, and 30.8 µs with tokio's stream.

use std::{
    io::{self, ErrorKind::WouldBlock, IoSlice, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, unix::AsyncFd};

pub struct Stream {
    socket: AsyncFd<UnixStream>,
    /// A second descriptor, while the socket is full. If none is to be had, the write fails.
    full: Option<AsyncFd<UnixStream>>,
}

#[expect(deprecated, reason = "it is unsound only for a descriptor that is not owned")]
fn register(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    AsyncFd::with_interest(socket, interest)
}

impl Stream {
    pub fn new(socket: tokio::net::UnixStream) -> io::Result<Self> {
        Ok(Self { socket: register(socket.into_std()?, Interest::READABLE)?, full: None })
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut ready = ready!(self.socket.poll_read_ready(cx))?;
            let room = buffer.initialize_unfilled();
            if let Ok(read) = ready.try_io(|socket| socket.get_ref().read(room)) {
                let read = read?;
                // A short read has emptied the socket, which saves asking again.
                if (1..room.len()).contains(&read) {
                    ready.clear_ready();
                }
                buffer.advance(read);
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(full) = &self.full {
                ready!(full.poll_write_ready(cx))?.clear_ready();
            }
            match self.socket.get_ref().write_vectored(slices) {
                Err(error) if error.kind() == WouldBlock && self.full.is_some() => {}
                Err(error) if error.kind() == WouldBlock => {
                    let second = self.socket.get_ref().try_clone()?;
                    self.full = Some(register(second, Interest::WRITABLE)?);
                }
                written => {
                    self.full = None;
                    return Poll::Ready(written);
                }
            }
        }
    }

    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.get_ref().shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn more_than_the_socket_holds_passes_both_ways_at_once_and_then_ends() {
        let sent: Vec<u8> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
        let exchange = async |socket| {
            let (mut reader, mut writer) = tokio::io::split(Stream::new(socket).unwrap());
            let mut received = Vec::new();
            let send = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
            tokio::try_join!(send, reader.read_to_end(&mut received)).unwrap();
            assert!(received == sent);
            assert!(reader.unsplit(writer).full.is_none());
        };
        let (one, other) = tokio::net::UnixStream::pair().unwrap();
        tokio::join!(exchange(one), exchange(other));
    }

    #[tokio::test]
    async fn a_write_that_waits_for_room_fails_when_the_peer_goes() {
        let (socket, peer) = tokio::net::UnixStream::pair().unwrap();
        let (mut stream, much) = (Stream::new(socket).unwrap(), vec![0; 8 << 20]);
        let (written, ()) = tokio::join!(biased; stream.write_all(&much), async { drop(peer) });
        assert!(written.is_err());
    }
}
