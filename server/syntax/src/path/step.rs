//! The steps of a path, and the values that each leads to.

use std::slice;

use super::filter::{Comparison, Operand, Test};
use crate::json::Value;

/// How many levels `..` goes down. It bounds the recursion, and how often a byte is read.
pub const MAX_DESCENT: usize = 64;

/// Resume tokens depend on the `Debug` text of a step, and the names of indexes on the order of
/// the variants. So a new kind of step is a new variant, at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    /// Counts from the end if negative.
    Index(isize),
    /// Every item or member.
    Each,
    Where(Test),
    Slice(Slice),
    /// What any of these keys, indexes, slices or wildcards takes.
    Union(Vec<Step>),
    Compare(Comparison),
    /// `..`: the value itself, and those below it.
    Descend,
}

/// `[start:end:stride]`. A negative bound counts from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slice {
    pub start: isize,
    pub end: Option<isize>,
    /// Above 0.
    pub stride: usize,
}

impl Slice {
    /// Its bounds in a list of `len` items, which may lie outside the list.
    pub fn bounds(self, len: usize) -> (isize, isize) {
        (from_start(self.start, len), self.end.map_or(len as isize, |end| from_start(end, len)))
    }

    fn contains(self, at: usize, len: usize) -> bool {
        let (start, end) = self.bounds(len);
        let start = start.max(0);
        (start..end).contains(&(at as isize)) && (at - start as usize).is_multiple_of(self.stride)
    }
}

pub fn from_start(index: isize, len: usize) -> isize {
    if index < 0 { index.saturating_add_unsigned(len) } else { index }
}

impl Step {
    /// The members of a union, or else the step itself.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Union(members) => members,
            other => slice::from_ref(other),
        }
    }

    /// The paths that a filter reads in each item.
    pub fn tested(&self) -> impl Iterator<Item = &[Self]> {
        let (left, right) = match self {
            Self::Where(test) => (Some(&test.field), None),
            Self::Compare(Comparison { left, right: Operand::Path(right), .. }) => {
                (Some(left), Some(right))
            }
            Self::Compare(comparison) => (Some(&comparison.left), None),
            _ => (None, None),
        };
        left.into_iter().chain(right).map(Vec::as_slice)
    }

    pub fn takes_key(&self, key: &str) -> bool {
        match self {
            Self::Key(own) => own == key,
            Self::Each => true,
            Self::Union(members) => members.iter().any(|member| member.takes_key(key)),
            _ => false,
        }
    }

    /// `item` is number `at` of `len`. `len` may be anything unless the step
    /// [needs it](Self::needs_len).
    pub fn takes_item(&self, item: Value<'_>, at: usize, len: usize) -> bool {
        let read = |steps: &[Self]| {
            let mut found = Vec::new();
            select(steps, item, &mut found);
            found
        };
        match self {
            Self::Key(_) | Self::Descend => false,
            Self::Index(index) => from_start(*index, len) == at as isize,
            Self::Each => true,
            Self::Where(test) => test.holds(read),
            Self::Slice(slice) => slice.contains(at, len),
            Self::Union(members) => members.iter().any(|member| member.takes_item(item, at, len)),
            Self::Compare(comparison) => comparison.holds(read),
        }
    }

    pub fn needs_len(&self) -> bool {
        self.members().iter().any(|step| matches!(step, Self::Index(..0) | Self::Slice(_)))
    }

    /// Whether it takes a list's items by their places.
    pub fn is_positional(&self) -> bool {
        (self.members().iter())
            .any(|step| matches!(step, Self::Index(_) | Self::Each | Self::Slice(_)))
    }
}

/// Recurses once a step, which the parser bounds, and once for each level of a descent.
pub fn select<'a>(steps: &[Step], value: Value<'a>, found: &mut Vec<Value<'a>>) {
    let Some((step, rest)) = steps.split_first() else { return found.push(value) };
    let mut follow = |child| select(rest, child, found);
    let len = if step.needs_len() { value.items().count() } else { 0 };
    match step {
        Step::Key(key) => value.get(key).into_iter().for_each(follow),
        Step::Index(index) => {
            let at = usize::try_from(from_start(*index, len)).ok();
            at.and_then(|at| value.items().nth(at)).into_iter().for_each(follow);
        }
        Step::Each => children(value).for_each(follow),
        Step::Where(_) | Step::Slice(_) | Step::Compare(_) => (value.items().enumerate())
            .filter(|(at, item)| step.takes_item(*item, *at, len))
            .for_each(|(_, item)| follow(item)),
        Step::Union(members) => union(members, value, len).for_each(follow),
        Step::Descend => descend(value, MAX_DESCENT, &mut follow),
    }
}

pub fn children(value: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    value.items().chain(value.members().map(|member| member.value))
}

/// The children that `members` take, each in the place of the first member that takes it.
fn union<'a>(members: &[Step], value: Value<'a>, len: usize) -> impl Iterator<Item = Value<'a>> {
    let items = value.items().enumerate().filter_map(|(at, item)| {
        Some((members.iter().position(|step| step.takes_item(item, at, len))?, item))
    });
    let entries = value.members().filter_map(|entry| {
        let key = entry.key.scalar()?;
        Some((members.iter().position(|step| step.takes_key(&key))?, entry.value))
    });
    let mut ranked: Vec<_> = items.chain(entries).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, child)| child)
}

/// Visits `value`, and then the values down to `levels` below it, in document order.
pub fn descend<'a>(value: Value<'a>, levels: usize, visit: &mut dyn FnMut(Value<'a>)) {
    visit(value);
    if let Some(levels) = levels.checked_sub(1) {
        children(value).for_each(|child| descend(child, levels, visit));
    }
}
