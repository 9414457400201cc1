//! The permissions that a read takes in shared mode.

use crate::{
    auth::{Caller, ResourceAttributes},
    model::{Error, Namespaces},
    registry::{CacheRequest, Registry},
};

/// A longer name is not worth remembering, and takes the permission for all names.
const MAX_NAME_BYTES: usize = 512;

/// Requires `verbs` in every namespace that could answer `request`. It starts no cache.
///
/// A read across namespaces takes the permission cluster-wide. The exception is a cache with a
/// fixed list of namespaces, if the caller has the permission in each. `request` is then tied to
/// that list.
pub async fn require_read(
    caller: &Caller,
    registry: &Registry,
    request: &mut CacheRequest,
    verbs: &[&'static str],
    name: &str,
) -> Result<(), Error> {
    request.check()?;
    let resource = request.resource.clone();
    let name = if name.len() > MAX_NAME_BYTES { "" } else { name };
    let permissions_in = |namespace: &str| -> Vec<_> {
        verbs.iter().map(|verb| ResourceAttributes::new(verb, &resource, namespace, name)).collect()
    };
    // The apiserver counts a namespace as being inside itself, for a `get` alone.
    let in_itself =
        verbs == ["get"] && resource.group.is_empty() && resource.plural == "namespaces";
    let asked = permissions_in(if in_itself { name } else { &request.namespace });
    let across_namespaces = request.namespace.is_empty() && request.cached_scope;
    if !across_namespaces || caller.may_all(&asked).await? {
        return caller.require(asked).await;
    }
    if let Ok(Some(cache)) = registry.find(request)
        && let Namespaces::Listed(names) = &cache.scope.namespaces
    {
        let in_each: Vec<_> = names.iter().flat_map(|name| permissions_in(name)).collect();
        if caller.may_all(&in_each).await? {
            request.namespaces = Some(cache.scope.namespaces.clone());
            return caller.require(in_each).await;
        }
    }
    caller.require(asked).await
}
