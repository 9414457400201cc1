//! The service `informerd.v1.Queue`.
//!
//! A task beside each stream owns its worker. It goes on reading `done`, and notices the worker's
//! end, even while the client takes no reply.

mod outline;
mod parse;
mod status;

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use informerd_proto::v1::{self as pb, item, queue_server::Queue, work_request::Message};
pub use outline::check_outlines;
use prost::Message as _;
pub use status::status;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tonic::{Code, Request, Response, Status, Streaming};

use super::{encode::Format, request, size::MAX_REQUEST_BYTES};
use crate::{
    auth::Caller,
    model::{Error, Reason},
    queue::{Absence, Item, Joined, Queues, Trigger, Worker, access},
    registry::Registry,
};

/// A message takes no further item past this.
const BATCH_BYTES: usize = 64 << 10;
const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker that has closed its side gets to take the end of the stream.
const GOODBYE: Duration = Duration::from_secs(1);

/// How a stream ends.
type End = Result<Goodbye, Status>;

/// The clean end of a stream. A cancelled call also reads as a clean close, but then the reply is
/// polled no more. So the reply says that it has `heard`, and ends once the worker has `left`.
struct Goodbye {
    heard: oneshot::Sender<()>,
    left: oneshot::Receiver<()>,
}

pub struct Service {
    pub registry: Arc<Registry>,
    pub queues: Arc<Queues>,
}

#[tonic::async_trait]
impl Queue for Service {
    type WorkStream = BoxStream<'static, Result<pb::WorkResponse, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<pb::WorkRequest>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let (headers, mut call, mut requests) = request.into_parts();
        let caller = call.remove::<Caller>();
        let first = timeout(JOIN_TIMEOUT, requests.message()).await.unwrap_or(Ok(None))?;
        let Some(Message::Join(join)) = first.and_then(|request| request.message) else {
            let message = "the first message must be a `join`, sent without waiting for a reply";
            return Err(Reason::InvalidRequest.because(message).into());
        };
        let deadline = request::deadline(&headers);
        let id = parse::queue_id(access::identity(caller.as_ref()).into(), &join.queue)?;
        let options = parse::worker_options(&join)?;
        let spellings = parse::resources(&join);
        let accepted = pb::Accepted {
            single_active: join.single_active,
            item_timeout: options.item_timeout.is_some(),
            expressions: parse::sources(&join)
                .any(|it| !it.filter.is_empty() || !it.changed_when.is_empty()),
        };
        let attempt = || async {
            let mut definition = parse::definition(&self.registry, &join, deadline).await?;
            if let Some(caller) = &caller {
                access::admit(caller, &self.registry, &mut definition).await?;
            }
            self.queues.join(id.clone(), definition, options.clone(), deadline).await
        };
        let joined =
            self.registry.discovery.retry_if_outdated(&spellings, deadline, attempt).await?;

        let ((items, to_send), (end, ended)) = (mpsc::channel(1), oneshot::channel());
        let outcomes = Outcomes { requests, caller, registry: self.registry.clone() };
        tokio::spawn(run_worker(joined, outcomes, items, end));
        Ok(Response::new(reply(accepted, to_send, ended)))
    }

    async fn enqueue(
        &self,
        request: Request<pb::EnqueueRequest>,
    ) -> Result<Response<pb::EnqueueResponse>, Status> {
        let (_, call, pb::EnqueueRequest { queue, namespace, name }) = request.into_parts();
        let id = parse::queue_id(access::identity(call.get()).into(), &queue)?;
        if let Some(caller) = call.get::<Caller>() {
            caller.require(self.queues.permissions(&id)).await?;
        }
        self.queues.enqueue(&id, &namespace, &name)?;
        Ok(Response::new(pb::EnqueueResponse {}))
    }
}

/// The acceptance, then items. The end overtakes items that wait: they are no longer this worker's.
fn reply(
    accepted: pb::Accepted,
    items: mpsc::Receiver<pb::WorkResponse>,
    end: oneshot::Receiver<End>,
) -> BoxStream<'static, Result<pb::WorkResponse, Status>> {
    let rest = stream::unfold(Some((items, end)), |open| async {
        let (mut items, mut end) = open?;
        tokio::select! {
            biased;
            end = &mut end => match end.unwrap_or_else(|_| Err(Error::shutting_down().into())) {
                Ok(Goodbye { heard, left }) => {
                    heard.send(()).ok();
                    left.await.ok();
                    None
                }
                Err(status) => Some((Err(status), None)),
            },
            Some(message) = items.recv() => Some((Ok(message), Some((items, end)))),
        }
    });
    let accepted = (accepted != pb::Accepted::default()).then_some(accepted);
    stream::iter([Ok(pb::WorkResponse { accepted, ..Default::default() })]).chain(rest).boxed()
}

/// What a worker sends after its join, and who it is.
struct Outcomes {
    requests: Streaming<pb::WorkRequest>,
    caller: Option<Caller>,
    registry: Arc<Registry>,
}

