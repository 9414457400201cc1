//! The messages of a watch.
//!
//! A message is put together from objects that are already encoded, since watchers with the same
//! format share that work. A large object is not even copied: each watcher's message refers to it.

use std::mem::take;

use bytes::Bytes;
use informerd_proto::v1::{
    self as pb,
    event::{DeleteReason as Why, Type},
};
use prost::{Message, encode_length_delimiter};

use super::{
    encode::{self, Format},
    stream::{Frames, prefix},
    structs::field_len,
};
use crate::{
    model::Error,
    net::Source,
    read::{Batch, DecodedObject, Event, Fingerprint, Subscription},
    store::DeleteReason,
};

// The numbers of `WatchResponse.events`, `Event.object` and `Event.old_object`.
const EVENTS: u8 = 1;
const OBJECT: u8 = 2;
const OLD_OBJECT: u8 = 3;
/// An encoded object of up to this size is copied into the message.
const LONGEST_COPY: usize = 48 << 10;

pub struct Events {
    pub subscription: Subscription,
    pub format: Format,
}

impl Source for Events {
    type Message = Frames;

    async fn next(&mut self) -> Result<Option<Frames>, Error> {
        let batch = self.subscription.next().await?;
        self.format.partial = self.subscription.watch().is_partial();
        let with_old = self.subscription.watch().options().with_old;
        Ok(Some(message(&batch, &self.format, with_old)))
    }

    fn release(&mut self) {
        self.subscription.watch().release();
    }
}

/// An `Event` without its objects, and those with their field numbers.
struct EncodedEvent {
    rest: pb::Event,
    objects: Vec<(u8, EncodedObject)>,
}

/// An encoded `Object`. While it is being sent, other watchers can find it through `_source`.
struct EncodedObject {
    bytes: Bytes,
    _source: DecodedObject,
}

impl AsRef<[u8]> for EncodedObject {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl EncodedEvent {
    fn new(event: &Event, format: &Format, with_old: bool) -> Self {
        let (kind, object, old, why) = match event {
            Event::Added(new) => (Type::Added, Some(new), None, Why::Unspecified),
            Event::Modified { old, new } => {
                (Type::Modified, Some(new), Some(old), Why::Unspecified)
            }
            Event::Deleted { old, last, reason } => {
                let (old, why) = match reason {
                    DeleteReason::Observed => (None, Why::Observed),
                    DeleteReason::Inferred => (None, Why::Inferred),
                    DeleteReason::LeftSelector => (Some(old), Why::LeftSelector),
                    DeleteReason::LeftScope => (None, Why::LeftScope),
                };
                (Type::Deleted, Some(last), old, why)
            }
            Event::Resync(object) => (Type::Resync, Some(object), None, Why::Unspecified),
            Event::Synced => (Type::Synced, None, None, Why::Unspecified),
            Event::Reset => (Type::Reset, None, None, Why::Unspecified),
        };
        let Format { projection, as_struct, partial } = format;
        let fingerprint = Fingerprint::of((projection.fingerprint(), as_struct, partial));
        let encode = |(number, object): (u8, Option<&DecodedObject>)| {
            let object = object?;
            let bytes =
                object.shared(fingerprint, || Bytes::from(format.object(object).encode_to_vec()));
            Some((number, EncodedObject { bytes, _source: object.clone() }))
        };
        let objects = [(OBJECT, object), (OLD_OBJECT, old.filter(|_| with_old))];
        Self {
            rest: pb::Event {
                r#type: kind.into(),
                delete_reason: why.into(),
                ..Default::default()
            },
            objects: objects.into_iter().filter_map(encode).collect(),
        }
    }

    fn len(&self) -> usize {
        let objects = self.objects.iter().map(|(_, object)| field_len(object.bytes.len()));
        self.rest.encoded_len() + objects.sum::<usize>()
    }
}

/// Encodes a `WatchResponse`.
fn message(batch: &Batch, format: &Format, with_old: bool) -> Frames {
    let events: Vec<_> =
        batch.events.iter().map(|event| EncodedEvent::new(event, format, with_old)).collect();
    let rest = pb::WatchResponse {
        events: Vec::new(),
        resume_token: batch.token.map(|token| token.to_string()).unwrap_or_default(),
        state: Some(encode::state(&batch.state)),
    };
    let len = rest.encoded_len() + events.iter().map(|event| field_len(event.len())).sum::<usize>();
    let sizes = events.iter().flat_map(|event| &event.objects).map(|(_, o)| o.bytes.len());
    let shared: usize = sizes.filter(|size| *size > LONGEST_COPY).sum();

    let mut frames = Vec::new();
    let mut bytes = prefix(len, len - shared);
    for event in events {
        begin_field(EVENTS, event.len(), &mut bytes);
        append(&event.rest, &mut bytes);
        for (number, object) in event.objects {
            begin_field(number, object.bytes.len(), &mut bytes);
            if object.bytes.len() > LONGEST_COPY {
                frames.extend([take(&mut bytes).into(), Bytes::from_owner(object)]);
            } else {
                bytes.extend_from_slice(&object.bytes);
            }
        }
    }
    append(&rest, &mut bytes);
    frames.push(bytes.into());
    Frames(frames)
}

/// Writes the tag and the length of a field that holds a message.
fn begin_field(number: u8, len: usize, bytes: &mut Vec<u8>) {
    const LENGTH_DELIMITED: u8 = 2;
    bytes.push(number << 3 | LENGTH_DELIMITED);
    encode_length_delimiter(len, bytes).expect("a Vec grows as needed");
}

fn append(message: &impl Message, bytes: &mut Vec<u8>) {
    message.encode(bytes).expect("a Vec grows as needed");
}

#[cfg(test)]
mod tests {
    use informerd_syntax::meta::ParsedMeta;

    use super::*;
    use crate::{
        model::Freshness,
        store::{LogBudget, Store, Transform},
    };

    #[test]
    fn a_message_decodes_and_watchers_share_one_copy_of_a_large_object() {
        let store = Store::new(Transform::default(), LogBudget::new(0));
        let writer = store.writer("");
        for (name, bytes) in [("large", 100_000), ("small", 10)] {
            let data = "x".repeat(bytes);
            let text = format!(r#"{{"metadata":{{"name":"{name}"}},"data":"{data}"}}"#);
            writer.apply(&ParsedMeta::parse(&text).unwrap(), false);
        }
        let object = |at| DecodedObject::new(store.read().objects("").nth(at).unwrap().clone());
        let format = Format::default();
        let encode = || {
            let events = vec![Event::Modified { old: object(1), new: object(0) }, Event::Synced];
            message(&Batch { events, token: None, state: Freshness::default() }, &format, true).0
        };
        let (first, second) = (encode(), encode());
        assert_eq!(first[1].as_ptr(), second[1].as_ptr());

        let bytes = first.concat();
        let (head, body) = bytes.split_at(5);
        assert_eq!(head, prefix(body.len(), 0));
        let modified = pb::Event {
            r#type: Type::Modified.into(),
            object: Some(format.object(&object(0))),
            old_object: Some(format.object(&object(1))),
            ..Default::default()
        };
        let synced = pb::Event { r#type: Type::Synced.into(), ..Default::default() };
        assert_eq!(pb::WatchResponse::decode(body).unwrap().events, [modified, synced]);
    }
}
