"""Memory: in use, as pods arrive, at its peak, and with many small kinds."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .. import cluster
from ..contenders import Sidecar
from ..process import MIB, BenchError, Process
from .bench import Bench
from .syncs import sync_and_change

KINDS = 200


def memory(bench: Bench) -> None:
    """Memory in use against client-go, at half and at twice the size."""
    for subject, pods in (("small", bench.pods // 2), ("large", bench.pods * 2)):
        cluster.resize(pods)
        for _ in range(bench.runs):
            in_use(bench, f"memory/{subject}", bench.chosen("informerd", "client-go"), pods)


def largest(bench: Bench) -> None:
    """Memory in use at 15 times the size: informerd alone, once."""
    cluster.resize(bench.pods * 15)
    in_use(bench, "largest", ["informerd"], bench.pods * 15)


def in_use(bench: Bench, subject: str, names: list[str], pods: int) -> None:
    sync_and_change(bench, subject, names, pods, events=bench.pods * 3 // 2, rate=500)


def kinds(bench: Bench) -> None:
    """Memory for 200 kinds of 20 objects, and what is left once they are removed."""
    resources = [f"things{number}.bench.example" for number in range(KINDS)]
    cluster.write("kinds", KINDS)
    try:
        for _ in range(bench.runs):
            cluster.await_idle()
            with Sidecar(["limitranges"]) as sidecar:
                sidecar.await_sync()
                empty = sidecar.settled_rss()
                sidecar.reload(resources)
                sidecar.await_status("objects", KINDS * 20)
                objects = sidecar.query("status")["bytes"] / MIB
                figures = {"empty": empty, "objects": objects}
                figures["overhead"] = sidecar.settled_rss() - empty - objects
                sidecar.reload(["limitranges"])
                sidecar.await_status("objects", 0)
                time.sleep(10)  # Free memory goes back to the system this often.
                bench.results.add("kinds", figures | {"left": sidecar.settled_rss() - empty})
    finally:
        cluster.write("kinds", 0)


def arrival(bench: Bench) -> None:
    """Memory when pods arrive one by one into an empty cache."""
    cluster.resize(0)
    with ExitStack() as stack:
        usual = [stack.enter_context(Sidecar()) for _ in range(bench.runs)]
        no_log = [stack.enter_context(Sidecar(log_bytes=65536)) for _ in range(bench.runs)]
        for sidecar in usual + no_log:
            sidecar.await_sync()
            # The log records only once there has been a watcher.
            with sidecar.probe("watch", 1, 0) as watcher:
                watcher.wait()
        cluster.resize(bench.pods, rate=500)
        truth = cluster.census()
        for sidecar in usual + no_log:
            sidecar.await_status("objects", bench.pods)
            sidecar.verify(truth)
            status = sidecar.query("status")
            if status["relists"]:
                raise BenchError("a sidecar fell behind and relisted")
            figures = {"rss": sidecar.settled_rss(), "log": status["log_bytes"] / MIB}
            bench.results.add("arrival/" + ("usual" if sidecar in usual else "no-log"), figures)
    bench.sync_alone("arrival", ["informerd"], bench.pods)


def relist(bench: Bench) -> None:
    """Peak memory through a first sync and a relist."""
    cluster.resize(bench.pods)
    for _ in range(bench.runs):
        with Sidecar() as sidecar:
            sidecar.await_sync()
            figures = {"steady": sidecar.settled_rss(), "sync_peak": sidecar.peak()}
        bench.results.add("relist", figures | {"relist_peak": relist_peak(bench)})


def relist_peak(bench: Bench) -> float:
    with ExitStack() as stack:
        kubeconfig = Path(stack.enter_context(tempfile.TemporaryDirectory()), "kubeconfig")
        relay = stack.enter_context(Process(cluster.PROGRAM, "relay", kubeconfig))
        relay.read()
        sidecar = stack.enter_context(Sidecar(env={"KUBECONFIG": kubeconfig}))
        sidecar.await_sync()
        time.sleep(1.5)  # A watch that ends within a second is a failure, not an outage.
        relay.ask()
        cluster.write("change", bench.pods // 10)
        relay.ask()
        sidecar.await_status("relists", 1)
        peak = sidecar.peak()
        sidecar.verify(cluster.census())
        return peak
