"""Prints the events that the Python client's informer gets for a namespace's ConfigMaps."""

import sys
import threading
import time

from kubernetes import client, config, informer


def report(config_map, value=None):
    if labels := config_map.metadata.labels:
        print(config_map.metadata.name, value or labels["value"], flush=True)


config.load_kube_config()
maps = informer.SharedInformer(client.CoreV1Api().list_namespaced_config_map, sys.argv[1])
maps.add_event_handler(informer.ADDED, report)
maps.add_event_handler(informer.MODIFIED, report)
maps.add_event_handler(informer.DELETED, lambda config_map: report(config_map, "gone"))
# The informer would retry without a pause.
maps.add_event_handler(informer.ERROR, lambda _: time.sleep(0.5))
maps.start()
threading.Event().wait()
