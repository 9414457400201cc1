//! Whatever Go's JSON decoder accepts as an object is held, and is then valid for any parser.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::Value as Tree;

use super::{laws, seeded};
use crate::repair::repair;

/// Pieces of a string's content, most of which are legal only to a lenient parser.
const PIECES: &[&[u8]] = &[
    b"a",
    b"\xc3\xa9",
    b"\xe4\xb8",
    b"\xff",
    br"\ud83e",
    br"\udd80",
    br"\ufffd",
    br"\\",
    b"ud800",
    br#"\"}:"#,
];
const KEYS: &[&str] =
    &["metadata", "metadata", "name", "name", r"n\u0061me", "Name", "labels", "kind", "items"];

fn string() -> impl Strategy<Value = Vec<u8>> {
    vec(select(PIECES), 0..3).prop_map(|pieces| [b"\"", &pieces.concat()[..], b"\""].concat())
}

/// An object whose keys often repeat, and whose metadata may be of any type.
fn object() -> impl Strategy<Value = Vec<u8>> {
    let object_of = |value: BoxedStrategy<Vec<u8>>| {
        let usual = select(KEYS).prop_map(|key| format!("\"{key}\"").into_bytes());
        let member = (prop_oneof![3 => usual, 1 => string()], value)
            .prop_map(|(key, value)| [key, value].join(&b" :"[..]));
        vec(member, 0..5).prop_map(|members| [b"{", &members.join(&b',')[..], b"}"].concat())
    };
    let leaf =
        prop_oneof![3 => string(), 1 => select(&["null", "7", "[]"][..]).prop_map(Vec::from)];
    object_of(leaf.prop_recursive(3, 30, 4, object_of).boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn any_object_is_held_and_reads_alike_to_every_parser(sent in object()) {
        laws::mending(&sent);
        laws::object(&String::from_utf8_lossy(&sent));
        let mended = repair(&sent, true);
        laws::object(&mended);
        laws::json(&mended);
        // A strict parser accepts it, and finds as many values at the top as a path does.
        let tree: Tree = serde_json::from_str(&mended).unwrap();
        let members = crate::json::Value::new(&mended).members().count();
        prop_assert_eq!(tree.as_object().unwrap().len(), members);
    }
}
