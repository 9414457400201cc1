"""A controller on informerd that parses every pod, and prints a line when it has seen them all.

A line on standard input makes it load the Kubernetes client and use it once, as one that writes
would. Then it prints another.
"""

import sys
import threading

import informerd

queue, objects = sys.argv[1], int(sys.argv[2])
reconciled = 0


def reconcile(item: informerd.Item) -> None:
    global reconciled
    if item.object and item.object["status"]["phase"] == "Running":
        reconciled += 1
        if reconciled == objects:
            print("{}", flush=True)


controller = informerd.Controller(informerd.Client(), queue, reconcile, primary="pods")
threading.Thread(target=controller.run, daemon=True).start()
for _ in sys.stdin:
    from kubernetes import client, config

    config.load_kube_config()
    client.CoreV1Api().list_pod_for_all_namespaces(limit=1, _preload_content=False).read()
    print("{}", flush=True)
