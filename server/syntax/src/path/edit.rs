//! Copies an object with only some paths, or without them. Values keep their exact text.

use super::{Path, Step, position};
use crate::json::Value;

/// `json` with only `paths`. Each path selects in the result what it did in the original:
/// a test keeps the field that it reads, and a list that is indexed keeps its positions.
pub fn keep<'p>(json: &str, paths: impl IntoIterator<Item = &'p Path>) -> String {
    edit(json, paths, Mode::Keep)
}

/// `json` without `paths`.
pub fn remove(json: &str, paths: &[Path]) -> String {
    edit(json, paths, Mode::Remove)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Keep,
    Remove,
}

fn edit<'p>(json: &str, paths: impl IntoIterator<Item = &'p Path>, mode: Mode) -> String {
    let paths: Vec<&[Step]> = paths.into_iter().map(|path| &*path.0).collect();
    let mut out = String::new();
    if !copy(Value::new(json), &paths, mode, &mut out) {
        out = "{}".to_owned();
    }
    out
}

/// Appends what remains of `value`, given the rest of each path that leads into it, and
/// says whether anything does. On `false` the caller discards what was appended.
fn copy(value: Value<'_>, paths: &[&[Step]], mode: Mode, out: &mut String) -> bool {
    let selected = paths.iter().any(|path| path.is_empty());
    if selected || paths.is_empty() || !(value.is_object() || value.is_array()) {
        let remains = selected == (mode == Mode::Keep);
        if remains {
            out.push_str(value.text());
        }
        return remains;
    }
    let (open, close) = if value.is_object() { ('{', '}') } else { ('[', ']') };
    out.push(open);
    let empty = out.len();
    if value.is_object() {
        copy_members(value, paths, mode, out);
    } else {
        copy_items(value, paths, mode, out);
    }
    let filled = out.len() > empty;
    if filled {
        out.pop();
    }
    out.push(close);
    filled || mode == Mode::Remove
}

fn copy_members(object: Value<'_>, paths: &[&[Step]], mode: Mode, out: &mut String) {
    for member in object.members() {
        let key = member.key.scalar().unwrap_or_default();
        let inner: Vec<_> = (paths.iter().filter_map(|path| path.split_first()))
            .filter(|(step, _)| matches!(step, Step::Key(k) if *k == key) || **step == Step::Each)
            .map(|(_, rest)| rest)
            .collect();
        let start = out.len();
        out.extend([member.key.text(), ":"]);
        if copy(member.value, &inner, mode, out) {
            out.push(',');
        } else {
            out.truncate(start);
        }
    }
}

fn copy_items(array: Value<'_>, paths: &[&[Step]], mode: Mode, out: &mut String) {
    let steps: Vec<_> = (paths.iter().filter_map(|path| path.split_first()))
        .map(|(step, rest)| match step {
            Step::Index(index) => (step, rest, position(*index, array)),
            _ => (step, rest, None),
        })
        .collect();
    let positional = mode == Mode::Keep
        && steps.iter().any(|(step, ..)| matches!(step, Step::Index(_) | Step::Each));
    for (at, item) in array.items().enumerate() {
        let mut inner = Vec::new();
        for (step, rest, wanted) in &steps {
            match step {
                Step::Where(test) if test.holds(item) => {
                    inner.push(*rest);
                    inner.extend((mode == Mode::Keep).then_some(&*test.field));
                }
                Step::Each => inner.push(*rest),
                _ if *wanted == Some(at) => inner.push(*rest),
                _ => {}
            }
        }
        let start = out.len();
        if copy(item, &inner, mode, out) {
            out.push(',');
        } else {
            out.truncate(start);
            if positional {
                out.push_str(if item.is_object() { "{}," } else { "null," });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::tests::{POD, path};

    #[test]
    fn kept_paths_still_select_their_values() {
        for (text, expected) in [
            (".spec.n", r#"{"spec":{"n":3}}"#),
            (".spec.cs[1].name", r#"{"spec":{"cs":[{},{"name":"b"},{}]}}"#),
            (".spec.cs[*].image", r#"{"spec":{"cs":[{"image":"i"},{},{"image":"k"}]}}"#),
            (".spec.cs[?(@.name=='c')].image", r#"{"spec":{"cs":[{"name":"c","image":"k"}]}}"#),
            (".spec.absent", "{}"),
        ] {
            assert_eq!(keep(POD, [&path(text)]), expected);
        }
    }

    #[test]
    fn removal_leaves_the_rest_and_emptied_parents() {
        let paths = [".metadata.labels", ".spec.cs[?(@.image)]", ".spec.n.deeper"].map(path);
        assert_eq!(remove(POD, &paths), r#"{"metadata":{},"spec":{"n":3,"cs":[{"name":"b"}]}}"#);
    }
}
