//! count: how many objects match, once or as it changes. informerd counts, and sends no object.

use std::collections::HashMap;

use anyhow::Result;
use clap::ValueEnum;
use informerd_client::Count as Tally;
use serde_json::{Value, json};

use crate::{
    context::Cluster,
    exit::Usage,
    flags::RESOURCE_HELP,
    output::{self, NONE, Table, print, row},
    selection::Selection,
    warn,
};

#[derive(clap::Args)]
pub struct Count {
    #[arg(help = RESOURCE_HELP)]
    resource: String,
    /// Count each value of a path, or of cel(EXPRESSION), namespace, owner, label:KEY or a named index
    #[arg(long, value_name = "PATH", default_value = "", hide_default_value = true)]
    by: String,
    /// Then print each count again when it changes
    #[arg(short, long)]
    pub watch: bool,
    #[command(flatten)]
    selection: Selection,
    /// The output format [default: a number, or a table with --by]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Count {
    pub async fn execute(&self, cluster: &Cluster) -> Result<()> {
        if self.resource == "all" || self.resource.contains(',') {
            return Err(Usage("count takes one resource".into()).into());
        }
        if self.watch {
            return self.follow(cluster).await;
        }
        let fetch = async |query| cluster.client.count(&query, &self.by).await;
        let (tally, _) = self.selection.call(cluster, &self.resource, fetch).await?;
        warn::about(&tally.state);
        print(&self.render(&tally, None, &mut Table::default())?)
    }

    async fn follow(&self, cluster: &Cluster) -> Result<()> {
        let open = async |query| {
            let mut live = cluster.client.watch_count(query, &self.by);
            Ok((live.next().await?, live))
        };
        let ((mut shown, mut live), _) = self.selection.call(cluster, &self.resource, open).await?;
        warn::about(&shown.state);
        let mut table = Table::default();
        print(&self.render(&shown, None, &mut table)?)?;
        loop {
            let tally = live.next().await?;
            if tally.state.stale != shown.state.stale
                || tally.state.missing_namespaces != shown.state.missing_namespaces
            {
                warn::about_change(&tally.state);
            }
            if tally.total != shown.total || counts(&tally) != counts(&shown) {
                print(&self.render(&tally, Some(&shown), &mut table)?)?;
            }
            shown = tally;
        }
    }

    /// After an `earlier` count, a table has only the rows that differ from it.
    fn render(&self, tally: &Tally, earlier: Option<&Tally>, table: &mut Table) -> Result<String> {
        Ok(match self.output {
            Some(Format::Json) if self.watch => format!("{}\n", document(tally)),
            Some(Format::Yaml) if self.watch => format!("---\n{}", output::yaml(&document(tally))?),
            Some(Format::Json) => output::json(&document(tally))?,
            Some(Format::Yaml) => output::yaml(&document(tally))?,
            None if self.by.is_empty() => format!("{}\n", tally.total),
            None => {
                let has_header = earlier.is_none() && !self.no_headers;
                let mut rows = Vec::from_iter(has_header.then(|| row([&"VALUE", &"COUNT"])));
                let changed = changes(&earlier.map(counts).unwrap_or_default(), &counts(tally));
                rows.extend(changed.iter().map(|(value, count)| row([&cell(*value), count])));
                table.render(&rows)
            }
        })
    }
}

/// A value, or `None` for the objects that have none, and how many objects have it.
type Group<'a> = (Option<&'a str>, u64);

fn counts(tally: &Tally) -> Vec<Group<'_>> {
    let groups = tally.groups.iter().map(|group| (Some(group.value.as_str()), group.count));
    groups.chain((tally.ungrouped > 0).then_some((None, tally.ungrouped))).collect()
}

/// The groups whose counts differ. One that has ended has the count 0.
fn changes<'a>(before: &[Group<'a>], now: &[Group<'a>]) -> Vec<Group<'a>> {
    let old: HashMap<_, _> = before.iter().copied().collect();
    let new: HashMap<_, _> = now.iter().copied().collect();
    let ended = before.iter().filter(|(value, _)| !new.contains_key(value));
    let changed = now.iter().filter(|(value, count)| old.get(value) != Some(count));
    ended.map(|(value, _)| (*value, 0)).chain(changed.copied()).collect()
}

/// No cell is blank, so that the count is always the last of at least two words.
fn cell(value: Option<&str>) -> &str {
    match value {
        None => NONE,
        Some("") => "\"\"",
        Some(value) => value,
    }
}

fn document(tally: &Tally) -> Value {
    let groups = tally.groups.iter().map(|it| json!({ "value": it.value, "count": it.count }));
    json!({ "total": tally.total, "groups": groups.collect::<Value>(), "ungrouped": tally.ungrouped })
}
