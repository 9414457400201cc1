//! Reading JSON text in place gives what the same operation gives on a serde_json tree.

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::Value as Tree;

use super::{laws, seeded};
use crate::path::{Path, keep, remove};

/// Few, so that paths hit; awkward, so that quoting matters.
const WORDS: &[&str] = &["a", "a", "a", "b", "1", "é.'\"\\]}=,<"];

#[derive(Clone, Debug)]
enum Step {
    Key(&'static str),
    Index(isize),
    Each,
    Where(&'static str, Option<(bool, &'static str)>),
}

pub fn document() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![
        4 => select(WORDS).prop_map(Tree::from),
        1 => any::<String>().prop_map(Tree::from),
        2 => select(&[1, i64::MIN, i64::MAX][..]).prop_map(Tree::from),
        1 => option::of(any::<bool>()).prop_map(Tree::from),
    ];
    let object = |inner| vec((select(WORDS), inner), 0..5).prop_map(Tree::from_iter);
    let value = leaf.prop_recursive(3, 40, 3, move |inner| {
        prop_oneof![vec(inner.clone(), 0..5).prop_map(Tree::from), object(inner)]
    });
    object(value.boxed())
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let comparison = option::of((any::<bool>(), select(WORDS)));
    let step = prop_oneof![
        2 => select(WORDS).prop_map(Step::Key),
        1 => (-3..3_isize).prop_map(Step::Index),
        2 => Just(Step::Each),
        1 => (select(WORDS), comparison).prop_map(|(key, test)| Step::Where(key, test)),
    ];
    let first = prop_oneof![select(WORDS).prop_map(Step::Key), Just(Step::Each)];
    (first, vec(step, 0..3)).prop_map(|(first, rest)| [vec![first], rest].concat())
}

fn spell(steps: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Key(key) if key.len() == 1 => format!(".{key}"),
        Step::Key(key) => format!("[{key:?}]"),
        Step::Index(index) => format!("[{index}]"),
        Step::Each => "[*]".to_owned(),
        Step::Where(key, None) => format!("[?(@[{key:?}])]"),
        Step::Where(key, Some((true, text))) => format!("[?(@[{key:?}]=={text:?})]"),
        Step::Where(key, Some((false, text))) => format!("[?(@[{key:?}] != {text:?})]"),
    };
    steps.iter().map(step).collect()
}

fn parse(steps: &[Step]) -> Path {
    Path::parse(&spell(steps)).unwrap()
}

impl Step {
    fn takes_member(&self, name: &str) -> bool {
        matches!(self, Self::Each) || matches!(self, Self::Key(key) if *key == name)
    }

    fn takes_item(&self, items: &[Tree], at: usize) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Each => true,
            Self::Index(index) => [at as isize, at as isize - items.len() as isize].contains(index),
            Self::Where(key, test) => match (items[at].get(key), test) {
                (found, None) => found.is_some(),
                (Some(Tree::String(found)), Some((equal, text))) => (found == text) == *equal,
                (Some(found @ (Tree::Number(_) | Tree::Bool(_))), Some((equal, text))) => {
                    (found.to_string().as_str() == *text) == *equal
                }
                _ => false,
            },
        }
    }
}

/// Moves what `steps` select into `taken`, and returns what is left of `tree`.
fn take(tree: &Tree, steps: &[Step], taken: &mut Vec<Tree>) -> Option<Tree> {
    let Some((step, rest)) = steps.split_first() else {
        taken.push(tree.clone());
        return None;
    };
    let mut left =
        |child: &Tree, hit| if hit { take(child, rest, taken) } else { Some(child.clone()) };
    Some(match tree {
        Tree::Object(members) => (members.iter())
            .filter_map(|(key, child)| Some((key, left(child, step.takes_member(key))?)))
            .collect(),
        Tree::Array(items) => {
            (0..items.len()).filter_map(|at| left(&items[at], step.takes_item(items, at))).collect()
        }
        scalar => scalar.clone(),
    })
}

fn selected(path: &Path, json: &str) -> Vec<Tree> {
    path.select(json).iter().map(|value| serde_json::from_str(value.text()).unwrap()).collect()
}

/// As Go writes it, or with whitespace.
pub fn write(tree: &Tree, pretty: bool) -> String {
    if pretty { format!("{tree:#}") } else { tree.to_string().replace('<', "\\u003c") }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn a_path_selects_and_removes_as_on_a_tree(tree in document(), steps in steps(), pretty: bool) {
        let (json, path) = (write(&tree, pretty), parse(&steps));
        let mut taken = Vec::new();
        let left = take(&tree, &steps, &mut taken);
        prop_assert_eq!(selected(&path, &json), taken);
        prop_assert_eq!(serde_json::from_str(&remove(&json, &[path])).ok(), left);
        laws::json(&json);
        laws::path(&spell(&steps), &json);
    }

    /// Random nesting seldom puts a test on a list of maps that have its field.
    #[test]
    fn a_test_picks_the_items_that_it_does_on_a_tree(
        items in vec(vec((select(WORDS), select(WORDS)), 0..3).prop_map(Tree::from_iter), 0..5),
        key in select(WORDS),
        comparison in option::of((any::<bool>(), select(WORDS))),
    ) {
        let tree = Tree::from_iter([("a", items)]);
        let (steps, mut taken) = ([Step::Key("a"), Step::Where(key, comparison)], Vec::new());
        take(&tree, &steps, &mut taken);
        prop_assert_eq!(selected(&parse(&steps), &write(&tree, false)), taken);
        laws::path(&spell(&steps), &write(&tree, false));
    }

    #[test]
    fn paths_kept_together_select_what_they_did(tree in document(), all in vec(steps(), 2..4)) {
        let (json, paths) = (tree.to_string(), all.iter().map(|s| parse(s)).collect::<Vec<_>>());
        let kept = keep(&json, &paths);
        for path in &paths {
            prop_assert_eq!(selected(path, &kept), selected(path, &json), "{} in {}", path, kept);
        }
    }

    #[test]
    fn removal_disturbs_only_paths_that_overlap(tree in document(), a in steps(), b in steps()) {
        let (json, read, dropped) = (tree.to_string(), parse(&a), parse(&b));
        if !read.overlaps(&dropped) {
            prop_assert_eq!(selected(&read, &remove(&json, &[dropped])), selected(&read, &json));
        }
    }
}
