//! watch, which prints events, and `get --watch`, which prints objects as kubectl does.

use anyhow::Result;
use informerd_client::{Change, DeleteReason, Informer, Object, WatchOptions};
use serde::Serialize;

use crate::{
    context::Cluster,
    exit::Usage,
    flags::{Get, Read},
    output::print,
    print::Printer,
    selection::Selection,
    target, warn,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub r#type: &'static str,
    /// `None` for SYNCED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_object: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delete_reason: Option<&'static str>,
}

pub async fn events(cluster: &Cluster, read: &Read, options: WatchOptions) -> Result<()> {
    let mut printer = Printer::new(cluster, read)?;
    let mut events = Events::open(cluster, read, &read.selection, &read.resource, options).await?;
    loop {
        print(&printer.event(&events.next().await?).await?)?;
    }
}

pub async fn objects(cluster: &Cluster, get: &Get) -> Result<()> {
    let read = &get.read;
    let mut printer = Printer::new(cluster, read)?;
    let targets = target::parse(&read.resource, &get.names)?;
    let Some([target]) = targets.as_array().filter(|[target]| target.resource != "all") else {
        return Err(Usage("--watch takes one resource, and at most one name".into()).into());
    };
    let mut selection = read.selection.clone();
    if let Some(name) = &target.name {
        let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        selection.selectors.field_selector += &format!(",metadata.name={escaped}");
    }
    let options = WatchOptions::new().skip_initial(get.watch_only);
    let mut events = Events::open(cluster, read, &selection, &target.resource, options).await?;

    // The first objects are printed together, so that a table's columns fit them all.
    let mut first = Vec::new();
    while let Some(object) = events.next().await?.object {
        first.push(object);
    }
    if first.is_empty() && target.name.is_some() && !get.watch_only {
        return Err(target.absent(&events.place).into());
    }
    print(&printer.changed(&first).await?)?;
    drop(first);
    loop {
        print(&printer.changed(events.next().await?.object.as_slice()).await?)?;
    }
}

/// An informer's changes. Those that are not about objects become warnings.
struct Events {
    informer: Informer,
    /// The change that showed the request to be good, until it is read.
    first: Option<Change>,
    /// A phrase that names the namespace, for messages.
    place: String,
}

impl Events {
    async fn open(
        cluster: &Cluster,
        read: &Read,
        selection: &Selection,
        resource: &str,
        options: WatchOptions,
    ) -> Result<Self> {
        let open = async |query| {
            let mut informer =
                cluster.client.informer(read.printing.project(query), options.clone());
            loop {
                match informer.next().await? {
                    Change::Disconnected(_) => {}
                    first => return Ok((Some(first), informer)),
                }
            }
        };
        let ((first, informer), place) = selection.call(cluster, resource, open).await?;
        Ok(Self { informer, first, place })
    }

    async fn next(&mut self) -> Result<Event> {
        loop {
            let change = match self.first.take() {
                Some(change) => change,
                None => self.informer.next().await?,
            };
            let (r#type, object, old_object, reason) = match change {
                Change::Added(object) => ("ADDED", Some(object), None, None),
                Change::Updated { object, old } => ("MODIFIED", Some(object), old, None),
                Change::Deleted { object, reason } => ("DELETED", Some(object), None, Some(reason)),
                Change::Resynced(object) => ("RESYNC", Some(object), None, None),
                Change::Synced => {
                    self.informer.expressions().into_iter().for_each(warn::about_expressions);
                    ("SYNCED", None, None, None)
                }
                Change::State(state) => {
                    warn::about_change(&state);
                    continue;
                }
                _ => continue,
            };
            let delete_reason = reason.as_ref().map(DeleteReason::as_str_name);
            return Ok(Event { r#type, object, old_object, delete_reason });
        }
    }
}
