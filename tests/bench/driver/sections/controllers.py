"""Whole controllers, with the sidecar and without it."""

import sys
import time
from contextlib import ExitStack

from .. import cluster
from ..contenders import PEERS, Sidecar, start
from ..operators import CACHES, measure_operator
from ..process import Figures, Process
from .bench import Bench


def controllers(bench: Bench) -> None:
    """Four Python controllers and the sidecar, against four Python informers."""
    cluster.resize(bench.pods)
    for _ in range(bench.runs):
        figures = four_controllers(bench)
        bench.results.add("controllers", figures | {"informers": four_informers(bench)})


def runtime(bench: Bench) -> None:
    """A controller-runtime operator on its own cache and on informerd, at twice the size."""
    pods = bench.pods * 2
    cluster.resize(pods)
    truth = cluster.census()
    for _ in range(bench.runs):
        for cache in CACHES:
            cluster.await_idle()
            bench.results.add(f"runtime/{cache}", measure_operator(cache, pods, truth))


def four_controllers(bench: Bench) -> Figures:
    with Sidecar() as sidecar, ExitStack() as stack:
        sidecar.await_sync()
        script = PEERS / "python/controller.py"
        env = {"INFORMERD_ADDRESS": sidecar.address}
        four = [
            stack.enter_context(Process(sys.executable, script, f"queue-{n}", bench.pods, **env))
            for n in range(4)
        ]
        for controller in four:
            controller.read()
        reading = sidecar.settled_rss() + sum(controller.rss() for controller in four)
        for controller in four:
            controller.ask()
        writing = sidecar.settled_rss() + sum(controller.rss() for controller in four)
        return {"reading": reading, "writing": writing}


def four_informers(bench: Bench) -> float:
    with ExitStack() as stack:
        truth = cluster.census()
        four = [stack.enter_context(start("python-dicts", bench.pods)) for _ in range(4)]
        for informer in four:
            informer.await_sync()
            informer.verify(truth)
        time.sleep(1)
        return sum(informer.rss() for informer in four)
