//! Every spelling of every resource that the cluster serves.

use std::{collections::HashMap, sync::Arc};

use crate::{model::Resource, upstream::Found};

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
    /// What was `found`, and what this one knows of the groups that failed. Unless the
    /// answer is `complete`, nothing is forgotten.
    pub fn updated(&self, found: Found, complete: bool) -> Self {
        let Found { resources, failed_groups } = found;
        let kept: Vec<_> = (self.resources.iter())
            .filter(|old| !complete || failed_groups.contains(&old.group))
            .filter(|old| !resources.contains(old))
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
        Self { resources, names, failed_groups }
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

    /// The preferred version of `old`, if its own is gone.
    pub fn successor(&self, old: &Resource) -> Option<&Arc<Resource>> {
        let versions =
            || self.resources.iter().filter(|r| r.group == old.group && r.plural == old.plural);
        versions().next().filter(|_| versions().all(|r| r.version != old.version))
    }

    /// Why `spelling` was not found, with the nearest names.
    pub fn explain(&self, spelling: &str) -> String {
        let lower = spelling.to_lowercase();
        let name = lower.rsplit('/').next().and_then(|last| last.split('.').next()).unwrap_or("");
        let mut near: Vec<_> = (self.names.iter())
            .filter(|(known, _)| known.len().abs_diff(name.len()) <= 2)
            .map(|(known, resources)| (strsim::osa_distance(name, known), &resources[0]))
            .filter(|(distance, _)| *distance <= (name.len() / 3).min(2))
            .map(|(distance, resource)| (distance, resource.to_string()))
            .collect();
        near.sort();
        let mut names = Vec::new();
        for (_, resource) in near {
            if names.len() < 3 && !names.contains(&resource) {
                names.push(resource);
            }
        }
        let mend = match &names[..] {
            [] => "see `kubectl api-resources`, or install its CRD".to_owned(),
            names => format!("did you mean {}?", names.join(" or ")),
        };
        let failed = match &self.failed_groups[..] {
            [] => String::new(),
            groups => format!(" (discovery failed for {})", groups.join(", ")),
        };
        format!("the cluster does not serve {spelling:?}{failed}: {mend}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(resources: &[(&str, &str, &str, &str)]) -> Found {
        let resource = |&(group, version, kind, short): &(&str, &str, &str, &str)| Resource {
            group: group.into(),
            version: version.into(),
            plural: format!("{}s", kind.to_lowercase()),
            kind: kind.into(),
            short_names: vec![short.into()],
            ..Resource::default()
        };
        Found { resources: resources.iter().map(resource).collect(), failed_groups: Vec::new() }
    }

    #[test]
    fn ties_are_settled_as_in_kubectl() {
        let served = found(&[
            ("", "v1", "Event", "ev"),
            ("events.k8s.io", "v1", "Event", "ev"),
            ("a.io", "v2", "Widget", "gadgets"),
            ("a.io", "v1", "Widget", "gadgets"),
            ("b.io", "v1", "Gadget", "g"),
        ]);
        let mapper = RestMapper::default().updated(served, true);
        for (spelling, expected) in [
            ("EV", "v1/events"),
            ("v1/Event", "v1/events"),
            ("events.v1.", "v1/events"),
            ("ev.events", "events.k8s.io/v1/events"),
            ("widgets.a.io", "a.io/v2/widgets"),
            ("Widget.v1.a.io", "a.io/v1/widgets"),
            ("gadgets", "b.io/v1/gadgets"),
        ] {
            assert_eq!(mapper.find(spelling).unwrap().resource.to_string(), expected);
        }
        assert!(mapper.find("a.io/v3/widgets").is_none());
        assert!(mapper.explain("wigdets").contains("did you mean a.io/v2/widgets"));
    }

    #[test]
    fn only_a_complete_answer_removes_a_resource() {
        let mapper = RestMapper::default().updated(found(&[("a.io", "v1", "Widget", "w")]), true);
        let failed = Found { failed_groups: vec!["a.io".into()], ..found(&[]) };
        assert!(mapper.updated(failed, true).find("w").is_some());
        assert!(mapper.updated(found(&[]), false).find("w").is_some());
        assert!(mapper.updated(found(&[]), true).find("w").is_none());
    }
}
