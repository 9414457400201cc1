"""One caller of a shared service, while another takes all that its shares allow."""

import itertools
import tempfile
import time
from pathlib import Path

from .. import cluster
from ..contenders import GRPC_PROBE
from ..process import BenchError, Figures, Process, output
from ..service import Service
from ..targets import TENANT_EVENTS
from .bench import Bench

MAX_CONNECTIONS = 8192
# How long the greedy caller may take to reach its limit.
RAMP_SECONDS = 8

# Each way of being greedy, with the limit that it runs into.
LIMITS = {
    "stalled": "maxStreams",
    "scans": "maxSnapshots",
    "filters": "maxStreams",
    "indexes": "maxIndexes",
    "queues": "maxKeys",
    "caches": "maxCaches",
    "connections": "maxConnections",
    "all": "maxStreams",
}


class VictimError(BenchError):
    """The victim could not start, or lost its watch."""


def tenants(bench: Bench) -> None:
    """A caller's Gets and events on a shared service while another is greedy, once in each way."""
    cluster.write("configmaps", bench.pods // 10)
    cluster.resize(bench.pods)
    with tempfile.TemporaryDirectory() as folder:
        credentials = Path(folder)
        output(GRPC_PROBE, "credentials", credentials)
        for rate, way in itertools.product(TENANT_EVENTS, LIMITS):
            # What a caller has started outlasts it, so each way needs a new process.
            with Service(credentials) as service:
                service.await_sync()
                cluster.await_idle()
                # With the greedy caller's token, so that this caller is still alone when it starts
                # to fill its shares. Nothing paces it then.
                quiet = time_victim(service, credentials / "greedy", rate)
                if quiet["failed"]:
                    raise BenchError("a Get failed on a quiet service")
                bench.results.add(f"tenants/{rate}/quiet", quiet | {"peak": service.peak()})
                figures = beside_greedy(service, credentials, way, rate)
                bench.results.add(f"tenants/{rate}/{way}", figures)


def beside_greedy(service: Service, credentials: Path, way: str, rate: int) -> Figures:
    with Process(GRPC_PROBE, "greedy", service.address, credentials / "greedy", way) as greedy:
        greedy.read()
        deadline = time.monotonic() + RAMP_SECONDS
        while (used := limit_used(service, way)) < 0.99 and time.monotonic() < deadline:
            time.sleep(0.25)
        # The first sync of the caches on demand would measure the apiserver, on the same cores.
        cluster.await_idle()
        try:
            figures = time_victim(service, credentials / "victim", rate, greedy)
        except VictimError as error:
            # If the other two still run, this is a result and not an invalid measure.
            service.check_running()
            greedy.check_running()
            print(error)
            figures = {}
        used = max(used, limit_used(service, way))
        if not used:
            raise BenchError(f"the greedy caller holds nothing of {LIMITS[way]}")
        return figures | {"used": used * 100, "peak": service.peak()}


def limit_used(service: Service, way: str) -> float:
    if LIMITS[way] == "maxConnections":
        return min(1, service.open_files() / MAX_CONNECTIONS)
    return service.share_used("greedy", LIMITS[way])


def hear(victim: Process) -> Figures:
    try:
        return victim.read()
    except BenchError as error:
        raise VictimError(error) from error


def idle_seconds() -> float:
    """How long the machine's cores have been idle, in sum."""
    return float(Path("/proc/uptime").read_text().split()[1])


def time_victim(service: Service, token: Path, rate: int, greedy: Process | None = None) -> Figures:
    """The victim's figures, and how many cores were busy with each side, or idle."""
    events = TENANT_EVENTS[rate]
    busy = {"cores": service} | ({"greedy_cores": greedy} if greedy else {})
    with Process(GRPC_PROBE, "victim", service.address, token, events, rate) as victim:
        hear(victim)
        started, idle = time.monotonic(), idle_seconds()
        before = {name: process.cpu() for name, process in busy.items()}
        cluster.write("change", events, rate)
        figures = hear(victim)
        took = time.monotonic() - started
        figures["idle_cores"] = (idle_seconds() - idle) / took
        print(victim.log(), end="")
        return figures | {name: (busy[name].cpu() - cpu) / took for name, cpu in before.items()}
