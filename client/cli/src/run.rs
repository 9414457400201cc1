//! `run`: a controller whose reconcile is a command. This file defines the queue and handles
//! signals: the first lets the commands in flight finish, and a second kills them.

mod command;
mod source;
mod stderr;

use std::{ffi::OsString, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use informerd_client::{Client, Controller, Mapping, Source};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use self::{command::Program, source::Spec};
use crate::flags::{Selectors, duration};

const HELP: &str = "\
SOURCE is a resource, then options after semicolons: namespace=, selector=, field-selector=,
where=, changed=, changed-when=, cached-scope, optional. --watches also takes one mapping:
  by-path=PATH[;namespace-path=PATH]                   the changed object names primaries
  by-index=INDEX[;value-path=PATH][;all-namespaces]    primaries name the changed object
  by-selector-in-primary=PATH[;all-namespaces]         primaries select the changed object
  by-selector-in-source=PATH[;all-namespaces]          the changed object selects primaries
  key=[NAMESPACE/]NAME                                 every change enqueues one key
INDEX may be several paths, joined by commas. cel(EXPRESSION) may stand for an INDEX, or for the
PATH of by-path, namespace-path or value-path.

COMMAND gets the object as JSON on standard input, and INFORMERD_NAMESPACE, INFORMERD_NAME,
INFORMERD_ATTEMPT, INFORMERD_TRIGGERS (what woke the key, as JSON), INFORMERD_MORE_TRIGGERS
and, if there is no object, INFORMERD_ABSENT. It may append objects as JSON to the files
$INFORMERD_WROTE and $INFORMERD_DELETED, and write a duration to the file
$INFORMERD_REQUEUE_AFTER. Exit code 0 is success, 65 a failure with no retry, any other a retry.
A failed command's last lines of standard error are its error.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Run {
    /// The queue's name; processes that use one name share its keys
    queue: String,
    /// The primary resource
    resource: String,
    /// The namespace of the primary, and of each source that names none [default: all]
    #[arg(short, long, default_value = "", hide_default_value = true)]
    namespace: String,
    /// Take all namespaces, as without --namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    selectors: Selectors,
    /// Take only the primaries for which this CEL expression on object is true
    #[arg(long = "where", value_name = "EXPRESSION")]
    filter: Option<String>,
    /// Ignore a modification of the primary unless this CEL expression on object and oldObject is true
    #[arg(long, value_name = "EXPRESSION")]
    changed_when: Option<String>,
    /// Ignore a modification of the primary unless this path differs; may be repeated
    #[arg(long, value_name = "PATH")]
    changed: Vec<String>,
    /// Take the primaries that the cache holds, where the request is wider than that
    #[arg(long)]
    cached_scope: bool,
    /// If the cluster does not serve the primary resource, wait until it does
    #[arg(long)]
    optional: bool,
    /// A change to these enqueues their controlling owner; may be repeated
    #[arg(long, value_name = "SOURCE", value_parser = source::owned)]
    owns: Vec<Spec>,
    /// A change to these enqueues what their mapping gives; may be repeated
    #[arg(long, value_name = "SOURCE", value_parser = source::watched)]
    watches: Vec<(Spec, Mapping)>,
    /// How many commands run at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    concurrency: u32,
    /// Enqueue every primary this often
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    resync_period: Option<Duration>,
    /// Kill a command, and its children, after this long, and count a failure
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    item_timeout: Option<Duration>,
    /// Hold a changed key until it has been quiet for this long, at most five times as long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    debounce: Option<Duration>,
    /// The wait after a key's first failure, which doubles with each further one [default: 5ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    backoff_initial: Option<Duration>,
    /// The longest wait after a failure [default: 1000s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    backoff_max: Option<Duration>,
    /// Let one process work at a time; the others stand by, whatever their flags
    #[arg(long)]
    single_active: bool,
    /// Work only while informerd holds this Lease
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    lease: Option<(String, String)>,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub async fn execute(self, client: &Client) -> Result<()> {
        let controller = self.controller();
        let program = Arc::new(Program::find(self.command, self.queue)?);
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let stop = Notify::new();
        let signals = async {
            for _ in 0..2 {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                stop.notify_one();
            }
        };
        let reconcile = move |item| {
            let program = program.clone();
            async move { Ok(program.reconcile(item).await?) }
        };
        tokio::select! {
            result = controller.run(client, stop.notified(), reconcile) => Ok(result?),
            () = signals => bail!("killed the commands in flight on a second signal"),
        }
    }

    fn controller(&self) -> Controller {
        let primary = Source::new(&self.resource)
            .namespace(&self.namespace)
            .label_selector(&self.selectors.labels)
            .field_selector(&self.selectors.field_selector)
            .filter(self.filter.clone().unwrap_or_default())
            .changed(&self.changed)
            .changed_when(self.changed_when.clone().unwrap_or_default())
            .cached_scope(self.cached_scope)
            .optional(self.optional);
        let mut controller = Controller::new(&self.queue, primary)
            .concurrency(self.concurrency)
            .single_active(self.single_active)
            .item_timeout(self.item_timeout.unwrap_or_default())
            .debounce(self.debounce.unwrap_or_default())
            .backoff(
                self.backoff_initial.unwrap_or_default(),
                self.backoff_max.unwrap_or_default(),
            );
        for spec in &self.owns {
            controller = controller.owns(spec.source(&self.namespace));
        }
        for (spec, mapping) in &self.watches {
            controller = controller.watches(spec.source(&self.namespace), mapping.clone());
        }
        if let Some(period) = self.resync_period {
            controller = controller.resync_period(period);
        }
        if let Some((namespace, name)) = &self.lease {
            controller = controller.lease(namespace, name);
        }
        controller
    }
}

fn lease(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
    Ok((namespace.into(), name.into()))
}
