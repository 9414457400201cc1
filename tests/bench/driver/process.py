"""Child processes that report in lines of JSON, and what Linux says that they cost."""

import json
import os
import select
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

MIB = 1 << 20
PATIENCE = 180

Figures = dict[str, float]


class BenchError(Exception):
    """A measure would not be valid."""


def cpu(pid: int) -> float:
    """User and system seconds of all threads, from the clock that clock_getcpuclockid names."""
    return time.clock_gettime(~pid << 3 | 2)


class Process:
    """A child process, which is killed at the end of its `with` block."""

    def __init__(self, *command: object, **env: object) -> None:
        self._command = [str(part) for part in command]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.started = time.monotonic()
        self._child = subprocess.Popen(
            self._command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {name: str(value) for name, value in env.items()},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, self._child:
            self._child.kill()

    def read(self) -> Figures:
        """Waits for the next line."""
        stdout = self._child.stdout
        assert stdout
        if not select.select([stdout], [], [], PATIENCE)[0]:
            raise self._failure(f"was silent for {PATIENCE} s")
        if not (line := stdout.readline()):
            raise self._failure("ended early")
        figures: Figures = json.loads(line)
        return figures

    def ask(self, line: str = "") -> Figures:
        """Sends a line, and waits for the answer."""
        assert self._child.stdin
        self._child.stdin.write(f"{line}\n".encode())
        return self.read()

    def wait(self) -> None:
        if self._child.wait():
            raise self._failure("failed")

    def check_running(self) -> None:
        if self._child.poll() is not None:
            raise self._failure("ended early")

    def cpu(self) -> float:
        self.check_running()
        return cpu(self._child.pid)

    def rss(self) -> float:
        """Resident MiB."""
        return self._memory("VmRSS")

    def heap(self) -> float:
        """Resident MiB that no file backs, which the kernel can't drop."""
        return self._memory("RssAnon")

    def peak(self) -> float:
        """The most resident MiB so far."""
        return self._memory("VmHWM")

    def _memory(self, field: str) -> float:
        self.check_running()
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def log(self) -> str:
        """The end of its standard error."""
        self._log.seek(0)
        return self._log.read()[-2000:].decode(errors="replace")

    def _failure(self, what: str) -> BenchError:
        return BenchError(f"{' '.join(self._command)} {what}\n{self.log()}")


def output(*command: object, **env: object) -> Figures:
    """Runs a command, and returns the figures in the one line that it prints."""
    with Process(*command, **env) as process:
        return process.read()
