"""The Python client's SharedInformer: typed models, one unpaged list, no indexes.

It speaks the protocol in driver/contenders.py.
"""

import itertools
import json
import sys

from kubernetes import client, config, informer

objects, expected = int(sys.argv[1]), int(sys.argv[2])
config.load_kube_config()
pods = informer.SharedInformer(client.CoreV1Api().list_pod_for_all_namespaces)


def announce(event: str, goal: int) -> None:
    seen = itertools.count(1)

    def count(_: object) -> None:
        if next(seen) == goal:
            print("{}", flush=True)

    pods.add_event_handler(event, count)


# The informer has no other way to say that it has synced.
announce(informer.ADDED, objects)
announce(informer.MODIFIED, expected)
pods.start()

for _ in sys.stdin:
    versions = [int(pod.metadata.resource_version) for pod in pods.cache.list()]
    print(json.dumps({"objects": len(versions), "versions": sum(versions)}), flush=True)
