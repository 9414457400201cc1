"""What both conformance drivers share: tests/conformance/README.md in the library's terms."""

import json
import sys
import threading
from typing import Any

import informerd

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
    return {"resource_version": state.resource_version, "stale": state.stale} if state else None


def emit_object(obj: informerd.Object | None) -> None:
    if obj is None:
        emit(absent=True)
    else:
        emit(object=shown(obj), state=_state(obj.state))


def emit_list(found: informerd.ObjectList) -> None:
    emit(objects=[shown(o) for o in found], state=_state(found.state), truncated=found.truncated)


def emit_error(error: informerd.Error) -> None:
    emit(error={"code": type(error).code, "reason": error.reason, "message": str(error)})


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
    fields = {name: getattr(item, name) for name in ("namespace", "name", "attempt", "absent")}
    emit(item=fields | {"object": shown(item.object)})


HANDLERS: Json = {
    "on_add": lambda new: emit(event="add", object=shown(new)),
    "on_update": lambda _, new: emit(event="update", object=shown(new)),
    "on_delete": lambda old, _: emit(event="delete", object=shown(old)),
}


def definition(join: Json) -> Json:
    """A `Join` as the keyword arguments of a controller."""
    kinds = {"by_path": informerd.ByPath, "by_index": informerd.ByIndex, "key": informerd.ToKey}
    return join | {
        "primary": informerd.Source(**join["primary"]),
        "owns": [informerd.Source(**source) for source in join.get("owns", [])],
        "watches": [
            kind(informerd.Source(**mapping["source"]), **mapping[name])
            for mapping in join.get("watches", [])
            for name, kind in kinds.items()
            if name in mapping
        ],
        "lease": informerd.Lease(**join["lease"]) if "lease" in join else None,
    }


def finish(item: informerd.Item, done: Json) -> informerd.RequeueAfter | None:
    for body in done.get("wrote", []):
        item.wrote(body)
    for body in done.get("deleted", []):
        item.deleted(body)
    if "error" in done:
        raise (informerd.TerminalError if done.get("terminal") else RuntimeError)(done["error"])
    return informerd.RequeueAfter(done["requeue_after"]) if "requeue_after" in done else None
