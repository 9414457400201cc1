"""The asyncio twins of `Client`, `Watch`, `LiveCount`, `Informer` and `Controller`."""

from ._client import Client
from ._controller import Controller
from ._watch import Informer, LiveCount, Watch

__all__ = ["Client", "Controller", "Informer", "LiveCount", "Watch"]
