//! Replies that stream.
//!
//! The stream of a reader that has stalled is not polled, so it could never let go of what it
//! holds. A task beside it makes the messages instead, and notices the stall.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::Stream;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::error::Error;

/// Flow control can make a slow reader look stalled, so the wait doubles each time, this often.
const DOUBLINGS: u32 = 4;

pub trait Source: Send + 'static {
    type Message: Send + 'static;

    /// `None` at the end.
    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Message>, Error>> + Send;

    /// The reader has taken nothing for a long time.
    fn release(&mut self);
}

/// It ends with OK only where its source says so, so a reply that was cut never looks whole.
pub struct Reply<T>(mpsc::Receiver<Result<Option<T>, Error>>);

impl<T: Send + 'static> Reply<T> {
    pub fn new(
        mut source: impl Source<Message = T>,
        stall: Duration,
        stop: &CancellationToken,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(1);
        // A token of its own, so that streams do not contend for one lock on each message.
        tokio::spawn(stop.child_token().run_until_cancelled_owned(async move {
            let mut stalls = 0;
            loop {
                let message = tokio::select! {
                    biased;
                    message = source.next() => message,
                    () = sender.closed() => return,
                };
                let more = matches!(message, Ok(Some(_)));
                let room = match timeout(stall.saturating_mul(1 << stalls), sender.reserve()).await
                {
                    Ok(room) => room,
                    Err(_) => {
                        source.release();
                        stalls = DOUBLINGS.min(stalls + 1);
                        sender.reserve().await
                    }
                };
                let Ok(room) = room else { return };
                room.send(message);
                if !more {
                    return;
                }
            }
        }));
        Self(receiver)
    }
}

impl<T> Stream for Reply<T> {
    type Item = Result<T, Status>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(message) = ready!(self.0.poll_recv(cx)) else {
            return Poll::Ready(Some(Err(Error::shutting_down().into())));
        };
        Poll::Ready(message.map_err(Status::from).transpose())
    }
}
