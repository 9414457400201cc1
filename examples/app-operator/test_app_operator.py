"""The operator and its sidecar against a real apiserver, with only the rights in manifests/."""

import json
import os
import subprocess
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

    @contextmanager
    def release(self, version: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
        command = (sys.executable, HERE / "rollout_release.py", version, folder)
        with running(*command, env=self.env) as process:
            yield process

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

    def settle(self, namespace: str) -> None:
        """Waits until all that happened so far has been worked off."""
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

    def settled_reconciles(self, namespace: str) -> int:
        """Settles, and counts the reconciles of `shop`."""
        self.settle(namespace)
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
            rig.settle(ns)
            uid = rig.field(*key, "metadata", "uid")
            kubectl("delete", "--wait=false", "-n", *key)
            eventually(partial(is_replaced, rig, key, uid))
        assert "AlreadyExists" not in rig.log.read_text()

    # The finalizer keeps an Application that is deleted while the operator is down.
    kubectl("delete", "--wait=false", "-n", ns, "application/shop")
    eventually(lambda: rig.field(ns, "applications", "shop", "metadata", "deletionTimestamp"))
    with rig.operator():
        eventually(lambda: not rig.field(ns, "applications", "shop"))
        eventually(lambda: rig.children(ns) == [] == rig.tracked(ns))


def test_the_tracker_leads_to_the_children_of_an_application_that_is_gone(rig: Rig) -> None:
    ns = new_namespace()
    with rig.operator():
        kubectl("create", "-n", ns, "-f", str(HERE / "shop.yaml"))
        eventually(lambda: rig.children(ns) == CHILDREN)
    patch(ns, "application/shop", {"metadata": {"finalizers": None}})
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


def apply_applications(namespace: str, names: list[str], image: str) -> None:
    items = [
        {
            "apiVersion": "example.com/v1",
            "kind": "Application",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"components": [{"name": "web", "image": image}]},
        }
        for name in names
    ]
    body = {"apiVersion": "v1", "kind": "List", "items": items}
    kubectl("apply", "--validate=false", "-f-", body=body)


def test_a_rolling_update_skips_no_key_and_holds_none_twice(rig: Rig, tmp_path: Path) -> None:
    ns = new_namespace()
    changed = [f"changed-{number}" for number in range(6)]
    journal = tmp_path / "journal"
    journal.touch()

    def images() -> dict[str, str]:
        return {
            child.name.removesuffix("-web"): container["image"]
            for child in rig.cache.list("deployments", namespace=ns)
            for container in child["spec"]["template"]["spec"]["containers"]
        }

    def steps() -> list[list[str]]:
        """The journal's lines for this namespace, each as its version, its step and its name."""
        lines = (line.split() for line in journal.read_text().splitlines())
        return [[version, step, name] for version, step, space, name in lines if space == ns]

    def names(version: str, step: str) -> set[str]:
        return {line[2] for line in steps() if line[:2] == [version, step]}

    def standing_by() -> list[bool]:
        (queue,) = rig.cache.status().queues
        return [worker.standing_by for worker in queue.worker_details]

    apply_applications(ns, [*changed, "deleted", "untouched"], "v1")
    with rig.release("old", tmp_path) as old:
        eventually(lambda: len(images()) == len(changed) + 2)
        rig.settle(ns)
        with rig.release("new", tmp_path) as new:
            eventually(lambda: standing_by() == [False, True])

            # The old process is told to stop with four keys in flight, and more that wait.
            (tmp_path / "hold").touch()
            apply_applications(ns, changed, "v2")
            eventually(lambda: len(names("old", "held")) == 4)
            held = names("old", "held")
            old.terminate()

            # Changes go on meanwhile, also to the keys in flight.
            apply_applications(ns, [*held, "created"], "v3")
            kubectl("delete", "--wait=false", "-n", ns, "application/deleted")
            assert standing_by() == [False, True]
            assert names("new", "start") == set()
            (tmp_path / "hold").unlink()
            assert old.wait(PATIENCE) == 0

            wanted = dict.fromkeys(changed, "v2") | {"untouched": "v1"}
            wanted |= dict.fromkeys([*held, "created"], "v3")
            eventually(lambda: images() == wanted)
            eventually(lambda: not rig.field(ns, "applications", "deleted"))
            eventually(lambda: names("new", "end") >= {*wanted, "deleted"})

            # Only the new definition follows Services.
            rig.settle(ns)
            key = (ns, "services", "untouched-web")
            uid = rig.field(*key, "metadata", "uid")
            kubectl("delete", "--wait=false", "-n", *key)
            eventually(partial(is_replaced, rig, key, uid))
            new.terminate()
            assert new.wait(PATIENCE) == 0

    holders: dict[str, str] = {}
    for version, step, name in steps():
        if step == "start":
            assert name not in holders, f"{version} got {name}, which {holders[name]} held"
            holders[name] = version
        elif step == "end":
            assert holders.pop(name) == version
    assert holders == {}
    versions = [version for version, _, _ in steps()]
    assert "old" not in versions[versions.index("new") :]
