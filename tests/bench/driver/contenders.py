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
from pathlib import Path

from .cluster import ROOT
from .process import PATIENCE, BenchError, Figures, Process, output

PEERS = ROOT / "tests/bench/peers"
RELEASE = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
PROBE = RELEASE / "bench-probe"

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
    """informerd on a Unix socket, with a node index on pods and otherwise its defaults."""

    program = RELEASE / "informerd"

    def __init__(
        self, resource: str = "pods", events: int = 0, log_bytes: int = 0, **env: object
    ) -> None:
        self._resource, self._events = resource, events
        self._watcher: Process | None = None
        self._folder = tempfile.TemporaryDirectory()
        self.socket = Path(self._folder.name, "informerd.sock")
        self.address = f"unix://{self.socket}"
        indexes = {"node": ".spec.nodeName"} if resource == "pods" else {}
        limits = {"logBytes": log_bytes} if log_bytes else {}
        config = self.socket.with_name("config.json")
        caches = [{"resource": resource, "indexes": indexes}]
        config.write_text(json.dumps({"caches": caches, "limits": limits}))
        super().__init__(self.program, "serve", "--listen", self.address, "--config", config, **env)

    def __exit__(self, *_: object) -> None:
        if self._watcher:
            self._watcher.__exit__()
        super().__exit__()
        self._folder.cleanup()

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
        self.query("synced", self._resource)

    def expect_events(self) -> None:
        self._watcher = self.probe("watch", 1, self._events)
        self._watcher.read()

    def await_events(self) -> None:
        assert self._watcher
        self._watcher.read()

    def census(self) -> Figures:
        return self.query("census", self._resource)


def start(name: str, objects: int, events: int = 0, resource: str = "pods") -> Contender:
    if name == "informerd":
        return Sidecar(resource, events)
    commands: dict[str, list[object]] = {
        "client-go": [ROOT / ".tools/bench/bin/client-go", resource],
        "kube-rs": [RELEASE / "bench-kube-rs"],
        "python-typed": [sys.executable, PEERS / "python/typed.py", objects],
        "python-dicts": [sys.executable, PEERS / "python/dicts.py"],
        "node": ["node", PEERS / "node/informer.js"],
        "floor": [PROBE, "floor", objects],
    }
    return Contender(*commands[name], events)
