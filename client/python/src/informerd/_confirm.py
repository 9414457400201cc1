"""What a reply must confirm. An older sidecar ignores the options that it does not know."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._errors import Error, server_too_old
from ._log import log
from ._objects import State


def check_confirmed(request: Any, state: State | None) -> None:
    """Raises if the sidecar has ignored an option of the request of a read or a watch."""
    ignored = []
    if request.consistent and not (state and state.consistent):
        ignored.append("consistent")
    if not (state and state.expressions):
        ignored += [name for name in ("filter", "changed_when") if getattr(request, name, "")]
    if ignored:
        raise server_too_old(" and ".join(ignored)) from None


def check_answer(request: Any, state: State | None) -> None:
    """Checks the last state of a read, and warns if an expression failed."""
    check_confirmed(request, state)
    if state:
        ExpressionWarning(request.resource).observe(state)


@contextmanager
def needing(feature: str) -> Iterator[None]:
    """Takes a missing method for a sidecar that is too old for `feature`."""
    try:
        yield
    except Error as error:
        if error.code == "UNIMPLEMENTED":
            raise server_too_old(feature) from error
        raise


class ExpressionWarning:
    """Logs the first failure of an expression, once for a call, a watch or a controller."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._logged = False

    def observe(self, state: State) -> None:
        if state.expressions:
            self.report(state.expressions.first_error)

    def report(self, failure: str) -> None:
        """An empty `failure` is none."""
        if failure and not self._logged:
            self._logged = True
            log.warning("%s: an expression failed: %s", self._what, failure)
