//! Every spelling of every resource that the cluster serves.
//!
//! Ties are settled as in kubectl, with one exception: a name in use keeps its meaning. A newcomer
//! does not take it over, and one apiserver's discovery does not make it unknown.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    model::{Fault, FaultReason, Resource},
    upstream::Found,
};

/// A resource that has a running cache.
pub struct InUse {
    pub resource: Arc<Resource>,
    /// The apiserver answers 404 to the cache.
    pub is_unserved: bool,
}

/// A resource as a request named it.
#[derive(Clone, Debug)]
pub struct ResolvedName {
    pub resource: Arc<Resource>,
    /// The version was spelled out, so no other will do.
    pub versioned: bool,
}

#[derive(Default)]
pub struct RestMapper {
    resources: Vec<Arc<Resource>>,
    /// Lower-case names, each with the resources that answer to it, best first.
    names: HashMap<String, Vec<Arc<Resource>>>,
    failed_groups: Vec<String>,
}

impl RestMapper {
    /// What was `found`, and what this mapper knows of the groups that failed and of the resources
    /// `in_use`. Unless the answer is `complete`, nothing is forgotten.
    pub fn updated(&self, found: Found, complete: bool, in_use: &[InUse]) -> Self {
        let Found { resources, failed_groups } = found;
        let must_stay = |old: &Resource| {
            let mut uses = in_use.iter().filter(|used| used.resource.is_like(old)).peekable();
            let has_successor = || resources.iter().any(|new| new.is_version_of(old));
            uses.peek().is_some() && !(uses.any(|used| used.is_unserved) && has_successor())
        };
        let kept: Vec<_> = (self.resources.iter())
            .filter(|old| !complete || failed_groups.contains(&old.group) || must_stay(old))
            .filter(|old| {
                !resources.iter().any(|new| new.is_version_of(old) && new.version == old.version)
            })
            .cloned()
            .collect();
        let resources: Vec<_> = resources.into_iter().map(Arc::new).chain(kept).collect();
        let mut names = HashMap::<_, Vec<_>>::new();
        // As in kubectl, anything's full name goes before anything's short one.
        let full = resources.iter().flat_map(|r| [&r.plural, &r.singular, &r.kind].map(|n| (n, r)));
        let short = resources.iter().flat_map(|r| r.short_names.iter().map(move |n| (n, r)));
        for (name, resource) in full.chain(short).filter(|(name, _)| !name.is_empty()) {
            names.entry(name.to_lowercase()).or_default().push(resource.clone());
        }
        for (name, before) in self.names_in_use(in_use) {
            // Those that had the name keep their order, and newcomers follow.
            names.entry(name.clone()).or_default().sort_by_cached_key(|new| {
                let resource = before.iter().position(|old| old.is_version_of(new));
                let version = before
                    .iter()
                    .position(|old| old.is_version_of(new) && old.version == new.version);
                [resource, version].map(|place| place.unwrap_or(usize::MAX))
            });
        }
        names.retain(|_, resources| !resources.is_empty());
        Self { resources, names, failed_groups }
    }

    /// A warning for each resource that has come to share a name with one that is in use.
    pub fn ambiguities_since(&self, earlier: &Self, in_use: &[InUse]) -> BTreeSet<String> {
        let mut warnings = BTreeSet::new();
        for (name, before) in earlier.names_in_use(in_use) {
            let Some((first, others)) = self.names.get(name).and_then(|now| now.split_first())
            else {
                continue;
            };
            for newcomer in
                others.iter().filter(|new| !before.iter().any(|old| old.is_version_of(new)))
            {
                let shared = if first.plural == newcomer.plural { &first.plural } else { name };
                warnings.insert(format!(
                    "the name {shared} is now ambiguous: while it is in use it keeps meaning {first}, \
                     but after a restart it may mean {newcomer}; write it with its group"
                ));
            }
        }
        warnings
    }

