"""The targets, judged on medians. Where a measure has two readings, the worse one counts."""

from collections.abc import Callable
from dataclasses import dataclass

from .results import Results
from .service import MEMORY_MIB

# How many times slower at p99 a greedy caller may make another.
TENANT_SLOWDOWN = 3
# How many changes and Gets the victim times, by their number a second.
TENANT_EVENTS = {100: 1000, 250: 1250}


def number(value: float) -> str:
    """Three significant digits, or the whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


@dataclass(frozen=True)
class Target:
    measure: str
    unit: str
    ours: Callable[[Results], float]
    other: str | None
    """The sample to compare with. With none, `limit` is in `unit`."""
    limit: float
    """The most that `ours` may be, as a multiple of `other`."""

    def row(self, results: Results) -> list[str]:
        """Raises KeyError if it was not measured."""
        ours = self.ours(results)
        if self.other is None:
            value = ours
            against = ""
            figure, limit = f"{number(ours)} {self.unit}", f"{self.limit:g} {self.unit}"
        else:
            other = results[self.other]
            value = ours / other
            against = f"{number(other)} {self.unit}"
            figure, limit = f"{value:.2f}x", f"{self.limit:g}x"
            if self.limit < 0.5:
                figure, limit = f"1/{1 / value:.1f}", f"1/{1 / self.limit:g}"
        verdict = "met" if value <= self.limit else "**missed**"
        return [self.measure, f"{number(ours)} {self.unit}", against, figure, limit, verdict]


def worst(*names: str) -> Callable[[Results], float]:
    return lambda results: max(results[name] for name in names)


def arrived(results: Results) -> float:
    less_log = results["arrival/usual/rss"] - results["arrival/usual/log"]
    return max(less_log, results["arrival/no-log/rss"])


def targets(pods: int) -> list[Target]:
    def versus(measure: str, unit: str, ours: str, other: str, limit: float) -> Target:
        return Target(measure, unit, worst(ours), other, limit)

    def client_go(measure: str, unit: str, subject: str, figure: str, limit: float) -> Target:
        ours, other = (f"{subject}/{name}/{figure}" for name in ("informerd", "client-go"))
        return versus(f"{measure}, against client-go", unit, ours, other, limit)

    small, large = f"{pods // 2:,} pods", f"{pods * 2:,} pods"
    # fmt: off
    return [
        client_go(f"RSS in use, {large}", "MiB", "memory/large", "in_use", 1 / 15),
        client_go(f"RSS after the sync, {large}", "MiB", "memory/large", "rss", 1 / 12),
        client_go(f"RSS in use, {small}", "MiB", "memory/small", "in_use", 1 / 7),
        client_go(f"RSS after the sync, {pods * 10:,} pods", "MiB", "scale", "rss", 1 / 15),
        Target(f"RSS in use, {pods * 15:,} pods",
               "MiB", worst("largest/informerd/in_use"), None, 200),
        # What is counted must be at least 80% of the RSS.
        versus(f"RSS that no file backs, {large} in use, against what `Status` counts", "MiB",
               "memory/large/informerd/heap_in_use", "memory/large/informerd/counted", 1 / 0.8),
        Target("RSS less the log when pods arrive one by one, against a sync",
               "MiB", arrived, "arrival/informerd/rss", 1.25),
        Target("Peak RSS through a sync and a relist, against steady",
               "MiB", worst("relist/sync_peak", "relist/relist_peak"), "relist/steady", 1.5),
        Target("RSS for 200 kinds of 20 objects, less the objects and an empty process",
               "MiB", worst("kinds/overhead"), None, 20),
        client_go(f"CPU to sync {large}", "s", "memory/large", "cpu", 0.7),
        client_go("The apiserver's CPU for that sync", "s", "memory/large", "apiserver", 2),
        client_go("CPU per event", "µs", "memory/large", "event_cpu", 0.7),
        versus("Time to sync, against reading and discarding",
               "s", "sync/informerd/wall", "sync/floor/wall", 1.2),
        versus("Get from Rust, p50, against the apiserver",
               "µs", "get/rust/sidecar", "get/rust/apiserver", 1 / 8),
        versus("Get from Python, p50, against the apiserver",
               "µs", "get/python/sidecar", "get/python/apiserver", 1 / 4),
        versus("Get, p50, against the baseline",
               "µs", "baseline/this/get", "baseline/other/get", 1.25),
        versus("CPU for a List of everything, against the baseline",
               "s", "baseline/this/list", "baseline/other/list", 1.25),
        versus(f"GetByIndex, p50, at {pods * 10:,} pods against {pods:,}",
               "µs", "scale/index/lookup", "index/lookup", 1.5),
        Target("A List or a watch's start by node, with no index configured, against GetByIndex",
               "µs", worst("selectors/list", "selectors/watch"), "selectors/lookup", 1.5),
        *(versus(f"CPU per event with 1,000 watchers of a {by} each, against one watcher",
                 "µs", f"routing/{by}/cpu", "routing/one/cpu", 2)
          for by in ("node", "label", "namespace")),
        versus("CPU per delivery to 100 watchers with a filter and a projection, against none",
               "µs", "fanout/filtered", "fanout/sidecar", 1.2),
        Target("Memory of each of 100 backlogged watchers",
               "KiB", worst("backlog/live", "backlog/snapshot"), None, 512),
        Target("Memory of each of 100 watchers of a 1 MB object, reading or stalled",
               "KiB", worst("large/reading", "large/stalled"), None, 256),
        versus("Four Python controllers and the sidecar, against four informers",
               "MiB", "controllers/reading", "controllers/informers", 1 / 10),
    ]
    # fmt: on


def runtime_targets() -> list[Target]:
    def versus(measure: str, unit: str, figure: str, limit: float) -> Target:
        ours = worst(f"runtime/informerd/{figure}")
        return Target(measure, unit, ours, f"runtime/stock/{figure}", limit)

    def memory(measure: str, figure: str, limit: float) -> Target:
        ours = worst(f"runtime/informerd/{figure}_synced", f"runtime/informerd/{figure}_read")
        return Target(measure, "MiB", ours, "runtime/stock/rss_synced", limit)

    return [
        memory("The operator's RSS", "rss", 1 / 6),
        memory("The operator's RSS and informerd's together", "total", 1 / 4),
        versus("The operator's CPU to sync", "s", "cpu", 2.5),
        versus("Get of a pod that was read lately, p50", "µs", "get_recent", 2),
        versus("Lookup of 50 by index, none of them read lately, p50", "µs", "lookup_cold", 2),
    ]


def kube_targets() -> list[Target]:
    def versus(measure: str, unit: str, ours: str, other: str, limit: float) -> Target:
        return Target(measure, unit, worst(f"kube/{ours}"), f"kube/{other}", limit)

    # fmt: off
    return [
        versus("The apiserver's CPU while 10 informers start, on a synced cache",
               "s", "informerd/apiserver", "direct/apiserver", 1 / 3),
        versus("The same with informerd's own sync counted in",
               "s", "informerd/apiserver_with_sync", "direct/apiserver", 1 / 3),
        versus("The apiserver's open watches for 100 watchers",
               "open", "informerd/watches", "direct/watches", 1 / 100),
        versus("A list at version 0, against the apiserver's JSON, with no gzip",
               "s", "list/informerd", "list/direct", 1 / 3),
        Target("Delay added to a GET that is passed on, p50",
               "µs", worst("kube/get/added"), None, 1000),
    ]
    # fmt: on


def question_targets() -> list[Target]:
    def versus(measure: str, unit: str, ours: str, other: str, limit: float) -> Target:
        return Target(measure, unit, worst(f"questions/{ours}"), f"questions/{other}", limit)

    # fmt: off
    return [
        versus("CPU for a CEL filter on restarts, against a List of everything",
               "ms", "filter/cpu", "list/cpu", 2),
        versus("The same for a heavier one, with a regular expression on every variable",
               "ms", "heavy-filter/cpu", "list/cpu", 2),
        versus("CPU for a count by `.spec.nodeName`, against that List",
               "ms", "count/cpu", "list/cpu", 1 / 100),
        versus("The newest 20 from informerctl, against `kubectl get --sort-by`",
               "s", "newest/informerctl", "newest/kubectl", 1 / 10),
        versus("CPU per event with a live count, against a plain watcher",
               "µs", "event/follow", "event/watch", 1.5),
    ]
    # fmt: on


def tenant_misses(results: Results, rate: int, way: str) -> list[str]:
    """The targets that were missed beside a caller that is greedy in this way."""

    def slowdown(figure: str) -> float:
        return results[f"tenants/{rate}/{way}/{figure}"] / results[f"tenants/{rate}/quiet/{figure}"]

    met = {
        "Get": slowdown("get") <= TENANT_SLOWDOWN,
        "failed Gets": not results[f"tenants/{rate}/{way}/failed"],
        "delay": slowdown("delay") <= TENANT_SLOWDOWN,
        "RSS": results[f"tenants/{rate}/{way}/peak"] <= MEMORY_MIB,
    }
    return [target for target, is_met in met.items() if not is_met]
