//! Asks the apiserver which resources it serves.

use futures::{StreamExt, stream};
use serde::Deserialize;

use super::{Error, JSON, Upstream};
use crate::model::{Resource, api_root};

/// Everything in one reply. A server older than 1.30 answers with names of groups instead.
const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Default)]
pub struct Found {
    /// In the server's order of priority, of groups and then of versions.
    pub resources: Vec<Resource>,
    /// Groups that could not be read in full, such as an aggregated API that is down.
    pub failed_groups: Vec<String>,
}

/// Any of the replies of discovery, aggregated or not. Their fields do not clash.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    items: Option<Vec<Group>>,
    groups: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    name: String,
    metadata: GroupMetadata,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupMetadata {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Option<Vec<ApiResource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiResource {
    #[serde(alias = "name")]
    resource: String,
    #[serde(alias = "singularName")]
    singular_resource: String,
    short_names: Option<Vec<String>>,
    verbs: Option<Vec<String>>,
    response_kind: Option<Kind>,
    kind: String,
    scope: String,
    namespaced: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kind {
    kind: String,
}

impl Upstream {
    pub async fn discover(&self) -> Result<Found, Error> {
        let mut found = Found::default();
        let mut unread = Vec::new();
        for path in ["/api", "/apis"] {
            let Document { items, groups } = self.fetch(path, AGGREGATED).await?;
            if path == "/api" && items.is_none() {
                unread.push((String::new(), "v1".to_owned()));
            }
            for group in items.into_iter().flatten() {
                group.versions.into_iter().for_each(|v| found.add(&group.metadata.name, v));
            }
            for group in groups.into_iter().flatten() {
                unread.extend(group.versions.into_iter().map(|v| (group.name.clone(), v.version)));
            }
        }
        let mut replies = stream::iter(unread)
            .map(|(group, version)| async move {
                let reply = self.fetch::<Version>(&api_root(&group, &version), JSON).await;
                (group, reply.map(|reply| Version { version, ..reply }))
            })
            .buffered(8);
        while let Some((group, reply)) = replies.next().await {
            match reply {
                Ok(version) => found.add(&group, version),
                Err(_) => found.failed_groups.push(group),
            }
        }
        Ok(found)
    }
}

impl Found {
    fn add(&mut self, group: &str, version: Version) {
        if version.freshness == "Stale" {
            self.failed_groups.push(group.to_owned());
        }
        // Subresources have a slash, or no kind of their own.
        for entry in version.resources.into_iter().flatten().filter(|e| !e.resource.contains('/')) {
            let kind = entry.response_kind.map_or(entry.kind, |response| response.kind);
            let has = |verb| entry.verbs.iter().flatten().any(|own| own == verb);
            self.resources.extend((!kind.is_empty()).then(|| Resource {
                group: group.to_owned(),
                version: version.version.clone(),
                watchable: has("list") && has("watch"),
                plural: entry.resource,
                singular: entry.singular_resource,
                short_names: entry.short_names.unwrap_or_default(),
                namespaced: entry.namespaced || entry.scope == "Namespaced",
                kind,
            }));
        }
    }
}
