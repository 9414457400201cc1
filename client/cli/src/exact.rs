//! Carries JSON text into any serializer with no value changed.
//!
//! `serde_json::Value` stops at 128 levels, and may move a float by its last digit. Here each
//! level is split on its own and numbers are parsed by the standard library. Keys come out
//! sorted, as kubectl prints them, so equal values give equal text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Exact<'a>(#[serde(borrow)] pub &'a RawValue);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.0.get();
        match text.as_bytes().first() {
            Some(b'{') => parse::<BTreeMap<String, Exact>, S>(text)?.serialize(serializer),
            Some(b'[') => parse::<Vec<Exact>, S>(text)?.serialize(serializer),
            Some(b'"') => parse::<String, S>(text)?.serialize(serializer),
            Some(b't' | b'f') => serializer.serialize_bool(text == "true"),
            Some(b'n') => serializer.serialize_unit(),
            _ => match text.parse() {
                Ok(integer) => serializer.serialize_i128(integer),
                Err(_) => serializer.serialize_f64(text.parse().map_err(Error::custom)?),
            },
        }
    }
}

fn parse<'a, T: Deserialize<'a>, S: Serializer>(text: &'a str) -> Result<T, S::Error> {
    serde_json::from_str(text).map_err(Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_and_keys_are_sorted() {
        let text = r#"{"z": [9223372036854775807, -9007199254740993, 0.9999999999999999],
            "a": {"\u003c": null, "yes": true, "no": false, "s": "\ud83e\udd80"}}"#;
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Exact>(text).unwrap()).unwrap(),
            r#"{"a":{"<":null,"no":false,"s":"🦀","yes":true},"z":[9223372036854775807,-9007199254740993,0.9999999999999999]}"#
        );
    }
}
