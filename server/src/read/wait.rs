//! Waits for a cache that can answer a request.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    model::{Deadline, Error, Fault, FaultReason, Handle, Reason, jittered},
    registry::{Cache, CacheRequest, Registry},
    store::{Contents, ReflectorStatus},
};

/// How often a request looks whether there is room for another cache on demand.
const ROOM_PERIOD: Duration = Duration::from_millis(100);

/// Finds or starts the cache for `request`, and waits until it has synced.
pub async fn wait_for_cache(
    registry: &Registry,
    request: &CacheRequest,
    deadline: Deadline,
) -> Result<Handle<Cache>, Error> {
    let mut refused: Option<Handle<Cache>> = None;
    // The route is found anew each time, since it depends on how the caches are doing.
    loop {
        let cache = match registry.open(request) {
            Err(error)
                if matches!(error.reason, Reason::TooManyCaches | Reason::OverShare)
                    && Instant::now() + ROOM_PERIOD < deadline.for_sync(FaultReason::Syncing)
                    && (refused.take().is_some()
                        || registry.will_have_room(
                            request.account.as_ref().filter(|_| error.reason == Reason::OverShare),
                        )) =>
            {
                sleep(jittered(ROOM_PERIOD)).await;
                continue;
            }
            opened => opened?,
        };
        let mut changed = cache.store.subscribe();
        let Some(fault) = blocking_fault(&cache.store.read(), &request.namespace) else {
            return Ok(cache);
        };
        let gives_up = if fault.is_refusal() {
            // A refusal may send the request to another cache. It is final if it does not.
            refused.replace(cache.clone()).is_some_and(|before| before.id() == cache.id())
        } else {
            let news = cache.retired().run_until_cancelled(changed.changed());
            // Boxed, or the task of every call would have room for it.
            Box::pin(timeout_at(deadline.for_sync(fault.reason), news)).await.is_err()
        };
        if gives_up {
            let freshness = cache.store.read().freshness(&request.namespace);
            return Err(Error::from(&fault).with_freshness(freshness));
        }
    }
}

/// What keeps the cache from answering for `namespace`, if anything does.
///
/// Of several namespaces, one that fails is left out and named in the answer's freshness. One that
/// is listing is waited for.
fn blocking_fault(contents: &Contents, namespace: &str) -> Option<Fault> {
    let reflectors = || contents.reflectors(namespace).map(|(_, status)| status);
    let unknown_members = contents.membership().filter(|status| !status.is_synced());
    let mut faults = (contents.troubled(namespace).map(|(_, status)| status))
        .chain(unknown_members)
        .filter(|status| !can_answer(status))
        .filter_map(|status| status.fault.as_ref());
    let fault = if unknown_members.is_none() && reflectors().any(can_answer) {
        faults.find(|fault| matches!(fault.reason, FaultReason::Syncing | FaultReason::Throttled))
    } else {
        faults.min_by_key(|fault| fault.reason)
    };
    fault.cloned()
}

/// A reflector that has synced answers through an outage, and through a 404 that proves nothing.
fn can_answer(status: &ReflectorStatus) -> bool {
    let reason = status.fault.as_ref().map(|fault| fault.reason);
    status.is_synced() && !matches!(reason, Some(FaultReason::Forbidden | FaultReason::Gone))
}
