"""informerd with its Kubernetes API listener on."""

import http.client
import json
import os
import re
import socket
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from .contenders import Sidecar
from .process import PATIENCE, BenchError, Process

REQUESTS = re.compile(r'^informerd_kube_requests_total\{outcome="(.+)",reason="(.+)"} (\d+)$', re.M)


def free_addresses() -> tuple[str, str]:
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{first.getsockname()[1]}", f"127.0.0.1:{second.getsockname()[1]}"


def admin_page(admin: str, path: str) -> str | None:
    """A page of the admin port, or None unless its status is 200."""
    with closing(http.client.HTTPConnection(admin, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.read().decode() if reply.status == http.client.OK else None


def await_ready(informerd: Process, admin: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        informerd.check_running()
        with suppress(ConnectionRefusedError):
            if admin_page(admin, "/readyz") is not None:
                return
        time.sleep(0.05)
    raise BenchError(f"informerd was not ready after {PATIENCE} s")


class Listener(Sidecar):
    """A sidecar that caches pods. Callers with its `kubeconfig` send their own token, as those in a
    pod do, so informerd has the apiserver authorize them."""

    def __init__(self) -> None:
        self._kube_dir = tempfile.TemporaryDirectory()
        folder = Path(self._kube_dir.name)
        address, self._admin = free_addresses()
        config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
        config["clusters"][0]["cluster"] = {
            "server": f"https://{address}",
            "certificate-authority": str(folder / "ca.crt"),
        }
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        env = {
            "INFORMERD_KUBE_LISTEN": address,
            "INFORMERD_KUBE_DIR": folder,
            "INFORMERD_ADMIN_LISTEN": self._admin,
        }
        super().__init__(env=env)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._kube_dir.cleanup()

    def await_sync(self) -> None:
        await_ready(self, self._admin)

    def requests(self) -> Counter[str]:
        """The listener's requests so far, under names such as `served/watch`."""
        found = REQUESTS.findall(admin_page(self._admin, "/metrics") or "")
        return Counter({f"{outcome}/{reason}": int(count) for outcome, reason, count in found})
