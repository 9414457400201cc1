"""The options of reads and watches. They have the names of the contract's fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeAlias, TypedDict

from google.protobuf.duration_pb2 import Duration

from ._selectors import LabelSelector, selector_text

Seconds: TypeAlias = float | timedelta


class CountOptions(TypedDict, total=False):
    """Which objects to take, and how fresh they must be."""

    namespace: str
    """Empty means all. `get` of a namespaced resource needs one."""
    label_selector: LabelSelector
    """Text, or a Kubernetes LabelSelector as a dict or as the official client's model."""
    field_selector: str
    filter: str
    """A CEL expression on `object`. An object on which it fails does not match, and is counted in
    `State.expressions`."""
    cached_scope: bool
    """If the request is wider than the cache, answer from what it holds instead of failing."""
    min_resource_version: str
    """Wait until the cache has reached this version."""
    gone_uid: str
    """Wait until the object with this UID is gone or terminating."""
    consistent: bool
    """Wait until the cache holds every write that the apiserver had made when the call began. A
    watch asks for this only until its first SYNCED."""
    max_staleness: Seconds
    """Fail if the cache has been out of touch with the apiserver for longer than this."""


class ReadOptions(CountOptions, total=False):
    """What every read and watch takes."""

    fields: Sequence[str]
    """Return only these paths, with the object's identity."""
    keys_only: bool
    as_struct: bool
    """Fetch the body as a protobuf Struct, which rounds integers above 2^53."""


class WatchOptions(ReadOptions, total=False):
    """What watches and informers take."""

    skip_initial: bool
    """Do not report the objects that exist at the start."""
    with_old: bool
    """Fetch the previous version's body with each change."""
    changed: Sequence[str]
    """Report an update only where one of these paths differs."""
    changed_when: str
    """Report an update only where this CEL expression on `object` and `oldObject` is true, or
    fails."""
    resync_period: Seconds
    """Replay every object this often."""


def duration(value: Seconds) -> Duration:
    message = Duration()
    message.FromTimedelta(value if isinstance(value, timedelta) else timedelta(seconds=value))
    return message


def strings(values: Sequence[str]) -> Sequence[str]:
    """Takes a lone string as one value, where protobuf would take it letter by letter."""
    return [values] if isinstance(values, str) else values


def index_name(index: str | Sequence[str]) -> str:
    """Several paths, joined by commas, are one index."""
    return ",".join(strings(index))


_CONVERTERS: dict[str, Any] = {
    "label_selector": selector_text,
    "fields": strings,
    "changed": strings,
    "max_staleness": duration,
    "resync_period": duration,
}


def fields_of(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options as keyword arguments for a message, which refuses unknown ones."""
    if _CONVERTERS.keys().isdisjoint(options):
        return options
    return {
        name: _CONVERTERS[name](value) if name in _CONVERTERS and value is not None else value
        for name, value in options.items()
    }
