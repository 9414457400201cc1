"""The first sync and the events after it, against other informers."""

from contextlib import ExitStack

from .. import cluster
from ..contenders import Sidecar, start
from ..process import BenchError
from .bench import Bench, measure_sync

NATIVE = ("informerd", "client-go", "kube-rs", "floor")
INTERPRETED = ("python-typed", "python-dicts", "node")


def sync(bench: Bench) -> None:
    """Memory, CPU and time of each contender's first sync, and the apiserver's CPU."""
    cluster.resize(bench.pods)
    bench.sync_alone("sync", bench.contenders, bench.pods)


def events(bench: Bench) -> None:
    """`sync`, and then CPU per event."""
    cluster.resize(bench.pods)
    for _ in range(bench.runs):
        for group, events in ((NATIVE, bench.pods * 3 // 5), (INTERPRETED, bench.pods // 5)):
            if names := bench.chosen(*group):
                sync_and_change(bench, "sync", names, bench.pods, events, rate=250)


def configmaps(bench: Bench) -> None:
    """A sync of data that compresses badly."""
    cluster.write("configmaps", bench.pods // 5)
    names = bench.chosen("informerd", "client-go")
    bench.sync_alone("configmaps", names, bench.pods // 5, "configmaps")


def scale(bench: Bench) -> None:
    """`sync` and `index` at ten times the size, without the slow peers."""
    pods = bench.pods * 10
    cluster.resize(pods)
    bench.sync_alone("scale", bench.chosen("informerd", "client-go", "floor"), pods)
    for sidecar in bench.runs_on_one_sidecar(pods):
        bench.results.add("scale/index", sidecar.query("index"))


def sync_and_change(
    bench: Bench, subject: str, names: list[str], pods: int, events: int, rate: int
) -> None:
    """Syncs the contenders one at a time, and then has them all follow one stream of changes."""
    with ExitStack() as stack:
        truth = cluster.census()
        running = {}
        for name in names:
            cluster.await_idle()
            running[name] = stack.enter_context(start(name, pods, events))
            bench.results.add(f"{subject}/{name}", measure_sync(name, running[name], truth))
            running[name].expect_events()
        before = {name: contender.cpu() for name, contender in running.items()}
        cluster.write("change", events, rate)
        for name, contender in running.items():
            try:
                contender.await_events()
            except BenchError:
                if name != "floor":
                    raise
                # A busy apiserver may cut a watch, and the floor (read and discard) does not
                # resume as the others do. No target needs its CPU per event.
                print("  the floor's watch was cut")
                continue
            spent = contender.cpu() - before[name]
            bench.results.add(f"{subject}/{name}", {"event_cpu": spent / events * 1e6})
        truth = cluster.census()
        for name in running.keys() - {"floor"}:
            contender = running[name]
            contender.verify(truth)
            figures = {"in_use": contender.settled_rss()}
            if isinstance(contender, Sidecar):
                figures |= {"heap_in_use": contender.heap(), "counted": contender.counted()}
            bench.results.add(f"{subject}/{name}", figures)
