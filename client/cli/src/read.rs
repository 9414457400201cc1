//! get, list, index and watch. Whatever makes an answer incomplete (staleness, a missing namespace,
//! `--limit`) gets a warning on standard error.

use anyhow::Result;
use informerd_client::{Change, Client, DeleteReason, Error, Object, Query, State, WatchOptions};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    context::default_namespace,
    exit::Negative,
    flags::{Format, Read},
    output::{self, Table, note, print, row},
};

pub async fn get(client: &Client, read: &Read, name: &str) -> Result<()> {
    let (found, place) = read.in_namespace(async |query| client.get(&query, name).await).await?;
    warn(&found.state);
    let absent = || Negative(format!("{} {name:?} not found{place}", read.resource));
    let object = found.object.ok_or_else(absent)?;
    print(&read.render(&object, std::slice::from_ref(&object))?)
}

pub async fn list(
    client: &Client,
    read: &Read,
    limit: u32,
    lookup: Option<(&str, &[String])>,
) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a> {
        api_version: &'a str,
        kind: &'a str,
        metadata: serde_json::Value,
        items: &'a [Object],
    }

    let fetch = async |query: Query| match lookup {
        None => client.list(&query.limit(limit)).await,
        Some((index, values)) => client.get_by_index(&query.limit(limit), index, values).await,
    };
    let (list, place) = read.in_namespace(fetch).await?;
    warn(&list.state);
    if list.truncated {
        note(&format!("warning: more than {limit} objects match"));
    }
    if list.objects.is_empty() && read.format().is_none() {
        note(&format!("No resources found{place}."));
        return Ok(());
    }
    let metadata = serde_json::json!({ "resourceVersion": list.state.resource_version });
    let document = List { api_version: "v1", kind: "List", metadata, items: &list.objects };
    print(&read.render(&document, &list.objects)?)
}

