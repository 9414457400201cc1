//! What informerd's cache can't tell: the members of a category, and the name of a kind's CRD.
//!
//! These come from the apiserver's discovery, which any user or pod may read. No object is read
//! here but a CRD, and every caller has another way for when there is no apiserver to ask.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::{api::GetParams, core::Request};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    context::{Cluster, difference},
    output::note,
};

pub const USER_AGENT: &str = concat!("informerctl/", env!("CARGO_PKG_VERSION"));
const PATIENCE: Duration = Duration::from_secs(10);
const CONCURRENT_REQUESTS: usize = 16;

/// The category `all` in a cluster with no CRD, in kubectl's order.
const BUILT_IN_ALL: [&str; 10] = [
    "pods",
    "replicationcontrollers",
    "services",
    "daemonsets.apps",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "horizontalpodautoscalers.autoscaling",
    "cronjobs.batch",
    "jobs.batch",
];

/// The resources in the category `name`, which are none if there is no such category.
pub async fn category(cluster: &Cluster, name: &str) -> Vec<String> {
    match timeout(PATIENCE, discover_category(cluster, name)).await {
        Ok(Some(members)) => members,
        _ if name == "all" => {
            note("warning: cannot ask the apiserver, so `all` has only the built-in resources");
            BUILT_IN_ALL.map(String::from).into()
        }
        _ => Vec::new(),
    }
}

async fn discover_category(cluster: &Cluster, name: &str) -> Option<Vec<String>> {
    let client = connect(cluster).await?;
    let groups = client.list_api_groups().await.ok()?.groups;
    let versions = groups.into_iter().flat_map(|group| group.versions).map(|it| it.group_version);
    let replies = stream::iter(["v1".to_owned()].into_iter().chain(versions))
        .map(async |api_version| (resources(&client, &api_version).await, api_version))
        .buffered(CONCURRENT_REQUESTS);
    let mut members = Vec::new();
    for (served, api_version) in replies.collect::<Vec<_>>().await {
        // One broken aggregated API must not hide the others.
        for resource in served.unwrap_or_default() {
            let member = match api_version.split_once('/') {
                Some((group, _)) => format!("{}.{group}", resource.name),
                None => resource.name,
            };
            let is_member = resource.categories.iter().flatten().any(|own| own == name);
            if is_member && !members.contains(&member) {
                members.push(member);
            }
        }
    }
    Some(members)
}

/// The CRD of a kind, or null if it has none. `None` if the apiserver can't or won't say.
pub async fn definition(cluster: &Cluster, api_version: &str, kind: &str) -> Option<Value> {
    let read = async {
        let client = connect(cluster).await?;
        let (group, _) = api_version.split_once('/')?;
        let resource =
            resources(&client, api_version).await?.into_iter().find(|it| it.kind == kind)?;
        let request = Request::new("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
        let request = request.get(&format!("{}.{group}", resource.name), &GetParams::default());
        match client.request(request.ok()?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Some(Value::Null),
            result => result.ok(),
        }
    };
    timeout(PATIENCE, read).await.ok()?
}

/// A client with the user's or the pod's own credentials, unless those are for another cluster.
async fn connect(cluster: &Cluster) -> Option<kube::Client> {
    let own = cluster.own.load().ok()?;
    if difference(&own, &cluster.client.status().await.ok()?).is_some() {
        return None;
    }
    own.connect(USER_AGENT).await.ok()
}

/// The resources of one version of a group, without their subresources.
async fn resources(client: &kube::Client, api_version: &str) -> Option<Vec<APIResource>> {
    let list = match api_version {
        "v1" => client.list_core_api_resources("v1").await,
        _ => client.list_api_group_resources(api_version).await,
    };
    Some(list.ok()?.resources.into_iter().filter(|it| !it.name.contains('/')).collect())
}
