"""What the two clients have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from . import _options
from ._native import Engine, Job
from ._work import Mailbox, Pass

if TYPE_CHECKING:
    from typing_extensions import Unpack

# How far `as_completed` reads ahead of the replies, at the least.
_WINDOW = 1024


class BaseClient:
    def __init__(self, **settings: Unpack[_options.Settings]) -> None:
        """Takes the command's flags as keywords, with seconds as numbers: `Client(per_host=20, deadline=2)`."""
        self._engine = Engine(_options.to_json(settings))
        self._window = max(_WINDOW, 2 * (settings.get("concurrency") or 0))
        self._passes: WeakSet[Pass] = WeakSet()

    def _start(self, mailbox: Mailbox, job: Job, **how: Any) -> Pass:
        work = Pass(self._engine, mailbox, job, **how)
        self._passes.add(work)
        return work

    def _close(self) -> None:
        for work in list(self._passes):
            work.stop()
        self._engine.close()

    def __reduce__(self) -> str:
        raise TypeError("a dipnet client cannot be pickled; make a client inside each worker process")
