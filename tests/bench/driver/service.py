"""informerd as a shared service, with TLS and authentication, on loopback."""

import json
import re
from pathlib import Path

from .contenders import Sidecar
from .listener import admin_page, await_ready, free_addresses
from .process import Process

MEMORY_MIB = 512


class Service(Process):
    """It caches pods, and other resources on demand. Its limits are the defaults, and `memory`."""

    def __init__(self, credentials: Path) -> None:
        self.address, self._admin = free_addresses()
        config = credentials / "config.json"
        limits = {"memory": f"{MEMORY_MIB}Mi"}
        config.write_text(json.dumps({"caches": [{"resource": "pods"}], "limits": limits}))
        super().__init__(
            Sidecar.program,
            "serve",
            *("--listen", self.address, "--admin-listen", self._admin),
            *("--config", config, "--on-demand", "--auth"),
            *("--tls-cert", credentials / "tls.crt", "--tls-key", credentials / "tls.key"),
        )

    def await_sync(self) -> None:
        await_ready(self, self._admin)

    def share_used(self, account: str, limit: str) -> float:
        """The part of one of its shares that a ServiceAccount holds, from 0 to 1."""
        metrics = admin_page(self._admin, "/metrics") or ""
        labels = f'{{caller="system:serviceaccount:default:{account}",limit="{limit}"}}'

        def gauge(name: str) -> float:
            found = re.search(rf"^{re.escape(name + labels)} (\S+)$", metrics, re.M)
            if not found:
                raise self._failure(f"has no metric {name}{labels}")
            return float(found[1])

        return gauge("informerd_caller_usage") / gauge("informerd_caller_limit")

    def open_files(self) -> int:
        return len(list(Path(f"/proc/{self._child.pid}/fd").iterdir()))
