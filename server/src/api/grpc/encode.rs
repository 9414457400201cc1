//! Objects, events and states as proto messages.

use std::time::SystemTime;

use informerd_proto::v1::{self as pb, event, state::Reason};
use informerd_syntax::{json, json::Value};
use prost::Message;
use prost_types::{ListValue, Struct, value::Kind};

use crate::{
    model::{FaultReason, Freshness, block_in_place_if_large},
    read::{DecodedObject, Event, Projection},
    store::DeleteReason,
};

/// Past this an object is made as small as it can be. Two such fit a default client's 4 MiB.
const LARGE_BYTES: usize = 3 << 19;
/// Protobuf parsers stop at 100 nested messages, and a level of a Struct takes three.
const MAX_STRUCT_DEPTH: usize = 30;

/// How one request wants its objects.
#[derive(Clone, Default)]
pub struct Format {
    pub projection: Projection,
    pub as_struct: bool,
    /// The cache itself leaves out fields.
    pub partial: bool,
}

impl Format {
    pub fn object(&self, object: &DecodedObject) -> pb::Object {
        let (json, value) = block_in_place_if_large(self.projection.weight(object), || {
            let json = self.projection.json(object);
            let value = self.as_struct.then(|| to_struct(Value::new(&json), MAX_STRUCT_DEPTH));
            match value.flatten().filter(|value| value.encoded_len() <= LARGE_BYTES) {
                Some(value) => (String::new(), Some(value)),
                None if json.len() > LARGE_BYTES => (json::unescape_needless(&json), None),
                None => (json, None),
            }
        });
        pb::Object {
            namespace: object.key().namespace().to_owned(),
            name: object.key().name().to_owned(),
            uid: object.uid().to_owned(),
            resource_version: object.version().to_owned(),
            json,
            value,
            partial: self.partial || !matches!(self.projection, Projection::Whole),
        }
    }

    pub fn event(&self, event: &Event, with_old: bool) -> pb::Event {
        use event::{DeleteReason as Why, Type};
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
        pb::Event {
            r#type: kind.into(),
            object: object.map(|object| self.object(object)),
            old_object: old.filter(|_| with_old).map(|old| self.object(old)),
            delete_reason: why.into(),
        }
    }
}

/// `None` if it nests deeper than `depth`.
fn to_struct(object: Value<'_>, depth: usize) -> Option<Struct> {
    let field =
        |json::Member { key, value }| Some((key.scalar()?.into_owned(), to_value(value, depth)?));
    Some(Struct { fields: object.members().map(field).collect::<Option<_>>()? })
}

fn to_value(value: Value<'_>, depth: usize) -> Option<prost_types::Value> {
    let kind = if value.is_object() {
        Kind::StructValue(to_struct(value, depth.checked_sub(1)?)?)
    } else if value.is_array() {
        let depth = depth.checked_sub(1)?;
        let values = value.items().map(|item| to_value(item, depth)).collect::<Option<_>>()?;
        Kind::ListValue(ListValue { values })
    } else if value.is_string() {
        Kind::StringValue(value.scalar()?.into_owned())
    } else {
        match value.text() {
            "null" => Kind::NullValue(0),
            "true" => Kind::BoolValue(true),
            "false" => Kind::BoolValue(false),
            number => Kind::NumberValue(number.parse().ok()?),
        }
    };
    Some(kind.into())
}

pub fn state(state: &Freshness) -> pb::State {
    let reason = match state.fault.as_ref().map(|fault| fault.reason) {
        None => Reason::Unspecified,
        Some(FaultReason::Syncing) => Reason::Syncing,
        Some(FaultReason::Throttled) => Reason::Throttled,
        Some(FaultReason::Upstream) => Reason::UpstreamError,
        Some(FaultReason::Unreachable) => Reason::Unreachable,
        Some(FaultReason::Unauthorized) => Reason::Unauthorized,
        Some(FaultReason::NotServed | FaultReason::Gone) => Reason::NotServed,
        Some(FaultReason::Forbidden) => Reason::Forbidden,
    };
    let silence = state.lost_at.map(|at| at.elapsed()).unwrap_or_default();
    let ever_heard = state.version.is_some() || state.fault.is_none() || state.lost_at.is_some();
    pb::State {
        resource_version: state.version.as_ref().map(ToString::to_string).unwrap_or_default(),
        stale: state.fault.is_some(),
        last_contact: ever_heard.then(|| (SystemTime::now() - silence).into()),
        reason: reason.into(),
        message: state.fault.as_ref().map(|t| t.message.to_string()).unwrap_or_default(),
        missing_namespaces: state.missing.clone(),
    }
}
