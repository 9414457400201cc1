"""The sidecar's address, the client's credentials, and the gRPC channel made from them.

The CA file and the token file are read again for each call. gRPC fixes a channel's CA when the
channel is made, so a new CA gets a new channel, and streams on the old one run on.
"""

from __future__ import annotations

import os
import re
import socket
import threading
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import grpc

from ._errors import CancelledError, PermissionDeniedError
from ._log import log
from ._rotation import Rotation, bearer
from .v1 import cache_pb2, query_pb2, queue_pb2, status_pb2

FilePath: TypeAlias = str | os.PathLike[str]

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    # If gRPC may grow the flow-control window, it lets a slow reader buffer a whole snapshot.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 512 << 10),
    # Ignore HTTPS_PROXY: a proxy for traffic that leaves the cluster can't reach a sidecar.
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
]

_METHODS: dict[str, tuple[str, str, Any, Any]] = {
    "Get": ("Cache", "unary_unary", cache_pb2.GetRequest, cache_pb2.GetResponse),
    "List": ("Cache", "unary_stream", cache_pb2.ListRequest, cache_pb2.ListResponse),
    "GetByIndex": (
        "Cache",
        "unary_stream",
        cache_pb2.GetByIndexRequest,
        cache_pb2.GetByIndexResponse,
    ),
    "Watch": ("Cache", "unary_stream", cache_pb2.WatchRequest, cache_pb2.WatchResponse),
    "Status": ("Cache", "unary_unary", status_pb2.StatusRequest, status_pb2.StatusResponse),
    "Count": ("Query", "unary_unary", query_pb2.CountRequest, query_pb2.CountResponse),
    "WatchCount": (
        "Query",
        "unary_stream",
        query_pb2.WatchCountRequest,
        query_pb2.WatchCountResponse,
    ),
    "Page": ("Query", "unary_stream", query_pb2.PageRequest, query_pb2.PageResponse),
    "Work": ("Queue", "stream_stream", queue_pb2.WorkRequest, queue_pb2.WorkResponse),
    "Enqueue": ("Queue", "unary_unary", queue_pb2.EnqueueRequest, queue_pb2.EnqueueResponse),
}
# The streams that may outlive a token.
_LASTING = ("Watch", "WatchCount", "Work")


@dataclass(frozen=True, slots=True)
class _Channel:
    """What belongs to the channel of one CA."""

    ca: bytes | None
    methods: dict[str, Any]
    rotation: Rotation | None


class _RotatingFile:
    """A file that must be valid on the first read. If a later read fails, as during a rotation, the
    last valid content is used."""

    def __init__(self, path: FilePath, holds: str, pattern: bytes) -> None:
        self._path = path
        self._holds = holds
        self._pattern = re.compile(pattern)
        self._content = self._load()
        self._failing = False

    def _load(self) -> bytes:
        with open(self._path, "rb") as file:
            content = file.read().strip()
        if not self._pattern.search(content):
            raise ValueError(f"{os.fspath(self._path)} does not hold {self._holds}")
        return content

    def read(self) -> bytes:
        try:
            self._content = self._load()
            self._failing = False
        except (OSError, ValueError) as error:
            if not self._failing:
                log.warning("%s; using what the file held before", error)
            self._failing = True
        return self._content


class Connection:
    """Makes calls through `api`, which is the module `grpc` or `grpc.aio`. Safe for threads."""

    def __init__(
        self, api: Any, address: str | None, ca_file: FilePath | None, token_file: FilePath | None
    ) -> None:
        self.address = address or os.environ.get("INFORMERD_ADDRESS") or "127.0.0.1:7411"
        ca_file = ca_file or os.environ.get("INFORMERD_CA_FILE")
        token_file = token_file or os.environ.get("INFORMERD_TOKEN_FILE")
        if not re.fullmatch(r"unix:///.+|[^/\s]+:\d+", self.address):
            raise ValueError(f"the address {self.address!r} is neither host:port nor unix:///path")
        unix = self.address.startswith("unix:///")
        if token_file and not ca_file and not unix:
            raise ValueError(
                f"a token is never sent over plaintext TCP: to reach {self.address}, "
                "set INFORMERD_CA_FILE or pass ca_file"
            )
        self._api = api
        # Without it gRPC sends the socket's path as the authority, which the server refuses.
        self._options = [*_OPTIONS, ("grpc.default_authority", "localhost")] if unix else _OPTIONS
        self._ca = self._token = None
        if ca_file:
            self._ca = _RotatingFile(ca_file, "a PEM certificate", rb"-----END CERTIFICATE-----")
        if token_file:
            self._token = _RotatingFile(token_file, "a bearer token", rb"\A[!-~]+\Z")
        self._lock = threading.Lock()
        self._channels: list[Any] = []
        self._current: _Channel | None = None
        self.closed = False

    def call(self, method: str, request: object, timeout: float | None = None) -> Any:
        """Starts a call, which fails at once if there is no connection."""
        ca = self._ca.read() if self._ca else None
        current = self._current
        channel = current if current and current.ca == ca else self._open(ca)
        token = self._token.read() if self._token else None
        metadata = bearer(token) if token else None
        try:
            call = channel.methods[method](request, timeout=timeout, metadata=metadata)
        except ValueError:
            self._check_open()  # This is how gRPC reports a channel that another thread closed.
            raise
        if token and channel.rotation and method in _LASTING:
            channel.rotation.follow(call, token)
        return call

    def check_socket(self) -> None:
        """Raises if the address is a socket that this process may not open. To gRPC, that is the
        same as a sidecar that is not up."""
        if not self.address.startswith("unix://"):
            return
        path = self.address.removeprefix("unix://")
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(path)
        except PermissionError as error:
            raise PermissionDeniedError(
                f"permission denied on the socket {path}: run this process as informerd's user or "
                "in the socket's group (in a pod, set supplementalGroups)"
            ) from error
        except OSError:
            return  # Waiting may help.

    def close(self) -> list[Any]:
        """Refuses new calls, and returns the channels for the caller to close."""
        with self._lock:
            self.closed = True
            self._current = None
            return self._channels

    def _check_open(self) -> None:
        if self.closed:
            raise CancelledError("the client is closed")

    def _open(self, ca: bytes | None) -> _Channel:
        with self._lock:
            self._check_open()
            if self._current is None or self._current.ca != ca:
                if ca is None:
                    channel = self._api.insecure_channel(self.address, self._options)
                else:
                    credentials = grpc.ssl_channel_credentials(ca)
                    channel = self._api.secure_channel(self.address, credentials, self._options)
                self._channels.append(channel)
                methods = {name: _bind(channel, name) for name in _METHODS}
                rotation = Rotation(self._token.read, methods["Status"]) if self._token else None
                self._current = _Channel(ca, methods, rotation)
            return self._current


class AnyClient(Protocol):
    """A blocking or an asyncio client."""

    _connection: Connection


def _bind(channel: Any, method: str) -> Any:
    service, shape, request, response = _METHODS[method]
    path = f"/informerd.v1.{service}/{method}"
    return getattr(channel, shape)(path, request.SerializeToString, response.FromString)
