//! Paths into objects: the part of kubectl's JSONPath that selects without recursion.

mod edit;
mod mend;
mod parse;

use std::{fmt, sync::Arc};

pub use edit::{keep, remove};
pub use parse::Error;

use crate::json::Value;

/// A parsed path. Spellings of the same path are equal, and display alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(Arc<[Step]>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Step {
    Key(String),
    /// Counts from the end if negative.
    Index(isize),
    /// Every item or member.
    Each,
    Where(Test),
}

/// Holds for an item that has `field`, with a value that passes the comparison, if any.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Test {
    /// Keys only.
    field: Vec<Step>,
    /// Whether the value must equal the text, or differ from it.
    comparison: Option<(bool, String)>,
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, Error> {
        parse::steps(text).map(|steps| Self(steps.into()))
    }

    /// Parses one path, or several with commas between them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, Error> {
        Ok(parse::list(text)?.into_iter().map(|steps| Self(steps.into())).collect())
    }

    /// The path through these keys.
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).to_owned())).collect())
    }

    /// The values at this path, in document order.
    pub fn select<'a>(&self, json: &'a str) -> Vec<Value<'a>> {
        let mut found = Vec::new();
        select(&self.0, Value::new(json), &mut found);
        found
    }

    /// Whether removing one of the two paths could change what the other selects.
    pub fn overlaps(&self, other: &Self) -> bool {
        overlap(&self.0, &other.0, true)
    }

    /// Whether removing this path could take away a whole value that `other` selects, and not
    /// merely a part of one.
    pub fn hides(&self, other: &Self) -> bool {
        overlap(&self.0, &other.0, false)
    }

    /// The names of the fields that the path starts with, up to its first other step.
    pub fn leading_keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map_while(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            _ => None,
        })
    }

    /// Whether an object that is stored as metadata alone has all that this path selects.
    pub fn is_in_metadata(&self) -> bool {
        matches!(self.leading_keys().next(), Some("metadata" | "kind" | "apiVersion"))
    }
}

/// Recurses once a step, and the parser bounds those.
fn select<'a>(steps: &[Step], value: Value<'a>, found: &mut Vec<Value<'a>>) {
    let Some((step, rest)) = steps.split_first() else { return found.push(value) };
    let descend = |child| select(rest, child, found);
    match step {
        Step::Key(key) => value.get(key).into_iter().for_each(descend),
        Step::Index(index) => {
            let item = position(*index, value).and_then(|at| value.items().nth(at));
            item.into_iter().for_each(descend);
        }
        Step::Each => value.items().chain(value.members().map(|m| m.value)).for_each(descend),
        Step::Where(test) => value.items().filter(|item| test.holds(*item)).for_each(descend),
    }
}

fn position(index: isize, array: Value<'_>) -> Option<usize> {
    usize::try_from(index).ok().or_else(|| array.items().count().checked_add_signed(index))
}

impl Test {
    fn holds(&self, item: Value<'_>) -> bool {
        let mut found = Vec::new();
        select(&self.field, item, &mut found);
        found.iter().any(|value| match &self.comparison {
            None => true,
            Some((equal, text)) => value.scalar().is_some_and(|v| (v == *text) == *equal),
        })
    }
}

/// If `a` leads inside a value that `b` selects, that counts only with `parts`.
fn overlap(a: &[Step], b: &[Step], parts: bool) -> bool {
    let Some((x, a)) = a.split_first() else { return true };
    let Some((y, b)) = b.split_first() else { return parts };
    let tests =
        |step: &Step, other| matches!(step, Step::Where(t) if overlap(&t.field, other, true));
    match (x, y) {
        (Step::Key(x), Step::Key(y)) => x == y && overlap(a, b, parts),
        (Step::Key(_), Step::Index(_) | Step::Where(_))
        | (Step::Index(_) | Step::Where(_), Step::Key(_)) => false,
        _ => overlap(a, b, parts) || parts && tests(x, b) || tests(y, a),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The leading dot tells a path from a name, in indexes and field selectors.
        if !matches!(self.0.first(), Some(Step::Key(key)) if is_plain(key)) {
            f.write_str(".")?;
        }
        self.0.iter().try_for_each(|step| step.fmt(f))
    }
}

