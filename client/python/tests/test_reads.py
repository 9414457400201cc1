from datetime import UTC, datetime, timedelta
from typing import Any

import pytest
from kubernetes.client import V1ConfigMap, V1LabelSelector, V1LabelSelectorRequirement

import informerd
from cluster import create, new_namespace


def test_absence_carries_the_state_that_proves_it(cache: informerd.Client, shop: str) -> None:
    with pytest.raises(informerd.NotFoundError) as absent:
        cache.get("configmaps", "missing", namespace=shop, max_staleness=timedelta(minutes=1))
    state = absent.value.state
    assert state is not None
    assert not state.stale
    assert state.last_contact is not None
    assert abs(datetime.now(UTC) - state.last_contact) < timedelta(minutes=5)


def test_no_other_failure_reads_as_absent(cache: informerd.Client, shop: str) -> None:
    with pytest.raises(informerd.FailedPreconditionError, match="gizmos"):
        cache.get_or_none("gizmos", "a", namespace=shop)


def test_an_object_decodes_into_the_official_model(cache: informerd.Client, shop: str) -> None:
    obj = cache.get("configmaps", "a", namespace=shop)
    model = V1ConfigMap.from_json(obj.json)
    assert (model.metadata.uid, model.data) == (obj.uid, {"k": "v"})


def test_a_lone_string_is_one_value(cache: informerd.Client, shop: str) -> None:
    (found,) = cache.get_by_index("cm", "namespace", shop, namespace=shop, fields="data")
    assert found.partial
    assert found["data"] == {"k": "v"}


def test_a_missing_body_is_an_error_and_not_an_empty_one(
    cache: informerd.Client, shop: str
) -> None:
    with pytest.raises(ValueError, match="has no body"):
        _ = cache.get("configmaps", "a", namespace=shop, keys_only=True).body


def test_a_misspelt_option_is_refused(cache: informerd.Client) -> None:
    with pytest.raises(ValueError, match="labels"):
        cache.list("configmaps", labels="a=b")  # type: ignore[call-arg]


def test_the_official_model_is_a_label_selector(cache: informerd.Client) -> None:
    namespace = new_namespace()
    for name, labels in {"a": {"x": "1"}, "b": {"x": "1", "y": "1"}, "c": {}}.items():
        create("v1", "ConfigMap", {"namespace": namespace, "name": name, "labels": labels})
    last = create("v1", "ConfigMap", {"namespace": namespace, "name": "last"})
    no_y = V1LabelSelectorRequirement(key="y", operator="DoesNotExist")
    found = cache.list(
        "configmaps",
        namespace=namespace,
        label_selector=V1LabelSelector(match_labels={"x": "1"}, match_expressions=[no_y]),
        min_resource_version=last["metadata"]["resourceVersion"],
    )
    assert [obj.name for obj in found] == ["a"]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ({"app": "web"}, "no field 'app': it takes matchLabels"),
        (["app=web"], "type list"),
        ({"matchLabels": "app=web"}, "must be a mapping"),
        ({"matchLabels": {"version": 1}}, "1 is not a label's value"),
        ({"matchExpressions": [{"key": "a", "operator": "In", "values": "bc"}]}, "must be a list"),
    ],
)
def test_a_malformed_selector_object_is_refused(
    cache: informerd.Client, selector: Any, message: str
) -> None:
    with pytest.raises(ValueError, match=message):
        cache.list("configmaps", label_selector=selector)


def test_integers_are_exact(cache: informerd.Client) -> None:
    key = {"namespace": new_namespace(), "name": "big"}
    create("apps/v1", "ControllerRevision", key, revision=2**53 + 1, data={})
    found = cache.get("controllerrevisions", "big", namespace=key["namespace"])
    assert found["revision"] == 2**53 + 1
