//! Seeded property tests of the parsers: against their laws, and against simple models.

mod frames;
mod objects;
mod paths;
mod selectors;

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::laws;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Text made of the pieces that the parsers care about, so that much of it is nearly valid.
fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        20 => select(pieces).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
    ];
    vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

const LABELS: &[&str] =
    &["a", "b.c/d", "7", "=", "!", " in ", " notin ", "(", ")", ",", "<", ">", " ", "\0"];
const FIELDS: &[&str] = &["a", ".a", "=", "=", "!=", ",", "\\", "['", "']", "[*]", "é", " "];
const PATHS: &[&str] =
    &[".a", ".", "[", "]", "[-1]", "*", "[?(@", ")]", "==", "'", "\"", "\\", "{", "}", "$", "é"];
const STEPS: &[&str] =
    &[".a", "..", "[1:]", "[0,'a']", "[?(@", "<", ">=", "@", "1", ")]", "[", ":", ",", "]"];
const ACTIONS: &[&str] =
    &["{range ", "{end}", "{", "}", "}", ".a", "..", "[*]", "[0,0]", "[-1:]", "\"", "@", "é"];
const ESCAPES: &[&str] =
    &["\\", "\\", "\\x", "\\u00", "c3", "a9", "0", "12", "t", "'", "\"", "é", "\n"];
const JSON: &[&str] =
    &["{", "}", "[", "]", "\"", "\"a\":", ":", ",", "\\", "\\u00e9", "1", "null", "é", " "];
const YAML: &[&str] =
    &["a: ", "- ", "\n", "\n  ", "&x ", "*x", "<<: ", "[", "]", "!!int ", "0x1", "-", "1e3", "\""];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn any_label_selector_is_refused_or_canonical(text in soup(LABELS, 8)) {
        laws::label_selector(&text);
    }

    #[test]
    fn any_field_selector_is_refused_or_canonical(text in soup(FIELDS, 8), json in soup(JSON, 8)) {
        laws::field_selector(&text, &json);
    }

    #[test]
    fn any_path_is_refused_or_canonical(text in soup(PATHS, 6), json in soup(JSON, 12)) {
        laws::path(&text, &json);
    }

    #[test]
    fn any_mix_of_steps_is_refused_or_canonical(text in soup(STEPS, 6), json in soup(JSON, 12)) {
        laws::path_list(&text);
        laws::path(&text, &json);
        laws::path(&text, r#"{"a":[1,{"a":[0,2]},[3]]}"#);
    }

    #[test]
    fn any_template_is_refused_or_ends(text in soup(ACTIONS, 8), json in soup(JSON, 12)) {
        laws::template(&text, &json);
        laws::template(&text, r#"{"a":[1,{"a":[0,2]},[3]]}"#);
    }

    #[test]
    fn broken_json_is_read_without_a_panic(text in soup(JSON, 16)) {
        laws::json(&text);
        laws::mending(text.as_bytes());
        laws::object(&text);
        laws::selector_in_object(&text);
    }

    #[test]
    fn any_manifest_is_refused_or_valid_json(yaml in soup(YAML, 12), json in soup(JSON, 12)) {
        laws::manifest(&yaml);
        laws::manifest(&json);
    }

    #[test]
    fn any_escape_in_a_filter_is_refused_or_canonical(text in soup(ESCAPES, 6)) {
        laws::path(&format!(".a[?(@.b=='{text}')]"), "{}");
        laws::field_selector(&format!(".a[?(@.b==\"{text}\")]=1"), "{}");
    }

    #[test]
    fn any_token_is_refused_or_canonical(text in "[A-Za-z0-9_-]{31,32}[A=é]?") {
        laws::token(&text);
    }
}

/// At these sizes recursion would overflow the stack, and a quadratic scan would not end.
#[test]
fn huge_repetitive_documents_are_read_to_the_end() {
    use crate::path::{Path, keep, remove};

    const COUNT: usize = 100_000;
    let paths = [".a[-1]", ".a[*].a", ".a[?(@.a==1)]"].map(|text| Path::parse(text).unwrap());
    for (open, middle, close, found) in [
        ("[", "", "]", 1),
        ("1,", "1", "", 1),
        (r#"{"a":1},"#, "1", "", 2 * COUNT + 1),
        (r#"{"a":"#, "1", "}", 2),
    ] {
        let json = format!(r#"{{"a":[{}{middle}{}]}}"#, open.repeat(COUNT), close.repeat(COUNT));
        assert_eq!(paths.iter().map(|path| path.select(&json).len()).sum::<usize>(), found);
        assert_eq!(keep(&json, &paths), json.replace("1,", "null,"));
        assert!(remove(&json, &paths).len() < json.len());
        assert_eq!(crate::repair::without_repeated_keys(&json), json);
        assert!(crate::meta::ParsedMeta::parse(&json).is_ok());
    }
}

/// Each of these would take exponential or quadratic time if a value could be reached twice.
#[test]
fn unions_and_descents_reach_a_value_once() {
    use crate::path::{Path, keep, remove};

    let json = format!(r#"{{"a":{}1{}}}"#, "[".repeat(1000), "]".repeat(1000));
    for (text, found) in [(format!(".a{}", "[0,-1,*]".repeat(21)), 1), ("..[0,0][:]".into(), 64)] {
        let paths = [Path::parse(&text).unwrap()];
        assert_eq!(paths[0].select(&json).len(), found);
        assert_eq!(keep(&json, &paths), json);
        assert!(remove(&json, &paths).len() < 100);
    }
}
