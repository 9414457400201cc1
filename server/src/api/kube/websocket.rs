//! A watch over a WebSocket, with a text frame for each event.

use std::pin::pin;

use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt};
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::derive_accept_key,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};

use crate::net::Body;

/// A client has nothing to send but pings and its closing frame.
const MAX_RECEIVED_BYTES: usize = 4096;

/// The key of a handshake that the apiserver would accept, and that asks for no subprotocol.
pub fn key(headers: &HeaderMap) -> Option<HeaderValue> {
    let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let is_plain = text(header::UPGRADE)?.eq_ignore_ascii_case("websocket")
        && text(header::CONNECTION)?.eq_ignore_ascii_case("upgrade")
        && text(header::SEC_WEBSOCKET_VERSION)? == "13"
        && text(header::ORIGIN)?.parse::<Uri>().ok()?.scheme().is_some()
        && !headers.contains_key(header::SEC_WEBSOCKET_PROTOCOL);
    headers.get(header::SEC_WEBSOCKET_KEY).filter(|key| is_plain && !key.is_empty()).cloned()
}

/// The reply that accepts the handshake with this key.
pub fn accept(key: &HeaderValue) -> Response<Body> {
    let mut reply = Response::new(Body::empty());
    *reply.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    let headers = reply.headers_mut();
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    let proof = HeaderValue::try_from(derive_accept_key(key.as_bytes()));
    headers.insert(header::SEC_WEBSOCKET_ACCEPT, proof.expect("base64 is legal in a header"));
    reply
}

/// Sends the events until they end or the client leaves.
pub async fn send(upgrade: OnUpgrade, events: impl Stream<Item = Vec<Bytes>>) -> Result<(), Error> {
    let io = upgrade.await.map_err(|_| Error::ConnectionClosed)?;
    let config = WebSocketConfig::default()
        .read_buffer_size(MAX_RECEIVED_BYTES)
        .max_frame_size(Some(MAX_RECEIVED_BYTES))
        .max_message_size(Some(MAX_RECEIVED_BYTES));
    let socket = WebSocketStream::from_raw_socket(TokioIo::new(io), Role::Server, Some(config));
    let (mut sender, mut receiver) = socket.await.split();
    let sending = async {
        let mut events = pin!(events);
        while let Some(lines) = events.next().await {
            for line in lines {
                sender.feed(Message::Text(line.try_into()?)).await?;
            }
            sender.flush().await?;
        }
        let farewell = CloseFrame { code: CloseCode::Normal, reason: "".into() };
        sender.send(Message::Close(Some(farewell))).await
    };
    // Reading is what answers the client's pings, and its closing frame.
    let receiving = async { while let Some(Ok(_)) = receiver.next().await {} };
    tokio::select! {
        sent = sending => sent,
        () = receiving => Ok(()),
    }
}
