//! Which cache serves a request, as a pure function: a configured one that covers the request, or
//! else one on demand.
//!
//! On demand, a *narrow* cache holds one namespace and the *wide* one holds all. The wide one takes
//! over from a narrow one only once it has every change that the narrow one has, so that reads
//! never go back in time. A request with `cache_selected` starts caches that have its selectors.
//! Those of each pair of selectors go from narrow to wide on their own.

#[cfg(test)]
mod tests;

use informerd_syntax::path::Path;

use super::request::{CacheRequest, MayStart};
use crate::{
    model::{Error, FaultReason, Namespaces, Reason, Scope},
    store::ReflectorStatus,
};

/// With this many narrow caches of a resource, the next namespace starts the wide one.
const MAX_NARROW: usize = 4;

/// A running cache of the request's resource, at one moment.
pub struct Candidate<'a> {
    pub version: &'a str,
    pub scope: &'a Scope,
    pub on_demand: bool,
    pub is_held: bool,
    /// The request's namespace is known to be outside the cache.
    pub lacks_namespace: bool,
    /// The reflector that fills the request's namespace.
    pub reflector: Option<ReflectorStatus>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    /// To the candidate at `index`. Unless the request `counts_as_use`, the cache may still go idle.
    To {
        index: usize,
        counts_as_use: bool,
    },
    Start(Start),
    /// No cache holds the resource, and none may be started.
    Nowhere,
}

/// The cache to start on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The request's own scope: its namespace, or all if it names none.
    AsAsked,
    /// The wide cache, because there are enough narrow ones.
    Wider,
    /// The request's namespace, because the wide cache is failing.
    Narrower,
}

/// How a cache falls short of a request, the least bad first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CoverageGap {
    Bodies,
    Selectors,
    SomeNamespaces,
    Namespace,
    /// No subset is safe to give: the answer would rest on what was dropped from the objects.
    Path(Path),
}

/// `candidates` are in the order in which they started.
pub fn route(
    request: &CacheRequest,
    candidates: &[Candidate],
    on_demand: bool,
) -> Result<Route, Error> {
    request.check()?;
    let is_other_version = |candidate: &Candidate| candidate.version != request.resource.version;
    let may_serve = |candidate: &Candidate| {
        let allowed =
            request.namespaces.as_ref().is_none_or(|only| *only == candidate.scope.namespaces);
        !candidate.on_demand && allowed && !(request.versioned && is_other_version(candidate))
    };
    let mut configured: Vec<_> =
        candidates.iter().enumerate().filter(|(_, c)| may_serve(c)).collect();
    configured.sort_by_key(|(_, candidate)| is_other_version(candidate));

    let mut nearest: Option<(CoverageGap, usize)> = None;
    for (index, candidate) in configured {
        match gap(request, candidate)? {
            None => return Ok(Route::To { index, counts_as_use: true }),
            Some(gap) if nearest.as_ref().is_none_or(|(least, _)| gap < *least) => {
                nearest = Some((gap, index))
            }
            Some(_) => {}
        }
    }
    // A cache on demand would hold namespaces that a caller tied to `namespaces` may not read.
    let on_demand = on_demand && !request.resource.is_secrets() && request.namespaces.is_none();
    match nearest {
        Some((gap, index)) if request.cached_scope && !matches!(gap, CoverageGap::Path(_)) => {
            Ok(Route::To { index, counts_as_use: true })
        }
        _ if on_demand => Ok(route_on_demand(request, candidates)),
        Some((gap, index)) => Err(too_wide(request, candidates[index].scope, &gap)),
        None => Ok(Route::Nowhere),
    }
}

fn gap(request: &CacheRequest, candidate: &Candidate) -> Result<Option<CoverageGap>, Error> {
    let scope = candidate.scope;
    let filter = request.field_filter(scope)?;
    let damaged =
        scope.lacks(&request.inputs).or_else(|| filter.paths().find(|path| !scope.keeps(path)));
    let dropped =
        || request.shown.iter().find(|path| scope.drop.iter().any(|drop| drop.hides(path)));
    Ok(if let Some(path) = damaged.or_else(dropped) {
        Some(CoverageGap::Path(path.clone()))
    } else if scope.namespaces != Namespaces::All && request.namespace.is_empty() {
        Some(CoverageGap::SomeNamespaces)
    } else if candidate.lacks_namespace {
        Some(CoverageGap::Namespace)
    } else if !request.is_within_selectors(scope) {
        Some(CoverageGap::Selectors)
    } else {
        (request.bodies && scope.metadata_only).then_some(CoverageGap::Bodies)
    })
}

