//! Replies are cut into the same objects however they are chunked, and a part is never a list.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::json;

use super::{
    JSON, laws,
    paths::{document, write},
    seeded, soup,
};
use crate::frames::{Error, Events, MAX_FRAME_BYTES};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_list_yields_its_items_and_is_whole_only_at_its_end(
        items in vec(document(), 0..4),
        pretty: bool,
        chunk_len in 1..40_usize,
        cut: Index,
    ) {
        let items: Vec<_> = items.iter().map(|item| write(item, pretty)).collect();
        let array = format!(r#""items":[{}]"#, items.join(if pretty { ",\n " } else { "," }));
        let rest = r#""kind":"List","metadata":{"resourceVersion":"7","a":[{"]":"\""}]},"notes":[{},1]"#;
        for reply in [format!("{{{rest},{array}}}"), format!("{{{array},{rest}}}")] {
            let reply = reply.as_bytes();
            prop_assert_eq!(laws::list(reply, chunk_len), Some((items.clone(), "7".into())));
            prop_assert_eq!(laws::list(&reply[..cut.index(reply.len())], chunk_len), None);
        }
    }

    #[test]
    fn a_watch_yields_its_lines(specs in vec(document(), 0..4), chunk_len in 1..40_usize) {
        let line = |spec| {
            let object = json!({"metadata": {"name": "é", "resourceVersion": "7"}, "spec": spec});
            format!("{}\n", json!({"type": "ADDED", "object": object}))
        };
        laws::watch(specs.iter().map(line).collect::<String>().as_bytes(), chunk_len);
    }

    #[test]
    fn a_broken_reply_is_read_without_a_panic(
        lines in vec(soup(JSON, 12), 0..4),
        tail in vec(any::<u8>(), 0..4),
        chunk_len in 1..9_usize,
    ) {
        let reply = [br#"{"items":["#, lines.join("\n").as_bytes(), &tail, b"\n"].concat();
        laws::watch(&reply, chunk_len);
        laws::list(&reply, chunk_len);
    }
}

#[test]
fn only_a_list_is_taken_for_one() {
    for (reply, version) in [
        (r#"{"kind":"Status","metadata":{"resourceVersion":"7"},"items":[]}"#, Some("7")),
        (r#"{"kind":"PodMetricsList","metadata":{"continue":null},"items":null}"#, Some("")),
        (r#"{"kind":"WidgetList"}"#, Some("")),
        (r#"{"kind":"Status","metadata":{"resourceVersion":"7"}}"#, None),
        (r#"{"kind":"List","items":[1]}"#, None),
        (r#"{"items":[]}"#, None),
        ("{}", None),
    ] {
        assert_eq!(
            laws::list(reply.as_bytes(), 3).map(|list| list.1).as_deref(),
            version,
            "{reply}"
        );
    }
}

#[test]
fn an_object_that_is_too_long_is_named() {
    let object = r#"{"metadata":{"namespace":"ns","name":"big"},"data":""#;
    let filler = vec![b'x'; MAX_FRAME_BYTES];
    let mut events = Events::default();
    for chunk in [br#"{"type":"ADDED","object":"#, object.as_bytes(), &filler] {
        events.push(chunk).unwrap();
        assert!(events.pop().is_none());
    }
    let Err(Error::Unreadable(why)) = events.push(b"x") else { panic!("it was accepted") };
    assert_eq!(why, r#"the object "ns/big" is longer than 64 MiB"#);
}

/// Scanning or moving the unfinished frame again for each chunk would not end.
#[test]
fn a_long_frame_in_tiny_chunks_is_read_to_the_end() {
    let item = format!(r#"{{"a":"{}"}}"#, "x".repeat(1 << 20));
    let reply =
        format!(r#"{{"kind":"List","metadata":{{"resourceVersion":"7"}},"items":[{item}]}}"#);
    assert!(laws::list(reply.as_bytes(), 4) == Some((vec![item], "7".into())));
    laws::watch(format!("{reply}\n").as_bytes(), 4);
}
