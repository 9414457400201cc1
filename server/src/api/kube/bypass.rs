//! Why a request is passed on. The names are part of the API, and docs/kubernetes-api.md lists them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bypass {
    /// Any method but GET.
    Write,
    /// The path is not that of a collection: it is one object, a subresource, discovery or unknown.
    Path,
    /// A parameter is unknown, repeated, invalid or at odds with another.
    Parameters,
    /// The `Accept` header asks for a Table, or for no JSON.
    Format,
    /// An `Impersonate-` header, a body, or an upgrade other than a watch's plain WebSocket.
    Headers,
    Selector,
    /// The list is of one past version.
    ExactVersion,
    /// The `continue` token is the apiserver's.
    ForeignContinue,
    /// The caller has no bearer token, or the apiserver did not confirm its permission.
    NotAuthorized,
    /// The resource is aggregated, or informerd may not read its CRD to show that it is not.
    NotBuiltInOrCrd,
    NotCached,
    /// The cache leaves fields out of its objects.
    PartialCache,
    NotSynced,
    Stale,
    /// A consistent list of so few objects is not worth the wait for the cache.
    SmallList,
    /// The cache did not reach the version in time.
    Behind,
    BeforeLog,
    /// The apiserver has not shown that it serves such a request, or serves it as a cache would.
    Unsupported,
    TooManySnapshots,
}

impl Bypass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Path => "path",
            Self::Parameters => "parameters",
            Self::Format => "format",
            Self::Headers => "headers",
            Self::Selector => "selector",
            Self::ExactVersion => "exact-version",
            Self::ForeignContinue => "foreign-continue",
            Self::NotAuthorized => "not-authorized",
            Self::NotBuiltInOrCrd => "not-built-in-or-crd",
            Self::NotCached => "not-cached",
            Self::PartialCache => "partial-cache",
            Self::NotSynced => "not-synced",
            Self::Stale => "stale",
            Self::SmallList => "small-list",
            Self::Behind => "behind",
            Self::BeforeLog => "before-log",
            Self::Unsupported => "unsupported",
            Self::TooManySnapshots => "too-many-snapshots",
        }
    }

    /// Whether the cache is likely to serve the caller's next watch.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::NotSynced | Self::Stale | Self::BeforeLog)
    }
}
