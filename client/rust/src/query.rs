//! What to read. One [`Query`] serves every read, count and watch. Nothing is validated here:
//! informerd parses selectors, paths and expressions, and its errors name the cause.

use std::time::Duration;

use informerd_proto::v1;

/// A resource, which of its objects to read, and how much of each. Each method sets the contract's
/// field of the same name.
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    pub(crate) request: v1::ListRequest,
    pub(crate) timeout: Option<Duration>,
}

/// Builds a request of `$type` from the fields that choose objects, plus those given.
macro_rules! count_request {
    ($query:expr, $type:ident { $($own:tt)* }) => {{
        let shared = &$query.request;
        informerd_proto::v1::$type {
            resource: shared.resource.clone(),
            namespace: shared.namespace.clone(),
            label_selector: shared.label_selector.clone(),
            field_selector: shared.field_selector.clone(),
            cached_scope: shared.cached_scope,
            cache_selected: shared.cache_selected,
            consistent: shared.consistent,
            filter: shared.filter.clone(),
            min_resource_version: shared.min_resource_version.clone(),
            gone_uid: shared.gone_uid.clone(),
            max_staleness: shared.max_staleness,
            $($own)*
        }
    }};
}

/// Likewise for a request that returns objects, and so also says how much of each.
macro_rules! request {
    ($query:expr, $type:ident { $($own:tt)* }) => {
        $crate::query::count_request!($query, $type {
            fields: $query.request.fields.clone(),
            keys_only: $query.request.keys_only,
            as_struct: $query.request.as_struct,
            $($own)*
        })
    };
}
pub(crate) use {count_request, request};

impl Query {
    /// Every object of `resource`, spelled as for kubectl or as `apps/v1/deployments`.
    pub fn new(resource: impl Into<String>) -> Self {
        let request = v1::ListRequest { resource: resource.into(), ..Default::default() };
        Self { request, timeout: None }
    }

    /// Only this namespace. A `get` of a namespaced resource needs one.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.request.namespace = namespace.into();
        self
    }

    /// Only objects whose labels match. [`selector_text`](crate::selector_text) converts a
    /// `LabelSelector` object.
    pub fn label_selector(mut self, selector: impl Into<String>) -> Self {
        self.request.label_selector = selector.into();
        self
    }

    /// Only objects whose fields match. A field with a leading dot is a path.
    pub fn field_selector(mut self, selector: impl Into<String>) -> Self {
        self.request.field_selector = selector.into();
        self
    }

    /// Only objects for which this CEL expression on `object` is true. One on which it fails does not
    /// match, and is counted in the answer's `state.expressions`. An informerd that is too old for
    /// this is an error with the reason `SERVER_TOO_OLD`.
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.request.filter = expression.into();
        self
    }

    /// Answer from what the cache holds, instead of failing, where the query is wider.
    pub fn cached_scope(mut self, enabled: bool) -> Self {
        self.request.cached_scope = enabled;
        self
    }

    /// Return only these paths, and the object's identity.
    pub fn fields(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.request.fields = strings(paths);
        self
    }

    /// Return no bodies.
    pub fn keys_only(mut self, enabled: bool) -> Self {
        self.request.keys_only = enabled;
        self
    }

    /// Have bodies travel as protobuf Structs, which round integers above 2^53.
    pub fn as_struct(mut self, enabled: bool) -> Self {
        self.request.as_struct = enabled;
        self
    }

    /// Wait until the cache has reached this version, to read your own write.
    pub fn min_resource_version(mut self, version: impl Into<String>) -> Self {
        self.request.min_resource_version = version.into();
        self
    }

    /// Wait until the object with this UID is gone or terminating, to read your own delete.
    pub fn gone_uid(mut self, uid: impl Into<String>) -> Self {
        self.request.gone_uid = uid.into();
        self
    }

    /// Wait until the cache holds every write that the apiserver had made when the call began. An
    /// informerd that is too old for this is an error with the reason `SERVER_TOO_OLD`. A watch
    /// that reconnects asks for it only until its first SYNCED.
    pub fn consistent(mut self, enabled: bool) -> Self {
        self.request.consistent = enabled;
        self
    }

    /// Fail if the cache has been out of touch with the apiserver for longer than this.
    pub fn max_staleness(mut self, limit: Duration) -> Self {
        self.request.max_staleness = Some(duration(limit));
        self
    }

    /// At most this many objects from `list`, `get_by_index` and all pages together; 0 means all.
    pub fn limit(mut self, limit: u32) -> Self {
        self.request.limit = limit;
        self
    }

    /// How long a read waits for its answer to begin. It replaces informerd's own limits of 30 s
    /// for a first sync and 3 s for a write. A list that has begun runs to its end. Watches ignore
    /// it.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

/// What a watch or an informer takes beyond its [`Query`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WatchOptions {
    pub(crate) resume_token: String,
    pub(crate) skip_initial: bool,
    pub(crate) with_old: bool,
    pub(crate) changed: Vec<String>,
    pub(crate) changed_when: String,
    pub(crate) resync_period: Duration,
}

impl WatchOptions {
    /// A snapshot, then every change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Continue after the batch or the list that carried this token. Where an informer can't, it
    /// reports [`Change::Reset`](crate::Change::Reset).
    pub fn resume_token(mut self, token: impl Into<String>) -> Self {
        self.resume_token = token.into();
        self
    }

    /// Omit the first snapshot. A watch still gets one that follows a RESET. An informer reads
    /// the first one silently, so that it can report the differences after a gap.
    pub fn skip_initial(mut self, enabled: bool) -> Self {
        self.skip_initial = enabled;
        self
    }

    /// Send the previous version with each change.
    pub fn with_old(mut self, enabled: bool) -> Self {
        self.with_old = enabled;
        self
    }

    /// Send a modification only where one of these paths differs.
    pub fn changed(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.changed = strings(paths);
        self
    }

    /// Send a modification only where this CEL expression on `object` and `oldObject` is true, or
    /// fails.
    pub fn changed_when(mut self, expression: impl Into<String>) -> Self {
        self.changed_when = expression.into();
        self
    }

    /// Send every object again this often; zero means never.
    pub fn resync_period(mut self, period: Duration) -> Self {
        self.resync_period = period;
        self
    }
}

/// One index of the values at all of `paths`, for wherever an index is taken.
pub fn path_index(paths: impl IntoIterator<Item: Into<String>>) -> String {
    strings(paths).join(",")
}

pub(crate) fn strings(items: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

/// Saturates at the 10,000 years that a protobuf Duration holds.
pub(crate) fn duration(value: Duration) -> prost_types::Duration {
    prost_types::Duration {
        seconds: value.as_secs().min(315_576_000_000).cast_signed(),
        nanos: value.subsec_nanos().cast_signed(),
    }
}
