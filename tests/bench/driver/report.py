"""Results as Markdown, which is also what the terminal gets. What was not measured is left out."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from . import chart
from .contenders import TITLES
from .results import Results
from .targets import Target, number, runtime_targets, targets

BEGIN, END = "<!-- `make bench-docs` writes from here -->\n", "<!-- to here -->\n"
BEGIN_RUNTIME = "<!-- `make bench-docs` writes the section `runtime` from here -->\n"

SYNC_COLUMNS = {
    "RSS, MiB": "rss",
    "sync CPU, s": "cpu",
    "sync time, s": "wall",
    "apiserver CPU, s": "apiserver",
}

DETAILS = {
    "JSON of a pod, mean, bytes": "sync/informerd/object_bytes",
    "JSON of a ConfigMap, mean, bytes": "configmaps/informerd/object_bytes",
    "RSS that no file backs, informerd, MiB": "sync/informerd/heap",
    "RSS that no file backs, client-go, MiB": "sync/client-go/heap",
    "RSS after the changes of `events`, informerd, MiB": "events/informerd/rss",
    "RSS after the changes of `events`, client-go, MiB": "events/client-go/rss",
    "RSS with the log when pods arrive one by one, MiB": "arrival/usual/rss",
    "Get from Python and `json.loads`, p50, sidecar, µs": "get/python/sidecar_parsed",
    "Get from Python and `json.loads`, p50, apiserver, µs": "get/python/apiserver_parsed",
    "Events in a message during fan-out, mean": "fanout/batch",
    "A watcher stalled on live events, KiB": "backlog/live",
    "A watcher stalled in its snapshot, KiB": "backlog/snapshot",
    "Delay added to an event, p50, during Lists, µs": "delay/p50",
    "Delay added to an event, p99, during Lists, µs": "delay/p99",
    "Its control: p99 during Lists of another sidecar, µs": "delay/elsewhere/p99",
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
    columns = {header: f"{subject}/{{}}/{figure}" for header, figure in SYNC_COLUMNS.items()}
    if subject == "sync":
        columns["CPU per event, µs"] = "events/{}/cpu"

    def cell(name: str) -> str:
        if name not in results.samples:
            return ""
        small = name.replace("scale/", "sync/")
        grown = small != name and small in results.samples
        growth = f" ({results[name] / results[small]:.1f}x)" if grown else ""
        return number(results[name]) + growth

    rows = [
        [label, *(cell(column.format(name)) for column in columns.values())]
        for name, label in TITLES.items()
    ]
    return table(title, ["", *columns], [row for row in rows if any(row[1:])])


def markdown(results: Results) -> str:
    pods = results.pods
    own = {name: runs for name, runs in results.samples.items() if not name.startswith("runtime/")}
    if not own:
        return ""
    counts = Counter(map(len, own.values()))
    runs = max(counts, key=counts.__getitem__)
    others = "".join(
        f" `{name}` has {len(samples)}." for name, samples in own.items() if len(samples) != runs
    )
    details = [
        [label, number(results[name])] for label, name in DETAILS.items() if name in results.samples
    ]
    return (
        f"Measured on {results.machine}. Runs behind each median: {runs}.{others}\n\n"
        + target_table(results, "Targets", targets(pods))
        + peer_table(results, f"{pods:,} pods", "sync")
        + peer_table(results, f"{pods * 10:,} pods, with the growth from {pods:,}", "scale")
        + peer_table(results, f"{pods // 5:,} ConfigMaps of random bytes", "configmaps")
        + table("Other figures", ["measure", "figure"], details)
    )


def runtime_markdown(results: Results) -> str:
    if "runtime/dumped" not in results.samples:
        return ""
    dumped = results["runtime/dumped"]
    origin = f"pods from a dump of {dumped:,.0f}" if dumped else "generated pods"
    runs = len(results.samples["runtime/dumped"])
    figures = [
        [label, *(number(results[f"runtime/{cache}/{name}"]) for cache in ("informerd", "stock"))]
        for label, name in RUNTIME_FIGURES.items()
    ]
    return (
        f"Measured on {results.machine}, with {results.pods * 2:,} {origin}."
        f" Runs behind each median: {runs}.\n\n"
        + target_table(results, "Targets against the stock cache", runtime_targets())
        + table("The operator on each cache", ["measure", "informerd", "stock"], figures)
    )


def rewrite(page: Path, begin: str, text: str) -> None:
    before, rest = page.read_text().split(begin)
    _, after = rest.split(END, 1)
    page.write_text(f"{before}{begin}\n{text}{END}{after}")


def publish(results: Results, docs: Path) -> None:
    """`runtime` has a part of the page to itself. A part with no results stays as it is."""
    page = docs / "performance.md"
    if text := runtime_markdown(results):
        rewrite(page, BEGIN_RUNTIME, text)
    if text := markdown(results):
        picture = "![Memory and CPU of informerd beside other informers](performance.svg)\n\n"
        rewrite(page, BEGIN, picture + text)
        (docs / "performance.svg").write_text(chart.draw(results))
