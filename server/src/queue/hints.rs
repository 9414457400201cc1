//! Looks for the mistakes in a source that make it silently do nothing.
//!
//! A path is tried on a sample of the cached objects, when `Status` is called. So a hint costs
//! nothing until someone asks, and it goes away by itself once an object has the path.

use std::slice;

use informerd_syntax::{json::Value, path::Path, selector::LabelSelector};

use super::{
    definition::{Mapping, SelectorIn},
    source::{MAX_NAMED_KEYS, SourceMapper, SourceReport},
};
use crate::{
    model::{Extractor, block_in_place_if_large},
    read::{DecodedObject, View},
};

const MAX_SAMPLED: usize = 500;
/// The most JSON that is read for one list of paths.
const MAX_SAMPLED_BYTES: usize = 4 << 20;

/// What a path must select to be of use.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Anything,
    Names,
    /// An index also takes the items of an array.
    NamesOrArrays,
    Selectors,
}

impl Wanted {
    fn accepts(self, value: Value<'_>) -> bool {
        let is_name = |value: Value<'_>| value.is_null() || value.scalar().is_some();
        match self {
            Self::Anything => true,
            Self::Names => is_name(value),
            Self::NamesOrArrays => is_name(value) || value.is_array() && value.items().all(is_name),
            Self::Selectors => value.is_null() || LabelSelector::from_json(value).is_some(),
        }
    }
}

pub fn report(mapper: &SourceMapper, primary: Option<&View>) -> SourceReport {
    let observed = mapper.observed.lock().clone();
    let mut hints = Vec::new();
    match (mapper.view.get(), primary) {
        (Some(view), Some(primary)) => {
            let fault = view.cache.store.read().freshness(&view.filter.namespace).fault;
            hints.extend(fault.map(|fault| format!("its cache is stale: {}", fault.message)));
            hints.extend(about_paths(mapper, view, primary));
        }
        _ => hints.push(format!("it is not followed: {}", observed.why_absent)),
    }
    if let Some(object) = &observed.uncontrolled {
        hints.push(format!(
            "{:?} has a primary among its owners, but not with `controller: true`, so its changes \
             enqueue nothing",
            object.as_str()
        ));
    }
    if observed.keys_skipped > 0 {
        hints.push(format!(
            "the queue reached its limit of {MAX_NAMED_KEYS} named keys, or its caller its share of \
             keys or memory, so {} keys that name no existing primary were skipped: check that the paths find a \
             namespace for each name",
            observed.keys_skipped
        ));
    }
    let is_gone = |view: &View| mapper.source.optional && view.cache.is_unserved();
    SourceReport {
        place: mapper.place.clone(),
        resource: mapper.resource(),
        absent: mapper.view.get().is_none_or(is_gone),
        expressions: primary.and_then(|primary| mapper.expression_report(primary)),
        observed,
        hints,
    }
}

fn about_paths(mapper: &SourceMapper, view: &View, primary: &View) -> Vec<String> {
    let mut hints = check("changed", &mapper.source.changed.paths, Wanted::Anything, view);
    let names = |field, extractor: &Extractor| match extractor {
        Extractor::Path(path) => check(field, slice::from_ref(path), Wanted::Names, view),
        Extractor::Expression(_) => Vec::new(),
    };
    match &mapper.source.mapping {
        Mapping::Path { name, namespace } => {
            hints.extend(names("by_path.name", name));
            hints.extend(namespace.iter().flat_map(|it| names("by_path.namespace", it)));
        }
        Mapping::Index { index, value, .. } => {
            hints.extend(names("by_index.value", value));
            for index in index.iter() {
                hints.extend(check(
                    "by_index.index",
                    index.paths(),
                    Wanted::NamesOrArrays,
                    primary,
                ));
            }
        }
        Mapping::Selector { path, side, .. } => {
            let holder = if *side == SelectorIn::Primary { primary } else { view };
            hints.extend(check("by_selector", slice::from_ref(path), Wanted::Selectors, holder));
        }
        Mapping::Itself | Mapping::Owner | Mapping::Fixed(_) => {}
    }
    hints
}

