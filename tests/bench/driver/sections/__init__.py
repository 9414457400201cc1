"""The measures. Each sets the cluster to the size that it needs, so any can run alone.

docs/performance.md states each method: change the two together.
"""

from collections.abc import Callable

from . import controllers, kube, memory, questions, reads, syncs, tenants, watchers
from .bench import Bench

SECTIONS: dict[str, Callable[[Bench], None]] = {
    section.__name__: section
    for section in (
        memory.arrival,
        syncs.sync,
        syncs.events,
        memory.relist,
        reads.get,
        reads.index,
        reads.selectors,
        reads.baseline,
        watchers.fanout,
        watchers.routing,
        watchers.backlog,
        watchers.large,
        watchers.delay,
        controllers.controllers,
        kube.kube,
        tenants.tenants,
        syncs.configmaps,
        memory.memory,
        controllers.runtime,
        questions.questions,
        memory.kinds,
        syncs.scale,
        memory.largest,
    )
}

__all__ = ["SECTIONS", "Bench"]
