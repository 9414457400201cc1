//! Shared mode: who is calling, and what the apiserver would let them do.
//!
//! The apiserver decides everything. No answer of its is used for longer than `TRUSTED`, and
//! where it can't be asked, nothing is allowed.

mod attributes;
mod caller;
mod review;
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
use review::Identity;
use tokio::{sync::Semaphore, time::timeout};
use ttl_cache::{Expiring, TtlCache};

use crate::{
    model::{Error, Reason},
    upstream::Upstream,
};

/// How long a revoked token or right may go on working.
const TRUSTED: Duration = Duration::from_secs(10);
/// How long a new right may go unnoticed.
const REFUSED: Duration = Duration::from_secs(1);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(5);
const REMEMBERED: usize = 16_384;
/// Anyone who can connect can cause a token review, so those take turns.
const TOKEN_REVIEWS_AT_ONCE: usize = 32;

/// Asks the apiserver about callers, and remembers its answers briefly.
pub struct Reviewer {
    upstream: Arc<Upstream>,
    audience: String,
    token_reviews: Semaphore,
    identities: TtlCache<Arc<str>, Result<Arc<Identity>, Error>>,
    decisions: TtlCache<(Arc<Identity>, ResourceAttributes), Result<bool, Error>>,
    /// The last review got no answer, and the log has said so.
    failing: AtomicBool,
}

impl Reviewer {
    pub fn new(upstream: Arc<Upstream>, audience: String) -> Arc<Self> {
        Arc::new(Self {
            upstream,
            audience,
            token_reviews: Semaphore::new(TOKEN_REVIEWS_AT_ONCE),
            identities: TtlCache::new(REMEMBERED),
            decisions: TtlCache::new(REMEMBERED),
            failing: AtomicBool::new(false),
        })
    }

    async fn identify(&self, token: &Arc<str>) -> Expiring<Result<Arc<Identity>, Error>> {
        let ask = async {
            let review = async {
                let _turn = self.token_reviews.acquire().await;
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
            let lifetime = if identity.is_ok() { TRUSTED } else { Duration::ZERO };
            (identity, lifetime)
        };
        self.identities.get(token, ask).await
    }

    async fn decide(
        &self,
        who: &Arc<Identity>,
        right: &ResourceAttributes,
    ) -> Expiring<Result<bool, Error>> {
        let ask = async {
            match self.answer(review::access(&self.upstream, who, right)).await {
                Ok(true) => (Ok(true), TRUSTED),
                Ok(false) => (Ok(false), REFUSED),
                Err(error) => (Err(error), Duration::ZERO),
            }
        };
        self.decisions.get(&(who.clone(), right.clone()), ask).await
    }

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
