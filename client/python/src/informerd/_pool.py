"""The threads on which a blocking controller runs its handlers."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue


class DaemonPool:
    """Runs calls on up to `size` daemon threads. `ThreadPoolExecutor` joins its threads when the
    interpreter exits, so one hung handler would keep the process from ending."""

    def __init__(self, size: int, name: str) -> None:
        self._size = size
        self._name = name
        self._threads = 0
        self._idle = threading.Semaphore(0)
        self._calls: SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = SimpleQueue()

    def submit(self, call: Callable[[], None]) -> Future[None]:
        """The call is made even if its future is cancelled."""
        if self._threads < self._size and not self._idle.acquire(blocking=False):
            name = f"{self._name}_{self._threads}"
            threading.Thread(target=self._work, name=name, daemon=True).start()
            self._threads += 1
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        self._calls.put((call, future))
        return future

    def close(self) -> None:
        """Lets each thread end once no call is left for it. It does not wait."""
        for _ in range(self._threads):
            self._calls.put(None)

    def _work(self) -> None:
        for call, future in iter(self._calls.get, None):
            try:
                call()
            finally:
                future.set_result(None)
            self._idle.release()
