//! A table of objects: its columns, and its rows as they come.

use anyhow::Result;
use informerd_client::Object;
use serde_json::Value;

use super::{Summary, columns::Column, wide::WideColumn};
use crate::output::{NONE, Table};

pub enum Layout<'a> {
    /// NAME, VERSION and AGE, and what flags add around them.
    Standard {
        with_namespace: bool,
        with_kind: bool,
        wide: Vec<WideColumn>,
        with_labels: bool,
    },
    Custom(&'a [Column]),
}

impl Layout<'_> {
    fn header(&self) -> Vec<String> {
        let mut header = Vec::new();
        match self {
            Self::Custom(columns) => header.extend(columns.iter().map(|it| it.header.as_str())),
            Self::Standard { with_namespace, wide, with_labels, .. } => {
                header.extend(with_namespace.then_some("NAMESPACE"));
                header.extend(["NAME", "VERSION", "AGE"]);
                header.extend(wide.iter().map(WideColumn::header));
                header.extend(with_labels.then_some("LABELS"));
            }
        }
        header.into_iter().map(String::from).collect()
    }

    fn cells(&self, object: &Object) -> Result<Vec<String>> {
        match self {
            Self::Custom(columns) => {
                let json = serde_json::to_string(object)?;
                columns.iter().map(|column| column.cell(&json)).collect()
            }
            Self::Standard { with_namespace, with_kind, wide, with_labels } => {
                let summary = Summary::of(object);
                let name = object.name();
                let mut cells = Vec::new();
                cells.extend(with_namespace.then(|| or_none(object.namespace().into())));
                cells.push(if *with_kind { summary.qualify(name) } else { name.into() });
                cells.push(object.resource_version().into());
                cells.push(summary.age());
                if !wide.is_empty() {
                    let tree: Value = object.decode().unwrap_or_default();
                    cells.extend(wide.iter().map(|it| or_none(it.cell(object.json(), &tree))));
                }
                cells.extend(with_labels.then(|| or_none(labels(summary))));
                Ok(cells)
            }
        }
    }
}

fn or_none(cell: String) -> String {
    if cell.is_empty() { NONE.into() } else { cell }
}

fn labels(summary: Summary) -> String {
    let labels = summary.metadata.labels.into_iter().flatten();
    let pairs = labels.map(|(key, value)| format!("{key}={}", value.unwrap_or_default()));
    pairs.collect::<Vec<_>>().join(",")
}

pub struct Rows<'a> {
    layout: Layout<'a>,
    table: Table,
    /// The header is still to be printed.
    needs_header: bool,
}

impl<'a> Rows<'a> {
    pub fn new(layout: Layout<'a>, needs_header: bool) -> Self {
        let table = match &layout {
            Layout::Custom(columns) => Table::like_kubectl(columns.len()),
            Layout::Standard { .. } => Table::default(),
        };
        Self { layout, table, needs_header }
    }

    /// The lines for `objects`. An `event` is the first cell of each.
    pub fn add<'o>(
        &mut self,
        event: Option<&str>,
        objects: impl IntoIterator<Item = &'o Object>,
    ) -> Result<String> {
        let mut rows = Vec::new();
        if self.needs_header {
            // It is as wide as MODIFIED, so that the column never has to grow.
            let first = event.map(|_| "EVENT   ".to_owned());
            rows.push(first.into_iter().chain(self.layout.header()).collect());
            self.needs_header = false;
        }
        for object in objects {
            rows.push(
                event.map(String::from).into_iter().chain(self.layout.cells(object)?).collect(),
            );
        }
        Ok(self.table.render(&rows))
    }
}
