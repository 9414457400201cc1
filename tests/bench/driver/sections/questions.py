"""Filters, counts and sorts. The probe checks every answer against the apiserver's pods."""

import statistics

from .. import cluster
from ..contenders import GRPC_PROBE, Sidecar
from ..process import Figures, Process
from .bench import Bench

KUBECTL = cluster.ROOT / ".tools/bin/kubectl"
EVENTS = 600
RATE = 100
# How often each read is timed, after once to warm up.
READS = {"list": 3, "filter": 3, "heavy-filter": 3, "count": 100}
COMMANDS = 5


def questions(bench: Bench) -> None:
    """CEL filters, counts and the newest 20 at twice the pods, against a List and kubectl."""
    cluster.resize(bench.pods * 2)
    informerctl = Sidecar.program.with_name("informerctl")
    with (
        Sidecar() as sidecar,
        Process(GRPC_PROBE, "questions", sidecar.address, EVENTS, informerctl, KUBECTL) as probe,
    ):
        probe.ask("sync")
        for _ in range(bench.runs):
            live = {step: event_cpu(sidecar, probe, step) for step in ("watch", "follow")}
            probe.ask("model")
            probe.ask("check-follow")
            bench.results.add("questions/event", live)
            cluster.await_idle()
            for step, times in READS.items():
                bench.results.add(f"questions/{step}", read_cpu(sidecar, probe, step, times))
            ours = statistics.median(probe.ask("informerctl")["seconds"] for _ in range(COMMANDS))
            theirs = probe.ask("kubectl")["seconds"]
            bench.results.add("questions/newest", {"informerctl": ours, "kubectl": theirs})


def event_cpu(sidecar: Sidecar, probe: Process, step: str) -> float:
    """The sidecar's microseconds for each change, while the stream that `step` opens is its only
    one."""
    probe.ask(step)
    cluster.await_idle()
    before = sidecar.cpu()
    cluster.write("change", EVENTS, RATE)
    probe.ask(f"await-{step}")
    return (sidecar.cpu() - before) / EVENTS * 1e6


def read_cpu(sidecar: Sidecar, probe: Process, step: str, times: int) -> Figures:
    """The sidecar's milliseconds for one read, and the size of the answer."""
    answer = probe.ask(step)
    before = sidecar.cpu()
    for _ in range(times):
        probe.ask(step)
    return answer | {"cpu": (sidecar.cpu() - before) / times * 1e3}
