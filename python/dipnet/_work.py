"""Work in progress. Nothing here waits, so the asyncio client and the blocking one share all of it."""

import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from . import _options
from ._errors import Error, HaltedError, JobWarning, UsageError, of_kind
from ._native import Engine, Inbox, Job, Reply, Run
from ._results import Failure, Progress, Summary

# With this many requests out, replies are collected every `POLL` seconds, which costs less than waking for each.
BUSY = 256
POLL = 0.001

# Seconds between reports of progress, and the longest that a blocking call takes to notice Ctrl-C.
TICK = 0.1

# The tokens of a batch's requests that have ended, and their results.
Arrivals = tuple[list[int], list[Reply | Error]]


class Mailbox:
    """Hands each result from the engine to whoever waits for it."""

    def __init__(self, bell: int | None = None) -> None:
        self.inbox = Inbox(bell)
        self.takers: dict[int, Callable[[int, Any], None]] = {}

    def deliver(self) -> bool:
        """Returns true if the caller must come back after `POLL`, since it will not be woken."""
        busy = self.inbox.outstanding() >= BUSY
        letters = self.inbox.collect(busy)
        for token, result in letters:
            if take := self.takers.pop(token, None):
                take(token, result)
        return busy and bool(letters)

    def cancel(self, tokens: list[int]) -> None:
        self.inbox.cancel(tokens)
        for token in tokens:
            self.takers.pop(token, None)


class Work:
    """Something that gives results over time. Its driver calls `step`, and waits if that gives nothing."""

    def __init__(self, mailbox: Mailbox, progress: _options.Watcher) -> None:
        self.mailbox = mailbox
        self.wake: Callable[[], object] = lambda: None
        self.watcher = progress
        self._ready: list[Any] = []
        self._next_report = 0.0

    @property
    def running(self) -> bool:
        """More is to come from the engine."""
        raise NotImplementedError

    def _advance(self) -> None:
        raise NotImplementedError

    def progress(self) -> Progress:
        raise NotImplementedError

    def stop(self) -> None:
        """Ends the work. It may be `running` a little longer."""
        raise NotImplementedError

    def step(self) -> list[Any] | None:
        """The results since the last step, or `None` at the end."""
        self._advance()
        ready, self._ready = self._ready, []
        over = not (ready or self.running)
        if self.watcher and (over or time.monotonic() >= self._next_report):
            self._next_report = time.monotonic() + TICK
            self._report(over)
        return None if over else ready

    def _report(self, over: bool) -> None:
        if callable(self.watcher):
            self.watcher(self.progress())
        elif over or sys.stderr.isatty() or "ipykernel" in sys.modules:
            print(f"\r{self.progress()}", end="\n" if over else "", file=sys.stderr, flush=True)


class Batch(Work):
    """A GET for each URL, with at most `window` of them out. It gives replies and errors as they arrive."""

    def __init__(
        self, engine: Engine, mailbox: Mailbox, urls: Iterable[str], window: int, progress: _options.Watcher = False
    ) -> None:
        if isinstance(urls, str | bytes):
            raise TypeError("expected an iterable of URLs; for one URL, use get()")
        super().__init__(mailbox, progress)
        self._engine = engine
        self._urls = iter(urls)
        self._window = window
        self._token = mailbox.inbox.new_batch()
        self._out: set[int] = set()

    @property
    def running(self) -> bool:
        return bool(self._out)

    def _advance(self) -> None:
        if urls := list(islice(self._urls, self._window - len(self._out))):
            first = self.mailbox.inbox.send_all(self._engine, self._token, urls)
            self._sent(range(first, first + len(urls)))

    def _sent(self, tokens: range) -> None:
        self._out.update(tokens)
        self.mailbox.takers[self._token] = self._take

    def _take(self, token: int, arrivals: Arrivals) -> None:
        tokens, results = arrivals
        self._out.difference_update(tokens)
        if self._out:
            self.mailbox.takers[token] = self._take
        self._ready += results
        self.wake()

    def stop(self) -> None:
        self.mailbox.cancel([self._token, *self._out])
        self._out.clear()


class Gathering(Batch):
    """A batch that is sent whole, and keeps its results in the order of the URLs."""

    def __init__(self, engine: Engine, mailbox: Mailbox, urls: Iterable[str], progress: _options.Watcher) -> None:
        super().__init__(engine, mailbox, urls, sys.maxsize, progress)
        self.results: list[Any] = []
        self._first = self._failed = self._bytes = 0

    def _sent(self, tokens: range) -> None:
        super()._sent(tokens)
        self._urls = iter(())
        self._first = tokens.start
        self.results = [None] * len(tokens)

    def _take(self, token: int, arrivals: Arrivals) -> None:
        super()._take(token, arrivals)
        for own_token, result in zip(*arrivals, strict=True):
            self.results[own_token - self._first] = result
            if isinstance(result, Error):
                self._failed += 1
            elif self.watcher:
                self._bytes += len(result.content)

    def progress(self) -> Progress:
        return Progress(len(self.results) - len(self._out) - self._failed, self._failed, 0, len(self._out), self._bytes)


class Pass(Work):
    """A run of a job. With `rows`, it gives that step's rows, and then an error for each failed request."""

    def __init__(
        self,
        engine: Engine,
        mailbox: Mailbox,
        job: Job,
        *,
        out: _options.Path | None = None,
        rows: str | None = None,
        fresh: bool = False,
        retry_failed: bool = False,
        progress: _options.Watcher = False,
    ) -> None:
        super().__init__(mailbox, progress)
        # The run must not follow the program into another folder.
        folder = None if out is None else out if "://" in os.fspath(out) else os.path.abspath(out)
        self.run = Run(engine, mailbox.inbox, job, folder, rows, fresh, retry_failed)
        self.summary: Summary
        self._gives_rows = rows is not None
        self._news: list[tuple[str, str] | Error] = []
        self._ended = False
        self._warned: set[str] = set()
        mailbox.takers[self.run.token] = self._take

    @property
    def running(self) -> bool:
        return not self._ended

    def _take(self, token: int, news: tuple[str, str] | Error | None) -> None:
        if isinstance(news, tuple) and news[0] != "end":
            self.mailbox.takers[token] = self._take
        else:
            self._ended = True
        self._news.append(news or HaltedError("the run ended without a result", "halted"))
        self.wake()

    def _advance(self) -> None:
        while self._news:
            news = self._news[0]
            if isinstance(news, Error):
                if self._ready:
                    return
                raise news
            kind, content = news[0], json.loads(news[1])
            del self._news[0]
            if kind == "rows":
                self._ready += content
                self.run.more()
            elif kind == "warning":
                self._warn([content])
            else:
                self._finish(*content)

    def _finish(self, totals: dict[str, Any], lines: list[dict[str, Any]]) -> None:
        if totals.pop("interrupted"):
            raise UsageError("the client was closed before the job ended")
        failures = [Failure(*(line[name] for name in Failure._fields)) for line in lines]
        self.summary = Summary(**totals, failures=failures)
        if self._gives_rows:
            self._warn(self.summary.warnings)
            self._ready += [
                of_kind(failure.message, failure.error, failure.url, failure.status) for failure in failures
            ]

    def _warn(self, texts: list[str]) -> None:
        for text in texts:
            if text not in self._warned:
                self._warned.add(text)
                warnings.warn(text, JobWarning, stacklevel=2)

    def progress(self) -> Progress:
        if hasattr(self, "summary"):
            return Progress(self.summary.ok, self.summary.failed, self.summary.skipped, 0, self.summary.bytes)
        return Progress(*self.run.counts())

    def stop(self) -> None:
        self.run.stop()
