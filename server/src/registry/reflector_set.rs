//! The reflectors of one cache: one for each of its namespaces, or one for all.

use std::{collections::BTreeMap, sync::Arc};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    store::{ReflectorStatus, Store, Writer},
    upstream::{Reflector, Target, Upstream},
};

pub struct ReflectorSet {
    pub upstream: Arc<Upstream>,
    pub target: Arc<Target>,
    pub store: Arc<Store>,
    pub stop: CancellationToken,
}

impl ReflectorSet {
    /// Starts a reflector. The token stops it, and the task then hands back its writer.
    pub fn add(&self, namespace: &str) -> (CancellationToken, JoinHandle<Writer>) {
        let writer = self.store.writer(namespace);
        let reflector = Reflector::new(self.upstream.clone(), self.target.clone(), writer);
        let stop = self.stop.child_token();
        (stop.clone(), tokio::spawn(reflector.run(stop)))
    }

    /// Keeps one reflector for each Namespace in `directory`. `filler` is what fills that store,
    /// and is kept alive meanwhile.
    pub fn follow(self, directory: Arc<Store>, filler: impl Send + 'static) {
        self.store.set_membership(ReflectorStatus::starting());
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let _held = filler;
            self.keep_in_step_with(&directory).await;
        }));
    }

    async fn keep_in_step_with(&self, directory: &Store) {
        let mut changed = directory.subscribe();
        let mut running = BTreeMap::<String, _>::new();
        loop {
            let (wanted, status) = {
                let contents = directory.read();
                let names = contents.objects("").map(|object| object.key().name().to_owned());
                let status = contents.reflectors("").next().map(|(_, status)| status.clone());
                (names.collect::<Vec<_>>(), status)
            };
            for name in &wanted {
                running.entry(name.clone()).or_insert_with(|| self.add(name));
            }
            let left: Vec<_> =
                running.extract_if(.., |name, _| wanted.binary_search(name).is_err()).collect();
            for (_, (stop, reflector)) in left {
                stop.cancel();
                reflector.await.map(Writer::leave).ok();
            }
            self.store.set_membership(status.unwrap_or_else(ReflectorStatus::starting));
            if changed.changed().await.is_err() {
                return;
            }
        }
    }
}
