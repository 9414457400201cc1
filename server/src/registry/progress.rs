//! Learns the apiserver's version, and brings a quiet cache up to it.
//!
//! A reflector's version moves with its own objects, and otherwise only with a bookmark each minute.
//! A read that waits for a version therefore *prompts* the cache, which takes two requests. A
//! consistent list brings the apiserver's own watch cache up to date. A short watch then yields a
//! bookmark, which the cache adopts once it holds the events before it.

mod witness;

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use informerd_syntax::version::ResourceVersion;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use witness::Witness;

use crate::{
    model::Scope,
    store::{Milestone, Store},
    upstream::{Target, Upstream},
};

/// Those who waited for a probe that failed get no other for this long.
const PROBE_PAUSE: Duration = Duration::from_secs(20);
/// A write within the cache's scope arrives by itself sooner than this, and needs no prompt.
const FIRST_PROMPT_AFTER: Duration = Duration::from_millis(100);
/// A wait prompts again after this long, and then after twice as long each time, up to the limit.
const NEXT_PROMPT_AFTER: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The prompts of one reflector start at least this far apart, however many reads wait.
const PROMPT_SPACING: Duration = Duration::from_millis(250);
/// How far the reflector's watch may trail the short one.
const EVENT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Progress {
    upstream: Arc<Upstream>,
    target: Arc<Target>,
    store: Arc<Store>,
    /// When the apiserver was last asked for the resource's version, and what it answered.
    last_probe: tokio::sync::Mutex<Option<(Instant, Option<ResourceVersion>)>>,
    witness: Witness,
    /// Each reflector's latest prompt, by the namespace that it watches.
    prompts: Mutex<HashMap<String, Prompt>>,
}

struct Prompt {
    /// It may be in the future.
    start: Instant,
    /// The highest version that a read waits for.
    wanted: Arc<AtomicU64>,
}

impl Progress {
    pub(super) fn new(
        upstream: Arc<Upstream>,
        target: Arc<Target>,
        store: Arc<Store>,
        scope: &Scope,
    ) -> Arc<Self> {
        let witness = Witness::new(&target.resource, scope);
        let last_probe = Default::default();
        Arc::new(Self { upstream, target, store, last_probe, witness, prompts: Mutex::default() })
    }

    /// The resource's version at the apiserver, as of some time from `since` on. It is `None` if
    /// the apiserver does not answer. Callers share one request.
    pub async fn current_version(
        &self,
        namespace: &str,
        since: Instant,
    ) -> Option<ResourceVersion> {
        let mut last = self.last_probe.lock().await;
        match &*last {
            Some((sent, Some(version))) if *sent >= since => return Some(version.clone()),
            Some((failed, None)) if *failed >= since && failed.elapsed() < PROBE_PAUSE => {
                return None;
            }
            _ => {}
        }
        let watched = self.store.read().reflectors(namespace).next()?.0.to_owned();
        let sent = Instant::now();
        let version = self.target.current_version(&self.upstream, &watched).await.ok();
        *last = Some((if version.is_some() { sent } else { Instant::now() }, version.clone()));
        version
    }

    /// Runs `wait`, and meanwhile prompts the reflectors of `namespace` that are behind `version`.
    pub async fn prompt_during<T>(
        self: &Arc<Self>,
        namespace: &str,
        version: Option<&ResourceVersion>,
        wait: impl Future<Output = T>,
    ) -> T {
        let version = version.and_then(ResourceVersion::number);
        let Some(version) = version.filter(|_| !self.upstream.is_static) else { return wait.await };
        tokio::select! {
            biased;
            result = wait => result,
            never = self.keep_prompting(namespace, version) => match never {},
        }
    }

    async fn keep_prompting(self: &Arc<Self>, namespace: &str, version: u64) -> Infallible {
        sleep(FIRST_PROMPT_AFTER).await;
        let mut pause = NEXT_PROMPT_AFTER;
        loop {
            for (watched, status) in self.store.read().reflectors(namespace) {
                if status.is_behind(&version.into()) && status.fault.is_none() {
                    self.schedule(watched, version);
                }
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Makes sure that a prompt for `version` starts soon, and not before now.
    fn schedule(self: &Arc<Self>, watched: &str, version: u64) {
        let now = Instant::now();
        let mut prompts = self.prompts.lock();
        prompts.retain(|_, prompt| now < prompt.start + PROMPT_SPACING);
        let start = match prompts.get(watched) {
            Some(coming) if coming.start > now => {
                coming.wanted.fetch_max(version, Relaxed);
                return;
            }
            Some(last) => last.start + PROMPT_SPACING,
            None => now,
        };
        let wanted = Arc::new(AtomicU64::new(version));
        prompts.insert(watched.to_owned(), Prompt { start, wanted: wanted.clone() });
        let own = self.clone();
        let watched = watched.to_owned();
        tokio::spawn(async move {
            sleep_until(start).await;
            own.prompt(&watched, &wanted).await;
        });
    }

    /// A prompt that fails changes nothing, so its cause is of no use.
    async fn prompt(&self, watched: &str, wanted: &AtomicU64) -> Option<()> {
        let current = self.current_version(watched, Instant::now()).await?.number()?;
        let until = current.min(wanted.load(Relaxed));
        let (run, from) = self.store.read().history(watched).map(|at| (at.run, at.version))?;
        if from >= until {
            return None;
        }
        let bookmark = self
            .witness
            .bookmark(&self.upstream, &self.store, watched, [from, until, current])
            .await?;
        timeout(EVENT_TIMEOUT, self.reach(watched, &bookmark.last_event)).await.ok()??;
        self.store.adopt_bookmark(watched, run, bookmark.version);
        Some(())
    }

    /// Waits until the reflector has reached `version`. Returns `None` if it has lost its objects.
    async fn reach(&self, watched: &str, version: &ResourceVersion) -> Option<()> {
        loop {
            let wakeup = {
                let contents = self.store.read();
                if contents.history(watched)?.has_reached(version) {
                    return Some(());
                }
                self.store.wakeup(watched, Milestone::version(version))
            };
            wakeup.woken().await;
        }
    }
}
