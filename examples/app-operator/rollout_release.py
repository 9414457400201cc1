"""The operator as the test of a rolling update runs it: `rollout_release.py old|new FOLDER`.

The old release does not follow Services, so the two define their queue differently. Both append the
start and the end of each reconcile to FOLDER/journal. No reconcile ends while FOLDER/hold exists.
"""

import sys
import time
from pathlib import Path

from app_operator import OPTIONS, QUEUE, Operator, connect

import informerd


def main(version: str, folder: Path) -> None:
    def note(step: str, item: informerd.Item) -> None:
        with (folder / "journal").open("a") as journal:
            journal.write(f"{version} {step} {item.namespace} {item.name}\n")

    def reconcile(item: informerd.Item) -> informerd.RequeueAfter | None:
        note("start", item)
        try:
            if (folder / "hold").exists():
                note("held", item)
            while (folder / "hold").exists():
                time.sleep(0.02)
            return operator.reconcile(item)
        finally:
            note("end", item)

    options = OPTIONS | {"owns": ["apps/v1/Deployment"]} if version == "old" else OPTIONS
    with informerd.Client() as cache:
        operator = Operator(cache, connect())
        informerd.Controller(cache, QUEUE, reconcile, **options).run()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
