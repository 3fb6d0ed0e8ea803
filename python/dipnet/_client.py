"""The asyncio client."""

from __future__ import annotations

from asyncio import get_running_loop
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _options
from ._base import BaseClient
from ._errors import Error
from ._loop import Stream, finish, mailbox, results
from ._native import Reply, Request
from ._options import JobSource, Path, RequestOptions, Watcher
from ._results import Summary
from ._work import Batch, Gathering

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client(BaseClient):
    """Makes requests on the engine's own threads, with its pacing, retries, cookies and decoding.

    Cancelling a call ends its requests. One client may serve any number of tasks, loops and threads.
    """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._close()

    async def close(self) -> None:
        """Ends the client's requests, jobs, connections and threads."""
        self._close()

    async def _send(self, url: str, request: Request | None) -> Reply:
        loop = get_running_loop()
        box, future = mailbox(loop), loop.create_future()
        token = box.inbox.send(self._engine, url, request)
        box.takers[token] = lambda _, result: None if future.done() else future.set_result(result)
        try:
            result: Reply | Error = await future
        except BaseException:
            box.cancel([token])
            raise
        if isinstance(result, Error):
            raise result
        return result

    async def get(self, url: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends a GET. See `request`."""
        return await self._send(url, _options.request("GET", url, options) if options else None)

    async def post(self, url: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends a POST, which is sent again only if the server cannot have acted on it. See `request`."""
        return await self.request("POST", url, **options)

    async def request(self, method: str, url: str, **options: Unpack[RequestOptions]) -> Reply:
        """Sends a request, with `headers`, `params` for its query, and one of `json`, `data` (a form) or `body`.

        Raises `dipnet.Error` if it fails after its retries, or its status is 400 or more.
        """
        return await self._send(url, _options.request(method, url, options))

    @overload
    async def gather(
        self, urls: Iterable[str], *, return_exceptions: Literal[False] = False, progress: Watcher = False
    ) -> list[Reply]: ...
    @overload
    async def gather(
        self, urls: Iterable[str], *, return_exceptions: bool, progress: Watcher = False
    ) -> list[Reply | Error]: ...
    async def gather(
        self, urls: Iterable[str], *, return_exceptions: bool = False, progress: Watcher = False
    ) -> list[Any]:
        """Gets every URL, and returns the replies in the same order.

        The first failure ends the rest and is raised, unless `return_exceptions` puts it in its reply's place.
        """
        work = Gathering(self._engine, mailbox(), urls, progress)
        await finish(work, return_exceptions)
        return work.results

    @overload
    def as_completed(self, urls: Iterable[str], *, return_exceptions: Literal[False] = False) -> Stream[Reply]: ...
    @overload
    def as_completed(self, urls: Iterable[str], *, return_exceptions: bool) -> Stream[Reply | Error]: ...
    def as_completed(self, urls: Iterable[str], *, return_exceptions: bool = False) -> Stream[Any]:
        """Gives replies as they arrive, reading `urls` lazily. Leaving the loop ends the requests.

        A failure is raised, unless `return_exceptions` gives it in its reply's place.
        """
        return Stream(results(lambda: Batch(self._engine, mailbox(), urls, self._window), return_exceptions))

    async def download(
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
        work = self._start(mailbox(), job, out=out, fresh=fresh, retry_failed=retry_failed, progress=progress)
        await finish(work)
        return work.summary

    async def run(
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
        work = self._start(mailbox(), loaded, out=out, fresh=fresh, retry_failed=retry_failed, progress=progress)
        await finish(work)
        return work.summary

    @overload
    def rows(
        self,
        job: JobSource,
        step: str,
        *,
        vars: Mapping[str, Any] | None = None,
        return_exceptions: Literal[False] = False,
    ) -> Stream[dict[str, Any]]: ...
    @overload
    def rows(
        self, job: JobSource, step: str, *, vars: Mapping[str, Any] | None = None, return_exceptions: bool
    ) -> Stream[dict[str, Any] | Error]: ...
    def rows(
        self, job: JobSource, step: str, *, vars: Mapping[str, Any] | None = None, return_exceptions: bool = False
    ) -> Stream[Any]:
        """Gives a step's rows as they are made. It keeps no state and writes no file. Leaving the loop ends the job.

        After the last row, the first failed request is raised, unless `return_exceptions` gives them all as errors.
        """
        loaded = _options.job(job, vars)
        return Stream(results(lambda: self._start(mailbox(), loaded, rows=step), return_exceptions))
