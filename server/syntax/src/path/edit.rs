//! Copies an object with only some paths, or without them. Values keep their exact text.

use super::{
    Path,
    step::{MAX_DESCENT, Step},
};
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

/// The part of a path that is still to be followed.
#[derive(Clone, Copy)]
struct Rest<'p> {
    steps: &'p [Step],
    /// If the first step is `..`, how many levels it has gone down.
    descended: usize,
}

impl<'p> Rest<'p> {
    fn new(steps: &'p [Step]) -> Self {
        Self { steps, descended: 0 }
    }

    /// The step that chooses among a value's children, and what follows it.
    fn next(self) -> Option<(&'p Step, Self)> {
        let steps = self.steps.strip_prefix(&[Step::Descend]).unwrap_or(self.steps);
        steps.split_first().map(|(step, rest)| (step, Self::new(rest)))
    }

    /// A `..` goes on into every child, whatever the next step chooses.
    fn descent(self) -> Option<Self> {
        let goes_on = matches!(self.steps, [Step::Descend, ..]) && self.descended < MAX_DESCENT;
        goes_on.then_some(Self { descended: self.descended + 1, ..self })
    }
}

fn edit<'p>(json: &str, paths: impl IntoIterator<Item = &'p Path>, mode: Mode) -> String {
    let paths: Vec<_> = paths.into_iter().map(|path| Rest::new(&path.0)).collect();
    let mut out = String::new();
    if !copy(Value::new(json), &paths, mode, &mut out) {
        out = "{}".to_owned();
    }
    out
}

/// Appends what remains of `value`, given the rest of each path that leads into it, and
/// says whether anything does. On `false` the caller discards what was appended.
fn copy(value: Value<'_>, paths: &[Rest<'_>], mode: Mode, out: &mut String) -> bool {
    let selected = paths.iter().any(|path| path.steps.is_empty());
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

fn copy_members(object: Value<'_>, paths: &[Rest<'_>], mode: Mode, out: &mut String) {
    for member in object.members() {
        let key = member.key.scalar().unwrap_or_default();
        let mut inner = Vec::new();
        for path in paths {
            inner.extend(path.descent());
            inner.extend(path.next().filter(|(step, _)| step.takes_key(&key)).map(|next| next.1));
        }
        let start = out.len();
        out.extend([member.key.text(), ":"]);
        if copy(member.value, &inner, mode, out) {
            out.push(',');
        } else {
            out.truncate(start);
        }
    }
}

fn copy_items(array: Value<'_>, paths: &[Rest<'_>], mode: Mode, out: &mut String) {
    let steps: Vec<_> = paths.iter().filter_map(|path| path.next()).collect();
    let needs_len = steps.iter().any(|(step, _)| step.needs_len());
    let len = if needs_len { array.items().count() } else { usize::MAX };
    let positional = mode == Mode::Keep && steps.iter().any(|(step, _)| step.is_positional());
    for (at, item) in array.items().enumerate() {
        let mut inner: Vec<_> = paths.iter().filter_map(|path| path.descent()).collect();
        for (step, rest) in &steps {
            let taken = step.takes_item(item, at, len);
            inner.extend(taken.then_some(*rest));
            // An item that fails a test must fail it in the copy too. A field that is reached
            // by keys alone is the same there or absent, but any other could read differently.
            let could_pass = || step.tested().flatten().any(|step| !matches!(step, Step::Key(_)));
            if mode == Mode::Keep && (taken || could_pass()) {
                inner.extend(step.tested().map(Rest::new));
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
            (".spec.cs[-1:].name", r#"{"spec":{"cs":[{},{},{"name":"c"}]}}"#),
            ("..image", r#"{"spec":{"cs":[{"image":"i"},{"image":"k"}]}}"#),
        ] {
            assert_eq!(keep(POD, [&path(text)]), expected);
        }
    }

    #[test]
    fn an_item_does_not_come_to_pass_a_test_because_another_path_shortens_a_list() {
        let json = r#"{"a":[{"l":[{"n":0},{"n":1}]}]}"#;
        let paths = [".a[?(@.l[0].n==1)]", ".a[*].l[?(@.n==1)]"].map(path);
        assert!(paths[0].select(&keep(json, &paths)).is_empty());
    }

    #[test]
    fn removal_leaves_the_rest_and_emptied_parents() {
        let paths = [".metadata.labels", ".spec.cs[?(@.image)]", ".spec.n.deeper"].map(path);
        assert_eq!(remove(POD, &paths), r#"{"metadata":{},"spec":{"n":3,"cs":[{"name":"b"}]}}"#);
    }
}
