"""Which failures are tried again, and when.

The library waits for the sidecar here and not with gRPC's `wait_for_ready`, so that the cause is
logged, a rotated CA is picked up, and a read that a restart cut short is made again.
"""

from __future__ import annotations

import random
import time

from ._connection import Connection
from ._errors import CancelledError, Error, UnavailableError
from ._log import log

# These pass with time, whoever sends them.
_TRANSIENT = ("UNAVAILABLE", "ABORTED", "RESOURCE_EXHAUSTED")
# What gRPC or a proxy reports when a connection breaks under a stream.
_BROKEN = ("DEADLINE_EXCEEDED", "INTERNAL", "UNKNOWN", "CANCELLED")


class Retry:
    """Jittered backoff from 50 ms to 2 s, with one warning for each kind of failure in a row."""

    def __init__(self, connection: Connection, what: str) -> None:
        self._connection = connection
        self._what = what
        self._delay = 0.05
        self._logged: tuple[str, str] | None = None

    def accepted(self) -> None:
        """Notes that the sidecar answered on the current stream."""
        self._delay = 0.05
        self._logged = None

    def after_call(self, error: Error, deadline: float | None) -> float:
        """The wait before a call is made again. Raises whatever the sidecar itself answered."""
        if self._connection.closed:
            raise CancelledError("the client is closed")
        if error.reason or error.code != "UNAVAILABLE":
            raise error
        delay = self._next(error)
        if deadline is not None and time.monotonic() + delay >= deadline:
            raise UnavailableError(
                f"no informerd at {self._connection.address}: {error}"
            ) from error
        return delay

    def after_stream(self, error: Error) -> float:
        """The wait before a stream is opened again. Raises any error that a retry would not fix."""
        if error.code in _TRANSIENT or (error.code in _BROKEN and not error.reason):
            return self._next(error)
        raise error

    def _next(self, error: Error) -> float:
        if not error.reason:
            self._connection.check_socket()
        if self._logged != (error.code, error.reason):
            self._logged = error.code, error.reason
            log.warning("%s: waiting for %s: %s", self._what, self._connection.address, error)
        delay = self._delay
        self._delay = min(self._delay * 2, 2.0)
        return delay * random.uniform(0.5, 1.0)
