//! The groups of flags, and the parsers of values, that several commands share.

use std::time::Duration;

use clap::ValueEnum;
use informerd_client::WatchOptions;

use crate::{print::Printing, selection::Selection};

pub const RESOURCE_HELP: &str =
    "As kubectl takes it: pods, deploy, widgets.example.com; or apps/v1/deployments";

/// The arguments that get, list, index and watch share.
#[derive(clap::Args)]
pub struct Read {
    #[arg(help = RESOURCE_HELP)]
    pub resource: String,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub printing: Printing,
}

#[derive(clap::Args)]
#[command(after_help = "RESOURCE may also be several, as in po,svc; a category, such as all; or \
    KIND/NAME, and then so must each NAME.")]
pub struct Get {
    #[command(flatten)]
    pub read: Read,
    /// Without one, list
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    #[command(flatten)]
    pub order: Order,
    /// Then print each object again when it changes
    #[arg(short, long, conflicts_with = "Order")]
    pub watch: bool,
    /// As --watch, without the objects that exist at the start
    #[arg(long, conflicts_with = "Order")]
    pub watch_only: bool,
}

impl Get {
    pub fn goes_on(&self) -> bool {
        self.watch || self.watch_only
    }
}

/// How informerd sorts and cuts a list.
#[derive(clap::Args)]
pub struct Order {
    /// Sort by the value at this path, or by cel(EXPRESSION)
    #[arg(long, value_name = "PATH")]
    pub sort_by: Option<String>,
    /// Turn the order round
    #[arg(long)]
    pub reverse: bool,
    /// At most this many objects of each resource
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub limit: u32,
}

impl Order {
    pub fn is_sorted(&self) -> bool {
        self.sort_by.is_some() || self.reverse
    }
}

#[derive(clap::Args, Clone, Default)]
pub struct Selectors {
    /// A label selector, such as app=web,tier!=db
    #[arg(short = 'l', long = "selector", value_name = "SELECTOR")]
    #[arg(default_value = "", hide_default_value = true)]
    pub labels: String,
    /// A field selector, such as spec.nodeName=node-1
    #[arg(long, value_name = "SELECTOR", default_value = "", hide_default_value = true)]
    pub field_selector: String,
}

#[derive(clap::Args)]
pub struct WatchFlags {
    /// Print changes alone, not the objects that exist at the start
    #[arg(long, visible_alias = "watch-only")]
    skip_initial: bool,
    /// Add the previous version to each change, in json and yaml
    #[arg(long)]
    with_old: bool,
    /// Print a modification only if this path differs; may be repeated
    #[arg(long, value_name = "PATH")]
    changed: Vec<String>,
    /// Print a modification only if this CEL expression on object and oldObject is true
    #[arg(long, value_name = "EXPRESSION")]
    changed_when: Option<String>,
    /// Print every object again this often
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    resync_period: Option<Duration>,
}

impl From<WatchFlags> for WatchOptions {
    fn from(watch: WatchFlags) -> Self {
        Self::new()
            .skip_initial(watch.skip_initial)
            .with_old(watch.with_old)
            .changed(watch.changed)
            .changed_when(watch.changed_when.unwrap_or_default())
            .resync_period(watch.resync_period.unwrap_or_default())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
}

pub fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let signed = text.parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 30s or 1h30m"))
}
