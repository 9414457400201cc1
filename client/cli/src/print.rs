//! Turns objects into the format that `-o` asks for.

mod columns;
mod format;
mod summary;
mod table;
mod template;
mod wide;

use anyhow::Result;
use informerd_client::{Object, Query};
use serde::Serialize;

pub use self::summary::Summary;
use self::{
    format::{Format, FormatParser},
    table::{Layout, Rows},
};
use crate::{context::Cluster, exit::Usage, flags::Read, output, watch::Event};

/// The flags that say how much of each object to print, and in what form.
#[derive(clap::Args)]
pub struct Printing {
    /// The output format [default: a table, or yaml with --fields]
    #[arg(short, long, value_name = "FORMAT", value_parser = FormatParser)]
    output: Option<Format>,
    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,
    /// End each row of the table with the object's labels
    #[arg(long, conflicts_with = "keys_only")]
    show_labels: bool,
    /// Return only this path and the object's identity; may be repeated
    #[arg(long, value_name = "PATH")]
    fields: Vec<String>,
    /// Return no bodies
    #[arg(long, conflicts_with = "fields")]
    keys_only: bool,
}

impl Printing {
    fn format(&self) -> &Format {
        let default = if self.fields.is_empty() { &Format::Table } else { &Format::Yaml };
        self.output.as_ref().unwrap_or(default)
    }

    /// Makes `query` ask for no more of each object than will be printed.
    pub fn project(&self, query: Query) -> Query {
        match self.format() {
            Format::Table | Format::Name if !self.keys_only => {
                let labels = self.show_labels.then_some("metadata.labels");
                query.fields(["metadata.creationTimestamp"].into_iter().chain(labels))
            }
            _ => query.fields(&self.fields).keys_only(self.keys_only),
        }
    }
}

/// Some objects of one resource.
pub struct Section {
    pub resource: String,
    pub objects: Vec<Object>,
}

pub struct Printer<'a> {
    cluster: &'a Cluster,
    read: &'a Read,
    /// The table that a watch adds to, from its first object on.
    rows: Option<Rows<'a>>,
}

impl<'a> Printer<'a> {
    pub fn new(cluster: &'a Cluster, read: &'a Read) -> Result<Self, Usage> {
        let printer = Self { cluster, read, rows: None };
        if read.printing.show_labels && !printer.has_tables() {
            return Err(Usage("--show-labels is for the default table and -o wide".into()));
        }
        Ok(printer)
    }

    /// Whether each resource gets a table of its own.
    pub fn has_tables(&self) -> bool {
        matches!(self.read.printing.format(), Format::Table | Format::Wide)
    }

    /// The one object that was asked for by name.
    pub async fn object(&self, section: &Section) -> Result<String> {
        self.answer(&section.objects.first(), std::slice::from_ref(section), false).await
    }

    /// In a list that `is_mixed` of several resources, a table's names have their kinds.
    pub async fn list(
        &self,
        sections: &[Section],
        version: &str,
        is_mixed: bool,
    ) -> Result<String> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct List<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: serde_json::Value,
            items: Vec<&'a Object>,
        }

        let metadata = serde_json::json!({ "resourceVersion": version });
        let items = sections.iter().flat_map(|section| &section.objects).collect();
        let document = List { api_version: "v1", kind: "List", metadata, items };
        self.answer(&document, sections, is_mixed).await
    }

    async fn answer(
        &self,
        document: &impl Serialize,
        sections: &[Section],
        is_mixed: bool,
    ) -> Result<String> {
        let objects = sections.iter().flat_map(|section| &section.objects);
        match self.read.printing.format() {
            Format::Json => output::json(document),
            Format::Yaml => output::yaml(document),
            Format::Name => Ok(objects.map(name_line).collect()),
            Format::Template(template) => template.render(document),
            Format::Columns(columns) => self.table(Layout::Custom(columns)).add(None, objects),
            Format::Table | Format::Wide => {
                let mut tables = Vec::new();
                for Section { objects, .. } in sections {
                    let Some(first) = objects.first() else { continue };
                    tables.push(self.table(self.layout(first, is_mixed).await).add(None, objects)?);
                }
                Ok(tables.join(if self.read.printing.no_headers { "" } else { "\n" }))
            }
        }
    }

    /// For `get --watch`: each of the objects as if it had been asked for by name.
    pub async fn changed(&mut self, objects: &[Object]) -> Result<String> {
        let each = objects.iter();
        match self.read.printing.format() {
            Format::Json => each.map(output::json).collect(),
            Format::Yaml => each.map(|it| Ok(format!("---\n{}", output::yaml(it)?))).collect(),
            Format::Name => Ok(each.map(name_line).collect()),
            Format::Template(template) => each.map(|object| template.render(object)).collect(),
            _ => self.more_rows(None, objects).await,
        }
    }

    /// For `watch`.
    pub async fn event(&mut self, event: &Event) -> Result<String> {
        match (self.read.printing.format(), &event.object) {
            (Format::Json, _) => Ok(serde_json::to_string(event)? + "\n"),
            (Format::Yaml, _) => Ok(format!("---\n{}", output::yaml(event)?)),
            (_, None) => Ok(String::new()),
            (Format::Name, Some(object)) => Ok(name_line(object)),
            (Format::Template(template), _) => template.render(event),
            _ => self.more_rows(Some(event.r#type), event.object.as_slice()).await,
        }
    }

    async fn more_rows(&mut self, event: Option<&str>, objects: &[Object]) -> Result<String> {
        let Some(first) = objects.first() else { return Ok(String::new()) };
        let rows = match self.rows.take() {
            Some(rows) => rows,
            None => self.table(self.layout(first, false).await),
        };
        self.rows.insert(rows).add(event, objects)
    }

    fn table(&self, layout: Layout<'a>) -> Rows<'a> {
        Rows::new(layout, !self.read.printing.no_headers)
    }

    /// The columns for objects like `sample`.
    async fn layout(&self, sample: &Object, is_mixed: bool) -> Layout<'a> {
        let Read { printing, selection, .. } = self.read;
        let wide = match printing.format() {
            Format::Columns(columns) => return Layout::Custom(columns),
            Format::Wide => wide::columns(self.cluster, &Summary::of(sample)).await,
            _ => Vec::new(),
        };
        Layout::Standard {
            with_namespace: selection.all_namespaces,
            with_kind: is_mixed,
            wide,
            with_labels: printing.show_labels,
        }
    }
}

fn name_line(object: &Object) -> String {
    Summary::of(object).qualify(object.name()) + "\n"
}
