"""One controller-runtime operator, on its own cache and on informerd.

The operator is tests/controller-runtime/operator, which says what it prints.
"""

from contextlib import ExitStack

from .cluster import ROOT
from .contenders import Contender, Sidecar
from .process import Figures

PROGRAM = ROOT / ".tools/bench/bin/operator"
CACHES = ("stock", "informerd")


def measure_operator(cache: str, pods: int, truth: Figures) -> Figures:
    with ExitStack() as stack:
        # The two start together, as they would in a pod.
        sidecar = stack.enter_context(Sidecar()) if cache == "informerd" else None
        env = {"INFORMERD_ADDRESS": sidecar.address} if sidecar else {}
        operator = stack.enter_context(Contender(PROGRAM, cache, pods, **env))

        def memory(moment: str) -> Figures:
            own = operator.settled_rss()
            total = own + (sidecar.rss() if sidecar else 0)
            return {f"rss_{moment}": own, f"total_{moment}": total}

        operator.await_sync()
        figures = {"cpu": operator.cpu()}
        figures["total_cpu"] = figures["cpu"] + (sidecar.cpu() if sidecar else 0)
        figures |= memory("synced")
        figures["get_cold"] = operator.verify(truth)["get_cold"]
        figures |= operator.ask()
        figures |= memory("read")
        figures |= operator.ask()
        return figures | memory("listed")
