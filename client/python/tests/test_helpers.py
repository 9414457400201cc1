"""The parts of the library that need no sidecar."""

import logging
from typing import Any
from unittest.mock import Mock

import pytest

import informerd
from informerd.testing import Write, make_absent_item, make_item, make_object, writes_of

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "web"}}


def test_a_made_item_has_its_own_copy_of_the_object() -> None:
    trigger = informerd.Trigger("ADDED", source="owns[0]", resource="v1/pods", name="child")
    item = make_item(POD, attempt=3, triggers=[trigger])
    assert (item.namespace, item.name, item.attempt, item.absent) == ("shop", "web", 3, None)
    assert item.triggers == (trigger,)
    assert item.object is not None
    item.object["metadata"]["name"] = "changed"
    assert POD["metadata"] == {"namespace": "shop", "name": "web"}


def test_an_absent_item_says_why() -> None:
    item = make_absent_item("web", namespace="shop", absent="NOT_SELECTED")
    assert (item.object, item.absent, item.attempt) == (None, "NOT_SELECTED", 1)


def test_writes_are_read_back_in_order() -> None:
    item = make_item(POD)
    item.wrote(make_object({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}).body)
    item.deleted(item.object)
    assert writes_of(item) == [
        Write("v1/Node", "n"),
        Write("v1/Pod", "web", namespace="shop", deleted=True),
    ]


@pytest.mark.parametrize("body", [{}, {"metadata": None}, {"metadata": {"namespace": "shop"}}])
def test_an_object_with_no_name_is_refused(body: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=r"metadata\.name"):
        make_item(body)


def test_a_finalizer_patch_leaves_the_object_as_it_is() -> None:
    obj = make_object({"metadata": {"name": "a", "finalizers": ["x/one"]}})
    for patch in (obj.add_finalizer_patch("x/two"), obj.remove_finalizer_patch("x/one")):
        assert patch is not None
        patch[1]["value"].clear()
    assert obj["metadata"]["finalizers"] == ["x/one"]


@pytest.mark.parametrize("paths", [{}, {"in_primary": ".a", "in_source": ".b"}])
def test_a_mapping_by_selector_takes_one_path(paths: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match="exactly one"):
        informerd.BySelector("pods", **paths)


def test_a_logged_exception_is_kept_and_its_text_starts_no_line(
    caplog: pytest.LogCaptureFixture,
) -> None:
    error = RuntimeError("a\nFORGED\r")
    error.add_note("b\nFORGED\x1b[2J")
    error.__cause__ = OSError("c\nFORGED\u2028")
    logging.getLogger("informerd").error("%d: %s", 1, "key\nFORGED", exc_info=error)
    first, *traceback = caplog.text.splitlines()
    assert first.endswith(r"1: key\nFORGED")
    assert all(line.startswith("  |") and line.isprintable() for line in traceback)
    assert caplog.text.count("FORGED") == 4
    assert caplog.records[0].exc_info == (RuntimeError, error, None)


def test_a_write_of_a_bare_mock_says_what_to_return() -> None:
    with pytest.raises(ValueError, match="make_object"):
        make_item(POD).wrote(Mock())
