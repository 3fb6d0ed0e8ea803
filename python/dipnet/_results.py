"""Plain data that calls give back."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple


class Headers(Mapping[str, str]):
    """A reply's headers. Letter case is ignored, and a repeated header's values are joined by commas."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name.lower(), []).append(value)

    def getall(self, name: str) -> list[str]:
        """Each value of a header that may be repeated, such as Set-Cookie."""
        return list(self._values.get(name.lower(), ()))

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower()])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({dict(self)!r})"


class Progress(NamedTuple):
    """Numbers of requests so far, and the bytes of their bodies."""

    ok: int
    failed: int
    skipped: int
    pending: int
    bytes: int

    def __str__(self) -> str:
        done = self.ok + self.failed + self.skipped
        return f"{done:,} of {done + self.pending:,} requests, {self.failed:,} failed, {self.bytes / 1e6:,.1f} MB"


class Failure(NamedTuple):
    """A request of a job that failed, after its retries. `row` has the fields that it was made from."""

    step: str
    url: str
    error: str
    status: int | None
    message: str
    attempts: int
    row: dict[str, Any]

    @property
    def kind(self) -> str:
        """`error`, under the name that exceptions give it."""
        return self.error


class Summary(NamedTuple):
    """How a job ended.

    Attributes:
        ok, failed, skipped: Numbers of requests in the whole pass, earlier runs of it included.
        saved: The number of files saved in the pass.
        bytes, seconds: What this run received, and how long it took.
        resumed: This run went on with a pass that had been stopped.
        written: The paths of records and joins, relative to `out`. A join with gaps ends in `.part`.
        warnings: Things that look wrong.
        failures: The first 10,000 failures.
    """

    ok: int
    failed: int
    skipped: int
    saved: int
    bytes: int
    seconds: float
    resumed: bool
    written: list[str]
    warnings: list[str]
    failures: list[Failure]
