"""Read, watch and reconcile Kubernetes objects through informerd.

`Client`, `Watch`, `Informer` and `Controller` block and use threads. `informerd.aio` has their
twins for asyncio, and everything else here serves both. `informerd.testing` makes items for unit
tests.
"""

from ._client import Client
from ._controller import Controller
from ._errors import (
    AbortedError,
    CancelledError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from ._items import Item, RequeueAfter, TerminalError, Trigger
from ._join import Backoff, ByIndex, ByPath, BySelector, Lease, Source, ToKey
from ._objects import DeleteReason, Event, Object, ObjectList, State
from ._requests import ReadOptions, WatchOptions
from ._watch import Informer, Watch

__all__ = [
    "AbortedError",
    "Backoff",
    "ByIndex",
    "ByPath",
    "BySelector",
    "CancelledError",
    "Client",
    "Controller",
    "DeadlineExceededError",
    "DeleteReason",
    "Error",
    "Event",
    "FailedPreconditionError",
    "Informer",
    "InvalidArgumentError",
    "Item",
    "Lease",
    "NotFoundError",
    "Object",
    "ObjectList",
    "PermissionDeniedError",
    "ReadOptions",
    "RequeueAfter",
    "ResourceExhaustedError",
    "Source",
    "State",
    "TerminalError",
    "ToKey",
    "Trigger",
    "UnauthenticatedError",
    "UnavailableError",
    "Watch",
    "WatchOptions",
]
