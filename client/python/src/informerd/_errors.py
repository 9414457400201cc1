"""One exception for each status code of the contract, built from gRPC's errors."""

from __future__ import annotations

from typing import Any

import grpc
from google.protobuf import empty_pb2, unknown_fields
from google.protobuf.message import DecodeError

from ._objects import State, state_of
from .v1 import object_pb2


class Error(Exception):
    """A call failed."""

    code: str = "UNKNOWN"
    """The name of the gRPC status code."""
    reason: str = ""
    """The sidecar's `ErrorInfo` reason. Empty if the error did not come from the sidecar."""
    state: State | None = None
    """How current the cache was, where the sidecar says, as it does for `NotFoundError`."""


class NotFoundError(Error):
    """The object is absent from a synced cache that covers it. No other error means absent."""

    code = "NOT_FOUND"


class InvalidArgumentError(Error):
    """A malformed selector, path, expression, version or token, an unknown index, or input past a
    limit."""

    code = "INVALID_ARGUMENT"


class FailedPreconditionError(Error):
    """The resource is not served or not cached, the request is wider than the cache, or the sidecar
    is too old for an option."""

    code = "FAILED_PRECONDITION"


class UnauthenticatedError(Error):
    """The sidecar wants a token, and got none or a bad one."""

    code = "UNAUTHENTICATED"


class PermissionDeniedError(Error):
    """The apiserver forbids the sidecar or the caller, or this process may not open the socket."""

    code = "PERMISSION_DENIED"


class UnavailableError(Error):
    """The cache is not synced, not caught up or too stale, or the sidecar is out of reach."""

    code = "UNAVAILABLE"


class ResourceExhaustedError(Error):
    """A cap on caches, indexes, queues or streams is reached."""

    code = "RESOURCE_EXHAUSTED"


class AbortedError(Error):
    """The queue's lease was lost, a handler overran `item_timeout` and did not end, or the snapshot
    of a page token is gone."""

    code = "ABORTED"


class DeadlineExceededError(Error):
    """The call's `timeout` passed."""

    code = "DEADLINE_EXCEEDED"


class CancelledError(Error):
    """The client was closed, or the item whose handler made the call was cancelled."""

    code = "CANCELLED"


_BY_CODE = {error.code: error for error in Error.__subclasses__()}


def server_too_old(options: str) -> Error:
    """The error for options that the sidecar did not confirm, and so has ignored."""
    error = FailedPreconditionError(f"this informerd is too old for {options}: upgrade it")
    error.reason = "SERVER_TOO_OLD"
    return error


def error_of(failure: grpc.RpcError) -> Error:
    call: Any = (
        failure  # The blocking and the asyncio error have these methods, but no common type.
    )
    code: str = call.code().name
    error = _BY_CODE.get(code, Error)(call.details() or code)
    error.code = code
    error.__cause__ = failure
    for key, value in call.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            try:
                _read_details(value, error)
            except DecodeError:
                break  # The code and the message still stand.
    return error


def _read_details(status: bytes, error: Error) -> None:
    # Read by field number: a copy of google.rpc here would clash with googleapis-common-protos.
    for detail in _field(status, 3):
        kind = b"".join(_field(detail, 1)).rpartition(b"/")[2]
        value = b"".join(_field(detail, 2))
        # A proxy may send an ErrorInfo too, under a domain of its own.
        if kind == b"google.rpc.ErrorInfo" and _field(value, 2) == [b"informerd"]:
            error.reason = b"".join(_field(value, 1)).decode(errors="replace")
        elif kind == b"informerd.v1.State":
            error.state = state_of(object_pb2.State.FromString(value))


def _field(message: bytes, number: int) -> list[bytes]:
    fields: Any = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [f.data for f in fields if f.field_number == number and isinstance(f.data, bytes)]
