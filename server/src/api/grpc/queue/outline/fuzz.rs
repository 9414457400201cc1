//! The outline against the decoder that it protects, on messages that are whole or damaged.

use bytes::Bytes;
use futures::{FutureExt, stream};
use http_body_util::{BodyExt, StreamBody};
use informerd_proto::v1::{self as pb, work_request};
use proptest::{collection::vec, prelude::*, sample::Index};

use super::*;
use crate::{api::grpc::stream::prefix, model::fuzzing::seeded};

/// A message near the limits. Protobuf merges messages that follow each other, so it has pieces.
fn message() -> impl Strategy<Value = Vec<u8>> {
    let join = (0..MAX_SOURCES, 0..4_usize).prop_map(|(owns, watches)| {
        work_request::Message::Join(pb::Join {
            queue: "a".into(),
            owns: vec![pb::Source::default(); owns],
            watches: vec![pb::Mapping::default(); watches],
            ..Default::default()
        })
    });
    let done =
        prop_oneof![9 => 0..3_usize, 1 => MAX_WRITES - 1..MAX_WRITES + 2].prop_map(|writes| {
            let wrote = vec![pb::Write::default(); writes];
            work_request::Message::Done(pb::Done { id: 1, wrote, ..Default::default() })
        });
    let pieces = vec(prop_oneof![join, done], 0..3);
    (pieces, vec(any::<(Index, u8)>(), 0..2)).prop_map(|(pieces, damage)| {
        let encode = |piece| pb::WorkRequest { message: Some(piece) }.encode_to_vec();
        let mut bytes: Vec<_> = pieces.into_iter().flat_map(encode).collect();
        for (at, byte) in damage {
            if let Some(last) = bytes.len().checked_sub(1) {
                bytes[at.index(last + 1)] = byte;
            }
        }
        bytes
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_message_that_passes_decodes_to_too_many_parts(bytes in message()) {
        // What was decoded before an error has taken memory too.
        let mut decoded = pb::WorkRequest::default();
        let is_canonical = decoded.merge(&bytes[..]).is_ok() && decoded.encode_to_vec() == bytes;
        let fits = match decoded.message {
            Some(work_request::Message::Join(join)) => {
                join.owns.len() + join.watches.len() < MAX_SOURCES
            }
            Some(work_request::Message::Done(done)) => done.wrote.len() <= MAX_WRITES,
            None => true,
        };
        if is_canonical || !fits {
            prop_assert_eq!(check(&bytes).is_ok(), fits);
        }
    }

    #[test]
    fn however_a_body_is_chunked_it_passes_unchanged_unless_a_message_is_refused(
        messages in vec(message(), 0..3),
        unfinished in vec(any::<u8>(), 0..PREFIX_BYTES),
        chunk_len in 1..100_usize,
    ) {
        let framed = messages.iter().flat_map(|it| [prefix(it.len(), 0), it.clone()]);
        let sent: Vec<_> = framed.flatten().chain(unfinished).collect();
        let frame = |chunk| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(chunk)));
        let body = StreamBody::new(stream::iter(Vec::from_iter(sent.chunks(chunk_len).map(frame))));
        let checked = check_outlines(Request::post(WORK).body(body).unwrap());
        let passed = checked.into_body().collect().now_or_never().unwrap();
        let expected = messages.iter().all(|it| check(it).is_ok()).then_some(sent);
        prop_assert_eq!(passed.ok().map(|body| body.to_bytes().to_vec()), expected);
    }
}