impl Outcomes {
    /// Returns `None` when the client has closed its side.
    async fn next(&mut self) -> Result<Option<pb::Done>, Status> {
        let explain = |status: Status| match status.code() {
            Code::OutOfRange => {
                let message = format!("a `done` may have at most {MAX_REQUEST_BYTES} bytes");
                Reason::TooLarge.because(message).into()
            }
            _ => status,
        };
        match self.requests.message().await.map_err(explain)?.map(|request| request.message) {
            None => Ok(None),
            Some(Some(Message::Done(done))) => Ok(Some(done)),
            Some(_) => {
                let message = "after its one `join`, a worker may only send `done`";
                Err(Reason::InvalidRequest.because(message).into())
            }
        }
    }

    /// Gives each outcome to `worker`, until the client closes its side. One that stands by has none.
    async fn take(&mut self, worker: Option<&Worker>) -> Result<(), Status> {
        while let Some(done) = self.next().await? {
            let Some(worker) = worker else { continue };
            let id = done.id;
            let (outcome, wrote) = parse::done(done);
            let mut wrote = worker.check_writes(wrote);
            if let Some(caller) = &self.caller {
                wrote = access::readable(caller, &self.registry, wrote).await?;
            }
            worker.done(id, &outcome, wrote);
        }
        Ok(())
    }
}

async fn run_worker(
    joined: Joined,
    mut outcomes: Outcomes,
    items: mpsc::Sender<pb::WorkResponse>,
    end: oneshot::Sender<End>,
) {
    let worker = match joined {
        Joined::Working(worker) => Ok(worker),
        Joined::StandingBy(standby) => tokio::select! {
            biased;
            closed = outcomes.take(None) => Err(closed),
            () = items.closed() => return,
            worker = standby.take_over() => worker.map_err(|error| Err(error.into())),
        },
    };
    let worker = match worker {
        Ok(worker) => worker,
        Err(closed) => return close(None, closed, end).await,
    };
    // Outcomes that have arrived count, even if the client has gone since.
    let closed = tokio::select! {
        biased;
        error = worker.ended() => {
            return worker.dismiss(error.reason, || drop(end.send(Err(error.into())))).await;
        }
        closed = outcomes.take(Some(&worker)) => closed,
        () = send_items(&worker, &items) => return,
    };
    close(Some(worker), closed, end).await;
}

/// Ends the stream. The worker has left before the client hears of that.
async fn close(worker: Option<Worker>, closed: Result<(), Status>, end: oneshot::Sender<End>) {
    if let Err(status) = closed {
        drop(worker);
        return drop(end.send(Err(status)));
    }
    let (heard, has_heard) = oneshot::channel();
    let (has_left, left) = oneshot::channel();
    end.send(Ok(Goodbye { heard, left })).ok();
    let is_clean = matches!(timeout(GOODBYE, has_heard).await, Ok(Ok(())));
    if let Some(worker) = worker.filter(|_| is_clean) {
        worker.stop();
    }
    has_left.send(()).ok();
}

/// Returns when the client has gone.
async fn send_items(worker: &Worker, items: &mpsc::Sender<pb::WorkResponse>) {
    let format = Format { partial: worker.is_partial(), ..Format::default() };
    let mut is_told = !worker.hears_of_leading();
    let mut is_warned = false;
    while let Ok(room) = items.reserve().await {
        let mut message = pb::WorkResponse::default();
        tokio::select! {
            biased;
            () = items.closed() => return,
            () = worker.leading(), if !is_told => (message.leading, is_told) = (true, true),
            ids = worker.overrun() => message.cancel = ids,
            error = worker.expression_error(), if !is_warned => {
                message.expression_error = error;
                is_warned = true;
            }
            first = worker.next(), if is_told => message.items = batch(worker, first, &format),
        }
        room.send(message);
    }
}

/// `first`, and as many of the items that are ready as fit in a message.
fn batch(worker: &Worker, first: Item, format: &Format) -> Vec<pb::Item> {
    let mut items = Vec::new();
    let mut bytes = 0;
    let mut next = Some(first);
    while let Some(item) = next.map(|item| encode(worker, item, format)) {
        bytes += item.encoded_len();
        items.push(item);
        next = if bytes < BATCH_BYTES { worker.try_next() } else { None };
    }
    items
}

fn encode(worker: &Worker, item: Item, format: &Format) -> pb::Item {
    let absent = |why: item::Absence| item::Primary::Absent(why.into());
    let primary = match item.object {
        Ok(object) => item::Primary::Object(format.object(&object)),
        Err(Absence::NotFound) => absent(item::Absence::NotFound),
        Err(Absence::NotSelected) => absent(item::Absence::NotSelected),
        Err(Absence::OutOfScope) => absent(item::Absence::OutOfScope),
    };
    let trigger = |trigger: &Trigger| {
        let cause = trigger.cause().to_owned();
        let Trigger::Change { source, object, .. } = trigger else {
            return pb::Trigger { cause, ..Default::default() };
        };
        let (source, resource) = worker.source(*source);
        let (namespace, name) = (object.namespace().to_owned(), object.name().to_owned());
        pb::Trigger { cause, source, resource, namespace, name }
    };
    pb::Item {
        id: item.id,
        namespace: item.key.namespace().to_owned(),
        name: item.key.name().to_owned(),
        primary: Some(primary),
        attempt: item.attempt,
        triggers: item.triggers.first.iter().map(trigger).collect(),
        more_triggers: item.triggers.more,
    }
}
