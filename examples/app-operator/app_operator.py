"""Keeps a Deployment and a Service for each component of an Application.

It reads from informerd, and goes to the apiserver only to write. A cluster-scoped ResourceTracker
lists an Application's children from before they are made until after they are deleted, so that a
crash at any point leaves none unaccounted for. A finalizer keeps the Application until its children
and its tracker are deleted.
"""

import logging
from contextlib import suppress
from typing import Any

from kubernetes import client, config, dynamic
from kubernetes.dynamic.exceptions import NotFoundError

import informerd
from informerd import Item, Object, RequeueAfter

Json = dict[str, Any]

API = "example.com/v1"
KINDS = {"Application": API, "ResourceTracker": API, "Deployment": "apps/v1", "Service": "v1"}
APP, APP_NAMESPACE, COMPONENT = (f"example.com/{key}" for key in ("app", "namespace", "component"))
FINALIZER = "example.com/children"

QUEUE = "app-operator"
OPTIONS: Json = {
    # A status write leaves the generation as it is, so it does not wake the operator.
    "primary": informerd.Source(f"{API}/Application", changed=["metadata.generation"]),
    "owns": ["apps/v1/Deployment", "v1/Service"],
    # A cluster-scoped object can't have a namespaced owner, so labels lead back to it.
    "watches": [
        informerd.ByPath(
            f"{API}/ResourceTracker",
            name=f".metadata.labels['{APP}']",
            namespace=f".metadata.labels['{APP_NAMESPACE}']",
        )
    ],
    "concurrency": 4,
    # In a rolling update the new process waits for the old one, even if its sources differ.
    "single_active": True,
}

log = logging.getLogger("app-operator")


