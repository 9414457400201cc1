"""Times Gets of random pods, one at a time, from the sidecar and then from the apiserver.

It prints medians in microseconds: to the last byte of JSON, and on to a parsed dict.
"""

import json
import random
import statistics
import time
from collections.abc import Callable

from kubernetes import client, config

import informerd

WARM_UP, CALLS = 200, 1000

config.load_kube_config()
api, cache = client.CoreV1Api(), informerd.Client()
pods = list(cache.list("pods", keys_only=True))


def measure(source: str, get: Callable[[str, str], str | bytes]) -> dict[str, float]:
    fetched, parsed = [], []
    for pod in random.choices(pods, k=WARM_UP + CALLS):
        started = time.perf_counter()
        text = get(pod.namespace, pod.name)
        fetched.append(time.perf_counter() - started)
        body = json.loads(text)
        parsed.append(time.perf_counter() - started)
        if body["metadata"]["uid"] != pod.uid:
            raise RuntimeError(f"the {source} sent another pod")
    return {
        source: statistics.median(fetched[WARM_UP:]) * 1e6,
        f"{source}_parsed": statistics.median(parsed[WARM_UP:]) * 1e6,
    }


def from_sidecar(namespace: str, name: str) -> str:
    return cache.get("pods", name, namespace=namespace).json


def from_apiserver(namespace: str, name: str) -> bytes:
    return bytes(api.read_namespaced_pod(name, namespace, _preload_content=False).data)


print(json.dumps(measure("sidecar", from_sidecar) | measure("apiserver", from_apiserver)))
