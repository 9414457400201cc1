"""The asyncio twins of `Client`, `Watch`, `Informer` and `Controller`."""

from ._client import Client
from ._controller import Controller
from ._watch import Informer, Watch

__all__ = ["Client", "Controller", "Informer", "Watch"]
