"""An asynchronous crawler and bulk downloader that paces itself and loses nothing.

    async with dipnet.Client(per_host=20) as client:
        reply = await client.get(url)

`dipnet.sync.Client` is the blocking twin.
"""

from typing import TYPE_CHECKING

from . import sync
from ._errors import ConnectError, ContentError, Error, HaltedError, JobWarning, StatusError, Timeout, UsageError
from ._native import VERSION as __version__
from ._native import Reply, Selection
from ._results import Failure, Headers, Progress, Summary

__all__ = [
    "Client",
    "ConnectError",
    "ContentError",
    "Error",
    "Failure",
    "HaltedError",
    "Headers",
    "JobWarning",
    "Progress",
    "Reply",
    "Selection",
    "StatusError",
    "Summary",
    "Timeout",
    "UsageError",
    "__version__",
    "sync",
]

if TYPE_CHECKING:
    from ._client import Client
else:
    # Importing asyncio takes longer than all the rest, and the command and the blocking client do without it.
    def __getattr__(name: str) -> type:
        if name != "Client":
            raise AttributeError(f"module 'dipnet' has no attribute {name!r}")
        from ._client import Client

        return globals().setdefault(name, Client)

    def __dir__() -> list[str]:
        return __all__