/// A hint for each of `paths` that is of no use in a sample of the view's objects.
fn check(field: &str, paths: &[Path], wanted: Wanted, view: &View) -> Vec<String> {
    if paths.is_empty() {
        return Vec::new();
    }
    let objects = sample(view, MAX_SAMPLED_BYTES / paths.len());
    let bytes: usize = objects.iter().map(|object| object.json_len()).sum();
    let problems: Vec<_> = block_in_place_if_large(bytes * paths.len(), || {
        paths.iter().filter_map(|path| Some((path, problem(path, wanted, &objects)?))).collect()
    });
    // An index over several paths is meant to have some that most objects lack.
    let may_be_unset = wanted == Wanted::NamesOrArrays && problems.len() < paths.len();
    let (unset, problems): (Vec<_>, Vec<_>) = (problems.into_iter())
        .partition(|(_, problem)| may_be_unset && matches!(problem, Problem::Unset));
    let sampled = format!("the {} {} looked at", objects.len(), view.cache.resource.plural);
    let hint = |(path, problem): (&Path, Problem)| {
        let text = match problem {
            Problem::Unset if *path == Path::of(&["metadata", "generation"]) => format!(
                "selects nothing in {sampled}: this resource keeps no generation, so name the \
                 fields that matter"
            ),
            Problem::Unset => format!("selects nothing in {sampled}"),
            Problem::Near(mended) => {
                format!("selects nothing in {sampled}: did you mean {mended}?")
            }
            Problem::Arrays => format!("selects arrays, not names: did you mean {path}[*]?"),
            Problem::WrongType if wanted == Wanted::Selectors => {
                "selects values that are not label selectors".into()
            }
            Problem::WrongType => "selects objects, not names: add the field with the name".into(),
        };
        format!("`{field}`: the path {path} {text}")
    };
    let mut hints: Vec<_> = problems.into_iter().map(hint).collect();
    if !unset.is_empty() {
        let unset: Vec<_> = unset.iter().map(|(path, _)| path.to_string()).collect();
        hints.push(format!(
            "`{field}`: some paths select nothing in {sampled}, which is right only if no object \
             uses them: {}",
            unset.join(", ")
        ));
    }
    hints
}

enum Problem {
    /// The path selects nothing, and nothing suggests that it is misspelled.
    Unset,
    /// The path selects nothing, and this one comes closer.
    Near(Path),
    Arrays,
    WrongType,
}

fn problem(path: &Path, wanted: Wanted, objects: &[DecodedObject]) -> Option<Problem> {
    let mut values = objects.iter().flat_map(|object| path.select(object.text())).peekable();
    if let Some(first) = values.peek().copied() {
        let lacks_wildcard = wanted == Wanted::Names && Wanted::NamesOrArrays.accepts(first);
        let problem = if lacks_wildcard { Problem::Arrays } else { Problem::WrongType };
        return (!values.any(|value| wanted.accepts(value))).then_some(problem);
    }
    if objects.is_empty() || *path == Path::of(&["metadata", "deletionTimestamp"]) {
        return None;
    }
    let mended = objects.iter().find_map(|object| path.mended(object.text(), is_near));
    Some(mended.map_or(Problem::Unset, Problem::Near))
}

fn is_near(given: &str, real: &str) -> bool {
    let most = ((given.len() + 1) / 4).min(2);
    given.eq_ignore_ascii_case(real)
        || given.len().abs_diff(real.len()) <= most && strsim::osa_distance(given, real) <= most
}

/// Matching objects from all over the view, of about `bytes` in all.
fn sample(view: &View, mut bytes: usize) -> Vec<DecodedObject> {
    let candidates: Vec<_> = {
        let contents = view.cache.store.read();
        let all = || contents.objects(&view.filter.namespace);
        let step = all().count().div_ceil(MAX_SAMPLED).max(1);
        all().step_by(step).cloned().map(DecodedObject::new).collect()
    };
    let affordable = candidates.into_iter().take_while(|object| {
        let has_room = bytes > 0;
        bytes = bytes.saturating_sub(object.json_len());
        has_room
    });
    affordable.filter(|object| view.filter.matches(object)).collect()
}
