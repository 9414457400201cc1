//! The metrics page. It is made anew for each scrape, so what has retired leaves no series.

mod callers;

use std::{collections::BTreeMap, fmt};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Metric,
};

use super::Admin;
use crate::{model::Scope, queue::Report, registry::Cache};

type Labels = Vec<(&'static str, String)>;
type Series = BTreeMap<Labels, Box<dyn Metric>>;

pub fn page(admin: &Admin) -> Result<String, fmt::Error> {
    let Admin { registry, queues, calls, connections, .. } = admin;
    let mut page = Page::default();
    let reloads = registry.reloads();
    let is_good = reloads.error.is_none();
    page.gauge(
        &Labels::new(),
        "config_last_reload_successful",
        "0 while the config file is refused",
        is_good.into(),
    );
    page.counter(
        &Labels::new(),
        "config_reloads",
        "Changes of the config file that were applied",
        reloads.applied,
    );
    page.gauge(
        &Labels::new(),
        "memory_limit_exceeded",
        "1 while limits.memory refuses new caches and indexes",
        registry.memory_in_excess().is_some().into(),
    );
    let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    page.gauge(&version, "build_info", "Always 1, with the version as a label", 1.0);
    // An optional cache whose resource is absent has no series, and so raises no alert.
    for pending in registry.pending().into_iter().filter(|pending| !pending.is_excused) {
        page.synced(&labels(pending.config.resource, &pending.config.scope, false), false);
    }
    registry.caches().iter().for_each(|cache| page.cache(cache));
    let reports = queues.reports();
    page.callers(&registry.accounts.all(), &reports);
    reports.into_iter().for_each(|report| page.queue(report));
    page.gauge(
        &Labels::new(),
        "connections",
        "Open connections of callers",
        connections.count() as f64,
    );

    let mut all = prometheus_client::registry::Registry::default();
    let own = all.sub_registry_with_prefix("informerd");
    own.register(
        "rpc_duration_seconds",
        "Time until a call's reply begins",
        calls.durations.clone(),
    );
    own.register(
        "kube_requests",
        "Requests to the Kubernetes API listener, by whether the cache served them and why",
        calls.kube_requests.clone(),
    );
    own.register_collector(Box::new(page));
    all.sub_registry_with_prefix("process").register_collector(Box::new(process()));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &all)?;
    Ok(text)
}

/// The metrics that Prometheus' own libraries give for a process.
fn process() -> Page {
    let process = metrics_process::collector::collect();
    let mut page = Page::default();
    if let Some(seconds) = process.cpu_seconds_total {
        page.add(&Labels::new(), "cpu_seconds", "User and system time", ConstCounter::new(seconds));
    }
    for (name, help, value) in [
        ("resident_memory_bytes", "Resident memory", process.resident_memory_bytes),
        ("virtual_memory_bytes", "Virtual memory", process.virtual_memory_bytes),
        ("open_fds", "Open file descriptors", process.open_fds),
        ("max_fds", "The limit on open file descriptors", process.max_fds),
        ("threads", "Threads", process.threads),
        ("start_time_seconds", "The start, in Unix time", process.start_time_seconds),
    ] {
        value.into_iter().for_each(|value| page.gauge(&Labels::new(), name, help, value as f64));
    }
    page
}

