//! Writes the objects of one resource, and records the apiserver's answers as the truth.
//!
//! A key has one writer, so its old state is known.

mod crd;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};
use serde_json::Value;
use tokio::{
    sync::{RwLock, RwLockWriteGuard},
    time::sleep,
};

use super::subject::{COLORS, NAMESPACES, Subject, VALUES, WIDGET_GROUP, draft, key, summarize};
use crate::{
    Api,
    history::{Object, Truth, Write},
};

const WRITERS: u64 = 3;
const NAMES_PER_WRITER: u64 = 6;
/// The random bytes in a large object. A cache's part of the change logs must hold many of these, or a
/// few writes that arrive together would give even the witness a RESET.
const LARGE_BYTES: usize = 1024;
/// How many objects of one resource there can be: the writers', the marks and the idle ones.
pub(super) const MOST_OBJECTS: usize =
    NAMESPACES.len() * ((WRITERS * NAMES_PER_WRITER) as usize + COLORS.len() + 1);

/// The version of a write in each of [`NAMESPACES`].
pub(super) type Marks = [u64; 2];

/// The highest version among the acknowledged writes of one resource.
#[derive(Clone, Default)]
pub(super) struct LastWrite(Arc<AtomicU64>);

impl LastWrite {
    pub(super) fn version(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

pub(super) struct Writers {
    subject: Subject,
    api: RwLock<Api>,
    /// The version that the resource is served in.
    version: Cell<&'static str>,
    truth: RefCell<Truth>,
    present: RefCell<BTreeMap<String, Object>>,
    count: Cell<u64>,
    pub(super) last_write: LastWrite,
}

impl Writers {
    pub(super) async fn new(api: Api, subject: Subject) -> Self {
        let writers = Self {
            subject,
            api: RwLock::new(api.clone()),
            version: Cell::new("v1"),
            truth: RefCell::default(),
            present: RefCell::default(),
            count: Cell::default(),
            last_write: LastWrite::default(),
        };
        if subject == Subject::Widgets {
            writers.install_crd(&api).await;
        }
        writers.create_idle_objects().await;
        writers
    }

    /// Creates objects that no writer touches again. No later write can hide that a cache has lost
    /// one of them, or that a new queue has not handed it out.
    pub(super) async fn create_idle_objects(&self) {
        for namespace in NAMESPACES {
            self.write(draft(namespace, "idle", COLORS[0], 0, ""), false).await;
        }
    }

    /// Creates, updates and deletes at random until `over`, and leaves no write in flight.
    pub(super) async fn churn(&self, seed: u64, over: &Cell<bool>) {
        let writers = (0..WRITERS).map(|writer| async move {
            let mut rng = StdRng::seed_from_u64(seed.wrapping_add(writer));
            while !over.get() {
                let namespace = NAMESPACES[rng.random_range(0..NAMESPACES.len())];
                let name = format!("w{writer}-{}", rng.random_range(0..NAMES_PER_WRITER));
                // Several writes in a row to one key provoke races on that key.
                for _ in 0..rng.random_range(1..=3) {
                    let color = COLORS[rng.random_range(0..COLORS.len())];
                    let size = if rng.random_bool(0.1) { LARGE_BYTES } else { 16 };
                    let noise: String =
                        (0..size).map(|_| rng.sample(Alphanumeric) as char).collect();
                    let body = draft(namespace, &name, color, rng.random_range(0..VALUES), &noise);
                    self.write(body, rng.random_bool(0.2)).await;
                }
                sleep(Duration::from_millis(rng.random_range(0..600))).await;
            }
        });
        join_all(writers).await;
    }

    /// Makes one write in each namespace.
    pub(super) async fn mark(&self) -> Marks {
        self.mark_with(COLORS[0]).await
    }

    /// Makes one write for each possible filter, and returns the last ones. A watcher that has
    /// received its writes has no earlier event still on its way.
    pub(super) async fn mark_all(&self) -> Marks {
        let mut marks = Marks::default();
        for color in COLORS {
            marks = self.mark_with(color).await;
        }
        marks
    }

    async fn mark_with(&self, color: &str) -> Marks {
        let name = format!("mark-{color}");
        let mut marks = Marks::default();
        for (namespace, mark) in NAMESPACES.into_iter().zip(&mut marks) {
            let key = format!("{namespace}/{name}");
            let value = self.present.borrow().get(&key).map_or(0, |old| (old.value + 1) % VALUES);
            *mark = self.write(draft(namespace, &name, color, value, ""), false).await;
        }
        marks
    }

    /// Creates the object if it is absent; else deletes or replaces it. Returns the new version.
    async fn write(&self, mut body: Value, delete: bool) -> u64 {
        // The CRD may be replaced during this wait, so the version and the old state come after it.
        let api = self.api.read().await;
        body["apiVersion"] = self.api_version().into();
        body["kind"] = self.subject.kind().into();
        let old = self.present.borrow().get(&key(&body)).map(|old| old.version);
        let answer = match (old, delete, self.subject) {
            (None, ..) => api.create(&body).await,
            (Some(version), false, _) => {
                body["metadata"]["resourceVersion"] = version.to_string().into();
                api.request("PUT", &Api::object_path(&body), &body).await
            }
            // For this kind the reply is the final state, at the version of the delete.
            (Some(_), true, Subject::PodTemplates) => api.delete(&body).await,
            (Some(_), true, Subject::Widgets) => self.delete_widget(&api, &body).await,
        };
        self.record(&answer, delete && old.is_some())
    }

    fn record(&self, answer: &Value, deleted: bool) -> u64 {
        let object = summarize(answer);
        let version = object.version;
        let old = match deleted {
            true => self.present.borrow_mut().remove(&object.key),
            false => self.present.borrow_mut().insert(object.key.clone(), object.clone()),
        };
        self.truth.borrow_mut().record(Write { old, object, deleted });
        self.last_write.0.fetch_max(version, Ordering::SeqCst);
        self.count.update(|count| count + 1);
        version
    }

    /// Waits for the writes in flight, and blocks new ones until the guard is dropped.
    pub(super) async fn pause(&self) -> RwLockWriteGuard<'_, Api> {
        self.api.write().await
    }

    pub(super) fn api_version(&self) -> String {
        match self.subject {
            Subject::PodTemplates => self.version.get().into(),
            Subject::Widgets => format!("{WIDGET_GROUP}/{}", self.version.get()),
        }
    }

    fn type_name(&self) -> String {
        format!("{}/{}", self.api_version(), self.subject.kind())
    }

    pub(super) async fn list(&self) -> Vec<Object> {
        self.api.read().await.list(&self.type_name(), "").await.iter().map(summarize).collect()
    }

    pub(super) fn take_truth(&self) -> Truth {
        self.truth.take()
    }

    pub(super) fn restore_truth(&self, truth: Truth) {
        self.truth.replace(truth);
    }

    pub(super) fn count(&self) -> u64 {
        self.count.get()
    }
}
