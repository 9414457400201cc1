"""The reconciler on its own, with no cluster and no informerd."""

from typing import Any
from unittest.mock import Mock

import pytest
from app_operator import API, FINALIZER, KINDS, Json, Operator

from informerd import Object, RequeueAfter
from informerd.testing import Write, make_absent_item, make_item, make_object, writes_of

OWNER = {"apiVersion": API, "kind": "Application", "name": "shop", "controller": True}
SERVICE_ENTRY = {"kind": "Service", "name": "shop-web"}


def body(kind: str, name: str, spec: Json, **metadata: object) -> Json:
    namespace = "" if kind == "ResourceTracker" else "web"
    metadata = {"namespace": namespace, "name": name, **metadata}
    return {"apiVersion": KINDS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def application(**metadata: object) -> Json:
    component = {"name": "web", "image": "nginx", "replicas": 1, "port": 80}
    return body("Application", "shop", {"components": [component]}, generation=1, **metadata)


TRACKER = body("ResourceTracker", "web.shop", {"resources": [SERVICE_ENTRY]})
OUR_SERVICE = body("Service", "shop-web", {}, ownerReferences=[OWNER])


def operator_with(*cached: Json) -> Operator:
    """An operator whose cache holds these objects, and whose every write succeeds."""
    objects = {(f"{b['apiVersion']}/{b['kind']}", b["metadata"]["name"]): b for b in cached}

    def get_or_none(resource: str, name: str, namespace: str) -> Object | None:
        found = objects.get((resource, name))
        return make_object(found) if found else None

    def echo(body: Json, **_: Any) -> Json:
        return make_object(body).body

    api = {kind: Mock(create=echo) for kind in KINDS}
    api["Application"].patch.return_value = echo(application())
    api["Application"].status.replace.side_effect = echo
    return Operator(Mock(get_or_none=get_or_none), api)


def patched_finalizers(operator: Operator) -> Any:
    return operator.api["Application"].patch.call_args.kwargs["body"][-1]["value"]


def test_the_finalizer_comes_before_any_child() -> None:
    operator = operator_with()
    item = make_item(application())
    assert operator.reconcile(item) == RequeueAfter(0)
    assert writes_of(item) == [Write(f"{API}/Application", "shop", namespace="web")]
    assert patched_finalizers(operator) == [FINALIZER]


def test_the_tracker_is_written_before_the_children_and_the_status() -> None:
    item = make_item(application(finalizers=[FINALIZER]))
    assert operator_with().reconcile(item) is None
    assert writes_of(item) == [
        Write(f"{API}/ResourceTracker", "web.shop"),
        Write("apps/v1/Deployment", "shop-web", namespace="web"),
        Write("v1/Service", "shop-web", namespace="web"),
        Write(f"{API}/Application", "shop", namespace="web"),
    ]


def test_a_name_that_is_taken_is_checked_again_later() -> None:
    operator = operator_with(body("Service", "shop-web", {}))
    item = make_item(application(finalizers=[FINALIZER]))
    assert operator.reconcile(item) == RequeueAfter(30)
    assert "v1/Service" not in [write.resource for write in writes_of(item)]
    status = operator.api["Application"].status.replace.call_args.kwargs["body"]["status"]
    assert status["conflicts"] == ["Service/shop-web"]


TERMINATING = application(
    finalizers=["example.com/other", FINALIZER], deletionTimestamp="2026-01-01T00:00:00Z"
)


def test_the_finalizer_is_removed_last() -> None:
    operator = operator_with(TRACKER, OUR_SERVICE)
    item = make_item(TERMINATING)
    assert operator.reconcile(item) is None
    assert writes_of(item) == [
        Write("v1/Service", "shop-web", namespace="web", deleted=True),
        Write(f"{API}/ResourceTracker", "web.shop", deleted=True),
        Write(f"{API}/Application", "shop", namespace="web"),
    ]
    assert patched_finalizers(operator) == ["example.com/other"]


def test_the_finalizer_stays_if_a_delete_fails() -> None:
    operator = operator_with(TRACKER, OUR_SERVICE)
    operator.api["Service"].delete.side_effect = ConnectionError
    item = make_item(TERMINATING)
    with pytest.raises(ConnectionError):
        operator.reconcile(item)
    assert writes_of(item) == []


def test_only_an_application_that_is_known_to_be_gone_is_cleaned_up() -> None:
    operator = operator_with(TRACKER, OUR_SERVICE)
    hidden = make_absent_item("shop", namespace="web", absent="OUT_OF_SCOPE")
    operator.reconcile(hidden)
    assert writes_of(hidden) == []
    gone = make_absent_item("shop", namespace="web")
    operator.reconcile(gone)
    assert [write.name for write in writes_of(gone)] == ["shop-web", "web.shop"]
