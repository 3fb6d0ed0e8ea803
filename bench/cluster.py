"""Measures how a job scales over workers on one Redis, and what each request costs Redis. Needs redis-server."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import WORK, Word, arguments, build, expect, fresh_folder, job, lines, practice_site, running


class Run(NamedTuple):
    seconds: float
    redis_cpu_seconds: float
    redis_peak_bytes: float
    redis_kept_bytes: float


def info(port: int) -> dict[str, str]:
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as reply:
        link.sendall(b"INFO\r\n")
        text = reply.read(int(reply.readline()[1:])).decode()
    return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)


@contextmanager
def redis() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    options: list[Word] = ["--bind", "127.0.0.1", "--port", port, "--appendonly", "yes", "--save", ""]
    with running("redis-server", *options, stdout=subprocess.DEVNULL) as server:
        while True:
            expect("exit status of redis-server", server.poll(), None)
            try:
                info(port)
                break
            except ConnectionError:
                time.sleep(0.02)
        yield port


def share(dipnet: Path, workers: int, words: list[Word], made: Callable[[], int], wanted: int) -> Run:
    """Runs one pass on a new Redis. It counts only if `made` finds all the rows or files."""
    with fresh_folder(), redis() as port, ExitStack() as stack:
        before, began = info(port), time.monotonic()
        command = [dipnet, *words, "--queue", f"redis://127.0.0.1:{port}", "-q"]
        processes = [stack.enter_context(running(*command)) for _ in range(workers)]
        expect("exit statuses", [process.wait() for process in processes], [0] * workers)
        seconds = time.monotonic() - began
        expect("number of results", made(), wanted)
        # Redis frees large keys in the background.
        time.sleep(0.5)
        after = info(port)

    def grown(fact: str, since: str | None = None) -> float:
        return float(after[fact]) - float(before[since or fact])

    cpu = grown("used_cpu_user") + grown("used_cpu_sys")
    return Run(seconds, cpu, grown("used_memory_peak", "used_memory"), grown("used_memory"))


def rows(name: str) -> Callable[[], int]:
    return lambda: sum(1 for _ in lines(f"out/{name}"))


def scaling(dipnet: Path, scale: float) -> None:
    count = int(4000 * scale)
    print(f"{count:,} requests, 50 ms a reply, 8 at once for each worker\n")
    print("| workers | seconds | requests a second | speed-up |\n|--:|--:|--:|--:|")
    with practice_site(dipnet, "50ms") as site:
        words, alone = [*job("api", site, count=count), "--per-host", 8], 0.0
        for workers in range(1, 9):
            seconds = share(dipnet, workers, words, rows("rows.jsonl"), count).seconds
            alone = alone or seconds
            print(f"| {workers} | {seconds:.2f} | {count / seconds:,.0f} | {alone / seconds:.2f} |", flush=True)


def cost(dipnet: Path, scale: float) -> None:
    print("Redis's cost for each request, with 2 workers and no delay\n")
    print("| job | requests | a second | CPU, µs | peak memory, bytes | kept after the pass, bytes |")
    print("|---|--:|--:|--:|--:|--:|")
    records, files, pages = (int(size * scale) for size in (200_000, 50_000, 50_000))
    with practice_site(dipnet) as site:
        download: list[Word] = ["download", f"{site}/bytes/1000/[1-{files}].bin", "-o", "out"]
        cases: list[tuple[str, int, list[Word], Callable[[], int]]] = [
            ("records of 3 fields", records, job("api", site, count=records), rows("rows.jsonl")),
            ("download", files, download, lambda: sum(1 for _ in Path("out").glob("*.bin"))),
            ("crawl", pages, ["crawl", f"{site}/tree/{pages}/", "-o", "out"], rows("pages.jsonl")),
        ]
        for name, count, words, made in cases:
            seconds, cpu, peak, kept = share(dipnet, 2, words, made, count)
            figures = (count, count / seconds, cpu * 1e6 / count, peak / count, kept / count)
            print(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |", flush=True)


def main() -> None:
    parser, parts = arguments(__doc__), {"scaling": scaling, "cost": cost}
    options = parser.parse_args()
    if not set(options.names) <= set(parts):
        parser.error(f"the names are {' and '.join(parts)}")
    dipnet = options.bin or build()
    WORK.mkdir(parents=True, exist_ok=True)
    for name in options.names or parts:
        parts[name](dipnet, options.scale)
        print()


if __name__ == "__main__":
    main()
