"""The control plane that testenv names in the environment, through the `cluster` program."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import BenchError, Figures, Process, cpu, output

ROOT = Path(__file__).parents[3]
PROGRAM = ROOT / ".tools/bench/bin/cluster"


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
    with Process(PROGRAM, "-count", count, "-rate", rate, command) as writer:
        writer.wait()


def resize(pods: int, rate: int = 0) -> None:
    write("pods", pods, rate)
    await_idle()


@contextmanager
def dumped_pods(dump: Path, pods: int) -> Iterator[Figures]:
    """Has the pods of a dump in place of the generated ones, and yields how many the dump has.
    It leaves no pod behind, since `resize` knows only the generated ones."""
    try:
        yield output(PROGRAM, "-count", pods, "load", dump)
    finally:
        write("clear", 0)


def census(resource: str = "pods") -> Figures:
    """How many objects etcd holds, and the sum of their versions."""
    return output(PROGRAM, "census", resource)
