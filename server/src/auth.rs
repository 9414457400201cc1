//! Who is calling, and what the apiserver would let them do.
//!
//! In shared mode, a [`Reviewer`] asks about a gRPC caller with informerd's own credentials. A
//! caller of the Kubernetes API has a token for the apiserver itself, so a [`Delegate`] asks with that.
//! The apiserver decides everything. None of its answers is used for longer than `ALLOWED_TTL`.
//! If the apiserver can't be asked, nothing is allowed.

mod attributes;
mod caller;
mod delegate;
mod review;
mod shown;
mod ttl_cache;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use attributes::ResourceAttributes;
pub use caller::Caller;
pub use delegate::{Delegate, Delegates};
use review::Identity;
pub use shown::ShownTokens;
use tokio::{sync::Semaphore, time::timeout};
use ttl_cache::Expiring;
pub use ttl_cache::TtlCache;

use crate::{
    model::{Error, Reason},
    quota::Accounts,
    upstream::Upstream,
};

/// How long a revoked token or permission may go on working.
const ALLOWED_TTL: Duration = Duration::from_secs(10);
/// How long a newly granted permission may go unnoticed.
const DENIED_TTL: Duration = Duration::from_secs(1);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(5);
/// How many identities are cached, and likewise how many decisions.
const CACHE_CAPACITY: usize = 16_384;
/// Anyone who can connect can cause a token review, so only this many of new tokens run at once.
const TOKEN_REVIEWS_AT_ONCE: usize = 32;

/// Asks the apiserver about callers, and remembers its answers briefly.
pub struct Reviewer {
    upstream: Arc<Upstream>,
    accounts: Arc<Accounts>,
    audience: String,
    token_reviews: Semaphore,
    identities: TtlCache<Arc<str>, Result<Arc<Identity>, Error>>,
    decisions: TtlCache<(Arc<Identity>, ResourceAttributes), Result<bool, Error>>,
    /// Whether a user has a permission for all names. A no only means that the name is to be asked about.
    for_all_names: TtlCache<(Arc<Identity>, ResourceAttributes), Result<bool, Error>>,
    /// The last review got no answer, and the log has said so.
    failing: AtomicBool,
}

impl Reviewer {
    pub fn new(upstream: Arc<Upstream>, accounts: Arc<Accounts>, audience: String) -> Arc<Self> {
        Arc::new(Self {
            upstream,
            accounts,
            audience,
            token_reviews: Semaphore::new(TOKEN_REVIEWS_AT_ONCE),
            identities: TtlCache::new(CACHE_CAPACITY),
            decisions: TtlCache::new(CACHE_CAPACITY),
            for_all_names: TtlCache::new(CACHE_CAPACITY),
            failing: AtomicBool::new(false),
        })
    }

    /// Finds out whose token this is, with a TokenReview. One that `was_valid` waits for no other.
    async fn identify(
        &self,
        token: &Arc<str>,
        was_valid: bool,
    ) -> Expiring<Result<Arc<Identity>, Error>> {
        let ask = async {
            let review = async {
                let _turn = if was_valid { None } else { Some(self.token_reviews.acquire().await) };
                review::token(&self.upstream, token, &self.audience).await
            };
            let identity = self.answer(review).await.and_then(|identity| {
                identity.map(Arc::new).ok_or_else(|| {
                    Reason::Unauthenticated.because(format!(
                        "the token is invalid, has expired, or is not for the audience {:?}",
                        self.audience
                    ))
                })
            });
            let lifetime = if identity.is_ok() { ALLOWED_TTL } else { Duration::ZERO };
            (identity, lifetime)
        };
        self.identities.get(token, ask).await
    }

    /// Finds out whether `who` has a permission, with SubjectAccessReviews. It first asks about all
    /// names, so that a caller who may read them all costs one review and not one for each.
    async fn decide(
        &self,
        who: &Arc<Identity>,
        permission: &ResourceAttributes,
    ) -> Expiring<Result<bool, Error>> {
        if let Some(wider) = permission.for_all_names() {
            let ask = async {
                (self.answer(review::access(&self.upstream, who, &wider)).await, ALLOWED_TTL)
            };
            let answer = self.for_all_names.get(&(who.clone(), wider.clone()), ask).await;
            if matches!(answer.value, Ok(true)) {
                return answer;
            }
        }
        let ask = async {
            match self.answer(review::access(&self.upstream, who, permission)).await {
                Ok(true) => (Ok(true), ALLOWED_TTL),
                Ok(false) => (Ok(false), DENIED_TTL),
                Err(error) => (Err(error), Duration::ZERO),
            }
        };
        self.decisions.get(&(who.clone(), permission.clone()), ask).await
    }

    /// Runs a review with a timeout. Of several failures in a row, only the first is logged.
    async fn answer<T>(&self, review: impl Future<Output = Result<T, String>>) -> Result<T, Error> {
        let answer = timeout(REVIEW_TIMEOUT, review).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("no answer in {REVIEW_TIMEOUT:?}")));
        let was_failing = self.failing.swap(answer.is_err(), Ordering::Relaxed);
        answer.map_err(|why| {
            let message = format!("cannot check callers with the apiserver: {why}");
            if !was_failing {
                tracing::warn!("{message}");
            }
            Reason::ReviewFailed.because(message)
        })
    }
}
