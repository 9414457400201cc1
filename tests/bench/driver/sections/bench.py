"""What all sections share."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import cluster
from ..contenders import Contender, Sidecar, start
from ..process import Figures
from ..results import Results


@dataclass
class Bench:
    pods: int
    runs: int
    contenders: list[str]
    results: Results
    baseline: Path | None

    def chosen(self, *names: str) -> list[str]:
        return [name for name in names if name in self.contenders]

    def runs_on_one_sidecar(self, pods: int) -> Iterator[Sidecar]:
        cluster.resize(pods)
        with Sidecar() as sidecar:
            sidecar.await_sync()
            for _ in range(self.runs):
                cluster.await_idle()
                yield sidecar

    def sync_alone(self, subject: str, names: list[str], size: int, resource: str = "pods") -> None:
        truth = cluster.census(resource)
        for _ in range(self.runs):
            for name in names:
                cluster.await_idle()
                with start(name, size, resource=resource) as contender:
                    self.results.add(f"{subject}/{name}", measure_sync(name, contender, truth))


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
        if isinstance(contender, Sidecar):
            figures["stored_bytes"] = contender.query("status")["bytes"] / held["objects"]
            figures["object_bytes"] = held["bytes"] / held["objects"]
    return figures
