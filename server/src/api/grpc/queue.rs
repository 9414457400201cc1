//! The service `informerd.v1.Queue`.
//!
//! A task beside each stream owns its worker. It goes on reading `done`, and notices the worker's
//! end, even while the client takes no reply.

mod parse;

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use informerd_proto::v1::{self as pb, item, queue_server::Queue, work_request::Message};
use prost::Message as _;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tonic::{Code, Request, Response, Status, Streaming};

use super::{encode::Format, request, size::MAX_REQUEST_BYTES};
use crate::{
    auth::Caller,
    model::{Error, Reason},
    queue::{Absence, Failure, Item, Queues, Report, Worker, access},
    registry::Registry,
};

/// A message takes no further item past this.
const BATCH_BYTES: usize = 64 << 10;
const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker that has closed its side gets to take the end of the stream.
const GOODBYE: Duration = Duration::from_secs(1);

/// How a stream ends: with an error, or cleanly, which the reply then confirms.
type End = Result<oneshot::Sender<()>, Status>;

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
        let concurrency = parse::concurrency(join.concurrency)?;
        let attempt = || async {
            let mut definition = parse::definition(&self.registry, &join, deadline).await?;
            if let Some(caller) = &caller {
                access::admit(caller, &self.registry, &mut definition).await?;
            }
            self.queues.join(id.clone(), definition, concurrency, deadline).await
        };
        let spellings = parse::resources(&join)?;
        let worker =
            self.registry.discovery.retry_if_outdated(&spellings, deadline, attempt).await?;

        let ((items, to_send), (end, ended)) = (mpsc::channel(1), oneshot::channel());
        tokio::spawn(run_worker(
            worker,
            Outcomes { requests, caller, registry: self.registry.clone() },
            items,
            end,
        ));
        Ok(Response::new(reply(to_send, ended)))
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
    items: mpsc::Receiver<pb::WorkResponse>,
    end: oneshot::Receiver<End>,
) -> BoxStream<'static, Result<pb::WorkResponse, Status>> {
    let rest = stream::unfold(Some((items, end)), |open| async {
        let (mut items, mut end) = open?;
        tokio::select! {
            biased;
            end = &mut end => match end.unwrap_or_else(|_| Err(Error::shutting_down().into())) {
                Ok(confirm) => confirm.send(()).ok().and(None),
                Err(status) => Some((Err(status), None)),
            },
            Some(message) = items.recv() => Some((Ok(message), Some((items, end)))),
        }
    });
    stream::iter([Ok(pb::WorkResponse::default())]).chain(rest).boxed()
}

/// What a worker sends after its join, and who it is.
struct Outcomes {
    requests: Streaming<pb::WorkRequest>,
    caller: Option<Caller>,
    registry: Arc<Registry>,
}

async fn run_worker(
    worker: Worker,
    outcomes: Outcomes,
    items: mpsc::Sender<pb::WorkResponse>,
    end: oneshot::Sender<End>,
) {
    // Outcomes that have arrived count, even if the client has gone since.
    let result = tokio::select! {
        biased;
        error = worker.ended() => Err(error.into()),
        result = take_outcomes(&worker, outcomes) => result,
        () = send_items(&worker, &items) => return,
    };
    match result {
        // A cancelled call also reads as a clean close, but then the reply is polled no more.
        Ok(()) => {
            let (confirm, confirmed) = oneshot::channel();
            let goodbye = async {
                end.send(Ok(confirm)).ok();
                matches!(timeout(GOODBYE, confirmed).await, Ok(Ok(())))
            };
            worker.leave(goodbye).await;
        }
        Err(status) => {
            drop(worker);
            end.send(Err(status)).ok();
        }
    }
}

/// Returns when the client has closed its side.
async fn take_outcomes(
    worker: &Worker,
    Outcomes { mut requests, caller, registry }: Outcomes,
) -> Result<(), Status> {
    let explain = |status: Status| match status.code() {
        Code::OutOfRange => {
            let message = format!("a `done` may have at most {MAX_REQUEST_BYTES} bytes");
            Reason::TooLarge.because(message).into()
        }
        _ => status,
    };
    while let Some(request) = requests.message().await.map_err(explain)? {
        let Some(Message::Done(done)) = request.message else {
            let message = "after its one `join`, a worker may only send `done`";
            return Err(Reason::InvalidRequest.because(message).into());
        };
        let id = done.id;
        let (outcome, mut wrote) = parse::done(done)?;
        if let Some(caller) = &caller {
            wrote = access::readable(caller, &registry, wrote).await?;
        }
        worker.done(id, &outcome, wrote);
    }
    Ok(())
}

/// Returns when the client has gone.
async fn send_items(worker: &Worker, items: &mpsc::Sender<pb::WorkResponse>) {
    let format = Format { partial: worker.is_partial(), ..Format::default() };
    while let Ok(room) = items.reserve().await {
        let mut next = tokio::select! {
            item = worker.next() => Some(item),
            () = items.closed() => return,
        };
        let (mut message, mut bytes) = (pb::WorkResponse::default(), 0);
        while let Some(item) = next.map(|item| encode(item, &format)) {
            bytes += item.encoded_len();
            message.items.push(item);
            next = if bytes < BATCH_BYTES { worker.try_next() } else { None };
        }
        room.send(message);
    }
}

fn encode(Item { id, key, attempt, object }: Item, format: &Format) -> pb::Item {
    let absent = |why: item::Absence| item::Primary::Absent(why.into());
    let primary = match object {
        Ok(object) => item::Primary::Object(format.object(&object)),
        Err(Absence::NotFound) => absent(item::Absence::NotFound),
        Err(Absence::NotSelected) => absent(item::Absence::NotSelected),
        Err(Absence::OutOfScope) => absent(item::Absence::OutOfScope),
    };
    let (namespace, name) = (key.namespace().to_owned(), key.name().to_owned());
    pb::Item { id, namespace, name, primary: Some(primary), attempt, ..Default::default() }
}

/// The queues that are the caller's own, and that it could still join, as `Status` shows them.
pub async fn status(
    queues: &Queues,
    caller: Option<&Caller>,
) -> Result<Vec<pb::QueueStatus>, Error> {
    let error = |Failure { key, error, in_a_row }| pb::KeyError {
        namespace: key.namespace().to_owned(),
        name: key.name().to_owned(),
        error,
        failures: in_a_row,
        ..Default::default()
    };
    let status = |Report { id, summary, synced, standby, .. }| pb::QueueStatus {
        name: id.name,
        workers: summary.workers as u32,
        depth: summary.depth as u64,
        in_flight: summary.in_flight as u64,
        delayed: summary.delayed as u64,
        awaiting_writes: summary.awaiting_writes as u64,
        retries: summary.totals.retries,
        last_errors: summary.last_errors.into_iter().map(error).collect(),
        synced,
        standby,
        ..Default::default()
    };
    let mut shown = Vec::new();
    for report in queues.reports() {
        if let Some(caller) = caller
            && !(report.id.identity == caller.username()
                && caller.may_all(&report.permissions).await?)
        {
            continue;
        }
        shown.push(status(report));
    }
    Ok(shown)
}
