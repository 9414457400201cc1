//! Wakes each task that waits for a write when its own write may have arrived, and not at every
//! change. So the cost of a change does not grow with the number of tasks that wait.

use std::collections::{BTreeMap, HashMap};

use informerd_syntax::version::{ResourceVersion, sort_key};
use tokio::sync::oneshot;

use super::Store;
use crate::model::Key;

/// Something that a reflector has yet to do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    /// Reach the version with this sort key.
    Version(usize, String),
    ChangeOf(Key),
}

impl Milestone {
    pub fn version(version: &ResourceVersion) -> Self {
        let (len, text) = sort_key(version.as_str());
        Self::Version(len, text.to_owned())
    }
}

/// A waiter is woken by dropping its sender.
type Senders = BTreeMap<(Milestone, u64), oneshot::Sender<()>>;

#[derive(Default)]
pub(super) struct Waiters {
    /// By the namespace that the reflector watches.
    by_reflector: HashMap<String, Senders>,
    last_serial: u64,
}

impl Waiters {
    pub fn reached(&mut self, reflector: &str, version: &ResourceVersion) {
        if let Some(senders) = self.by_reflector.get_mut(reflector) {
            let reached = ..=(Milestone::version(version), u64::MAX);
            senders.extract_if(reached, |_, _| true).for_each(drop);
        }
    }

    pub fn changed(&mut self, reflector: &str, key: &Key) {
        if let Some(senders) = self.by_reflector.get_mut(reflector) {
            let place = |serial| (Milestone::ChangeOf(key.clone()), serial);
            senders.extract_if(place(0)..=place(u64::MAX), |_, _| true).for_each(drop);
        }
    }

    pub fn wake_all(&mut self, reflector: &str) {
        self.by_reflector.remove(reflector);
    }
}

/// A place among a store's waiters, which is given up when this is dropped.
pub struct Wakeup<'a> {
    store: &'a Store,
    reflector: String,
    place: (Milestone, u64),
    woken: oneshot::Receiver<()>,
}

impl Store {
    /// Asks to be woken when a reflector passes `milestone`, or when its health changes. The caller
    /// must still hold the read lock under which it found the milestone to be ahead.
    pub fn wakeup(&self, reflector: &str, milestone: Milestone) -> Wakeup<'_> {
        let (sender, woken) = oneshot::channel();
        let mut waiters = self.waiters.lock();
        waiters.last_serial += 1;
        let place = (milestone, waiters.last_serial);
        waiters.by_reflector.entry(reflector.to_owned()).or_default().insert(place.clone(), sender);
        Wakeup { store: self, reflector: reflector.to_owned(), place, woken }
    }
}

impl Wakeup<'_> {
    pub async fn woken(mut self) {
        (&mut self.woken).await.ok();
    }
}

impl Drop for Wakeup<'_> {
    fn drop(&mut self) {
        let by_reflector = &mut self.store.waiters.lock().by_reflector;
        let Some(senders) = by_reflector.get_mut(&self.reflector) else { return };
        senders.remove(&self.place);
        if senders.is_empty() {
            by_reflector.remove(&self.reflector);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use informerd_syntax::meta::ParsedMeta;
    use tokio::time::Instant;

    use super::*;
    use crate::{
        model::{Fault, FaultReason},
        store::{LogBudget, Transform},
    };

    #[test]
    fn a_change_wakes_only_those_that_wait_for_it_and_a_fault_wakes_all() {
        let store = Store::new(Transform::default(), LogBudget::new(1));
        let writer = store.writer("");
        writer.replace(Default::default(), ResourceVersion::new("1"));
        let version = |text| Milestone::version(&ResourceVersion::new(text));
        let key = |name| Milestone::ChangeOf(Key::new("", name));
        let mut wakeups = [version("9"), version("10"), version("11"), key("a"), key("b")]
            .map(|milestone| Box::pin(store.wakeup("", milestone).woken().fuse()));
        let mut just_woken = || wakeups.each_mut().map(|each| each.now_or_never().is_some());

        let object = r#"{"metadata":{"name":"a","resourceVersion":"10"}}"#;
        writer.apply(&ParsedMeta::parse(object).unwrap(), false);
        assert_eq!(just_woken(), [true, true, false, true, false]);
        writer.set_fault(Fault::new(FaultReason::Unreachable, "down"), Instant::now());
        assert_eq!(just_woken(), [false, false, true, false, true]);

        drop(store.wakeup("", version("12")));
        assert!(store.waiters.lock().by_reflector.is_empty());
    }
}