/// By name and help.
#[derive(Debug, Default)]
struct Page(BTreeMap<(&'static str, &'static str), Series>);

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for ((name, help), series) in &self.0 {
            let Some(first) = series.values().next() else { continue };
            let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
            for (labels, metric) in series {
                metric.encode(family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}

impl Page {
    fn add(
        &mut self,
        labels: &Labels,
        name: &'static str,
        help: &'static str,
        metric: impl Metric,
    ) {
        self.0.entry((name, help)).or_default().insert(labels.clone(), Box::new(metric));
    }

    fn gauge(&mut self, labels: &Labels, name: &'static str, help: &'static str, value: f64) {
        self.add(labels, name, help, ConstGauge::new(value));
    }

    fn counter(&mut self, labels: &Labels, name: &'static str, help: &'static str, value: u64) {
        self.add(labels, name, help, ConstCounter::new(value));
    }

    fn synced(&mut self, labels: &Labels, synced: bool) {
        self.gauge(labels, "cache_synced", "1 once every part has been listed", synced.into());
    }

    fn cache(&mut self, cache: &Cache) {
        let labels = labels(cache.resource.to_string(), &cache.scope, cache.on_demand);
        let contents = cache.store.read();
        let (log, synced) = (&contents.log, contents.is_synced());
        let stale = contents.freshness("").lost_at.map_or(0.0, |at| at.elapsed().as_secs_f64());
        let gauges = [
            ("cache_objects", "Objects held", contents.count() as f64),
            ("cache_bytes", "Memory that the objects take", contents.bytes() as f64),
            ("cache_index_bytes", "Memory that the indexes take", contents.index_bytes() as f64),
            ("cache_log_bytes", "Memory that the change log keeps alive", log.bytes() as f64),
            ("cache_staleness_seconds", "Time out of touch with the apiserver", stale),
            ("cache_watchers", "Open watches and sources of queues", log.watchers() as f64),
            ("cache_watcher_lag", "Changes that the slowest watcher is behind", log.lag() as f64),
        ];
        drop(contents);
        self.synced(&labels, synced);
        for (name, help, value) in gauges {
            self.gauge(&labels, name, help, value);
        }
        let counters = &cache.store.counters;
        for (name, help, counter) in [
            ("cache_relists", "Complete lists after the first", &counters.relists),
            ("cache_errors", "Failed lists and watches", &counters.errors),
            ("cache_panics", "Reflectors restarted after a panic", &counters.panics),
            ("cache_resets", "RESET events sent to watchers", &counters.resets),
            (
                "cache_expression_errors",
                "Failures of CEL expressions on objects",
                &counters.expression_errors,
            ),
        ] {
            self.counter(&labels, name, help, counter.get());
        }
    }

    /// Under controller-runtime's names, where it has the same measure.
    fn queue(&mut self, report: Report) {
        let Report { id, summary, bytes, standby, queue_duration, work_duration, .. } = report;
        let labels = vec![("name", id.name), ("identity", id.identity)];
        let unfinished = summary.unfinished_work;
        let longest = summary.oldest_keys.first().map(|key| key.age).unwrap_or_default();
        for (name, help, value) in [
            ("workqueue_depth", "Keys ready for a worker", summary.depth as f64),
            ("workqueue_bytes", "Memory that the keys and errors take", bytes as f64),
            ("workqueue_delayed", "Keys that wait for a timer", summary.delayed as f64),
            (
                "workqueue_awaiting_writes",
                "Keys withheld for a write",
                summary.awaiting_writes as f64,
            ),
            ("workqueue_standby", "1 while this process lacks the Lease", standby.into()),
            (
                "workqueue_unfinished_work_seconds",
                "Summed ages of items in flight",
                unfinished.as_secs_f64(),
            ),
            (
                "workqueue_longest_running_processor_seconds",
                "Age of the oldest item in flight",
                longest.as_secs_f64(),
            ),
            ("active_workers", "Items in flight", summary.in_flight as f64),
            ("max_concurrent_reconciles", "Summed concurrency of workers", summary.capacity as f64),
        ] {
            self.gauge(&labels, name, help, value);
        }
        let totals = summary.totals;
        for (name, help, value) in [
            ("workqueue_adds", "Keys enqueued", totals.adds),
            ("workqueue_retries", "Retries scheduled", totals.retries),
            ("workqueue_lost_items", "Items that were lost with their worker", totals.losses),
            ("terminal_reconcile_errors", "Failures that are not retried", totals.terminal_errors),
        ] {
            self.counter(&labels, name, help, value);
        }
        for (result, value) in [
            ("success", totals.successes),
            ("requeue_after", totals.requeues),
            ("error", totals.errors),
        ] {
            let labels = [&labels[..], &[("result", result.to_owned())]].concat();
            self.counter(&labels, "reconcile", "Items done", value);
        }
        self.add(&labels, "workqueue_queue_duration_seconds", "Wait for a worker", queue_duration);
        self.add(&labels, "workqueue_work_duration_seconds", "Time with a worker", work_duration);
    }
}

/// No two running caches have the same ones.
fn labels(resource: String, scope: &Scope, on_demand: bool) -> Labels {
    let scope = if on_demand { format!("{scope}; on demand") } else { scope.to_string() };
    vec![("resource", resource), ("scope", scope)]
}
