"""The targets, judged on medians. Where a measure has two readings, the worse one counts."""

from collections.abc import Callable
from dataclasses import dataclass

from .results import Results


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

    # fmt: off
    return [
        versus(f"RSS, {pods:,} pods, against client-go",
               "MiB", "sync/informerd/rss", "sync/client-go/rss", 1 / 8),
        versus(f"RSS, {pods * 10:,} pods, against client-go",
               "MiB", "scale/informerd/rss", "scale/client-go/rss", 1 / 15),
        Target("RSS less the log when pods arrive one by one, against a sync",
               "MiB", arrived, "arrival/informerd/rss", 1.25),
        Target("Peak RSS through a sync and a relist, against steady",
               "MiB", worst("relist/sync_peak", "relist/relist_peak"), "relist/steady", 1.5),
        versus("CPU to sync, against client-go",
               "s", "sync/informerd/cpu", "sync/client-go/cpu", 1),
        versus("CPU per event, against client-go",
               "µs", "events/informerd/cpu", "events/client-go/cpu", 0.75),
        versus("Time to sync, against reading and discarding",
               "s", "sync/informerd/wall", "sync/floor/wall", 1.2),
        versus("Get from Rust, p50, against the apiserver",
               "µs", "get/rust/sidecar", "get/rust/apiserver", 1 / 8),
        versus("Get from Python, p50, against the apiserver",
               "µs", "get/python/sidecar", "get/python/apiserver", 1 / 4),
        versus(f"GetByIndex of 20, p50, at {pods * 10:,} pods against {pods:,}",
               "µs", "scale/index/lookup", "index/lookup", 1.5),
        versus("CPU per delivery to 100 watchers, against bare sockets",
               "µs", "fanout/sidecar", "fanout/bare", 2.5),
        Target("Memory of each of 100 backlogged watchers",
               "KiB", worst("backlog/live", "backlog/snapshot"), None, 512),
        versus("Four Python controllers and the sidecar, against four informers",
               "MiB", "controllers/reading", "controllers/informers", 1 / 10),
        versus("The same, each with the Kubernetes client loaded for writes",
               "MiB", "controllers/writing", "controllers/informers", 1 / 10),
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
        memory("The operator's RSS and informerd's together", "total", 1 / 3.5),
        versus("The operator's CPU to sync", "s", "cpu", 2.5),
        versus("Get of a pod that was read lately, p50", "µs", "get_recent", 2),
        versus("Lookup of 50 by index, none of them read lately, p50", "µs", "lookup_cold", 2),
    ]
