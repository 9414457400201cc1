"""The asyncio client."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self, Unpack

import grpc.aio

from .._confirm import check_answer, needing
from .._connection import Connection, FilePath
from .._counts import Count, CountCursor, count_of
from .._errors import CancelledError, NotFoundError, error_of
from .._objects import Object, ObjectList, Page, list_of, page_of
from .._requests import CountOptions, ReadOptions, WatchOptions, fields_of, index_name, strings
from .._retry import Retry
from .._tracking import Cursor
from ..v1.cache_pb2 import GetByIndexRequest, GetRequest, ListRequest
from ..v1.query_pb2 import CountRequest, PageRequest, WatchCountRequest
from ..v1.queue_pb2 import EnqueueRequest
from ..v1.status_pb2 import StatusRequest, StatusResponse
from ._watch import LiveCount, Watch, closed_under_us


class Client:
    """As `informerd.Client`, for the tasks of one event loop."""

    def __init__(
        self,
        address: str | None = None,
        *,
        ca_file: FilePath | None = None,
        token_file: FilePath | None = None,
    ) -> None:
        self._connection = Connection(grpc.aio, address, ca_file, token_file)

    async def get(
        self,
        resource: str,
        name: str,
        *,
        timeout: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Object:
        """One object by name. Raises `NotFoundError` if it is absent."""
        request = GetRequest(resource=resource, name=name, **fields_of(options))
        try:
            reply = await self._call("Get", request, timeout)
        except NotFoundError as absent:
            check_answer(request, absent.state)
            raise
        found = Object(reply.object, reply.state)
        check_answer(request, found.state)
        return found

    async def get_or_none(
        self,
        resource: str,
        name: str,
        *,
        timeout: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Object | None:
        """As `get`, but None if the object is absent. Every other failure still raises."""
        try:
            return await self.get(resource, name, timeout=timeout, **options)
        except NotFoundError:
            return None

    async def list(
        self,
        resource: str,
        *,
        limit: int = 0,
        timeout: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> ObjectList:
        """Every matching object, from one snapshot."""
        request = ListRequest(resource=resource, limit=limit, **fields_of(options))
        found = list_of(await self._call("List", request, timeout, _all_parts))
        check_answer(request, found.state)
        return found

    async def get_by_index(
        self,
        resource: str,
        index: str | Sequence[str],
        values: str | Sequence[str],
        *,
        limit: int = 0,
        timeout: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> ObjectList:
        """Every matching object with one of `values` in an index: `namespace`, `owner`,
        `label:KEY`, a configured index, a path, a list of paths or `cel(EXPRESSION)`."""
        request = GetByIndexRequest(
            resource=resource,
            index=index_name(index),
            values=strings(values),
            limit=limit,
            **fields_of(options),
        )
        found = list_of(await self._call("GetByIndex", request, timeout, _all_parts))
        check_answer(request, found.state)
        return found

    async def page(
        self,
        resource: str,
        *,
        sort_by: str = "",
        reverse: bool = False,
        limit: int = 0,
        page_size: int = 0,
        page_token: str = "",
        timeout: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Page:
        """The matching objects, sorted by a path or by `cel(EXPRESSION)`: all of them, or
        `page_size` at a time. All pages are of one snapshot, and `limit` caps them together. If the
        snapshot of `page_token` is gone, it raises `AbortedError`: start again with no token."""
        request = PageRequest(
            resource=resource,
            sort_by=sort_by,
            reverse=reverse,
            limit=limit,
            page_size=page_size,
            page_token=page_token,
            **fields_of(options),
        )
        with needing("pages"):
            page = page_of(await self._call("Page", request, timeout, _all_parts))
        check_answer(request, page.state)
        return page

    async def count(
        self,
        resource: str,
        *,
        group_by: str | Sequence[str] = "",
        timeout: float | None = None,
        **options: Unpack[CountOptions],
    ) -> Count:
        """Counts the matching objects. `group_by` is spelled as the index of `get_by_index`."""
        request = CountRequest(
            resource=resource, group_by=index_name(group_by), **fields_of(options)
        )
        with needing("counts"):
            reply = await self._call("Count", request, timeout)
        count = count_of(reply, {})
        check_answer(request, count.state)
        return count

    def watch_count(
        self, resource: str, *, group_by: str | Sequence[str] = "", **options: Unpack[CountOptions]
    ) -> LiveCount:
        """A `count` that follows changes. It reconnects by itself."""
        request = WatchCountRequest(
            resource=resource, group_by=index_name(group_by), **fields_of(options)
        )
        return LiveCount(CountCursor(self._connection, request))

    def watch(
        self, resource: str, *, resume_token: str = "", **options: Unpack[WatchOptions]
    ) -> Watch:
        """ADDED for each object, SYNCED, then every change. It resumes by itself."""
        return Watch(Cursor(self._connection, resource, options, resume_token))

    async def enqueue(
        self, queue: str, name: str, *, namespace: str = "", timeout: float | None = None
    ) -> None:
        """Adds a key to a controller's queue."""
        request = EnqueueRequest(queue=queue, namespace=namespace, name=name)
        await self._call("Enqueue", request, timeout)

    async def status(self, *, timeout: float | None = None) -> StatusResponse:
        """What is cached and queued, and what is wrong."""
        status: StatusResponse = await self._call("Status", StatusRequest(), timeout)
        return status

    async def close(self) -> None:
        """Ends every call, watch, informer and controller of this client."""
        for channel in self._connection.close():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(
        self,
        method: str,
        request: object,
        timeout: float | None,
        read: Callable[[Any], Awaitable[Any]] = lambda call: call,
    ) -> Any:
        deadline = None if timeout is None else time.monotonic() + timeout
        retry = None
        while True:
            try:
                return await read(self._connection.call(method, request, timeout))
            except grpc.RpcError as failure:
                error = error_of(failure)
            except asyncio.CancelledError:
                if closed_under_us(self._connection):
                    raise CancelledError("the client is closed") from None
                raise
            retry = retry or Retry(self._connection, method)
            await asyncio.sleep(retry.after_call(error, deadline))
            timeout = None if deadline is None else deadline - time.monotonic()


async def _all_parts(call: Any) -> list[Any]:
    return [part async for part in call]
