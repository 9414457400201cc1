//! The command line. Where kubectl has a flag for something, it is spelled as in kubectl.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand, ValueEnum};
use informerd_client::{Config, WatchOptions};

use crate::{check::Check, run::Run};

const EXIT_CODES: &str = "\
Exit codes: 0 success; 1 not found, or check found a difference; 2 bad arguments;
3 informerd does not answer or is not ready; 4 any other failure.";

/// Read from informerd, check it, or run a command as a controller
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// host:port or unix:///path [default: $INFORMERD_ADDRESS, else 127.0.0.1:7411]
    #[arg(long, global = true)]
    address: Option<String>,
    /// Use TLS, and trust these PEM certificates [default: $INFORMERD_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Send this bearer token [default: $INFORMERD_TOKEN_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long to wait for informerd to come up; watch and run wait for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "1s")]
    #[arg(value_parser = duration)]
    wait: Duration,
}

impl Connection {
    pub fn config(self) -> Config {
        let mut config = Config::from_env();
        config.address = self.address.unwrap_or(config.address);
        config.ca_file = self.ca_file.or(config.ca_file);
        config.token_file = self.token_file.or(config.token_file);
        config.wait = self.wait;
        config
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Print one object
    Get {
        #[command(flatten)]
        read: Read,
        /// Without one, list
        name: Option<String>,
    },
    /// Print every matching object
    List {
        #[command(flatten)]
        read: Read,
        /// At most this many objects
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        limit: u32,
    },
    /// Print the objects that have one of some values in an index
    Index {
        #[command(flatten)]
        read: Read,
        /// namespace, owner, label:KEY, a name from the config, or a path such as .spec.nodeName
        index: String,
        /// The values to look up
        #[arg(required = true)]
        values: Vec<String>,
        /// At most this many objects
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        limit: u32,
    },
    /// Print every matching object, then every change, across restarts of informerd
    Watch {
        #[command(flatten)]
        read: Read,
        #[command(flatten)]
        options: WatchFlags,
    },
    /// Print what is cached and queued, and what is wrong
    Status {
        /// The output format [default: a table]
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Compare the cache with a fresh list from the apiserver
    Check(Check),
    /// Run a command for each item of a work queue
    Run(Run),
    /// Add a key to a work queue
    Enqueue {
        /// The queue's name
        queue: String,
        /// The primary's name
        name: String,
        /// The primary's namespace; leave it out for a cluster-scoped one
        #[arg(short, long)]
        namespace: Option<String>,
    },
}

/// What get, list, index and watch share.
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Args::command().debug_assert();
    }
}
