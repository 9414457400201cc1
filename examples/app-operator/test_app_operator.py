"""The operator and its sidecar against a real apiserver, with only the rights in manifests/."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pytest

import informerd
from cluster import PATIENCE, create, eventually, kubectl, new_namespace, running, sidecar

HERE = Path(__file__).parent
CHILDREN = [
    "Deployment/shop-cache",
    "Deployment/shop-web",
    "Service/shop-cache",
    "Service/shop-web",
]


class Rig:
    """A sidecar, which the tests also read through, and the operator's process."""

    def __init__(self, cache: informerd.Client, env: dict[str, str], log: Path) -> None:
        self.cache, self.env, self.log = cache, env, log

    @contextmanager
    def operator(self) -> Iterator[None]:
        command = (sys.executable, HERE / "app_operator.py")
        with self.log.open("w") as log, running(*command, env=self.env, stderr=log) as process:
            try:
                yield
                process.terminate()
                assert process.wait(PATIENCE) == 0
            finally:
                print(self.log.read_text())

    def field(self, namespace: str, resource: str, name: str, *path: str) -> Any:
        obj = self.cache.get_or_none(resource, name, namespace=namespace)
        value: Any = obj.body if obj else {}
        for key in path:
            value = value.get(key, {})
        return value

    def children(self, namespace: str) -> list[str]:
        lists = (self.cache.list(r, namespace=namespace) for r in ("deployments", "services"))
        return [f"{child['kind']}/{child.name}" for found in lists for child in found]

    def tracked(self, namespace: str) -> list[str]:
        entries = self.field("", "resourcetrackers", f"{namespace}.shop", "spec", "resources")
        return sorted(f"{entry['kind']}/{entry['name']}" for entry in entries)

    def settled_reconciles(self, namespace: str) -> int:
        """Counts the reconciles of `shop` once all that happened so far has been worked off."""
        metadata = {"namespace": namespace, "generateName": "marker-"}
        name = create("example.com/v1", "Application", metadata, spec={"components": []})
        eventually(
            lambda: self.field(namespace, "applications", name["metadata"]["name"], "status")
        )
        eventually(
            lambda: (
                not any(
                    queue.depth or queue.in_flight or queue.delayed or queue.awaiting_writes
                    for queue in self.cache.status().queues
                )
            )
        )
        return self.log.read_text().count(f"reconciling {namespace}/shop\n")


@pytest.fixture(scope="module")
def rig(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    folder = tmp_path_factory.mktemp("operator")
    kubectl("apply", "-f", str(HERE / "manifests"))
    kubectl("wait", "--for=condition=Established", "-f", str(HERE / "manifests/crds.yaml"))
    config = json.loads(kubectl("config", "view", "--flatten", "--minify", "-ojson"))
    token = kubectl("create", "token", "-n", "app-operator", "app-operator").strip()
    config["users"][0]["user"] = {"token": token}
    kubeconfig = folder / "kubeconfig"
    kubeconfig.write_text(json.dumps(config))
    with sidecar(folder, "--kubeconfig", kubeconfig) as address, informerd.Client(address) as cache:
        env = {"KUBECONFIG": str(kubeconfig), "INFORMERD_ADDRESS": address, "TMPDIR": str(folder)}
        yield Rig(cache, os.environ | env, folder / "operator.log")


def patch(namespace: str, target: str, body: object, *flags: str) -> None:
    kubectl("patch", "-n", namespace, target, "--type=merge", "-p", json.dumps(body), *flags)


def test_an_application_from_creation_to_deletion(rig: Rig) -> None:
    ns = new_namespace()

    def status() -> Any:
        return rig.field(ns, "applications", "shop", "status")

    with rig.operator():
        # Each component gets its children, and the tracker lists them.
        kubectl("create", "-n", ns, "-f", str(HERE / "shop.yaml"))
        eventually(lambda: rig.children(ns) == CHILDREN == rig.tracked(ns))
        eventually(lambda: status().get("ready") == "0/2")

        # A child's status wakes the operator once. The status that it then writes does not.
        before = rig.settled_reconciles(ns)
        up = {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2}
        patch(ns, "deployment/shop-web", {"status": up}, "--subresource=status")
        eventually(lambda: status()["ready"] == "1/2")
        assert rig.settled_reconciles(ns) == before + 1

        # A new revision drops a component.
        web = {"name": "web", "image": "nginx:1.27", "replicas": 2, "port": 80}
        patch(ns, "application/shop", {"spec": {"components": [web]}})
        left = ["Deployment/shop-web", "Service/shop-web"]
        eventually(lambda: rig.children(ns) == left == rig.tracked(ns))
        done = {"observedGeneration": 2, "phase": "Ready", "ready": "1/1", "conflicts": []}
        eventually(lambda: status() == done)

        # Drift is repaired: a changed child, a deleted one, and a deleted tracker.
        patch(ns, "deployment/shop-web", {"spec": {"replicas": 9}})
        eventually(lambda: rig.field(ns, "deploy", "shop-web", "metadata", "generation") == 3)
        assert rig.field(ns, "deploy", "shop-web", "spec", "replicas") == 2
        for key in ((ns, "services", "shop-web"), ("", "resourcetrackers", f"{ns}.shop")):
            rig.settled_reconciles(ns)
            uid = rig.field(*key, "metadata", "uid")
            kubectl("delete", "--wait=false", "-n", *key)
            eventually(partial(is_replaced, rig, key, uid))
        assert "AlreadyExists" not in rig.log.read_text()

    # The tracker leads a restarted operator to an Application that was deleted meanwhile.
    kubectl("delete", "-n", ns, "application/shop")
    with rig.operator():
        eventually(lambda: rig.children(ns) == [] == rig.tracked(ns))


def is_replaced(rig: Rig, key: tuple[str, str, str], uid: str) -> bool:
    return rig.field(*key, "metadata", "uid") not in ({}, uid)


def test_an_object_of_someone_else_is_neither_taken_nor_deleted(rig: Rig) -> None:
    ns = new_namespace()
    spec = {"ports": [{"port": 1}]}
    theirs = create("v1", "Service", {"namespace": ns, "name": "shop-web"}, spec=spec)
    with rig.operator():
        kubectl("create", "-n", ns, "-f", str(HERE / "shop.yaml"))
        status = eventually(lambda: rig.field(ns, "applications", "shop", "status"))
        assert (status["phase"], status["conflicts"]) == ("Conflict", ["Service/shop-web"])
        kubectl("delete", "-n", ns, "application/shop")
        eventually(lambda: rig.tracked(ns) == [])
    live = kubectl("get", "-n", ns, "service/shop-web", "-ojsonpath={.metadata.resourceVersion}")
    assert live == theirs["metadata"]["resourceVersion"]
