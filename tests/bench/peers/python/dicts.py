"""An informer on the Python client that builds no models: plain dicts, pages of 500, and
namespace and node indexes. It speaks the protocol in driver/contenders.py.
"""

import json
import sys
import threading
from collections import defaultdict
from typing import Any

from kubernetes import client, config, watch

Pod = dict[str, Any]
Key = tuple[str, str]

pods: dict[Key, Pod] = {}
by_namespace: defaultdict[str, set[Key]] = defaultdict(set)
by_node: defaultdict[str, set[Key]] = defaultdict(set)


def store(pod: Pod) -> None:
    key = (pod["metadata"]["namespace"], pod["metadata"]["name"])
    if old := pods.get(key):
        by_node[old["spec"]["nodeName"]].discard(key)
    pods[key] = pod
    by_namespace[key[0]].add(key)
    by_node[pod["spec"]["nodeName"]].add(key)


def reflect(expected: int) -> None:
    config.load_kube_config()
    list_pods = client.CoreV1Api().list_pod_for_all_namespaces
    token = None
    while True:
        page = json.loads(list_pods(limit=500, _continue=token, _preload_content=False).data)
        for pod in page["items"]:
            store(pod)
        if not (token := page["metadata"].get("continue")):
            break
    print("{}", flush=True)

    version = page["metadata"]["resourceVersion"]
    events = watch.Watch().stream(list_pods, resource_version=version, deserialize=False)
    for seen, event in enumerate(events, 1):
        store(event["object"])
        if seen == expected:
            print("{}", flush=True)


threading.Thread(target=reflect, args=(int(sys.argv[1]),), daemon=True).start()
for _ in sys.stdin:
    versions = [int(pod["metadata"]["resourceVersion"]) for pod in pods.values()]
    print(json.dumps({"objects": len(versions), "versions": sum(versions)}), flush=True)
