//! What shared mode asks of a worker.

use std::iter;

use super::{definition::Definition, writes::Write};
use crate::{
    auth::{Caller, ResourceAttributes},
    model::Error,
    read::require_read,
    registry::Registry,
};

/// Whose queue names a call uses.
pub fn identity(caller: Option<&Caller>) -> &str {
    caller.map_or("", Caller::username)
}

/// Requires all that a controller with informers of its own would need. It starts no cache.
pub async fn admit(
    caller: &Caller,
    registry: &Registry,
    definition: &mut Definition,
) -> Result<(), Error> {
    let Definition { primary, owns, watches, lease, .. } = definition;
    for source in iter::once(primary).chain(owns).chain(watches) {
        // A right to one name won't do: an item says whether any key that it is given exists.
        require_read(caller, registry, &mut source.request, &["list", "watch"], "").await?;
    }
    if let Some(lease) = lease {
        caller.require(ResourceAttributes::to_lead(lease.namespace(), lease.name()).into()).await?;
    }
    definition.rights = caller.rights();
    Ok(())
}

/// The waits that the caller could also ask of a read. How long any other took would tell
/// it about objects that it may not see.
pub async fn readable(
    caller: &Caller,
    registry: &Registry,
    writes: Vec<Write>,
) -> Result<Vec<Write>, Error> {
    let mut kept = Vec::new();
    for write in writes {
        let Some(named) = registry.known(&write.resource) else { continue };
        let namespace = if named.resource.namespaced { &write.namespace } else { "" };
        let right = |verb| ResourceAttributes::new(verb, &named.resource, namespace, "");
        if registry.caches_of(&named.resource).is_empty() {
            continue;
        } else if caller.may(&right("list")).await? {
            kept.push(write);
        } else if caller.may(&right("get")).await? {
            kept.extend(write.barrier.without_uid().map(|barrier| Write { barrier, ..write }));
        }
    }
    Ok(kept)
}
