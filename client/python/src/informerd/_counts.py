"""Counts, and the logic of a live one, with no I/O, for both the blocking and the asyncio API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ._confirm import ExpressionWarning, needing
from ._connection import Connection
from ._errors import Error
from ._objects import State, state_of
from ._retry import Retry
from .v1.query_pb2 import CountResponse, WatchCountRequest, WatchCountResponse


@dataclass(frozen=True, slots=True)
class Count:
    """How many objects match, at one moment of the cache."""

    total: int
    groups: dict[str, int]
    """The count for each value, in the values' order. A live count may put a new group last."""
    ungrouped: int
    """With `group_by`, the objects that have no value, and so are in no group."""
    stale: bool
    """The count may be out of date: the sidecar has lost the apiserver, or a live count has lost
    the sidecar."""
    state: State


def count_of(reply: CountResponse | WatchCountResponse, earlier: Mapping[str, int]) -> Count:
    """Takes the reply's groups as changes to the `earlier` ones. A count of 0 ends a group."""
    groups = dict(earlier)
    for group in reply.groups:
        if group.count:
            groups[group.value] = group.count
        else:
            groups.pop(group.value, None)
    state = state_of(reply.state)
    return Count(reply.total, groups, reply.ungrouped, state.stale, state)


class CountCursor:
    """Joins successive WatchCount streams into one sequence of whole counts."""

    def __init__(self, connection: Connection, request: WatchCountRequest) -> None:
        self.connection = connection
        self._request = request
        what = f"live count of {request.resource}"
        self._retry = Retry(connection, what)
        self._warning = ExpressionWarning(what)
        self._latest: Count | None = None

    def open(self) -> Any:
        return self.connection.call("WatchCount", self._request)

    def events(self, response: WatchCountResponse) -> Iterator[Count]:
        self._retry.accepted()
        # The start is over. A later stream must open even while the apiserver is away.
        self._request.consistent = False
        earlier = self._latest.groups if self._latest and not response.complete else {}
        count = count_of(response, earlier)
        self._warning.observe(count.state)
        return self._news(count)

    def ended(self, error: Error) -> float:
        """The wait before the next stream. Raises any error that a retry would not fix."""
        with needing("counts"):
            return self._retry.after_stream(error)

    def loss(self) -> Iterator[Count]:
        if self._latest:
            yield from self._news(replace(self._latest, stale=True))

    def _news(self, count: Count) -> Iterator[Count]:
        previous = self._latest
        self._latest = count
        if previous is None or _meaning(previous) != _meaning(count):
            # The caller may change its groups, and the next message builds on ours.
            yield replace(count, groups=dict(count.groups))


def _meaning(count: Count) -> tuple[object, ...]:
    return count.total, count.groups, count.ungrouped, count.stale, count.state.missing_namespaces
