//! Asks the apiserver whether a custom resource can be selected by a field. Unlike reading
//! its CRD, that takes no permission beyond those that the cache has.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::cache::Cache;
use crate::{
    model::{Deadline, Error, FaultReason, Reason, Resource},
    upstream::{self, JSON, Upstream},
};

/// A refusal is asked about again after this, in case the CRD has changed. An acceptance
/// stands, so that reads go on in an outage.
const REFUSAL_LASTS: Duration = Duration::from_secs(2);
const MAX_VERDICTS: usize = 1024;

/// When a field was refused, and how.
type Refusal = (Instant, Error);

pub struct SelectableFields {
    upstream: Arc<Upstream>,
    /// By resource and field. An accepted field has no refusal.
    verdicts: Mutex<HashMap<String, Option<Refusal>>>,
}

impl SelectableFields {
    pub(super) fn new(upstream: Arc<Upstream>) -> Self {
        Self { upstream, verdicts: Mutex::default() }
    }

    /// `namespace` is one that the cache may list.
    pub async fn check(
        &self,
        cache: &Cache,
        namespace: &str,
        field: &str,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let key = format!("the field {field} of {}", cache.resource);
        match self.verdicts.lock().get(&key) {
            Some(None) => return Ok(()),
            Some(Some((at, refusal))) if at.elapsed() < REFUSAL_LASTS => {
                return Err(refusal.clone());
            }
            _ => {}
        }
        // By name, so that it reads one object at most. A cache of one name may list no other.
        let (Resource { group, plural, namespaced, .. }, own) =
            (&*cache.resource, &cache.scope.fields);
        let by_name = match own.bind(group, plural, *namespaced)?.name() {
            Some(_) => own.to_string(),
            None => "metadata.name=-".into(),
        };
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("fieldSelector", &format!("{by_name},{field}="))
            .finish();
        let url = format!("{}?limit=1&{query}", cache.resource.url(namespace));
        let reply =
            timeout_at(deadline.for_sync(FaultReason::Syncing), self.upstream.get(&url, JSON))
                .await;
        let refusal = match reply.unwrap_or(Err(upstream::Error::Silent)) {
            Ok(_) => None,
            Err(upstream::Error::Status { code: StatusCode::BAD_REQUEST, message, .. }) => {
                Some(Reason::InvalidSelector.because(format!(
                    "{}: {message}; with a leading dot, as .{field}, any path can be selected",
                    cache.resource
                )))
            }
            Err(error) => return Err((&error.fault(&key, &self.upstream.address)).into()),
        };
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() >= MAX_VERDICTS {
            verdicts.retain(|_, refusal| refusal.is_none());
        }
        if verdicts.len() < MAX_VERDICTS {
            verdicts.insert(key, refusal.clone().map(|refusal| (Instant::now(), refusal)));
        }
        refusal.map_or(Ok(()), Err)
    }
}
