//! Tests a reconciler with no informerd and no cluster: build an [`Item`], pass it to
//! [`reconcile`], and check the [`Report`]. An item's public fields, such as `attempt` and
//! `triggers`, can be set in between.

use std::{error::Error as StdError, sync::mpsc};

use informerd_proto::v1::{self, item::Primary};
use serde::Serialize;

use crate::{Absence, Error, Item, Object, Outcome};

/// What a reconciler did with one item.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// What it returned.
    pub outcome: Result<Outcome, Box<dyn StdError + Send + Sync>>,
    /// The objects that it passed to [`Item::wrote`], in order.
    pub wrote: Vec<Object>,
    /// The objects that it passed to [`Item::deleted`], in order.
    pub deleted: Vec<Object>,
}

/// A first attempt at `object`: anything that serializes as a Kubernetes object with a name.
pub fn item(object: &impl Serialize) -> Result<Item, Error> {
    let object = Object::from_plain(object)?;
    let mut item = absent_item(object.namespace(), object.name(), Absence::Unspecified);
    item.object = Ok(object);
    Ok(item)
}

/// A first attempt at a key that has no object.
pub fn absent_item(namespace: &str, name: &str, why: Absence) -> Item {
    let (item, _) = Item::new(v1::Item {
        namespace: namespace.into(),
        name: name.into(),
        primary: Some(Primary::Absent(why.into())),
        attempt: 1,
        ..Default::default()
    });
    item
}

/// Calls `reconciler`, as [`Controller::run`](crate::Controller::run) takes it, with `item`. A panic
/// is not caught, so that it fails the test.
pub async fn reconcile<F>(mut item: Item, reconciler: impl FnOnce(Item) -> F) -> Report
where
    F: Future<Output = Result<Outcome, Box<dyn StdError + Send + Sync>>>,
{
    let (recorder, recorded) = mpsc::channel();
    item.recorder = Some(recorder);
    let outcome = reconciler(item).await;
    let mut report = Report { outcome, wrote: Vec::new(), deleted: Vec::new() };
    for (object, deleted) in recorded.try_iter() {
        let list = if deleted { &mut report.deleted } else { &mut report.wrote };
        list.push(object);
    }
    report
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::ErrorKind;

    fn stored(name: &str) -> Value {
        let metadata =
            json!({"namespace": "shop", "name": name, "uid": "u", "resourceVersion": "7"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    }

    #[tokio::test]
    async fn the_writes_are_reported_even_after_an_error() {
        let report = reconcile(item(&stored("a")).unwrap(), async |item| {
            item.wrote(&stored(&format!("{}-{}-{}", item.namespace, item.name, item.attempt)))?;
            item.deleted(&stored("old"))?;
            Err("no luck".into())
        })
        .await;
        assert_eq!(report.outcome.unwrap_err().to_string(), "no luck");
        assert_eq!(json!(report.wrote), json!([stored("shop-a-1")]));
        assert_eq!(json!(report.deleted), json!([stored("old")]));
    }

    #[tokio::test]
    async fn a_write_that_a_worker_would_refuse_is_refused() {
        let report = reconcile(absent_item("", "a", Absence::NotFound), async |item| {
            assert_eq!(item.object, Err(Absence::NotFound));
            item.wrote(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}))?;
            Ok(Outcome::Done)
        })
        .await;
        assert!(report.outcome.unwrap_err().to_string().contains("resourceVersion"));
        assert!(report.wrote.is_empty());
    }

    #[test]
    fn an_object_needs_a_name() {
        let refusal = item(&json!({"metadata": {}})).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Decode);
        assert!(refusal.to_string().contains("`name`"), "{refusal}");
    }
}
