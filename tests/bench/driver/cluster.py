"""The control plane that testenv names in the environment, through the `cluster` program."""

import os
import time
from pathlib import Path

from .process import BenchError, Figures, Process, cpu, output

ROOT = Path(__file__).parents[3]
PROGRAM = ROOT / ".tools/bench/bin/cluster"

# The file of pods that takes the place of the generated ones.
dump: Path | None = None


def apiserver_cpu() -> float:
    return cpu(int(os.environ["TESTENV_APISERVER_PID"]))


def await_idle() -> None:
    """Waits until the apiserver is idle, so that one measure's garbage collection does not fall
    into the next."""
    for _ in range(1500):
        before = apiserver_cpu()
        time.sleep(0.2)
        if apiserver_cpu() - before < 0.02:
            return
    raise BenchError("the apiserver is still busy after five minutes")


def write(command: str, count: int, rate: int = 0) -> None:
    with Process(PROGRAM, "-count", count, "-rate", rate, "-dump", dump or "", command) as writer:
        writer.wait()


def resize(pods: int, rate: int = 0) -> None:
    write("pods", pods, rate)
    await_idle()


def census(resource: str = "pods") -> Figures:
    """How many objects etcd holds, and the sum of their versions."""
    return output(PROGRAM, "census", resource)
