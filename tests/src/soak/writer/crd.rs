//! Installs and deletes the CRD of Widgets, and learns the versions at which Widgets are deleted.
//!
//! No reply has those versions: the delete of a custom resource is answered with a Status, and the
//! apiserver itself deletes the objects of a deleted CRD. So they are read from a short watch that
//! goes straight to the apiserver.

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::Value;

use super::Writers;
use crate::{
    Api,
    api::parse_json,
    eventually,
    soak::subject::{Subject, WIDGET_GROUP, text},
    within,
};

impl Writers {
    /// Makes the next [`Self::install_crd`] serve the other of the versions v1 and v2.
    pub(in crate::soak) fn switch_version(&self) {
        self.version.set(self.other_version());
    }

    /// Creates or updates the CRD. The caller has paused the writers.
    pub(in crate::soak) async fn install_crd(&self, api: &Api) {
        api.install_crd(&self.crd()).await;
    }

    /// Deletes the CRD, and records the delete of each object. The caller has paused the writers.
    pub(in crate::soak) async fn delete_crd(&self, api: &Api) {
        let crd = self.crd();
        let count = self.present.borrow().len();
        for object in self.watch_deletes(api, "", count, api.delete(&crd)).await {
            self.record(&object, true);
        }
        eventually("the CRD to be gone", async || {
            let reply = api.try_request("GET", &Api::object_path(&crd), &Value::Null).await;
            matches!(reply, Ok((404, _))).then_some(())
        })
        .await;
    }

    /// Deletes a Widget, and returns its final state at the version of the delete.
    pub(super) async fn delete_widget(&self, api: &Api, widget: &Value) -> Value {
        let namespace = text(widget, "/metadata/namespace");
        let name = text(widget, "/metadata/name");
        let fields = format!("metadata.namespace={namespace},metadata.name={name}");
        self.watch_deletes(api, &fields, 1, api.delete(widget)).await.remove(0)
    }

    /// Runs `delete`, and returns the next `count` deleted objects that match the selector `fields`.
    async fn watch_deletes(
        &self,
        api: &Api,
        fields: &str,
        count: usize,
        delete: impl Future<Output = Value>,
    ) -> Vec<Value> {
        let url = format!("{}?fieldSelector={fields}", Api::collection_path(&self.type_name(), ""));
        let list = api.request("GET", &url, &Value::Null).await;
        let from = text(&list, "/metadata/resourceVersion");
        let url = format!("{url}&watch=true&resourceVersion={from}");
        let client = api.client();
        let watch = eventually("a watch of the deletes", async || {
            client.request_stream(http::Request::get(&url).body(Vec::new()).unwrap()).await.ok()
        })
        .await;
        delete.await;

        let objects = watch.lines().take(count).map(|line| {
            let mut event = parse_json(&line.expect("read the watch of the deletes"));
            assert_eq!(event["type"], "DELETED", "{event}");
            event["object"].take()
        });
        let objects: Vec<_> = within("the deletes", objects.collect()).await;
        assert_eq!(objects.len(), count, "the watch of the deletes ended early");
        objects
    }

    fn crd(&self) -> Value {
        let mut crd = Api::crd(WIDGET_GROUP, Subject::Widgets.kind());
        let mut served = crd["spec"]["versions"][0].take();
        served["name"] = self.version.get().into();
        // A version that objects may be stored in has to stay in the CRD.
        let mut unserved = served.clone();
        unserved["name"] = self.other_version().into();
        unserved["served"] = false.into();
        unserved["storage"] = false.into();
        crd["spec"]["versions"] = vec![served, unserved].into();
        crd
    }

    fn other_version(&self) -> &'static str {
        if self.version.get() == "v1" { "v2" } else { "v1" }
    }
}
