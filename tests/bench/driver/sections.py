"""The measures. Each sets the cluster to the size that it needs, so any can run alone.

docs/performance.md states each method: change the two together.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import cluster
from .contenders import PEERS, PROBE, Contender, Sidecar, start
from .operators import CACHES, measure_operator
from .process import MIB, BenchError, Figures, Process, output
from .results import Results

NATIVE = ("informerd", "client-go", "kube-rs", "floor")
INTERPRETED = ("python-typed", "python-dicts", "node")
WATCHERS = 100


@dataclass
class Bench:
    pods: int
    runs: int
    contenders: list[str]
    results: Results
    dump: Path | None

    def arrival(self) -> None:
        """Memory when pods arrive one by one into an empty cache."""
        cluster.resize(0)
        with ExitStack() as stack:
            usual = [stack.enter_context(Sidecar()) for _ in range(self.runs)]
            no_log = [stack.enter_context(Sidecar(log_bytes=65536)) for _ in range(self.runs)]
            for sidecar in usual + no_log:
                sidecar.await_sync()
                # The log records only once there has been a watcher.
                with sidecar.probe("watch", 1, 0) as watcher:
                    watcher.wait()
            cluster.resize(self.pods, rate=500)
            truth = cluster.census()
            for sidecar in usual + no_log:
                sidecar.await_status("objects", self.pods)
                sidecar.verify(truth)
                status = sidecar.query("status")
                if status["relists"]:
                    raise BenchError("a sidecar fell behind and relisted")
                figures = {"rss": sidecar.settled_rss(), "log": status["log_bytes"] / MIB}
                self.results.add("arrival/" + ("usual" if sidecar in usual else "no-log"), figures)
        self._sync_alone("arrival", ["informerd"], self.pods)

    def sync(self) -> None:
        """Memory, CPU and time of each contender's first sync, and the apiserver's CPU."""
        cluster.resize(self.pods)
        self._sync_alone("sync", self.contenders, self.pods)

    def events(self) -> None:
        """`sync`, and then CPU per event."""
        cluster.resize(self.pods)
        for _ in range(self.runs):
            for group, events in ((NATIVE, self.pods * 3 // 5), (INTERPRETED, self.pods // 5)):
                if names := self._chosen(*group):
                    self._sync_and_change(names, events)

    def relist(self) -> None:
        """Peak memory through a first sync and a relist."""
        cluster.resize(self.pods)
        for _ in range(self.runs):
            with Sidecar() as sidecar:
                sidecar.await_sync()
                figures = {"steady": sidecar.settled_rss(), "sync_peak": sidecar.peak()}
            self.results.add("relist", figures | {"relist_peak": self._relist_peak()})

    def get(self) -> None:
        """Get from Rust and from Python, against the apiserver."""
        for sidecar in self._runs_on_one_sidecar(self.pods):
            self.results.add("get/rust", sidecar.query("get"))
            script = PEERS / "python/get.py"
            figures = output(sys.executable, script, INFORMERD_ADDRESS=sidecar.address)
            self.results.add("get/python", figures)

    def index(self) -> None:
        """GetByIndex of 20 objects."""
        for sidecar in self._runs_on_one_sidecar(self.pods):
            self.results.add("index", sidecar.query("index"))

    def fanout(self) -> None:
        """CPU per delivery to 100 live watchers, against bare sockets."""
        events, rate = 300, 100
        deliveries = events * WATCHERS
        for sidecar in self._runs_on_one_sidecar(self.pods):
            with sidecar.probe("watch", WATCHERS, events) as watchers:
                watchers.read()
                before = sidecar.cpu()
                cluster.write("change", events, rate)
                seen = watchers.read()
                spent = sidecar.cpu() - before
            bare = bare_fanout(events, rate, int(seen["bytes"] // deliveries))
            figures = {"sidecar": spent / deliveries * 1e6, "bare": bare / deliveries * 1e6}
            self.results.add("fanout", figures | {"batch": deliveries / seen["messages"]})

    def backlog(self) -> None:
        """Memory of 100 watchers that stop reading."""
        cluster.resize(self.pods)
        for _ in range(self.runs):
            live = backlog_kib(events=600)
            snapshot = backlog_kib(events=0)
            self.results.add("backlog", {"live": live, "snapshot": snapshot})

    def delay(self) -> None:
        """The delay added to events while Lists are under way."""
        for sidecar in self._runs_on_one_sidecar(self.pods):
            self.results.add("delay", delay_during_lists(sidecar, sidecar))
            with Sidecar() as other:
                other.await_sync()
                cluster.await_idle()
                self.results.add("delay/elsewhere", delay_during_lists(sidecar, other))

    def controllers(self) -> None:
        """Four Python controllers and the sidecar, against four Python informers."""
        cluster.resize(self.pods)
        for _ in range(self.runs):
            figures = self._four_controllers()
            self.results.add("controllers", figures | {"informers": self._four_informers()})

    def configmaps(self) -> None:
        """A sync of data that compresses badly."""
        cluster.write("configmaps", self.pods // 5)
        names = self._chosen("informerd", "client-go")
        self._sync_alone("configmaps", names, self.pods // 5, "configmaps")

    def runtime(self) -> None:
        """A controller-runtime operator on its own cache and on informerd, at twice the size."""
        pods = self.pods * 2
        with ExitStack() as stack:
            if self.dump:
                workload = stack.enter_context(cluster.dumped_pods(self.dump, pods))
            else:
                cluster.resize(pods)
                workload = {"dumped": 0}
            truth = cluster.census()
            if truth["objects"] != pods:
                raise BenchError("the dump has several pods of one namespace and name")
            for _ in range(self.runs):
                self.results.add("runtime", workload)
                for cache in CACHES:
                    cluster.await_idle()
                    self.results.add(f"runtime/{cache}", measure_operator(cache, pods, truth))

    def scale(self) -> None:
        """`sync` and `index` at ten times the size, without the slow peers."""
        pods = self.pods * 10
        cluster.resize(pods)
        self._sync_alone("scale", self._chosen("informerd", "client-go", "floor"), pods)
        for sidecar in self._runs_on_one_sidecar(pods):
            self.results.add("scale/index", sidecar.query("index"))

    def _chosen(self, *names: str) -> list[str]:
        return [name for name in names if name in self.contenders]

    def _runs_on_one_sidecar(self, pods: int) -> Iterator[Sidecar]:
        cluster.resize(pods)
        with Sidecar() as sidecar:
            sidecar.await_sync()
            for _ in range(self.runs):
                cluster.await_idle()
                yield sidecar

    def _sync_alone(
        self, subject: str, names: list[str], size: int, resource: str = "pods"
    ) -> None:
        truth = cluster.census(resource)
        for _ in range(self.runs):
            for name in names:
                cluster.await_idle()
                with start(name, size, resource=resource) as contender:
                    self.results.add(f"{subject}/{name}", measure_sync(name, contender, truth))

    def _sync_and_change(self, names: list[str], events: int) -> None:
        with ExitStack() as stack:
            truth = cluster.census()
            running = {}
            for name in names:
                cluster.await_idle()
                running[name] = stack.enter_context(start(name, self.pods, events))
                self.results.add(f"sync/{name}", measure_sync(name, running[name], truth))
                running[name].expect_events()
            before = {name: contender.cpu() for name, contender in running.items()}
            cluster.write("change", events, rate=250)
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
                self.results.add(f"events/{name}", {"cpu": spent / events * 1e6})
            truth = cluster.census()
            for name in running.keys() - {"floor"}:
                running[name].verify(truth)
                self.results.add(f"events/{name}", {"rss": running[name].settled_rss()})

    def _relist_peak(self) -> float:
        with ExitStack() as stack:
            kubeconfig = Path(stack.enter_context(tempfile.TemporaryDirectory()), "kubeconfig")
            relay = stack.enter_context(Process(cluster.PROGRAM, "relay", kubeconfig))
            relay.read()
            sidecar = stack.enter_context(Sidecar(KUBECONFIG=kubeconfig))
            sidecar.await_sync()
            time.sleep(1.5)  # A watch that ends within a second is a failure, not an outage.
            relay.ask()
            cluster.write("change", self.pods // 10)
            relay.ask()
            sidecar.await_status("relists", 1)
            peak = sidecar.peak()
            sidecar.verify(cluster.census())
            return peak

    def _four_controllers(self) -> Figures:
        with Sidecar() as sidecar, ExitStack() as stack:
            sidecar.await_sync()
            script = PEERS / "python/controller.py"
            env = {"INFORMERD_ADDRESS": sidecar.address}
            four = [
                stack.enter_context(Process(sys.executable, script, f"queue-{n}", self.pods, **env))
                for n in range(4)
            ]
            for controller in four:
                controller.read()
            reading = sidecar.settled_rss() + sum(controller.rss() for controller in four)
            for controller in four:
                controller.ask()
            writing = sidecar.settled_rss() + sum(controller.rss() for controller in four)
            return {"reading": reading, "writing": writing}

    def _four_informers(self) -> float:
        with ExitStack() as stack:
            truth = cluster.census()
            four = [stack.enter_context(start("python-dicts", self.pods)) for _ in range(4)]
            for informer in four:
                informer.await_sync()
                informer.verify(truth)
            time.sleep(1)
            return sum(informer.rss() for informer in four)


def measure_sync(name: str, contender: Contender, truth: Figures) -> Figures:
    """Measures a contender that has just been started."""
    before = cluster.apiserver_cpu()
    contender.await_sync()
    figures = {
        "wall": time.monotonic() - contender.started,
        "cpu": contender.cpu(),
        "apiserver": cluster.apiserver_cpu() - before,
    }
    if name != "floor":
        held = contender.verify(truth)
        figures |= {"rss": contender.settled_rss(), "heap": contender.heap()}
        if "bytes" in held:
            figures["object_bytes"] = held["bytes"] / held["objects"]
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


def delay_during_lists(watched: Sidecar, listed: Sidecar) -> Figures:
    events = 2000
    with watched.probe("delay", events) as watcher, listed.probe("list-forever") as lists:
        watcher.read()
        lists.read()
        cluster.write("change", events, rate=200)
        figures = watcher.read()
        lists.check_running()
        return figures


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


SECTIONS = {
    section.__name__: section
    for section in (
        Bench.arrival,
        Bench.sync,
        Bench.events,
        Bench.relist,
        Bench.get,
        Bench.index,
        Bench.fanout,
        Bench.backlog,
        Bench.delay,
        Bench.controllers,
        Bench.configmaps,
        Bench.runtime,
        Bench.scale,
    )
}
