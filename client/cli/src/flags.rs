//! The groups of flags, and the parsers of values, that several commands share.

use std::time::Duration;

use clap::ValueEnum;
use informerd_client::WatchOptions;

/// The flags that get, list, index and watch share.
#[derive(clap::Args)]
pub struct Read {
    /// As kubectl takes it: pods, deploy, widgets.example.com; or apps/v1/deployments
    pub resource: String,
    /// The namespace [default: that of the kubeconfig's context or the pod, else default]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Read all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub selectors: Selectors,
    /// The output format [default: a table, or yaml with --fields]
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Leave out the table's first line
    #[arg(long)]
    pub no_headers: bool,
    /// Answer from what the cache holds, where the request is wider than that
    #[arg(long)]
    pub cached_scope: bool,
    /// Return only this path and the object's identity; may be repeated
    #[arg(long, value_name = "PATH")]
    pub fields: Vec<String>,
    /// Return no bodies
    #[arg(long, conflicts_with = "fields")]
    pub keys_only: bool,
    /// Wait until the cache has reached this version
    #[arg(long, value_name = "VERSION")]
    pub min_resource_version: Option<String>,
    /// Wait until the object with this UID is gone or terminating
    #[arg(long, value_name = "UID")]
    pub gone_uid: Option<String>,
    /// Wait until the cache holds every write that the apiserver has made so far
    #[arg(long)]
    pub consistent: bool,
    /// Fail if the cache has been out of touch with the apiserver for longer
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_staleness: Option<Duration>,
    /// How long a read waits for a first sync (else 30s) or for a write (else 3s)
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub request_timeout: Option<Duration>,
}

#[derive(clap::Args, Clone)]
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
