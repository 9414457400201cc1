"""Results as Markdown, which is also what the terminal gets. What was not measured is left out."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from . import chart
from .contenders import TITLES
from .results import Results
from .service import MEMORY_MIB
from .targets import (
    TENANT_EVENTS,
    TENANT_SLOWDOWN,
    Target,
    kube_targets,
    number,
    question_targets,
    runtime_targets,
    targets,
    tenant_misses,
)

END = "<!-- to here -->\n"

SYNC_COLUMNS = {
    "RSS, MiB": "rss",
    "sync CPU, s": "cpu",
    "sync time, s": "wall",
    "apiserver CPU, s": "apiserver",
    "CPU per event, µs": "event_cpu",
    "RSS after the events, MiB": "in_use",
}

DETAILS = {
    "JSON of a pod, mean, bytes": "memory/large/informerd/object_bytes",
    "Memory of a stored pod, mean, bytes": "memory/large/informerd/stored_bytes",
    "JSON of a ConfigMap, mean, bytes": "configmaps/informerd/object_bytes",
    "RSS of an empty process, MiB": "kinds/empty",
    "RSS above that once 200 kinds have been removed again, MiB": "kinds/left",
    "RSS with the log when pods arrive one by one, MiB": "arrival/usual/rss",
    "Get from Python and `json.loads`, p50, sidecar, µs": "get/python/sidecar_parsed",
    "Get from Python and `json.loads`, p50, apiserver, µs": "get/python/apiserver_parsed",
    "CPU per delivery to 100 watchers, µs": "fanout/sidecar",
    "The same for bare sockets, µs": "fanout/bare",
    "Four Python controllers with the Kubernetes client, and informerd, MiB": "controllers/writing",
    "Deliveries of an event to the watchers of a label each, mean": "routing/label/deliveries",
    "Events in a message during fan-out, mean": "fanout/batch",
    "A watcher stalled on live events, KiB": "backlog/live",
    "A watcher stalled in its snapshot, KiB": "backlog/snapshot",
    "Delay added to an event, p50, during Lists, µs": "delay/p50",
    "Delay added to an event, p99, during Lists, µs": "delay/p99",
    "Its control: p99 during Lists of another sidecar, µs": "delay/elsewhere/p99",
}

BASELINE_FIGURES = {
    "RSS after the sync, MiB": "rss",
    "CPU to sync, s": "cpu",
    "GetByIndex, p50, µs": "lookup",
    "CPU per delivery to 100 watchers, µs": "fanout",
}

RUNTIME_FIGURES = {
    "RSS after the sync, MiB": "rss_synced",
    "RSS after the Gets and lookups, MiB": "rss_read",
    "RSS after a List of all pods, MiB": "rss_listed",
    "CPU to sync, with informerd's, s": "total_cpu",
    "Get of a pod that was not read lately, p50, µs": "get_cold",
    "Lookup of 50 that were read lately, p50, µs": "lookup_recent",
    "List of all pods, s": "list",
}

KUBE_FIGURES = {
    "CPU of the 10 informers to sync, through informerd, s": "kube/informerd/clients",
    "The same direct, s": "kube/direct/clients",
    "informerd's CPU to serve them, s": "kube/informerd/cpu",
    "Time until all 10 have synced, through informerd, s": "kube/informerd/wall",
    "That time direct, s": "kube/direct/wall",
    "A list at version 0 from the apiserver, with gzip, s": "kube/list/gzip",
    "GET of a pod, p50, through informerd, µs": "kube/get/informerd",
    "That GET direct, µs": "kube/get/direct",
}

QUESTION_FIGURES = {
    "Pods that pass the filter on restarts": "questions/filter/matches",
    "Pods that pass the heavier filter": "questions/heavy-filter/matches",
    "Groups in the count by node": "questions/count/groups",
}

GREEDY_WAYS = {
    "stalled": "stalled Lists and watches",
    "scans": "costly scans",
    "filters": "watches with costly filters",
    "indexes": "costly indexes",
    "queues": "queues and keys",
    "caches": "caches on demand",
    "connections": "silent connections",
    "all": "all at once",
}


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    text = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return f"### {title}\n\n{text}\n"


def target_table(results: Results, title: str, wanted: list[Target]) -> str:
    rows = []
    for target in wanted:
        with suppress(KeyError):
            rows.append(target.row(results))
    return table(title, ["measure", "informerd", "against", "figure", "at most", ""], rows)


def peer_table(results: Results, title: str, subject: str) -> str:
    def cell(name: str) -> str:
        if name not in results.samples:
            return ""
        small = name.replace("scale/", "sync/")
        grown = small != name and small in results.samples
        growth = f" ({results[name] / results[small]:.1f}x)" if grown else ""
        return number(results[name]) + growth

    columns = {
        header: cells
        for header, figure in SYNC_COLUMNS.items()
        if any(cells := [cell(f"{subject}/{name}/{figure}") for name in TITLES])
    }
    rows = [list(row) for row in zip(TITLES.values(), *columns.values(), strict=True)]
    return table(title, ["", *columns], [row for row in rows if any(row[1:])])


def side_by_side(
    results: Results, title: str, subjects: dict[str, str], figures: dict[str, str]
) -> str:
    rows = []
    for label, figure in figures.items():
        with suppress(KeyError):
            rows.append([label, *(number(results[f"{it}/{figure}"]) for it in subjects.values())])
    return table(title, ["measure", *subjects], rows)


def figure_table(results: Results, title: str, figures: dict[str, str]) -> str:
    rows = [
        [label, number(results[name])] for label, name in figures.items() if name in results.samples
    ]
    return table(title, ["measure", "figure"], rows)


def runs(results: Results) -> str:
    """How many runs are behind the medians."""
    by_section = {name.split("/")[0]: len(samples) for name, samples in results.samples.items()}
    usual, _ = Counter(by_section.values()).most_common(1)[0]
    others = (f" `{name}` has {count}." for name, count in by_section.items() if count != usual)
    return f"Runs behind each median: {usual}.{''.join(others)}"


def question_tables(results: Results) -> str:
    title = f"Questions to {results.pods * 2:,} pods"
    verdicts = target_table(results, title, question_targets())
    sizes = [[label, f"{results[name]:,.0f}"] for label, name in QUESTION_FIGURES.items()]
    return verdicts + table("The size of the answers", ["measure", "figure"], sizes)


def tenant_tables(results: Results) -> str:
    return "".join(tenant_table(results, rate) for rate in TENANT_EVENTS)


def tenant_table(results: Results, rate: int) -> str:
    def figure(way: str, name: str) -> float:
        return results[f"tenants/{rate}/{way}/{name}"]

    def against_quiet(way: str, name: str) -> str:
        return f"{number(figure(way, name))} ({figure(way, name) / figure('quiet', name):.1f}x)"

    def cores(way: str, *names: str) -> list[str]:
        return [f"{figure(way, name):.2f}" for name in names]

    quiet = [number(figure("quiet", name)) for name in ("get", "delay", "peak")]
    rows = [
        ["at most", f"{TENANT_SLOWDOWN}x", f"{TENANT_SLOWDOWN}x", f"{MEMORY_MIB}", *[""] * 5],
        ["none", *quiet, "", *cores("quiet", "cores"), "", *cores("quiet", "idle_cores"), ""],
    ]
    for way, label in GREEDY_WAYS.items():
        held = [number(figure(way, "peak")), f"{figure(way, 'used'):.0f}%"]
        if f"tenants/{rate}/{way}/get" not in results.samples:
            rows.append([label, "", "", *held, "", "", "", "**missed**: the victim was not served"])
            continue
        misses = ", ".join(tenant_misses(results, rate, way))
        rows.append(
            [
                label,
                against_quiet(way, "get"),
                against_quiet(way, "delay"),
                *held,
                *cores(way, "cores", "greedy_cores", "idle_cores"),
                f"**missed**: {misses}" if misses else "met",
            ]
        )
    header = ["greed", "Get, p99, µs", "event delay, p99, µs", "peak RSS, MiB", "limit used"]
    header += ["informerd's cores", "greedy client's cores", "idle cores", ""]
    title = f"Beside a greedy caller, {results.pods:,} pods, {rate} changes a second"
    return table(title, header, rows)


def comparison_tables(results: Results) -> str:
    pods = results.pods
    binaries = {"informerd": "baseline/this", "baseline": "baseline/other"}
    caches = {"informerd": "runtime/informerd", "stock": "runtime/stock"}
    return (
        target_table(results, "Targets", targets(pods))
        + peer_table(results, f"{pods:,} pods", "sync")
        + peer_table(results, f"{pods * 10:,} pods, with the growth from {pods:,}", "scale")
        + peer_table(results, f"{pods // 5:,} ConfigMaps of random bytes", "configmaps")
        + side_by_side(results, "Beside the baseline", binaries, BASELINE_FIGURES)
        + target_table(results, "A controller-runtime operator", runtime_targets())
        + side_by_side(results, "The operator on each cache", caches, RUNTIME_FIGURES)
        + target_table(results, "The Kubernetes API listener", kube_targets())
        + figure_table(results, "Clients on the listener and direct", KUBE_FIGURES)
        + figure_table(results, "Other figures", DETAILS)
    )


def parts(results: Results) -> dict[str, str]:
    """The text of each part of the page that was measured, by the command that writes it."""
    apart = {"questions": question_tables, "tenants": tenant_tables}
    found = {
        "make bench-docs": (results.of(results.sections() - set(apart)), comparison_tables),
        **{f"make bench-docs ARGS={name}": (results.of({name}), it) for name, it in apart.items()},
    }
    return {
        command: f"{tables(own)}Measured on {own.machine}. {runs(own)}\n\n"
        for command, (own, tables) in found.items()
        if own.samples
    }


def markdown(results: Results) -> str:
    return "".join(parts(results).values())


def publish(results: Results, docs: Path) -> None:
    """Rewrites the measured parts of the page for this workload, and the chart if it was
    measured."""
    texts = parts(results)
    if "sync/informerd/event_cpu" in results.samples:
        image = "![Memory and CPU of informerd beside other informers](performance.svg)"
        texts["make bench-docs"] = f"{image}\n\n{texts['make bench-docs']}"
        (docs / "performance.svg").write_text(chart.draw(results))
    page = docs / "performance.md"
    for command, text in texts.items():
        begin = f"<!-- `{command}`{' with a dump' if results.dumped else ''} writes from here -->\n"
        before, rest = page.read_text().split(begin)
        _, after = rest.split(END, 1)
        page.write_text(f"{before}{begin}\n{text}{END}{after}")
