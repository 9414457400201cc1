//! What a worker is handed for a key: the primary object, or the reason why there is none.

use super::trigger::Triggers;
use crate::{
    model::{Fault, FaultReason, Key},
    read::{DecodedObject, View},
    store::Contents,
};

pub struct Item {
    pub id: u64,
    pub key: Key,
    pub attempt: u32,
    pub triggers: Triggers,
    pub object: Result<DecodedObject, Absence>,
}

pub enum Absence {
    NotFound,
    NotSelected,
    OutOfScope,
}

/// Says "not found" only where the cache would hold the object whatever its labels and fields.
/// `None` if the cache has yet to list the namespace, or is stale and did not see the object go: it
/// may have been created since.
pub(super) fn read_primary(
    primary: &View,
    key: &Key,
    was_present: bool,
) -> Option<Result<DecodedObject, Absence>> {
    let (cache, namespace) = (&primary.cache, key.namespace());
    // The store is asked too, since a CRD may have returned cluster-scoped before discovery says so.
    if cache.resource.namespaced && namespace.is_empty() && cache.store.read().get(key).is_none() {
        return Some(Err(Absence::NotFound));
    }
    if !key.is_in(&primary.filter.namespace) {
        return Some(Err(Absence::OutOfScope));
    }
    let (object, covered, unsure) = {
        let contents = cache.store.read();
        if awaits_first_list(&contents, namespace) {
            return None;
        }
        let unsure = !was_present && may_miss_objects(&contents, namespace);
        (contents.get(key).cloned(), contents.freshness(namespace).missing.is_empty(), unsure)
    };
    Some(match object.map(DecodedObject::new) {
        Some(object) if primary.filter.matches(&object) => Ok(object),
        Some(_) => Err(Absence::NotSelected),
        None if !covered || cache.scope.has_selectors() => Err(Absence::OutOfScope),
        None if unsure => return None,
        None => Err(Absence::NotFound),
    })
}

/// Whether the cache is to hold the namespace and has yet to list it, unless the cluster refuses that.
fn awaits_first_list(contents: &Contents, namespace: &str) -> bool {
    contents.reflectors(namespace).next().is_some_and(|(_, status)| {
        status.version.is_none() && !status.fault.as_ref().is_some_and(Fault::is_refusal)
    })
}

/// Whether the namespace's watch is down, so that an object may exist which the cache lacks. A
/// resource whose CRD is deleted has no objects to miss.
pub(super) fn may_miss_objects(contents: &Contents, namespace: &str) -> bool {
    contents.freshness(namespace).fault.is_some_and(|fault| fault.reason != FaultReason::Gone)
}

#[cfg(test)]
mod tests {
    use informerd_syntax::version::ResourceVersion;
    use tokio::time::Instant;

    use super::*;
    use crate::store::{LogBudget, Store, Transform};

    #[test]
    fn an_absence_is_in_doubt_during_an_outage_but_not_once_the_resource_is_gone() {
        let store = Store::new(Transform::default(), LogBudget::new(1));
        let writer = store.writer("");
        writer.replace(Default::default(), ResourceVersion::new("1"));
        assert!(!may_miss_objects(&store.read(), "ns"));
        for cause in [
            FaultReason::Syncing,
            FaultReason::Unreachable,
            FaultReason::Forbidden,
            FaultReason::NotServed,
            FaultReason::Gone,
        ] {
            writer.set_fault(Fault::new(cause, "down"), Instant::now());
            assert_eq!(may_miss_objects(&store.read(), "ns"), cause != FaultReason::Gone);
        }
    }
}
