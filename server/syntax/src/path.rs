//! Paths into objects: kubectl's JSONPath, within limits that keep the work linear.
//!
//! Every step but `..` goes down one level and takes each child at most once, and a path has at
//! most one `..`. So no value is ever reached twice.

mod display;
mod edit;
mod filter;
mod mend;
mod overlap;
mod parse;
mod step;
pub mod template;

use std::sync::Arc;

pub use edit::{keep, remove};
pub use parse::Error;

use self::{
    overlap::overlap,
    step::{Step, select},
};
use crate::json::Value;

/// A parsed path. Spellings of the same path are equal, and display alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(Arc<[Step]>);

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

    /// The values at this path, each once. They are in document order, except that a union follows
    /// its own order, and that `..` gives what it finds in a value before what it finds below it.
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
            (".spec.cs[1:].name", &["b", "c"]),
            (".spec.cs[:-1].name", &["a", "b"]),
            (".spec.cs[::2].name", &["a", "c"]),
            (".spec.cs[-9:9].name", &["a", "b", "c"]),
            (".spec.cs[2:1].name", &[]),
            (".spec.cs[2, 0, -1].name", &["c", "a"]),
            (".spec.cs[0]['image','name']", &["i", "a"]),
            (".spec.cs[?(@.name>'a')].name", &["b", "c"]),
            (".spec.cs[?('b' >= .name)].name", &["a", "b"]),
            (".spec.cs[?(@.name<@.image)].name", &["a", "c"]),
            (".spec.cs[?(@.*=='k')].name", &["c"]),
            ("..image", &["i", "k"]),
            ("$...image", &["i", "k"]),
            (".spec..[1].name", &["b"]),
            ("..['a.io/b']", &["x"]),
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
    fn malformed_and_unbounded_forms_are_refused() {
        let wide = format!(".a[{}0]", "0,".repeat(64));
        for (text, expected) in [
            ("", "a field name"),
            (".", "a field name"),
            (".a.", "a field name"),
            (".a..", "a field name"),
            (".a['b", "a closing quote"),
            ("{.a", "`}`"),
            (".a[::0]", "above 0"),
            (".a[::-1]", "above 0"),
            (".a[0,]", "a number"),
            (".a[?(@.b<>1)]", "a quoted string"),
            (".a[?(@.b<true)]", "to order by"),
            (".a[?(@.b==$.c)]", "`@`"),
            (".a[?(1==1)]", "on one side"),
            (".a[?(@.b[?(@.c)])]", "no filter"),
            ("..a..b", "one `..`"),
            ("..a[?(@..b)]", "one `..`"),
            ("..a.b.c.d.e[?(@.f.g.h)]", "8 steps"),
            (&wide, "64 steps"),
        ] {
            let error = Path::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn numbers_are_ordered_exactly_and_never_against_strings() {
        let json = r#"{"a":[9007199254740993,9007199254740992,10,9.5,"10",true,null]}"#;
        for (test, expected) in [
            ("@>9007199254740992", &["9007199254740993"][..]),
            ("@<=1e1", &["10", "9.5"]),
            ("@<'9'", &["\"10\""]),
        ] {
            let found = path(&format!(".a[?({test})]")).select(json);
            assert_eq!(Vec::from_iter(found.into_iter().map(Value::text)), expected, "{test}");
        }
    }

    #[test]
    fn a_descent_ends_64_levels_down() {
        for (levels, found) in [(64, 1), (65, 0)] {
            let json = format!(r#"{}{{"b":1}}{}"#, r#"{"a":"#.repeat(levels), "}".repeat(levels));
            assert_eq!(path("..b").select(&json).len(), found);
            assert_eq!(keep(&json, [&path("..b")]) == json, found == 1);
            assert_eq!(remove(&json, &[path("..b")]) == json, found == 0);
        }
    }

    /// Resume tokens and the names of indexes are made of these.
    #[test]
    fn the_text_of_a_released_path_stays_as_it_was() {
        let released = path("a[0].*[?(@.b!=1)]");
        assert_eq!(released.to_string(), ".a[0][*][?(@.b!='1')]");
        assert_eq!(
            format!("{released:?}"),
            r#"Path([Key("a"), Index(0), Each, Where(Test { field: [Key("b")], comparison: Some((false, "1")) })])"#
        );
    }

    #[test]
    fn a_test_overlaps_the_field_that_it_reads() {
        let ready = path(".cs[?(@.type=='Ready')].status");
        assert!(ready.overlaps(&path(".cs[*].type")));
        assert!(ready.overlaps(&path(".cs")));
        assert!(!ready.overlaps(&path(".cs[*].message")));
        assert!(path(".cs[*].type").hides(&path(".cs[?(@.type=='Ready')]")));
        assert!(!path(".cs[*].message").hides(&path(".cs[?(@.type=='Ready')]")));
        assert!(path(".cs[1:].most").hides(&path(".cs[?(@.used<@.most)].name")));
    }

    #[test]
    fn a_union_overlaps_what_its_members_do_and_a_descent_all_below_it() {
        assert!(path(".a['b','c']").overlaps(&path(".a.c")));
        assert!(!path(".a['b','c']").overlaps(&path(".a['d',0]")));
        assert!(path(".spec.a").hides(&path(".spec..b")));
        assert!(!path(".status").overlaps(&path(".spec..b")));
        assert!(path(".spec..b").overlaps(&path(".spec.a")));
        assert!(!path(".spec..b").hides(&path(".spec.a")));
        assert!(path(".spec..b").hides(&path(".spec.a[0].b.c")));
    }
}
