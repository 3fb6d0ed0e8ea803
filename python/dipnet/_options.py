"""Python's arguments, turned into what the engine takes."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from ._errors import UsageError
from ._native import Job, Request
from ._results import Progress

Path = str | os.PathLike[str]
Pairs = Mapping[str, Any] | Iterable[tuple[str, Any]]
JobSource = Path | Mapping[str, Any]
Watcher = bool | Callable[[Progress], object]


class Settings(TypedDict, total=False):
    """The command's flags. A time is seconds or a text such as "500ms", and a size is bytes or "64MiB"."""

    concurrency: int | None
    per_host: int | None
    rate: float | str | None
    threads: int | None
    retries: int | None
    timeout: float | str | None
    deadline: float | str | None
    max_size: int | str | None
    connections: int | None
    headers: Mapping[str, str] | list[str] | None
    user_agent: str | None
    cookies: Path | None
    proxy: str | list[str] | None
    cacert: Path | None
    insecure: bool | None
    resolve: str | list[str] | None
    charset: str | None
    max_wait: float | str | None
    robots: Literal["links", "always", "never"] | None
    allow_private: bool | None
    cache: bool | None
    overwrite: bool | None
    queue: str | None
    browser: Path | None


class RequestOptions(TypedDict, total=False):
    """The rest of a request, under aiohttp's names or a job's: `params` is `query`, and `data` is `form` or `body`."""

    headers: Pairs | None
    params: Pairs | None
    query: Pairs | None
    data: Pairs | bytes | str | None
    form: Pairs | None
    body: bytes | str | None
    json: Any


def to_json(value: object) -> str:
    def plain(item: object) -> object:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, range | set | frozenset):
            return sorted(item) if isinstance(item, set | frozenset) else list(item)
        if seconds := getattr(item, "total_seconds", None):
            return seconds()
        raise TypeError(f"dipnet cannot take a {type(item).__name__} in settings, jobs or vars")

    return json.dumps(value, default=plain)


def _pairs(given: Any) -> list[tuple[str, str]]:
    """A list repeats its name, `None` is left out, and booleans are `true` and `false`, as in a job."""
    if isinstance(given, str | bytes):
        raise TypeError("headers, params and forms are a mapping, or pairs of a name and a value")
    return [
        (str(name), json.dumps(value) if isinstance(value, bool | dict) else _text(value))
        for name, values in (given.items() if isinstance(given, Mapping) else given or ())
        for value in (values if isinstance(values, list | tuple) else [values])
        if value is not None
    ]


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def request(method: str, url: str, options: RequestOptions) -> Request:
    if unknown := options.keys() - RequestOptions.__annotations__.keys():
        raise TypeError(f"a request has no option {min(unknown)!r}; limits and time-outs are settings of the client")
    bodies = {name: value for name, value in options.items() if value is not None}
    headers = _pairs(bodies.pop("headers", None))
    query = _pairs(bodies.pop("params", None)) + _pairs(bodies.pop("query", None))
    if len(bodies) > 1:
        raise UsageError(f"a request has one body, but was given {' and '.join(bodies)}")
    name, body = bodies.popitem() if bodies else ("body", None)
    if name == "json":
        body = json.dumps(body, separators=(",", ":"), allow_nan=False)
        if all(header.lower() != "content-type" for header, _ in headers):
            headers.append(("Content-Type", "application/json"))
    if isinstance(body, str):
        body = body.encode()
    if isinstance(body, bytes | bytearray | memoryview):
        return Request(method, url, headers, query, None, bytes(body))
    return Request(method, url, headers, query, None if body is None else _pairs(body), None)


def job(source: JobSource, vars: Mapping[str, Any] | None) -> Job:
    if isinstance(source, Mapping):
        return Job.from_json(to_json(source), to_json(vars or {}))
    return Job.from_file(source, to_json(vars or {}))


def download(urls: Iterable[str] | os.PathLike[str], name: str | None, url_column: str | None) -> Job:
    if isinstance(urls, os.PathLike):
        return Job.download([], urls, url_column, name)
    return Job.download([urls] if isinstance(urls, str) else list(urls), None, None, name)
