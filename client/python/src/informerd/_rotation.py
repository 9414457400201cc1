"""Shows the sidecar a rotated token while streams are open.

A stream bears only the token with which it began. The sidecar lets it go on under the newest one
that its connection has shown.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc

from .v1.status_pb2 import StatusRequest

_LOOK_SECONDS = 5.0
_CALL_SECONDS = 10.0


class Rotation:
    """Runs one thread, or one task with asyncio, while a channel has a stream open."""

    def __init__(self, read_token: Callable[[], bytes], status: Any) -> None:
        self._read_token = read_token
        self._status = status
        # The garbage collector may end a stream on a thread that holds the lock.
        self._lock = threading.RLock()
        self._streams = 0
        self._stop: Callable[[], object] = lambda: None

    def follow(self, stream: Any, token: bytes) -> None:
        """Takes a stream that has just begun with `token`."""
        is_blocking = isinstance(stream, grpc.Call)
        with self._lock:
            self._streams += 1
            if self._streams == 1:
                self._stop = self._start_thread(token) if is_blocking else self._start_task(token)
        if not is_blocking:
            stream.add_done_callback(lambda _: self._release())
        elif not stream.add_callback(self._release):
            self._release()  # It has ended already.

    def _release(self) -> None:
        with self._lock:
            self._streams -= 1
            if self._streams == 0:
                self._stop()

    def _start_thread(self, shown: bytes) -> Callable[[], object]:
        stopped = threading.Event()

        def run(shown: bytes) -> None:
            while not stopped.wait(_LOOK_SECONDS):
                if (token := self._read_token()) != shown:
                    # ValueError is how gRPC reports a channel that another thread closed.
                    with suppress(grpc.RpcError, ValueError):
                        self._show(token)
                        shown = token

        threading.Thread(target=run, args=(shown,), name="informerd-token", daemon=True).start()
        return stopped.set

    def _start_task(self, shown: bytes) -> Callable[[], object]:
        import asyncio  # A blocking program need not load it.

        async def run(shown: bytes) -> None:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                if (token := self._read_token()) != shown:
                    with suppress(grpc.RpcError):
                        await self._show(token)
                        shown = token

        return asyncio.create_task(run(shown), name="informerd-token").cancel

    def _show(self, token: bytes) -> Any:
        return self._status(StatusRequest(), timeout=_CALL_SECONDS, metadata=bearer(token))


def bearer(token: bytes) -> tuple[tuple[str, str], ...]:
    """The metadata of a call that bears `token`."""
    return (("authorization", f"Bearer {token.decode()}"),)
