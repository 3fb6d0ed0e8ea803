"""Brings the engine's results into an event loop."""

import asyncio
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, ref

from ._errors import Error
from ._work import POLL, TICK, Mailbox, Work

T = TypeVar("T")


class LoopMailbox(Mailbox):
    """A loop's mailbox, which all its clients share. It holds no reference to the loop, and so goes when that does."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._ear, bell = socket.socketpair()
        self._ear.setblocking(False)
        bell.setblocking(False)
        super().__init__(bell.detach())
        try:
            loop.add_reader(self._ear.fileno(), self._rung)
        except NotImplementedError:
            # The default loop on Windows cannot watch a socket, only read it.
            loop.create_task(self._listen())

    def __del__(self) -> None:
        if hasattr(self, "_ear"):
            self._ear.close()

    async def _listen(self) -> None:
        while await asyncio.get_running_loop().sock_recv(self._ear, 64):
            self._look()

    def _rung(self) -> None:
        try:
            self._ear.recv(64)
        except BlockingIOError:
            pass
        self._look()

    def _look(self) -> None:
        if self.deliver():
            asyncio.get_running_loop().call_later(POLL, self._look)


_mailboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, LoopMailbox] = WeakKeyDictionary()


def mailbox(loop: asyncio.AbstractEventLoop | None = None) -> Mailbox:
    loop = loop or asyncio.get_running_loop()
    try:
        return _mailboxes[loop]
    except KeyError:
        return _mailboxes.setdefault(loop, LoopMailbox(loop))


async def _woken(work: Work) -> None:
    future = asyncio.get_running_loop().create_future()
    work.wake = lambda: None if future.done() else future.set_result(None)
    timer = future.get_loop().call_later(TICK, work.wake) if work.watcher else None
    try:
        await future
    finally:
        work.wake = lambda: None
        if timer:
            timer.cancel()


async def results(start: Callable[[], Work], return_exceptions: bool) -> AsyncGenerator[Any, None]:
    """The work's results. However this ends, so does the work."""
    work = start()
    try:
        while (ready := work.step()) is not None:
            for result in ready:
                if isinstance(result, Error) and not return_exceptions:
                    raise result
                yield result
            if not ready:
                await _woken(work)
    finally:
        work.stop()
        # A job that is run again at once must find its state unlocked.
        while work.running:
            await _woken(work)


async def finish(work: Work, return_exceptions: bool = True) -> None:
    async for _ in results(lambda: work, return_exceptions):
        pass


class Stream(Generic[T]):
    """An asynchronous iterator whose requests end when its `async for` is left, even if a variable still holds it."""

    def __init__(self, generator: AsyncGenerator[T, None]) -> None:
        self._owned: AsyncGenerator[T, None] | None = generator
        self._generator = ref(generator)

    def _live(self) -> AsyncGenerator[T, None]:
        if (generator := self._generator()) is None:
            raise RuntimeError("these requests ended with the `async for` that read them")
        return generator

    def __aiter__(self) -> AsyncIterator[T]:
        # The loop becomes the only owner, and asyncio closes a generator that has none.
        generator, self._owned = self._live(), None
        return generator

    async def __anext__(self) -> T:
        return await anext(self._live())

    async def aclose(self) -> None:
        """Ends the requests now."""
        if generator := self._generator():
            await generator.aclose()
