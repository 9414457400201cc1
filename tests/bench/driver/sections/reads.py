"""Gets, lookups and Lists."""

import sys

from .. import cluster
from ..contenders import PEERS, Sidecar
from ..process import output
from .bench import Bench, measure_sync
from .watchers import fanout_cpu

LISTS = 5


def get(bench: Bench) -> None:
    """Get from Rust and from Python, against the apiserver."""
    for sidecar in bench.runs_on_one_sidecar(bench.pods):
        bench.results.add("get/rust", sidecar.query("get"))
        script = PEERS / "python/get.py"
        figures = output(sys.executable, script, INFORMERD_ADDRESS=sidecar.address)
        bench.results.add("get/python", figures)


def index(bench: Bench) -> None:
    """GetByIndex of a node's pods."""
    for sidecar in bench.runs_on_one_sidecar(bench.pods):
        bench.results.add("index", sidecar.query("index"))


def selectors(bench: Bench) -> None:
    """A List and a watch's start that select a node, with no index configured."""
    for indexed in bench.runs_on_one_sidecar(bench.pods):
        with Sidecar(indexed=False) as sidecar:
            sidecar.await_sync()
            cluster.await_idle()
            bench.results.add("selectors", sidecar.query("select") | indexed.query("index"))


def baseline(bench: Bench) -> None:
    """A sync, reads and fan-out, against the binary that --baseline names."""
    cluster.resize(bench.pods)
    for _ in range(bench.runs):
        for name, program in (("this", None), ("other", bench.baseline)):
            truth = cluster.census()
            cluster.await_idle()
            with Sidecar(program=program) as sidecar:
                figures = measure_sync(name, sidecar, truth)
                cluster.await_idle()
                before = sidecar.cpu()
                for _ in range(LISTS):
                    sidecar.verify(truth)
                figures["list"] = (sidecar.cpu() - before) / LISTS
                figures["get"] = sidecar.query("get")["sidecar"]
                figures |= sidecar.query("index")
                figures["fanout"], _ = fanout_cpu(sidecar)
                bench.results.add(f"baseline/{name}", figures)
