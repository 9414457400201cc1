"""The caches under comparison, behind one interface.

A peer is a program that prints a line of JSON when it has synced, and another when it has seen the
number of updates that it was told to expect. To each line on standard input it answers, from a list
of its whole cache, with `objects` (how many) and `versions` (the sum of their resource versions).
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .cluster import ROOT
from .process import MIB, PATIENCE, BenchError, Figures, Process, output

PEERS = ROOT / "tests/bench/peers"
RELEASE = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
PROBE = RELEASE / "bench-probe"
CLIENT_GO = ROOT / ".tools/bench/bin/client-go"
GRPC_PROBE = ROOT / ".tools/bench/bin/grpc-probe"

TITLES = {
    "informerd": "informerd",
    "client-go": "client-go",
    "kube-rs": "kube-rs",
    "python-typed": "Python, typed",
    "python-dicts": "Python, plain dicts",
    "node": "Node",
    "floor": "read and discard",
}


class Contender(Process):
    def await_sync(self) -> None:
        self.read()

    def expect_events(self) -> None:
        """Called before the changes start."""

    def await_events(self) -> None:
        self.read()

    def census(self) -> Figures:
        return self.ask()

    def verify(self, truth: Figures) -> Figures:
        """Lists the whole cache, which must hold the current version of every object."""
        held = self.census()
        if any(held[key] != value for key, value in truth.items()):
            raise BenchError(f"{self._command[0]} holds {held}, and etcd {truth}")
        return held

    def settled_rss(self) -> float:
        time.sleep(1)
        return self.rss()


class Sidecar(Contender):
    """informerd on a Unix socket. Unless told otherwise it has a node index on pods, and else its
    defaults. With several `resources`, the first is the one that its methods are about."""

    program = RELEASE / "informerd"

    def __init__(
        self,
        resources: Sequence[str] = ("pods",),
        events: int = 0,
        *,
        log_bytes: int = 0,
        indexed: bool = True,
        program: Path | None = None,
        env: Mapping[str, object] | None = None,
    ) -> None:
        self._resource, self._events = resources[0], events
        self._indexes = {"node": ".spec.nodeName"} if indexed and resources[0] == "pods" else {}
        self._watcher: Process | None = None
        self._folder = tempfile.TemporaryDirectory()
        self.socket = Path(self._folder.name, "informerd.sock")
        self.address = f"unix://{self.socket}"
        self._limits = {"logBytes": log_bytes} if log_bytes else {}
        self._config = self.socket.with_name("config.json")
        self.reload(resources)
        flags = ["--listen", self.address, "--config", self._config]
        super().__init__(program or self.program, "serve", *flags, **(env or {}))

    def __exit__(self, *_: object) -> None:
        if self._watcher:
            self._watcher.__exit__()
        super().__exit__()
        self._folder.cleanup()

    def reload(self, resources: Sequence[str]) -> None:
        """Replaces the config file, which the sidecar notices by itself."""
        caches = [{"resource": resource, "indexes": self._indexes} for resource in resources]
        draft = self._config.with_suffix(".new")
        draft.write_text(json.dumps({"caches": caches, "limits": self._limits}))
        draft.replace(self._config)

    def probe(self, command: str, *arguments: object) -> Process:
        return Process(PROBE, command, self.socket, *arguments)

    def query(self, command: str, *arguments: object) -> Figures:
        try:
            return output(PROBE, command, self.socket, *arguments)
        except BenchError as error:
            raise self._failure(f"did not serve: {error}") from error

    def await_status(self, field: str, value: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while self.query("status")[field] != value:
            if time.monotonic() > deadline:
                raise self._failure(f"never had {value} {field}")
            time.sleep(0.2)

    def await_sync(self) -> None:
        self.query("synced", self._resource, *self._indexes)

    def expect_events(self) -> None:
        self._watcher = self.probe("watch", 1, self._events)
        self._watcher.read()

    def await_events(self) -> None:
        assert self._watcher
        self._watcher.read()

    def census(self) -> Figures:
        return self.query("census", self._resource)

    def counted(self) -> float:
        """The MiB that `Status` accounts for."""
        status = self.query("status")
        return (status["bytes"] + status["index_bytes"] + status["log_bytes"]) / MIB


def start(name: str, objects: int, events: int = 0, resource: str = "pods") -> Contender:
    if name == "informerd":
        return Sidecar([resource], events)
    commands: dict[str, list[object]] = {
        "client-go": [CLIENT_GO, resource],
        "kube-rs": [RELEASE / "bench-kube-rs"],
        "python-typed": [sys.executable, PEERS / "python/typed.py", objects],
        "python-dicts": [sys.executable, PEERS / "python/dicts.py"],
        "node": ["node", PEERS / "node/informer.js"],
        "floor": [PROBE, "floor", objects],
    }
    return Contender(*commands[name], events)
