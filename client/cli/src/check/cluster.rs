//! The apiserver's side of a check. It connects as informerd does, but shares none of the code
//! that finds and reads resources, and so none of its bugs.

use std::fmt;

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, ListMeta};
use kube::{Client, api::ListParams, core::Request};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{compare::Snapshot, part::Part};

pub struct Resource {
    client: Client,
    api_version: String,
    plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// Resolves a spelling with kubectl's priority: groups in the order of discovery, each
    /// from its preferred version, and a short name only where no full name matches.
    ///
    /// In informerd a name in use keeps its meaning. So outside the core group, a match among the
    /// `cached` resources goes first.
    pub async fn find(client: Client, spelling: &str, cached: &[String]) -> Result<Self> {
        let wanted = spelling.to_lowercase();
        let groups = client.list_api_groups().await.context("cannot ask the apiserver")?.groups;
        let versions = groups.into_iter().flat_map(|group| group.versions);
        let mut by_name = None;
        let mut by_short_name = None;
        for api_version in ["v1".into()].into_iter().chain(versions.map(|v| v.group_version)) {
            let Some(name) = name_within(&wanted, &api_version) else { continue };
            if by_name.is_some() && !cached.iter().any(|cached| cached.starts_with(&api_version)) {
                continue;
            }
            let served = match api_version.as_str() {
                "v1" => client.list_core_api_resources("v1").await,
                _ => client.list_api_group_resources(&api_version).await,
            };
            // One broken aggregated API must not hide the others.
            for served in served.map(|list| list.resources).unwrap_or_default() {
                let APIResource { name: plural, singular_name, kind, namespaced, .. } = served;
                if plural.contains('/') {
                    continue;
                }
                let named = [&plural, &singular_name, &kind.to_lowercase()].contains(&&name);
                let resource = Self {
                    client: client.clone(),
                    api_version: api_version.clone(),
                    plural,
                    namespaced,
                };
                if named && (api_version == "v1" || cached.contains(&resource.to_string())) {
                    return Ok(resource);
                } else if named {
                    by_name.get_or_insert(resource);
                } else if served.short_names.is_some_and(|names| names.contains(&name)) {
                    by_short_name.get_or_insert(resource);
                }
            }
        }
        let Some(found) = by_name.or(by_short_name) else {
            bail!("the cluster does not serve {spelling:?}")
        };
        Ok(found)
    }

    /// Lists `part` on the apiserver, by a consistent read in pages.
    pub async fn list(&self, part: &Part) -> Result<Snapshot> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        let Self { api_version, plural, .. } = self;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let request = Request::new(match part.namespace.as_str() {
            "" => format!("/{root}/{api_version}/{plural}"),
            namespace => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        });
        let mut params = ListParams::default()
            .labels(&part.selectors.labels)
            .fields(&part.selectors.field_selector)
            .limit(500);
        let mut snapshot = Snapshot::default();
        loop {
            let request = match part.metadata_only {
                true => request.list_metadata(&params)?,
                false => request.list(&params)?,
            };
            let text = self.client.request_text(request).await;
            let text = text.with_context(|| format!("cannot list {self} on the apiserver"))?;
            let Page { metadata, items } = serde_json::from_str(&text)?;
            items.into_iter().flatten().try_for_each(|item| snapshot.add_listed(item.get()))?;
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                snapshot.version = metadata.resource_version.unwrap_or_default();
                return Ok(snapshot);
            }
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version, self.plural)
    }
}

/// The resource's bare name in `spelling`, unless `spelling` names a group or a version other than
/// that of `api_version`.
fn name_within(spelling: &str, api_version: &str) -> Option<String> {
    if let Some((wanted, name)) = spelling.rsplit_once('/') {
        return (wanted == api_version).then(|| name.into());
    }
    let Some((name, qualifier)) = spelling.split_once('.') else { return Some(spelling.into()) };
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (qualifier == group || qualifier == format!("{version}.{group}")).then(|| name.into())
}
