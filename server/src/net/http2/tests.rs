//! A connection in memory, on a paused clock. The client writes its frames by hand, because a
//! library's client would answer every ping and choose for itself when to send.

use std::future::pending;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

// Frame types, flags and an error code, from RFC 9113.
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING_FRAME: u8 = 6;
const GOAWAY: u8 = 7;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const CANCEL: u32 = 8;

/// `POST`, `http` and `/`, as entries of HPACK's static table.
const REQUEST_HEADERS: [u8; 3] = [0x83, 0x86, 0x84];

struct Client {
    io: DuplexStream,
    /// Frames that `flush` will send together.
    unsent: Vec<u8>,
    next_stream: u32,
    /// Gets a token for each call. The token is cancelled when the server drops the call's handler.
    calls: mpsc::UnboundedReceiver<CancellationToken>,
}

impl Client {
    /// Connects to a server whose calls never end.
    async fn connect() -> Self {
        let (io, server_io) = duplex(1 << 20);
        let (started, calls) = mpsc::unbounded_channel();
        let service = tower::service_fn(move |request: Request<Incoming>| {
            let dropped = CancellationToken::new();
            started.send(dropped.clone()).ok();
            async move {
                let _held = (request, dropped.drop_guard());
                pending::<Result<Response<Body>, Infallible>>().await
            }
        });
        tokio::spawn(serve(server_io, service, MAX_HEADER_BYTES, CancellationToken::new()));
        let unsent = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        let mut client = Self { io, unsent, next_stream: 1, calls };
        client.push(SETTINGS, 0, 0, &[]);
        client.flush().await;
        client.receive(SETTINGS).await.unwrap();
        client.push(SETTINGS, ACK, 0, &[]);
        client.flush().await;
        client
    }

    fn push(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        self.unsent.extend(&(payload.len() as u32).to_be_bytes()[1..]);
        self.unsent.extend([kind, flags]);
        self.unsent.extend(stream.to_be_bytes());
        self.unsent.extend(payload);
    }

    /// Adds a call with the shortest gRPC message, and returns its stream.
    fn push_call(&mut self) -> u32 {
        let stream = self.next_stream;
        self.next_stream += 2;
        self.push(HEADERS, END_HEADERS, stream, &REQUEST_HEADERS);
        self.push(DATA, 0, stream, &[0; 5]);
        stream
    }

    async fn flush(&mut self) {
        self.io.write_all(&self.unsent).await.unwrap();
        self.unsent.clear();
    }

    /// Starts a call, and returns the token that shows when the server has dropped it.
    async fn open_call(&mut self) -> CancellationToken {
        self.push_call();
        self.flush().await;
        self.calls.recv().await.unwrap()
    }

    /// The payload of the next frame of this type, or the reason that a GOAWAY gives first.
    async fn receive(&mut self, wanted: u8) -> Result<Vec<u8>, String> {
        loop {
            let mut header = [0; 9];
            self.io.read_exact(&mut header).await.unwrap();
            let length = u32::from_be_bytes([0, header[0], header[1], header[2]]);
            let mut payload = vec![0; length as usize];
            self.io.read_exact(&mut payload).await.unwrap();
            match header[3] {
                GOAWAY => return Err(String::from_utf8_lossy(&payload[8..]).into_owned()),
                kind if kind == wanted => return Ok(payload),
                _ => {}
            }
        }
    }

    /// Sends calls and their cancellations at once, as a server finds them after a pause. Fails
    /// if the server closes the connection for it.
    async fn send_cancelled_calls(&mut self, count: u32) -> Result<(), String> {
        let streams: Vec<_> = (0..count).map(|_| self.push_call()).collect();
        for stream in streams {
            self.push(RST_STREAM, 0, stream, &CANCEL.to_be_bytes());
        }
        self.push(PING_FRAME, 0, 0, &[0; 8]);
        self.flush().await;
        self.receive(PING_FRAME).await.map(drop)
    }
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_silent_client_end_after_20_s() {
    let mut client = Client::connect().await;
    sleep(3 * SECOND).await;
    let dropped = client.open_call().await;
    let silent_since = Instant::now();
    timeout(60 * SECOND, dropped.cancelled()).await.expect("the call was kept");
    let silence = silent_since.elapsed();
    assert!((20 * SECOND..21 * SECOND).contains(&silence), "{silence:?}");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_only_answers_pings_and_takes_9_s_for_each_keeps_its_calls() {
    let mut client = Client::connect().await;
    let dropped = client.open_call().await;
    for _ in 0..10 {
        let ping = timeout(11 * SECOND, client.receive(PING_FRAME)).await.unwrap().unwrap();
        sleep(9 * SECOND).await;
        client.push(PING_FRAME, ACK, 0, &ping);
        client.flush().await;
    }
    assert!(!dropped.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn full_backlogs_of_cancelled_calls_leave_the_other_calls_open() {
    let mut client = Client::connect().await;
    let dropped = client.open_call().await;
    // A later backlog would fail if an earlier one had used up an allowance for good.
    for _ in 0..3 {
        assert_eq!(client.send_cancelled_calls(4000).await, Ok(()));
        sleep(SECOND).await;
    }
    assert!(!dropped.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn more_cancelled_calls_than_the_backlog_close_the_connection() {
    let mut client = Client::connect().await;
    let result = client.send_cancelled_calls(MAX_BACKLOG + 1).await;
    assert_eq!(result, Err("too_many_resets".to_owned()));
}
