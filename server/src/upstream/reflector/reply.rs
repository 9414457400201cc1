//! Reads the body of a list or a watch as it arrives.

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use kube::client::Body;

use crate::upstream::Error;

/// Other tasks get the thread after this many bytes have been read.
const TURN_BYTES: usize = 128 << 10;

/// A reply that is being read.
pub struct Reply {
    /// The request, for as long as the reply's headers have not come.
    request: Option<BoxFuture<'static, Result<Body, Error>>>,
    body: Body,
    /// The bytes that were read since other tasks last had the thread.
    turn: usize,
}

impl Reply {
    pub fn new(body: Body) -> Self {
        Self { request: None, body, turn: 0 }
    }

    /// The reply to a request that is sent by the first read, and whose failure that read reports.
    pub fn awaiting(request: BoxFuture<'static, Result<Body, Error>>) -> Self {
        Self { request: Some(request), ..Self::new(Body::empty()) }
    }

    pub fn has_headers(&self) -> bool {
        self.request.is_none()
    }

    /// The next bytes, or `None` at the end. Cancelling it loses nothing. After an error it must
    /// not be called again.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        if let Some(request) = &mut self.request {
            self.body = request.await?;
            self.request = None;
        }
        if self.turn > TURN_BYTES {
            self.turn = 0;
            tokio::task::yield_now().await;
        }
        let frame = self.body.frame().await.transpose()?;
        let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
        self.turn += chunk.as_ref().map_or(0, Bytes::len);
        Ok(chunk)
    }
}
