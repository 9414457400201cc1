"""What watchers cost."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .. import cluster
from ..contenders import PROBE, Sidecar
from ..process import BenchError, Figures, Process
from .bench import Bench

WATCHERS = 100
FANOUT_EVENTS = 300
DELIVERIES = FANOUT_EVENTS * WATCHERS
RATE = 100


def fanout(bench: Bench) -> None:
    """CPU per delivery to 100 live watchers: unfiltered, filtered, and for bare sockets."""
    for sidecar in bench.runs_on_one_sidecar(bench.pods):
        plain, seen = fanout_cpu(sidecar)
        filtered, _ = fanout_cpu(sidecar, "--filtered")
        bare = bare_fanout(FANOUT_EVENTS, RATE, int(seen["bytes"] // DELIVERIES))
        figures = {"sidecar": plain, "filtered": filtered, "bare": bare / DELIVERIES * 1e6}
        bench.results.add("fanout", figures | {"batch": DELIVERIES / seen["messages"]})


def fanout_cpu(sidecar: Sidecar, *flags: str) -> tuple[float, Figures]:
    """The microseconds for each delivery, and what the watchers got."""
    with sidecar.probe("watch", WATCHERS, FANOUT_EVENTS, *flags) as watchers:
        watchers.read()
        before = sidecar.cpu()
        cluster.write("change", FANOUT_EVENTS, RATE)
        seen = watchers.read()
        return (sidecar.cpu() - before) / DELIVERIES * 1e6, seen


def routing(bench: Bench) -> None:
    """CPU per event with 1,000 watchers of a node, a label or a namespace each, and with one."""
    # The events take 10 s, so that each watcher's heartbeat is counted.
    events = 10 * RATE
    for sidecar in bench.runs_on_one_sidecar(bench.pods):
        for by in ("one", "node", "label", "namespace"):
            command = ("watch", 1, events) if by == "one" else ("spread", 1000, by)
            with sidecar.probe(*command) as watchers:
                watchers.read()
                before = sidecar.cpu()
                cluster.write("change", events, RATE)
                time.sleep(0.2)
                figures = {"cpu": (sidecar.cpu() - before) / events * 1e6}
                deliveries = events if by == "one" else watchers.ask()["deliveries"]
                if by == "one":
                    watchers.read()
                elif not deliveries:
                    raise BenchError(f"no watcher of a {by} had an event")
            bench.results.add(f"routing/{by}", figures | {"deliveries": deliveries / events})
            sidecar.await_status("watchers", 0)


def large(bench: Bench) -> None:
    """Memory of 100 watchers of an object of 1 MB, reading and stalled."""
    cluster.write("large", 1)
    for _ in range(bench.runs):
        bench.results.add("large", {"reading": large_kib(), "stalled": large_kib("--stall")})


def large_kib(*flags: str) -> float:
    events = 5
    with Sidecar(["secrets"]) as sidecar:
        sidecar.await_sync()
        before = sidecar.settled_rss()
        with sidecar.probe("watch", WATCHERS, events, "--resource=secrets", *flags) as watchers:
            watchers.read()
            cluster.write("large", events, rate=2)
            time.sleep(1)
            if flags:
                watchers.ask()
            else:
                watchers.read()
        return (sidecar.peak() - before) * 1024 / WATCHERS


def backlog(bench: Bench) -> None:
    """Memory of 100 watchers that stop reading."""
    cluster.resize(bench.pods)
    for _ in range(bench.runs):
        live = backlog_kib(events=600)
        snapshot = backlog_kib(events=0)
        bench.results.add("backlog", {"live": live, "snapshot": snapshot})


def backlog_kib(events: int) -> float:
    """The memory of a watcher that is stalled behind `events` live events or, if that is 0, in its
    snapshot."""
    with Sidecar() as sidecar:
        sidecar.await_sync()
        before = sidecar.settled_rss()
        flags = ["--stall"] if events else ["--stall", "--snapshot"]
        with sidecar.probe("watch", WATCHERS, events, *flags) as watchers:
            watchers.read()
            cluster.write("change", events, rate=500)
            grown = sidecar.settled_rss() - before
            if sidecar.query("status")["watchers"] != WATCHERS:
                raise BenchError("the sidecar dropped stalled watchers")
            watchers.ask()
        return grown * 1024 / WATCHERS


def delay(bench: Bench) -> None:
    """The delay added to events while Lists are under way."""
    for sidecar in bench.runs_on_one_sidecar(bench.pods):
        bench.results.add("delay", delay_during_lists(sidecar, sidecar))
        with Sidecar() as other:
            other.await_sync()
            cluster.await_idle()
            bench.results.add("delay/elsewhere", delay_during_lists(sidecar, other))


def delay_during_lists(watched: Sidecar, listed: Sidecar) -> Figures:
    events = 2000
    with watched.probe("delay", events) as watcher, listed.probe("list-forever") as lists:
        watcher.read()
        lists.read()
        cluster.write("change", events, rate=200)
        figures = watcher.read()
        lists.check_running()
        return figures


def bare_fanout(messages: int, rate: int, size: int) -> float:
    """The CPU seconds that it takes to write these messages to plain sockets."""
    with ExitStack() as stack:
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory()), "bare.sock")
        with Process(PROBE, "bare-write", socket, WATCHERS, messages, rate, size) as writer:
            writer.read()
            readers = stack.enter_context(Process(PROBE, "bare-read", socket, WATCHERS))
            writer.read()
            before = writer.cpu()
            writer.ask()
            spent = writer.cpu() - before
        if readers.read()["bytes"] != WATCHERS * messages * size:
            raise BenchError("the bare sockets lost bytes")
        return spent