/// A cache with the request's selectors is started only if no cache without any is there to share.
fn route_on_demand(request: &CacheRequest, candidates: &[Candidate]) -> Route {
    let own = route_among(&request.wide_scope(), request, candidates);
    if matches!(own, Route::Start(_))
        && let shared @ Route::To { .. } = route_among(&Scope::default(), request, candidates)
    {
        return shared;
    }
    own
}

/// Chooses among the caches on demand that have the selectors of `wide_scope`.
fn route_among(wide_scope: &Scope, request: &CacheRequest, candidates: &[Candidate]) -> Route {
    let mut wide = None;
    let mut own = None;
    let mut narrow_caches = 0;
    for (index, candidate) in candidates.iter().enumerate() {
        if !candidate.on_demand
            || candidate.version != request.resource.version
            || !candidate.scope.has_selectors_of(wide_scope)
        {
            continue;
        }
        let found = candidate.reflector.as_ref().map(|reflector| (index, reflector));
        if candidate.scope.namespaces == Namespaces::All {
            wide = found;
        } else {
            narrow_caches += 1;
            own = own.or(found.filter(|_| !request.namespace.is_empty()));
        }
    }
    let to = |index| Route::To { index, counts_as_use: true };
    match (wide, own) {
        (Some((index, wide)), Some((narrow_index, narrow))) if takes_over(wide, narrow) => {
            // A narrow cache that is held runs anyway, and can have the request back.
            Route::To { index, counts_as_use: !candidates[narrow_index].is_held }
        }
        (_, Some((index, _))) => to(index),
        // The cluster may forbid, or fail on, what it would serve for one namespace.
        (Some((_, wide)), None) if is_failing(wide) && !request.namespace.is_empty() => {
            Route::Start(Start::Narrower)
        }
        (Some((index, _)), None) => to(index),
        (None, None) if narrow_caches >= MAX_NARROW && request.may_start == MayStart::Any => {
            Route::Start(Start::Wider)
        }
        (None, None) => Route::Start(Start::AsAsked),
    }
}

pub fn is_failing(reflector: &ReflectorStatus) -> bool {
    match reflector.fault.as_ref().map(|fault| fault.reason) {
        Some(FaultReason::Forbidden) => true,
        Some(FaultReason::Upstream) => !reflector.is_synced(),
        _ => false,
    }
}

fn takes_over(wide: &ReflectorStatus, narrow: &ReflectorStatus) -> bool {
    let wide_has_all = wide.is_synced() && wide.version >= narrow.content_version;
    // A cache that has yet to sync will list afresh.
    let narrow_has_all = !narrow.is_synced() || narrow.version >= wide.content_version;
    let narrow_is_healthier = is_failing(wide) || wide.fault.is_some() && narrow.fault.is_none();
    wide_has_all && !(narrow_has_all && narrow_is_healthier)
}

fn too_wide(request: &CacheRequest, scope: &Scope, gap: &CoverageGap) -> Error {
    let (labels, fields) = (scope.labels.to_string(), scope.fields.to_string());
    let (lack, mend) = match gap {
        CoverageGap::Path(path) => {
            return Reason::OutOfScope.because(format!(
                "the cache of {} does not keep {path}, which this request depends on: change its \
                 `drop` or `metadataOnly`",
                request.resource
            ));
        }
        CoverageGap::Bodies => {
            ("holds metadata only".into(), "ask for `keys_only` or for `fields` of it")
        }
        CoverageGap::Selectors => (
            format!("holds only what matches the labels {labels:?} and the fields {fields:?}"),
            "add those selectors",
        ),
        CoverageGap::SomeNamespaces => ("holds only some namespaces".into(), "name one"),
        CoverageGap::Namespace => {
            (format!("does not hold namespace {}", request.namespace), "configure it to")
        }
    };
    Reason::OutOfScope.because(format!(
        "the cache of {} {lack}: {mend}, or set `cached_scope` to read what it has",
        request.resource
    ))
}