pub async fn watch(client: &Client, read: &Read, options: WatchOptions) -> Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        r#type: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        object: Option<Object>,
        #[serde(skip_serializing_if = "Option::is_none")]
        old_object: Option<Object>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delete_reason: Option<&'static str>,
    }

    let open = async |query| {
        let mut informer = client.informer(query, options.clone());
        loop {
            match informer.next().await? {
                Change::Disconnected(_) => {}
                first => return Ok((Some(first), informer)),
            }
        }
    };
    let ((mut first, mut informer), _) = read.in_namespace(open).await?;
    let mut table = Table::default();
    let mut header = read.header().map(|cells| [row([&"EVENT   "]), cells].concat());
    loop {
        let change = match first.take() {
            Some(change) => change,
            None => informer.next().await?,
        };
        let (r#type, object, old_object, reason) = match change {
            Change::Added(object) => ("ADDED", Some(object), None, None),
            Change::Updated { object, old } => ("MODIFIED", Some(object), old, None),
            Change::Deleted { object, reason } => ("DELETED", Some(object), None, Some(reason)),
            Change::Resynced(object) => ("RESYNC", Some(object), None, None),
            Change::Synced => ("SYNCED", None, None, None),
            Change::State(state) if state.stale || !state.missing_namespaces.is_empty() => {
                warn(&state);
                continue;
            }
            Change::State(_) => {
                note("the cache is current again");
                continue;
            }
            _ => continue,
        };
        let delete_reason = reason.as_ref().map(DeleteReason::as_str_name);
        let event = Event { r#type, object, old_object, delete_reason };
        print(&match (read.format(), &event.object) {
            (Some(Format::Json), _) => serde_json::to_string(&event)? + "\n",
            (Some(Format::Yaml), _) => format!("---\n{}", output::yaml(&event)?),
            (_, None) => continue,
            (Some(Format::Name), Some(object)) => qualified_name(object),
            (None, Some(object)) => {
                let cells = [row([&r#type]), read.cells(object)].concat();
                table.render(&header.take().into_iter().chain([cells]).collect::<Vec<_>>())
            }
        })?;
    }
}

impl Read {
    fn format(&self) -> Option<Format> {
        self.output.or((!self.fields.is_empty()).then_some(Format::Yaml))
    }

    /// Makes a call in the chosen namespace. Returns its result, and a phrase that names the
    /// namespace for use in messages. Like kubectl, it ignores the namespace if the resource turns
    /// out to be cluster-scoped.
    async fn in_namespace<T>(
        &self,
        call: impl AsyncFn(Query) -> Result<T, Error>,
    ) -> Result<(T, String), Error> {
        if !self.all_namespaces {
            let namespace = self.namespace.clone().unwrap_or_else(default_namespace);
            match call(self.query().namespace(&namespace)).await {
                Err(error) if error.reason() == Some("CLUSTER_SCOPED") => {}
                result => return Ok((result?, format!(" in namespace {namespace}"))),
            }
        }
        Ok((call(self.query()).await?, String::new()))
    }

    fn query(&self) -> Query {
        let mut query = Query::new(&self.resource)
            .label_selector(&self.selectors.labels)
            .field_selector(&self.selectors.field_selector)
            .cached_scope(self.cached_scope)
            .fields(&self.fields)
            .keys_only(self.keys_only)
            .consistent(self.consistent)
            .min_resource_version(self.min_resource_version.clone().unwrap_or_default())
            .gone_uid(self.gone_uid.clone().unwrap_or_default());
        if matches!(self.format(), None | Some(Format::Name)) && !self.keys_only {
            query = query.fields(["metadata.creationTimestamp"]);
        }
        if let Some(limit) = self.max_staleness {
            query = query.max_staleness(limit);
        }
        if let Some(timeout) = self.request_timeout.filter(|timeout| !timeout.is_zero()) {
            query = query.timeout(timeout);
        }
        query
    }

    fn render(&self, document: &impl Serialize, objects: &[Object]) -> Result<String> {
        match self.format() {
            Some(Format::Json) => output::json(document),
            Some(Format::Yaml) => output::yaml(document),
            Some(Format::Name) => Ok(objects.iter().map(qualified_name).collect()),
            None => {
                let rows = self.header().into_iter().chain(objects.iter().map(|o| self.cells(o)));
                Ok(Table::default().render(&rows.collect::<Vec<_>>()))
            }
        }
    }

    fn header(&self) -> Option<Vec<String>> {
        let cells = row([&"NAMESPACE", &"NAME", &"VERSION", &"AGE"]);
        (!self.no_headers).then(|| cells[usize::from(!self.all_namespaces)..].into())
    }

    fn cells(&self, object: &Object) -> Vec<String> {
        let created = object.decode::<Summary>().ok().and_then(|s| s.metadata.creation_timestamp);
        let age = created.and_then(|time| time.parse().ok()).map_or("<unknown>".into(), age);
        let namespace = Some(object.namespace()).filter(|n| !n.is_empty()).unwrap_or("<none>");
        let cells = row([&namespace, &object.name(), &object.resource_version(), &age]);
        cells[usize::from(!self.all_namespaces)..].into()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    api_version: String,
    kind: String,
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: Option<String>,
}

/// A line as `kubectl -o name` prints it, or the bare name of an object that has no body.
fn qualified_name(object: &Object) -> String {
    let name = object.name();
    let Ok(Summary { api_version, kind, .. }) = object.decode() else { return format!("{name}\n") };
    match api_version.split_once('/') {
        Some((group, _)) => format!("{}.{group}/{name}\n", kind.to_lowercase()),
        None => format!("{}/{name}\n", kind.to_lowercase()),
    }
}

fn age(created: Timestamp) -> String {
    match Timestamp::now().duration_since(created).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn warn(state: &State) {
    if state.stale {
        let since = state.last_contact.map(|time| format!(" since {time}")).unwrap_or_default();
        note(&format!("warning: the cache is stale{since}: {}", state.message));
    }
    if !state.missing_namespaces.is_empty() {
        note(&format!("warning: namespaces left out: {}", state.missing_namespaces.join(", ")));
    }
}
