//! `-o wide`: the columns that a kind adds to the table. Those of a custom resource are its CRD's.

mod kinds;
mod pod;

use informerd_client::{Error, Query};
use serde_json::Value;

use super::{Summary, columns::Column, template::word};
use crate::{
    apiserver,
    context::Cluster,
    output::{self, escape, note},
};

pub enum WideColumn {
    BuiltIn(kinds::Column),
    Custom { column: Column, is_date: bool },
}

impl WideColumn {
    pub fn header(&self) -> &str {
        match self {
            Self::BuiltIn((header, _)) => header,
            Self::Custom { column, .. } => &column.header,
        }
    }

    /// The cell of an object, which is given as text and as a tree. It is empty if there is no value.
    pub fn cell(&self, json: &str, tree: &Value) -> String {
        match self {
            Self::BuiltIn(_) if tree.is_null() => String::new(),
            Self::BuiltIn((_, cell)) => cell(tree),
            Self::Custom { column, is_date } => {
                // The apiserver shows only the first value, too.
                let first = column.values(json).unwrap_or_default().into_iter().next();
                let text =
                    first.filter(|value| !value.is_null()).and_then(|value| word(value).ok());
                let text = text.unwrap_or_default();
                if *is_date { output::age(&text).unwrap_or(text) } else { text }
            }
        }
    }
}

/// The columns for the kind of `sample`.
pub async fn columns(cluster: &Cluster, sample: &Summary) -> Vec<WideColumn> {
    let Summary { api_version, kind, .. } = sample;
    let group = sample.group();
    let built_in = kinds::columns(group, kind);
    // A CRD's group must have a dot.
    if !built_in.is_empty() || !group.contains('.') {
        return built_in.iter().copied().map(WideColumn::BuiltIn).collect();
    }
    // The apiserver comes first, because informerd would cache every CRD to give one.
    let definition = match apiserver::definition(cluster, api_version, kind).await {
        Some(definition) => Ok(definition),
        None => cached_definition(cluster, group, kind).await,
    };
    let definition = definition.unwrap_or_else(|error| {
        note(&escape(&format!("warning: cannot look for a CRD with columns for {kind}: {error}")));
        Value::Null
    });
    let is_shown = |version: &&Value| format!("{group}/{}", text(&version["name"])) == *api_version;
    let version = items(&definition["spec"]["versions"]).iter().find(is_shown);
    let declared = version.map_or(&[][..], |version| items(&version["additionalPrinterColumns"]));
    declared.iter().filter_map(custom).collect()
}

async fn cached_definition(cluster: &Cluster, group: &str, kind: &str) -> Result<Value, Error> {
    let query = Query::new("customresourcedefinitions.apiextensions.k8s.io")
        .field_selector(format!(".spec.group={group},.spec.names.kind={kind}"))
        .fields([".spec.versions[*].name", ".spec.versions[*].additionalPrinterColumns"]);
    let list = cluster.client.list(&query).await?;
    list.objects.first().map_or(Ok(Value::Null), |definition| definition.decode())
}

/// `None` for the age, which the table has already, and for a path that can't be read.
fn custom(declared: &Value) -> Option<WideColumn> {
    let header = text(&declared["name"]).to_uppercase();
    let path = text(&declared["jsonPath"]);
    let column =
        Column::new(&header, &path).ok().filter(|_| path != ".metadata.creationTimestamp")?;
    Some(WideColumn::Custom { column, is_date: declared["type"] == "date" })
}

/// A scalar's text, and else nothing.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// The apiserver leaves out a count that is 0.
fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The status of the condition `type` of `object`: `True`, `False`, `Unknown` or nothing.
fn condition(object: &Value, r#type: &str) -> String {
    let found = items(&object["status"]["conditions"]).iter().find(|it| it["type"] == r#type);
    found.map(|condition| text(&condition["status"])).unwrap_or_default()
}