    fn names_in_use<'a>(
        &'a self,
        in_use: &'a [InUse],
    ) -> impl Iterator<Item = (&'a String, &'a Vec<Arc<Resource>>)> {
        let is_used = |resource: &Arc<Resource>| {
            in_use.iter().any(|used| used.resource.is_version_of(resource))
        };
        self.names.iter().filter(move |(_, resources)| resources.iter().any(is_used))
    }

    pub fn find(&self, spelling: &str) -> Option<ResolvedName> {
        let spelling = spelling.to_lowercase();
        let find = |name: &str, group: &dyn Fn(&str) -> bool, version: Option<&str>| {
            let fits =
                |r: &&Arc<Resource>| group(&r.group) && version.is_none_or(|v| v == r.version);
            let resource = self.names.get(name)?.iter().find(fits)?.clone();
            Some(ResolvedName { resource, versioned: version.is_some() })
        };
        if let Some((api_version, name)) = spelling.rsplit_once('/') {
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            return find(name, &|own| own == group, Some(version));
        }
        let Some((name, rest)) = spelling.split_once('.') else {
            return find(&spelling, &|_| true, None);
        };
        let (version, group) = rest.split_once('.').unwrap_or((rest, ""));
        find(name, &|own| own == group, Some(version))
            .or_else(|| find(name, &|own| own == rest, None))
            .or_else(|| find(name, &|own| own.starts_with(rest), None))
    }

    /// Whether it has this version of the resource, with the same kind and scope.
    pub fn serves(&self, resource: &Resource) -> bool {
        self.resources.iter().any(|known| known.is_like(resource))
    }

    /// What `old` is now: the same version if that is served, or else the preferred one.
    pub fn successor(&self, old: &Resource) -> Option<&Arc<Resource>> {
        let versions = self.resources.iter().filter(|known| known.is_version_of(old));
        versions.min_by_key(|known| known.version != old.version)
    }

    /// Up to three resources that a misspelled name may have meant, the likeliest first.
    pub fn near(&self, spelling: &str) -> Vec<Arc<Resource>> {
        let lower = spelling.to_lowercase();
        let name = lower.rsplit('/').next().and_then(|last| last.split('.').next()).unwrap_or("");
        let mut near: Vec<_> = (self.names.iter())
            .filter(|(known, _)| known.len().abs_diff(name.len()) <= 2)
            .map(|(known, resources)| (strsim::osa_distance(name, known), &resources[0]))
            .filter(|(distance, _)| *distance <= (name.len() / 3).min(2))
            .collect();
        near.sort_by_cached_key(|(distance, resource)| (*distance, resource.to_string()));
        let mut likeliest: Vec<Arc<Resource>> = Vec::new();
        for (_, resource) in near {
            if likeliest.len() < 3 && !likeliest.iter().any(|other| Arc::ptr_eq(other, resource)) {
                likeliest.push(resource.clone());
            }
        }
        likeliest
    }

    /// Why `spelling` was not found, with the nearest names.
    pub fn explain(&self, spelling: &str) -> Fault {
        let lower = spelling.to_lowercase();
        let names: Vec<_> = self.near(spelling).iter().map(ToString::to_string).collect();
        let guess = (!names.is_empty()).then(|| format!("did you mean {}?", names.join(" or ")));
        let failed: BTreeSet<_> = self
            .failed_groups
            .iter()
            .filter(|group| may_be_in(&lower, group))
            .map(String::as_str)
            .collect();
        if failed.is_empty() {
            let mend =
                guess.as_deref().unwrap_or("see `kubectl api-resources`, or install its CRD");
            return Fault::new(
                FaultReason::NotServed,
                format!("the cluster does not serve {spelling:?}: {mend}"),
            );
        }
        let mend = guess.as_deref().unwrap_or("see `kubectl get apiservices`");
        let failed = Vec::from_iter(failed).join(", ");
        let message = format!(
            "cannot tell whether the cluster serves {spelling:?}, since discovery fails for {failed}: {mend}"
        );
        Fault::new(FaultReason::Upstream, message)
    }
}

/// Whether a lower-case spelling could name a resource of `group`, in any form that `find` reads.
fn may_be_in(spelling: &str, group: &str) -> bool {
    if let Some((api_version, _)) = spelling.rsplit_once('/') {
        return api_version.split_once('/').map_or("", |(named, _)| named) == group;
    }
    let Some((_, rest)) = spelling.split_once('.') else { return true };
    group.starts_with(rest) || rest.split_once('.').is_some_and(|(_, named)| named == group)
}