def children(app: Object) -> list[Json]:
    owner = {"apiVersion": API, "kind": "Application", "name": app.name, "uid": app.uid}
    wanted: list[Json] = []
    for component in app["spec"]["components"]:
        name, port = component["name"], component["port"]
        labels = {APP: app.name, COMPONENT: name}
        metadata = {
            "namespace": app.namespace,
            "name": f"{app.name}-{name}",
            "labels": labels,
            "ownerReferences": [owner | {"controller": True}],
        }
        container = {"name": name, "image": component["image"], "ports": [{"containerPort": port}]}
        deployment = {
            "replicas": component["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        }
        service = {"selector": labels, "ports": [{"port": port, "targetPort": port}]}
        wanted += [
            {"kind": "Deployment", "metadata": metadata, "spec": deployment},
            {"kind": "Service", "metadata": metadata, "spec": service},
        ]
    return wanted


def holds(live: object, wanted: object) -> bool:
    """Whether `live` has all that is `wanted`. Other fields are defaults, or belong to others."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(holds(live.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(holds, live, wanted))
    return live == wanted


def belongs(child: Object, app: str) -> bool:
    """Whether `child` belongs to the Application `app`. It compares names and not UIDs, so that a
    recreated Application takes over its children."""
    mine = {"apiVersion": API, "kind": "Application", "name": app, "controller": True}
    return any(holds(owner, mine) for owner in child["metadata"].get("ownerReferences", []))


def is_ready(deployment: Object | None) -> bool:
    if deployment is None:
        return False
    status = deployment["status"]
    current: bool = status.get("observedGeneration") == deployment["metadata"]["generation"]
    counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")}
    return current and counts == {deployment["spec"]["replicas"]}


def connect() -> dict[str, Any]:
    """The apiserver's endpoint for each kind."""
    config.load_config()
    kube = dynamic.DynamicClient(client.ApiClient())
    return {kind: kube.resources.get(api_version=v, kind=kind) for kind, v in KINDS.items()}


class Operator:
    def __init__(self, cache: informerd.Client, api: dict[str, Any]) -> None:
        self.cache = cache
        self.api = api

    def reconcile(self, item: Item) -> RequeueAfter | None:
        log.info("reconciling %s/%s", item.namespace, item.name)
        app = item.object
        if app is None:
            # Someone may have removed the finalizer by hand.
            if item.absent == "NOT_FOUND":
                self.clean_up(item)
            return None
        if app.terminating:
            self.clean_up(item)
            if patch := app.remove_finalizer_patch(FINALIZER):
                with suppress(NotFoundError):
                    self.patch_application(item, patch)
            return None
        if patch := app.add_finalizer_patch(FINALIZER):
            self.patch_application(item, patch)
            # A new finalizer leaves the generation as it is, so ask for the next item.
            return RequeueAfter(0)
        return self.apply(item, app)

    def patch_application(self, item: Item, patch: list[Json]) -> None:
        key = {"namespace": item.namespace, "name": item.name}
        api = self.api["Application"]
        item.wrote(api.patch(body=patch, content_type="application/json-patch+json", **key))

    def clean_up(self, item: Item) -> None:
        if tracker := self.prune(item, keep=[]):
            self.delete(item, tracker)

    def prune(self, item: Item, keep: list[Json]) -> Object | None:
        """Deletes the tracked children that are not in `keep`, and returns the tracker."""
        tracker = self.read("ResourceTracker", f"{item.namespace}.{item.name}")
        for entry in tracker["spec"]["resources"] if tracker else []:
            if entry not in keep:
                child = self.read(entry["kind"], entry["name"], item.namespace)
                if child and belongs(child, item.name):
                    self.delete(item, child)
        return tracker

    def apply(self, item: Item, app: Object) -> RequeueAfter | None:
        wanted = children(app)
        entries = [{"kind": child["kind"], "name": child["metadata"]["name"]} for child in wanted]
        tracker = self.prune(item, keep=entries)
        labels = {APP: app.name, APP_NAMESPACE: app.namespace}
        metadata = {"name": f"{app.namespace}.{app.name}", "labels": labels}
        spec = {"resources": entries}
        self.write(item, tracker, {"kind": "ResourceTracker", "metadata": metadata, "spec": spec})

        ready = 0
        taken = []
        for body in wanted:
            kind, name = body["kind"], body["metadata"]["name"]
            live = self.read(kind, name, app.namespace)
            if live and not belongs(live, app.name):
                taken.append(f"{kind}/{name}")
            elif not self.write(item, live, body) and kind == "Deployment":
                ready += is_ready(live)
        self.report(item, app, ready, taken)
        # No event comes when someone else's object frees a child's name, so check again later.
        return RequeueAfter(30) if taken else None

    def report(self, item: Item, app: Object, ready: int, taken: list[str]) -> None:
        total = len(app["spec"]["components"])
        status = {
            "observedGeneration": app["metadata"]["generation"],
            "phase": "Conflict" if taken else "Ready" if ready == total else "Progressing",
            "ready": f"{ready}/{total}",
            "conflicts": taken,
        }
        if app.body.get("status") != status:
            api = self.api["Application"].status
            body = app.body | {"status": status}
            item.wrote(api.replace(body=body, name=app.name, namespace=app.namespace))

    def read(self, kind: str, name: str, namespace: str = "") -> Object | None:
        return self.cache.get_or_none(f"{KINDS[kind]}/{kind}", name, namespace=namespace)

    def write(self, item: Item, live: Object | None, body: Json) -> bool:
        """Makes the object hold `body`, and says whether that took a write."""
        api = self.api[body["kind"]]
        if live is None:
            item.wrote(api.create(body=body | {"apiVersion": KINDS[body["kind"]]}))
        elif holds(live.body, body):
            return False
        else:
            # With the version, the patch fails if the object is no longer the version that we
            # compared.
            metadata = body["metadata"] | {"resourceVersion": live.resource_version}
            patch = body | {"metadata": metadata}
            item.wrote(api.patch(body=patch, content_type="application/merge-patch+json"))
        return True

    def delete(self, item: Item, obj: Object) -> None:
        options = {"preconditions": {"uid": obj.uid}}
        with suppress(NotFoundError):
            self.api[obj["kind"]].delete(name=obj.name, namespace=obj.namespace, body=options)
        item.deleted(obj)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with informerd.Client() as cache:
        operator = Operator(cache, connect())
        informerd.Controller(cache, QUEUE, operator.reconcile, **OPTIONS).run()


if __name__ == "__main__":
    main()
