//! JSON as a protobuf `Struct`.

#[cfg(test)]
mod fuzz;

use informerd_syntax::json::{Member, Value};
use prost::length_delimiter_len;
use prost_types::{ListValue, Struct, value::Kind};

/// Protobuf parsers stop at 100 nested messages, and a level of a Struct takes three.
const MAX_DEPTH: usize = 30;

/// Returns `None` if the object nests too deeply, or would take over `most` bytes on the wire. That
/// is found out first, since the tree can take 70 times the memory of its JSON.
pub fn to_struct(json: &str, most: usize) -> Option<Struct> {
    let object = Value::new(json);
    struct_len(object, MAX_DEPTH).filter(|len| *len <= most)?;
    build_struct(object)
}

/// The size of a field that holds `len` bytes: its tag, its length and those bytes.
pub fn field_len(len: usize) -> usize {
    1 + length_delimiter_len(len) + len
}

fn struct_len(object: Value<'_>, depth: usize) -> Option<usize> {
    let entry = |Member { key, value }| {
        Some(field_len(field_len(key.scalar()?.len()) + field_len(value_len(value, depth)?)))
    };
    object.members().map(entry).sum()
}

fn value_len(value: Value<'_>, depth: usize) -> Option<usize> {
    Some(if value.is_object() {
        field_len(struct_len(value, depth.checked_sub(1)?)?)
    } else if value.is_array() {
        let depth = depth.checked_sub(1)?;
        let items = value.items().map(|item| value_len(item, depth).map(field_len));
        field_len(items.sum::<Option<_>>()?)
    } else if value.is_string() {
        field_len(value.scalar()?.len())
    } else if matches!(value.text(), "null" | "true" | "false") {
        2
    } else {
        1 + size_of::<f64>()
    })
}

fn build_struct(object: Value<'_>) -> Option<Struct> {
    let field = |Member { key, value }| Some((key.scalar()?.into_owned(), build_value(value)?));
    Some(Struct { fields: object.members().map(field).collect::<Option<_>>()? })
}

fn build_value(value: Value<'_>) -> Option<prost_types::Value> {
    let kind = if value.is_object() {
        Kind::StructValue(build_struct(value)?)
    } else if value.is_array() {
        Kind::ListValue(ListValue {
            values: value.items().map(build_value).collect::<Option<_>>()?,
        })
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

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn an_object_is_built_only_if_its_encoding_fits() {
        let long = "é".repeat(100);
        let json = format!(r#"{{"a":[1,0,null,false,"",{{}},[]],"b\n":{{"c":"{long}\u0041"}}}}"#);
        let len = to_struct(&json, usize::MAX).unwrap().encoded_len();
        assert!(to_struct(&json, len).is_some());
        assert!(to_struct(&json, len - 1).is_none());
    }
}
