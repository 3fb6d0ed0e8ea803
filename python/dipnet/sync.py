"""The blocking twin of `dipnet.Client`."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _options
from ._base import BaseClient
from ._errors import Error
from ._native import Inbox, Reply, Request
from ._options import JobSource, Path, RequestOptions, Watcher
from ._results import Summary
from ._work import POLL, TICK, Batch, Gathering, Mailbox, Work

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Client"]


def _wait(mailbox: Mailbox) -> None:
    mailbox.inbox.wait(TICK)
    if mailbox.deliver():
        time.sleep(POLL)


def _results(start: Callable[[], Work], return_exceptions: bool) -> Generator[Any, None, None]:
    """The work's results. However this ends, so does the work."""
    work = start()
    try:
        while (ready := work.step()) is not None:
            for result in ready:
                if isinstance(result, Error) and not return_exceptions:
                    raise result
                yield result
            if work.running:
                _wait(work.mailbox)
    finally:
        work.stop()
        # A job that is run again at once must find its state unlocked. Ctrl-C may have made its last word go astray.
        patience = time.monotonic() + 5
        while work.running and time.monotonic() < patience:
            _wait(work.mailbox)


def _finish(work: Work, return_exceptions: bool = True) -> None:
    for _ in _results(lambda: work, return_exceptions):
        pass


class Client(BaseClient):
    """Makes requests on the engine's own threads, and waits for them without the GIL.

    It needs no event loop and disturbs none. One client may serve any number of threads.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def close(self) -> None:
        """Ends the client's requests, jobs, connections and threads."""
        self._close()

    def _send(self, url: str, request: Request | None) -> Reply:
        inbox = Inbox(None)
        token = inbox.send(self._engine, url, request)
        try:
            while not (letters := inbox.collect(False)):
                inbox.wait(TICK)
        except BaseException:
            inbox.cancel([token])
            raise
        result: Reply | Error = letters[0][1]
        if isinstance(result, Error):
            raise result
        return result

    def get(self, url: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends a GET. See `request`."""
        return self._send(url, _options.request("GET", url, options) if options else None)

    def post(self, url: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends a POST, which is sent again only if the server cannot have acted on it. See `request`."""
        return self.request("POST", url, **options)

    def request(self, method: str, url: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends a request, with `headers`, `params` for its query, and one of `json`, `data` (a form) or `body`.

        Raises `dipnet.Error` if it fails after its retries, or its status is 400 or more.
        """
        return self._send(url, _options.request(method, url, options))

    @overload
    def gather(
        self, urls: Iterable[str], *, return_exceptions: Literal[False] = False, progress: Watcher = False
    ) -> list[Reply]: ...
    @overload
    def gather(
        self, urls: Iterable[str], *, return_exceptions: bool, progress: Watcher = False
    ) -> list[Reply | Error]: ...
    def gather(self, urls: Iterable[str], *, return_exceptions: bool = False, progress: Watcher = False) -> list[Any]:
        """Gets every URL, and returns the replies in the same order.

        The first failure ends the rest and is raised, unless `return_exceptions` puts it in its reply's place.
        """
        work = Gathering(self._engine, Mailbox(), urls, progress)
        _finish(work, return_exceptions)
        return work.results

    @overload
    def as_completed(
        self, urls: Iterable[str], *, return_exceptions: Literal[False] = False
    ) -> Generator[Reply, None, None]: ...
    @overload
    def as_completed(self, urls: Iterable[str], *, return_exceptions: bool) -> Generator[Reply | Error, None, None]: ...
    def as_completed(self, urls: Iterable[str], *, return_exceptions: bool = False) -> Generator[Any, None, None]:
        """Gives replies as they arrive, reading `urls` lazily. Leaving the loop ends the requests.

        A failure is raised, unless `return_exceptions` gives it in its reply's place.
        """
        return _results(lambda: Batch(self._engine, Mailbox(), urls, self._window), return_exceptions)

    def download(
        self,
        urls: Iterable[str] | PathLike[str],
        out: Path = ".",
        *,
        name: str | None = None,
        url_column: str | None = None,
        fresh: bool = False,
        retry_failed: bool = False,
        progress: Watcher = False,
    ) -> Summary:
        """Saves each URL as a file in `out`, as `dipnet download` does. A `Path` in place of URLs is a list file.

        `name` is a template for the files' names. The other keywords are as for `run`.
        """
        job = _options.download(urls, name, url_column)
        work = self._start(Mailbox(), job, out=out, fresh=fresh, retry_failed=retry_failed, progress=progress)
        _finish(work)
        return work.summary

    def run(
        self,
        job: JobSource,
        out: Path = ".",
        *,
        vars: Mapping[str, Any] | None = None,
        fresh: bool = False,
        retry_failed: bool = False,
        progress: Watcher = False,
    ) -> Summary:
        """Runs a job file, or a dict of the same shape, into `out`. Failed requests are in the summary.

        A job that was stopped is resumed, and one that ended is updated, unless `fresh` or `retry_failed` is set.
        `progress` is `True` for a line on standard error, or a function that takes a `dipnet.Progress`.
        """
        loaded = _options.job(job, vars)
        work = self._start(Mailbox(), loaded, out=out, fresh=fresh, retry_failed=retry_failed, progress=progress)
        _finish(work)
        return work.summary

    @overload
    def rows(
        self,
        job: JobSource,
        step: str,
        *,
        vars: Mapping[str, Any] | None = None,
        return_exceptions: Literal[False] = False,
    ) -> Generator[dict[str, Any], None, None]: ...
    @overload
    def rows(
        self, job: JobSource, step: str, *, vars: Mapping[str, Any] | None = None, return_exceptions: bool
    ) -> Generator[dict[str, Any] | Error, None, None]: ...
    def rows(
        self, job: JobSource, step: str, *, vars: Mapping[str, Any] | None = None, return_exceptions: bool = False
    ) -> Generator[Any, None, None]:
        """Gives a step's rows as they are made. It keeps no state and writes no file. Leaving the loop ends the job.

        After the last row, the first failed request is raised, unless `return_exceptions` gives them all as errors.
        """
        loaded = _options.job(job, vars)
        return _results(lambda: self._start(Mailbox(), loaded, rows=step), return_exceptions)
