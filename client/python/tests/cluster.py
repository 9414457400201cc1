"""A real sidecar on the control plane that `testenv` started, and a way to change that cluster."""

import json
import os
import random
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = 60.0


def free_address() -> str:
    """An address for a server that starts again. Its port is below those that the kernel hands out,
    so no connection takes it while the server is down."""
    for port in random.sample(range(12000, 32000), 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"
    raise OSError("no port on loopback is free")


def eventually(check: Callable[[], T | None]) -> T:
    """Returns the first true value of `check`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, f"the condition never held; last value: {value!r}"
        time.sleep(0.05)
    return value


def kubectl(*args: str, body: object = None) -> str:
    # Outside testenv this fails, before anything can reach the developer's own cluster.
    assert "TESTENV_ETCD" in os.environ, "run these tests with make, which starts a control plane"
    text = None if body is None else json.dumps(body)
    return subprocess.check_output(["kubectl", *args], input=text, text=True)


def create(api_version: str, kind: str, metadata: dict[str, Any], **rest: object) -> Any:
    body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}
    return json.loads(kubectl("create", "--validate=false", "-f-", "-ojson", body=body))


def new_namespace(**labels: str) -> str:
    name = f"py-{uuid.uuid4().hex[:8]}"
    create("v1", "Namespace", {"name": name, "labels": labels})
    return name


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def sidecar(folder: Path, *flags: str | Path, listen: str = "") -> Iterator[str]:
    """Yields the address of a sidecar, by default a socket in `folder`, and kills it at the end."""
    log = folder / "sidecar.log"
    listen = listen or f"unix://{folder}/sock"
    command = (os.environ["INFORMERD_BIN"], "serve", "--listen", listen, *flags)
    with log.open("w") as stderr, running(*command, stderr=stderr) as process:

        def address() -> str:
            assert process.poll() is None, log.read_text()
            rest, newline, _ = log.read_text().partition("listening on ")[2].partition("\n")
            return rest.split()[0] if newline else ""

        yield eventually(address)