fn is_plain(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-'))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"));
        match self {
            Self::Key(key) if is_plain(key) => write!(f, ".{key}"),
            Self::Key(key) => write!(f, "[{}]", quoted(key)),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Each => f.write_str("[*]"),
            Self::Where(Test { field, comparison }) => {
                f.write_str("[?(@")?;
                field.iter().try_for_each(|step| step.fmt(f))?;
                if let Some((equal, text)) = comparison {
                    write!(f, "{}{}", if *equal { "==" } else { "!=" }, quoted(text))?;
                }
                f.write_str(")]")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) const POD: &str = r#"{"metadata":{"labels":{"a.io/b":"x"}},"spec":{"n":3,
        "cs":[{"name":"a","image":"i"},{"name":"b"},{"name":"c","image":"k"}]}}"#;

    pub(super) fn path(text: &str) -> Path {
        Path::parse(text).unwrap()
    }

    #[test]
    fn every_form_selects_what_kubectl_would() {
        for (text, expected) in [
            ("spec.n", &["3"][..]),
            ("{.spec.n}", &["3"]),
            ("$.spec.n", &["3"]),
            (".metadata.labels['a.io/b']", &["x"]),
            (r".metadata.labels.a\.io/b", &["x"]),
            (".metadata.labels.*", &["x"]),
            (".spec.cs[*].image", &["i", "k"]),
            (".spec.cs[-1].name", &["c"]),
            (".spec.cs[-4].name", &[]),
            (r#".spec.cs[?(@.name=="c")].image"#, &["k"]),
            (".spec.cs[?(@.image != 'i')].name", &["c"]),
            (".spec.cs[?(@.image)].name", &["a", "c"]),
            (".spec.n.deeper", &[]),
        ] {
            let found: Vec<_> = path(text).select(POD).iter().flat_map(|v| v.scalar()).collect();
            assert_eq!(found, expected, "{text}");
            assert_eq!(path(&path(text).to_string()), path(text));
        }
    }

    #[test]
    fn a_filters_value_has_go_escapes_and_a_key_has_none() {
        for (spelled, value) in [
            (r"a\tb\n\a\v", "a\tb\n\x07\x0b"),
            (r"\u0038\U0001F980", "8🦀"),
            (r"\x41\101\xc3\xa9", "AAé"),
            (r#"\\t\'\""#, r#"\t'""#),
            (r"\.\users\x4\400\u+038", ".usersx4400u+038"),
        ] {
            let json = serde_json::json!({"a": [{"b": value}]}).to_string();
            for text in [format!(".a[?(@.b=='{spelled}')]"), format!(r#".a[?(@.b=="{spelled}")]"#)]
            {
                assert_eq!(path(&text).select(&json).len(), 1, "{text}");
                assert_eq!(path(&path(&text).to_string()), path(&text));
            }
        }
        assert!(Path::parse(r".a[?(@.b=='\xff')]").is_err());
        assert_eq!(path(r"['a\tb']"), path(".atb"));
    }

    #[test]
    fn a_list_is_split_only_at_commas_between_paths() {
        let list = Path::parse_list("a.b, {.c['x,y']},\n.d[?(@.e=='1,2')] ").unwrap();
        assert_eq!(list, ["a.b", ".c['x,y']", ".d[?(@.e=='1,2')]"].map(path));
        for text in
            ["a,", ",a", "a,,b", "a b", &"a,".repeat(65), &format!("a,{}", "b".repeat(2000))]
        {
            assert!(Path::parse_list(text).is_err(), "{text}");
        }
        assert!(Path::parse("a,b").is_err());
    }

    #[test]
    fn unsupported_forms_are_refused() {
        for text in ["", ".", "..a", ".a.", ".a[0:2]", ".a[0,1]", ".a[?(@.b>1)]", ".a['b", "{.a"] {
            assert!(Path::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_test_overlaps_the_field_that_it_reads() {
        let ready = path(".cs[?(@.type=='Ready')].status");
        assert!(ready.overlaps(&path(".cs[*].type")));
        assert!(ready.overlaps(&path(".cs")));
        assert!(!ready.overlaps(&path(".cs[*].message")));
        assert!(path(".cs[*].type").hides(&path(".cs[?(@.type=='Ready')]")));
        assert!(!path(".cs[*].message").hides(&path(".cs[?(@.type=='Ready')]")));
    }
}
