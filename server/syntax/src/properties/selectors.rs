//! `implies` decides which cache may answer a request, so a false yes would be a silent subset.
//! Here it is checked against every object of a small world.

use proptest::{collection::vec, prelude::*, sample::select};

use super::seeded;
use crate::selector::{FieldSelector, LabelSelector};

const REQUIREMENTS: &[&str] = &[
    "a",
    "!a",
    "a=",
    "a=1",
    "a=01",
    "a!=1",
    "a!=x",
    "a in (1,2)",
    "a in (2,x)",
    "a notin (1,2)",
    "a>0",
    "a>1",
    "a<2",
    "a<3",
    "b",
    "b=1",
    "b!=1",
];
const LABELS: &[&str] = &["", "0", "1", "01", "2", "3", "x", "y"];

const TERMS: &[&str] = &[
    "type=a",
    "type=b",
    "type=",
    "type!=a",
    "type!=b",
    "type!=",
    ".l[*]=a",
    ".l[*]!=a",
    ".l[*]!=b",
    "metadata.name=a",
    "metadata.name!=b",
];
const SECRETS: &[&str] = &[
    "{}",
    r#"{"type":"a","l":["a"]}"#,
    r#"{"type":"a","l":["a","b"]}"#,
    r#"{"type":"b","l":["b"]}"#,
    r#"{"type":"c","l":["a","b"]}"#,
];

fn selector(parts: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(parts), 1..=most).prop_map(|parts| parts.join(","))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn an_implied_label_selector_selects_no_less(
        narrow in selector(REQUIREMENTS, 3),
        wide in selector(REQUIREMENTS, 2),
    ) {
        let [both, narrow, wide] =
            [format!("{narrow},{wide}"), narrow, wide].map(|s| LabelSelector::parse(&s).unwrap());
        prop_assert!(both.implies(&wide));
        if narrow.implies(&wide) {
            for a in LABELS.iter().copied().map(Some).chain([None]) {
                for b in [None, Some("1"), Some("2")] {
                    let get = |key: &str| if key == "a" { a } else { b };
                    prop_assert!(wide.matches(get) || !narrow.matches(get), "a={a:?}, b={b:?}");
                }
            }
        }
    }

    #[test]
    fn an_implied_field_selector_leaves_only_the_rest_to_check(
        narrow in selector(TERMS, 3),
        wide in selector(TERMS, 2),
    ) {
        let [both, narrow, wide] =
            [format!("{narrow},{wide}"), narrow, wide].map(|s| FieldSelector::parse(&s).unwrap());
        prop_assert!(both.implies(&wide));
        if narrow.implies(&wide) {
            let filters =
                [&narrow.without(&wide), &narrow, &wide].map(|s| s.bind("", "secrets", true).unwrap());
            for (name, json) in SECRETS.iter().flat_map(|json| [("a", json), ("b", json)]) {
                let [rest, narrow, wide] = filters.each_ref().map(|f| f.matches("n", name, || json));
                prop_assert_eq!(narrow, wide && rest, "{} {}", name, json);
            }
        }
    }
}
