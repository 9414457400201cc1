"""Unmodified clients on the Kubernetes API listener, against the same on the apiserver."""

import os
import time
from contextlib import ExitStack

from .. import cluster
from ..contenders import CLIENT_GO, Contender
from ..listener import Listener
from ..process import BenchError, Figures, Process, output
from .bench import Bench

PROBE = cluster.ROOT / ".tools/bench/bin/kube-probe"
INFORMERS = 10
WATCHERS = 100


def kube(bench: Bench) -> None:
    """Informers, watches, lists and GETs on the Kubernetes API listener, against the apiserver."""
    cluster.resize(bench.pods)
    for _ in range(bench.runs):
        cluster.await_idle()
        internal = open_watches()
        direct = start_informers(os.environ["KUBECONFIG"], cluster.census())
        direct["watches"] = watches_with_watchers() - internal
        if direct["watches"] != WATCHERS:
            raise BenchError(f"the apiserver counts {direct['watches']} of {WATCHERS} watches")
        bench.results.add("kube/direct", direct)

        truth = cluster.census()
        cluster.await_idle()
        before = cluster.apiserver_cpu()
        with Listener() as listener:
            listener.await_sync()
            own_sync = cluster.apiserver_cpu() - before
            through = start_served_informers(listener, truth)
            through["apiserver_with_sync"] = through["apiserver"] + own_sync
            bench.results.add("kube/list", time_lists(listener, truth))
            cluster.await_idle()
            bench.results.add("kube/get", output(PROBE, "get", listener.kubeconfig))
            through["watches"] = watches_with_watchers(listener.kubeconfig) - internal
            if through["watches"] < 1:
                raise BenchError("the apiserver does not count informerd's own watch")
            bench.results.add("kube/informerd", through)


def start_informers(kubeconfig: object, truth: Figures) -> Figures:
    """Starts the informers together, and measures until the last has synced."""
    cluster.await_idle()
    with ExitStack() as stack:
        before = cluster.apiserver_cpu()
        informers = [
            stack.enter_context(Contender(CLIENT_GO, "pods", 0, KUBECONFIG=kubeconfig))
            for _ in range(INFORMERS)
        ]
        for informer in informers:
            informer.await_sync()
        figures = {
            "apiserver": cluster.apiserver_cpu() - before,
            "clients": sum(informer.cpu() for informer in informers),
            "wall": time.monotonic() - informers[0].started,
        }
        for informer in informers:
            informer.verify(truth)
        return figures


def start_served_informers(listener: Listener, truth: Figures) -> Figures:
    """The same through a listener that has had no request yet. Its cache must serve them all."""
    before = listener.cpu()
    figures = start_informers(listener.kubeconfig, truth)
    figures["cpu"] = listener.cpu() - before
    requests = listener.requests()
    if requests != {"served/watch": INFORMERS}:
        raise BenchError(f"{INFORMERS} informers should be served a watch each: {dict(requests)}")
    return figures


def time_lists(listener: Listener, truth: Figures) -> Figures:
    cluster.await_idle()
    figures = output(PROBE, "list", listener.kubeconfig)
    for side in ("informerd", "direct", "gzip"):
        listed = {key: figures.pop(f"{side}_{key}") for key in truth}
        if listed != truth:
            raise BenchError(f"the list `{side}` holds {listed}, and etcd {truth}")
    return figures


def watches_with_watchers(*kubeconfig: object) -> float:
    """The apiserver's open watches of pods, once each watcher has shown that it gets a change."""
    cluster.await_idle()
    with Process(PROBE, "watch", WATCHERS, *kubeconfig) as watchers:
        watchers.read()
        cluster.write("change", 1)
        watchers.read()
        return open_watches()


def open_watches() -> float:
    return output(PROBE, "open")["watches"]
