//! The permissions that a worker needs in shared mode.

use std::{collections::HashSet, iter};

use super::{definition::Definition, writes::Write};
use crate::{
    auth::{Caller, ResourceAttributes},
    model::{Error, Reason},
    read::require_read,
    registry::Registry,
};

/// Once so many of the writes of one `done` are to places that the caller may not read, no further
/// review is asked for.
const MAX_UNREADABLE: usize = 2;

/// The identity that a call's queue names belong to. It is empty without authentication.
pub fn identity(caller: Option<&Caller>) -> &str {
    caller.map_or("", Caller::username)
}

/// Requires every permission that a controller with informers of its own would need, and records
/// them in `definition`. It starts no cache.
pub async fn admit(
    caller: &Caller,
    registry: &Registry,
    definition: &mut Definition,
) -> Result<(), Error> {
    let Definition { primary, owns, watches, lease, .. } = definition;
    for source in iter::once(primary).chain(owns).chain(watches) {
        if !source.is_resolved && source.resource().group.is_empty() {
            return Err(Reason::InvalidRequest.because(format!(
                "the cluster does not serve {:?}, so to check your permission for it informerd \
                 needs its name as PLURAL.GROUP",
                source.spelling
            )));
        }
        source.request.account = Some(caller.account.clone());
        // A permission for one name is not enough, because a worker can enqueue any key, and the
        // item then tells it whether that object exists.
        require_read(caller, registry, &mut source.request, &["list", "watch"], "").await?;
    }
    if let Some(lease) = lease {
        caller.require(ResourceAttributes::to_lead(lease.namespace(), lease.name()).into()).await?;
    }
    definition.permissions = caller.required();
    Ok(())
}

/// Keeps the writes that the caller could also wait for in a read. The length of any other wait
/// would tell the caller about objects that it may not see.
pub async fn readable(
    caller: &Caller,
    registry: &Registry,
    writes: Vec<Write>,
) -> Result<Vec<Write>, Error> {
    let required = caller.required();
    let mut unreadable = HashSet::new();
    let mut kept = Vec::new();
    for write in writes {
        let permission =
            |verb| ResourceAttributes::new(verb, &write.resource, &write.namespace, "");
        if registry.caches_of(&write.resource).is_empty() {
            continue;
        }
        let list = permission("list");
        let everywhere = ResourceAttributes { namespace: String::new(), ..list.clone() };
        let may_ask = unreadable.len() < MAX_UNREADABLE;
        if required.contains(&list)
            || required.contains(&everywhere)
            || may_ask && caller.may(&list).await?
        {
            kept.push(write);
        } else if may_ask && caller.may(&permission("get")).await? {
            kept.extend(write.barrier.without_uid().map(|barrier| Write { barrier, ..write }));
        } else {
            unreadable.insert(list);
        }
    }
    Ok(kept)
}
