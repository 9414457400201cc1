"""Read, watch and reconcile Kubernetes objects through informerd.

`Client`, `Watch`, `LiveCount`, `Informer` and `Controller` block and use threads. `informerd.aio`
has their twins for asyncio, and everything else here serves both. `informerd.testing` makes items
for unit tests.
"""

from ._client import Client
from ._controller import Controller
from ._counts import Count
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
from ._objects import DeleteReason, Event, ExpressionReport, Object, ObjectList, Page, State
from ._requests import CountOptions, ReadOptions, WatchOptions
from ._watch import Informer, LiveCount, Watch

__all__ = [
    "AbortedError",
    "Backoff",
    "ByIndex",
    "ByPath",
    "BySelector",
    "CancelledError",
    "Client",
    "Controller",
    "Count",
    "CountOptions",
    "DeadlineExceededError",
    "DeleteReason",
    "Error",
    "Event",
    "ExpressionReport",
    "FailedPreconditionError",
    "Informer",
    "InvalidArgumentError",
    "Item",
    "Lease",
    "LiveCount",
    "NotFoundError",
    "Object",
    "ObjectList",
    "Page",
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
