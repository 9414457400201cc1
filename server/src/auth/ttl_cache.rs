//! A cache of answers that expire. Callers that want the same answer at once share one question.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

/// An answer, and the moment from which it may not be used.
#[derive(Clone, Debug)]
pub struct Expiring<V> {
    pub value: V,
    pub until: Instant,
}

type Slot<V> = Arc<OnceCell<Expiring<V>>>;

pub struct TtlCache<K, V> {
    slots: Mutex<HashMap<K, Slot<V>>>,
    capacity: usize,
}

impl<K: Clone + Eq + Hash, V: Clone> TtlCache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { slots: Mutex::default(), capacity }
    }

    /// Returns the cached answer, or else runs `ask`, which gives an answer and its lifetime. The
    /// lifetime counts from when the question was asked, so a slow reply does not extend it.
    pub async fn get(&self, key: &K, ask: impl Future<Output = (V, Duration)>) -> Expiring<V> {
        let answer = async {
            let asked = Instant::now();
            let (value, lifetime) = ask.await;
            Expiring { value, until: asked + lifetime }
        };
        let answer = self.slot(key).get_or_init(|| answer).await.clone();
        if answer.until <= Instant::now() {
            self.slots.lock().remove(key);
        }
        answer
    }

    /// Returns the cached answer, and asks nothing.
    pub fn peek(&self, key: &K) -> Option<V> {
        let slots = self.slots.lock();
        let answer = slots.get(key)?.get().filter(|answer| Instant::now() < answer.until)?;
        Some(answer.value.clone())
    }

    fn slot(&self, key: &K) -> Slot<V> {
        let now = Instant::now();
        let is_current = |answer: &Expiring<V>| now < answer.until;
        let mut slots = self.slots.lock();
        // An empty slot belongs to a question that is under way, which this caller can share.
        if let Some(slot) = slots.get(key).filter(|slot| slot.get().is_none_or(is_current)) {
            return slot.clone();
        }
        if slots.len() >= self.capacity {
            slots.retain(|_, slot| slot.get().is_some_and(is_current));
            // Freeing at least half keeps these scans rare. A lost answer is only asked for again.
            if slots.len() > self.capacity / 2 {
                slots.clear();
            }
        }
        let slot = Slot::default();
        slots.insert(key.clone(), slot.clone());
        slot
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Takes a second, and says how many questions there have been.
    async fn count(asked: &Cell<u32>) -> (u32, Duration) {
        asked.set(asked.get() + 1);
        sleep(SECOND).await;
        (asked.get(), 10 * SECOND)
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_shared_until_it_lapses() {
        let cache = TtlCache::new(8);
        let asked = Cell::new(0);
        let (a, b) = tokio::join!(cache.get(&0, count(&asked)), cache.get(&0, count(&asked)));
        assert_eq!((a.value, b.value), (1, 1));
        sleep(8 * SECOND).await;
        assert_eq!(cache.get(&0, count(&asked)).await.value, 1);
        sleep(SECOND).await;
        assert_eq!(cache.get(&0, count(&asked)).await.value, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cancelled_question_does_not_strand_those_who_wait_for_it() {
        let cache = TtlCache::new(8);
        let asked = Cell::new(0);
        let impatient = tokio::time::timeout(SECOND / 2, cache.get(&0, count(&asked)));
        let (first, second) = tokio::join!(impatient, cache.get(&0, count(&asked)));
        assert!(first.is_err());
        assert_eq!(second.value, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn many_keys_take_bounded_memory() {
        let cache = TtlCache::new(8);
        for key in 0..100 {
            assert_eq!(cache.get(&key, async { (key, SECOND) }).await.value, key);
            assert!(cache.slots.lock().len() <= 8);
        }
    }
}
