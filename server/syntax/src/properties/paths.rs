//! Reading JSON text in place gives what the same operation gives on a serde_json tree.

use std::{ptr, slice};

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::Value as Tree;

use super::{laws, seeded};
use crate::path::{Error, Path, keep, remove};

/// Few, so that paths hit; awkward, so that quoting matters.
const WORDS: &[&str] = &["a", "a", "a", "b", "1", "é.'\"\\]}=,<"];

#[derive(Clone, Debug)]
enum Step {
    Key(&'static str),
    Index(isize),
    Each,
    Where(&'static str, Option<(bool, &'static str)>),
    Slice(Option<isize>, Option<isize>, usize),
    Union(Vec<Step>),
    /// Holds if a value at the left is less than the only one at the right, or else than `"b"`.
    Less(Vec<Step>, Option<Vec<Step>>),
    Descend,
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

/// A step that a union may have.
fn member() -> impl Strategy<Value = Step> {
    let bound = || option::of(-3..4_isize);
    prop_oneof![
        2 => select(WORDS).prop_map(Step::Key),
        1 => (-3..3_isize).prop_map(Step::Index),
        2 => Just(Step::Each),
        1 => (bound(), bound(), 1..3_usize).prop_map(|(from, to, by)| Step::Slice(from, to, by)),
    ]
}

fn less() -> impl Strategy<Value = Step> {
    let sides = (vec(member(), 0..3), option::of(vec(member(), 0..2)));
    sides.prop_map(|(left, right)| Step::Less(left, right))
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let comparison = option::of((any::<bool>(), select(WORDS)));
    let step = prop_oneof![
        6 => member(),
        1 => (select(WORDS), comparison).prop_map(|(key, test)| Step::Where(key, test)),
        1 => vec(member(), 2..4).prop_map(Step::Union),
        1 => less(),
    ];
    let first = prop_oneof![select(WORDS).prop_map(Step::Key), Just(Step::Each)];
    let descent = option::weighted(0.3, 0..3_usize);
    let steps = (first, vec(step, 0..3), descent).prop_map(|(first, rest, descent)| {
        let mut steps = [vec![first], rest].concat();
        if let Some(at) = descent {
            steps.insert(at % steps.len(), Step::Descend);
        }
        steps
    });
    steps.prop_filter("too many steps after `..`", |steps| {
        !matches!(Path::parse(&spell(steps)), Err(Error::Unbounded))
    })
}

fn spell(steps: &[Step]) -> String {
    let bound = |bound: &Option<isize>| bound.map(|n| n.to_string()).unwrap_or_default();
    let bare = |member: &Step| match member {
        Step::Key(key) => format!("{key:?}"),
        other => spell(slice::from_ref(other)).replace(['[', ']'], ""),
    };
    let step = |step: &Step| match step {
        Step::Key(key) if key.len() == 1 => format!(".{key}"),
        Step::Key(key) => format!("[{key:?}]"),
        Step::Index(index) => format!("[{index}]"),
        Step::Each => "[*]".to_owned(),
        Step::Where(key, None) => format!("[?(@[{key:?}])]"),
        Step::Where(key, Some((true, text))) => format!("[?(@[{key:?}]=={text:?})]"),
        Step::Where(key, Some((false, text))) => format!("[?(@[{key:?}] != {text:?})]"),
        Step::Slice(from, to, by) => format!("[{}:{}:{by}]", bound(from), bound(to)),
        Step::Union(members) => {
            format!("[{}]", members.iter().map(bare).collect::<Vec<_>>().join(", "))
        }
        Step::Less(left, None) => format!("[?('b' > @{})]", spell(left)),
        Step::Less(left, Some(right)) => format!("[?(@{}<@{})]", spell(left), spell(right)),
        Step::Descend => "..".to_owned(),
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
        let from_start = |n: isize| if n < 0 { n + items.len() as isize } else { n };
        match self {
            Self::Key(_) | Self::Union(_) | Self::Descend => false,
            Self::Slice(from, to, by) => {
                let range = from.map_or(0, from_start).max(0)..to.map_or(99, from_start);
                range.step_by(*by).any(|taken| taken == at as isize)
            }
            Self::Less(left, right) => {
                let literal = Tree::from("b");
                let right = right.as_ref().map_or(vec![&literal], |right| find(&items[at], right));
                find(&items[at], left).iter().any(|left| match (left, &right[..]) {
                    (Tree::String(a), [Tree::String(b)]) => a < b,
                    (Tree::Number(a), [Tree::Number(b)]) => a.as_i64() < b.as_i64(),
                    _ => false,
                })
            }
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

/// The children of `tree` that `step` takes, which may repeat.
fn children<'t>(tree: &'t Tree, step: &Step) -> Vec<&'t Tree> {
    match (tree, step) {
        (_, Step::Union(members)) => members.iter().flat_map(|m| children(tree, m)).collect(),
        (_, Step::Descend) => {
            let below = children(tree, &Step::Each).into_iter().flat_map(|c| children(c, step));
            [tree].into_iter().chain(below).collect()
        }
        (Tree::Object(members), _) => {
            members.iter().filter(|(key, _)| step.takes_member(key)).map(|m| m.1).collect()
        }
        (Tree::Array(items), _) => {
            (0..items.len()).filter(|at| step.takes_item(items, *at)).map(|at| &items[at]).collect()
        }
        _ => Vec::new(),
    }
}

fn find<'t>(tree: &'t Tree, steps: &[Step]) -> Vec<&'t Tree> {
    steps.iter().fold(vec![tree], |parents, step| {
        let mut found: Vec<&Tree> = Vec::new();
        for child in parents.into_iter().flat_map(|parent| children(parent, step)) {
            if !found.iter().any(|known| ptr::eq(*known, child)) {
                found.push(child);
            }
        }
        found
    })
}

/// What is left of `tree` without the nodes that are `taken`.
fn without(tree: &Tree, taken: &[&Tree]) -> Option<Tree> {
    if taken.iter().any(|node| ptr::eq(*node, tree)) {
        return None;
    }
    Some(match tree {
        Tree::Object(members) => {
            members.iter().filter_map(|(key, child)| Some((key, without(child, taken)?))).collect()
        }
        Tree::Array(items) => items.iter().filter_map(|item| without(item, taken)).collect(),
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
        let taken = find(&tree, &steps);
        let left = without(&tree, &taken);
        prop_assert_eq!(selected(&path, &json), Vec::from_iter(taken.into_iter().cloned()));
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
        less in less(),
    ) {
        let tree = Tree::from_iter([("a", items)]);
        for test in [Step::Where(key, comparison), less] {
            let steps = [Step::Key("a"), test];
            let taken = Vec::from_iter(find(&tree, &steps).into_iter().cloned());
            prop_assert_eq!(selected(&parse(&steps), &write(&tree, false)), taken);
            laws::path(&spell(&steps), &write(&tree, false));
        }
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
        let before = selected(&read, &json);
        let after = selected(&read, &remove(&json, slice::from_ref(&dropped)));
        prop_assert_eq!(read.overlaps(&dropped), dropped.overlaps(&read));
        if !dropped.hides(&read) {
            prop_assert_eq!(after.len(), before.len());
        }
        if !read.overlaps(&dropped) {
            prop_assert_eq!(after, before);
        }
    }
}
