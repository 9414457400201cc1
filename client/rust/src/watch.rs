//! One Watch stream, message for message.

mod reconnecting;

use std::sync::Arc;

use informerd_proto::v1;
use tonic::Streaming;

pub use self::reconnecting::ReconnectingWatch;
pub(crate) use self::reconnecting::Step;
use crate::{
    DeleteReason, Error, EventType, Object, State,
    confirm::{ExpressionWarning, Required},
    rotation::RotationTask,
};

/// An open watch. Dropping it ends the stream.
#[derive(Debug)]
pub struct Watch {
    pub(crate) stream: Streaming<v1::WatchResponse>,
    pub(crate) address: String,
    /// What the next message must confirm. The first one settles it.
    pub(crate) required: Option<Required>,
    pub(crate) warning: ExpressionWarning,
    pub(crate) _rotation: Option<Arc<RotationTask>>,
}

/// One message of a watch. A quiet watch gets an empty one every 10 s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The events, in order. Those of a type that this library does not know are left out.
    pub events: Vec<Event>,
    /// Covers every event up to the end of this batch. Empty during a snapshot.
    pub resume_token: String,
    /// How current the watch is.
    pub state: State,
}

/// One step of a watch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventType,
    /// `None` for SYNCED and RESET.
    pub object: Option<Object>,
    /// The previous version, with [`WatchOptions::with_old`](crate::WatchOptions::with_old).
    pub old_object: Option<Object>,
    /// Unspecified unless `kind` is DELETED.
    pub delete_reason: DeleteReason,
}

impl Watch {
    /// The next batch. A watch has no natural end, so it ends with an error. Cancel safe.
    pub async fn next(&mut self) -> Result<Batch, Error> {
        let message = self.stream.message().await;
        let message = message
            .map_err(|status| Error::from_status(&status, &self.address))?
            .ok_or_else(|| Error::unreachable(&self.address, "the stream ended"))?;
        let state = message.state.unwrap_or_default();
        if let Some(required) = self.required {
            required.check(&state, &self.address)?;
        }
        self.required = None;
        self.warning.observe(&state);
        let events = message.events.into_iter().map(|event| Event {
            kind: event.r#type(),
            delete_reason: event.delete_reason(),
            object: event.object.map(Object::new),
            old_object: event.old_object.map(Object::new),
        });
        Ok(Batch {
            events: events.filter(|event| event.kind != EventType::Unspecified).collect(),
            resume_token: message.resume_token,
            state,
        })
    }
}
