//! The size that is worked out from an object's JSON, against that of its encoded `Struct`.

use proptest::prelude::*;
use prost::Message;

use super::to_struct;
use crate::model::fuzzing::{damaged, seeded};

const OBJECTS: &[&str] = &[r#"{"a":[1,null,false,"b",{"c":0},[2]],"d":{"e":"f","g":true}}"#];
const PIECES: &[&str] =
    &["", "a", "-0", "1e999", "1.5", "{}", "[]", "\"\"", "null", "\\n", "\\u00e9", "é", " "];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_struct_is_never_larger_than_was_allowed(json in damaged(OBJECTS, PIECES)) {
        let built = to_struct(&json, usize::MAX);
        if let Ok(serde_json::Value::Object(members)) = serde_json::from_str(&json) {
            let built = built.unwrap();
            prop_assert!(built.fields.keys().all(|key| members.contains_key(key)));
            prop_assert_eq!(built.fields.len(), members.len());
            if let Some(too_few) = built.encoded_len().checked_sub(1) {
                prop_assert!(to_struct(&json, too_few).is_none());
            }
        }
    }
}
