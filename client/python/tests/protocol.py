"""What both conformance drivers share: tests/conformance/README.md in the library's terms."""

import json
import sys
import threading
from dataclasses import asdict
from typing import Any

import informerd
from informerd.testing import make_item

Json = dict[str, Any]

_stdout = threading.Lock()


def emit(**line: object) -> None:
    with _stdout:
        print(json.dumps(line), flush=True)


def read() -> Json | None:
    line = sys.stdin.readline()
    return json.loads(line) if line else None


def shown(obj: informerd.Object | None) -> Json | None:
    if obj is None:
        return None
    try:
        body = obj.body
    except ValueError:
        body = None
    identity = ("namespace", "name", "uid", "resource_version", "partial")
    return {"body": body} | {name: getattr(obj, name) for name in identity}


def _state(state: informerd.State | None) -> Json | None:
    if state is None:
        return None
    names = ("resource_version", "stale", "consistent")
    return {name: getattr(state, name) for name in names} | {"expressions": _expressions(state)}


def _expressions(state: informerd.State | None) -> Json | None:
    return asdict(state.expressions) if state and state.expressions else None


def emit_synced(state: informerd.State | None) -> None:
    emit(event="synced", expressions=_expressions(state))


def emit_object(obj: informerd.Object | None) -> None:
    if obj is None:
        emit(absent=True)
    else:
        emit(object=shown(obj), state=_state(obj.state))


def emit_list(found: informerd.ObjectList) -> None:
    emit(
        objects=[shown(o) for o in found],
        state=_state(found.state),
        truncated=found.truncated,
        list_token=found.resume_token,
    )


def emit_page(page: informerd.Page) -> None:
    emit(
        objects=[shown(o) for o in page],
        state=_state(page.state),
        total=page.total,
        next_page_token=page.next_page_token,
    )


def emit_count(count: informerd.Count) -> None:
    plain = {name: getattr(count, name) for name in ("total", "ungrouped", "stale")}
    groups = [{"value": value, "count": size} for value, size in count.groups.items()]
    emit(count=plain | {"groups": groups}, state=_state(count.state))


def emit_error(error: informerd.Error | ValueError) -> None:
    if isinstance(error, ValueError):
        emit(error={"code": "INVALID_ARGUMENT", "message": str(error)})
        return
    # A code with no class of its own is only in the instance.
    code = error.code if type(error) is informerd.Error else type(error).code
    emit(error={"code": code, "reason": error.reason, "message": str(error)})


def emit_finalizer(request: Json) -> None:
    obj = make_item(request["object"]).object
    assert obj is not None
    name = request["name"]
    emit(
        finalizer={
            "terminating": obj.terminating,
            "has": obj.has_finalizer(name),
            "add": obj.add_finalizer_patch(name),
            "remove": obj.remove_finalizer_patch(name),
        }
    )


def emit_event(event: informerd.Event) -> None:
    if event.type != "BOOKMARK":
        emit(
            event=event.type,
            object=shown(event.object),
            old_object=shown(event.old_object),
            delete_reason=event.delete_reason,
        )
    if event.resume_token:
        emit(resume_token=event.resume_token)


def emit_item(item: informerd.Item) -> None:
    plain = ("namespace", "name", "attempt", "absent", "more_triggers")
    fields = {name: getattr(item, name) for name in plain}
    triggers = [asdict(trigger) for trigger in item.triggers]
    emit(item=fields | {"object": shown(item.object), "triggers": triggers})


def without(request: Json, *names: str) -> Json:
    return {name: value for name, value in request.items() if name not in names}


def informer_arguments(request: Json) -> Json:
    return without(request, "callbacks") | {
        "on_add": lambda new: emit(event="add", object=shown(new)),
        "on_update": lambda _, new: emit(event="update", object=shown(new)),
        "on_delete": lambda old, _: emit(event="delete", object=shown(old)),
        "on_stale": (lambda stale: emit(stale=stale)) if request.get("callbacks") else None,
    }


def definition(join: Json) -> Json:
    """A `Join` as the keyword arguments of a controller."""
    kinds = {
        "by_path": informerd.ByPath,
        "by_index": informerd.ByIndex,
        "by_selector": informerd.BySelector,
        "key": informerd.ToKey,
    }
    return without(join, "callbacks", "stubborn") | {
        "primary": informerd.Source(**join["primary"]),
        "owns": [informerd.Source(**source) for source in join.get("owns", [])],
        "watches": [
            kind(informerd.Source(**mapping["source"]), **mapping[name])
            for mapping in join.get("watches", [])
            for name, kind in kinds.items()
            if name in mapping
        ],
        "lease": informerd.Lease(**join["lease"]) if "lease" in join else None,
        "backoff": informerd.Backoff(**join["backoff"]) if "backoff" in join else None,
        "on_leading": (lambda leading: emit(leading=leading)) if join.get("callbacks") else None,
    }


def finish(item: informerd.Item, done: Json) -> informerd.RequeueAfter | None:
    for body in done.get("wrote", []):
        item.wrote(body)
    for body in done.get("deleted", []):
        item.deleted(body)
    if "error" in done:
        raise (informerd.TerminalError if done.get("terminal") else RuntimeError)(done["error"])
    return informerd.RequeueAfter(done["requeue_after"]) if "requeue_after" in done else None
