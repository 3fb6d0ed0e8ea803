"""The cases of wide.py. Each does a job of a given size in an empty folder, checks it, and gives its measurement."""

import csv
import json
import socket
import sqlite3
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import openpyxl
from pyarrow import parquet  # type: ignore[import-untyped]

import tls_site
from harness import BENCH, Measurement, Word, expect, get, job, lines, measure, running


class Missing(Exception):
    """What a case measures was not built."""


@dataclass
class Bench:
    dipnet: Path
    site: str

    def run(self, *words: Word) -> Measurement:
        return measure(self.dipnet, *words, "--per-host", 64)

    def fetch(self, count: int, *words: Word) -> Measurement:
        taken = self.run("fetch", *words)
        expect("count of replies", sum(line["outcome"] == "ok" for line in lines("stdout")), count)
        return taken


def start_up(bench: Bench, size: int) -> Measurement:
    """From starting the process to its first request's arrival, with state on; the median of nine."""

    def once(attempt: int) -> float:
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(30)
            urls = f"http://127.0.0.1:{server.getsockname()[1]}/[1-{size}].bin"
            began = time.perf_counter()
            with (
                running(bench.dipnet, "download", urls, "-o", attempt, stderr=subprocess.DEVNULL),
                server.accept()[0] as connection,
            ):
                expect("request", connection.recv(4), b"GET ")
                return time.perf_counter() - began

    return Measurement(statistics.median(map(once, range(9))), None)


def ranges(bench: Bench, size: int, *flags: str) -> Measurement:
    return bench.fetch(size, f"{bench.site}/api/item/[1-{size}]", *flags)


def list_of(bench: Bench, size: int, extension: str) -> Measurement:
    path, header = Path(f"list.{extension}"), ["名称", "url"]
    rows = [[f"第{n}项", f"{bench.site}/status/200?n={n}"] for n in range(size)]
    if extension == "xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [header, *rows]:
            sheet.append(row)
        book.save(path)
    elif extension == "jsonl":
        path.write_text("".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows))
    elif extension == "txt":
        path.write_text("".join(f"{url}\n" for _, url in rows))
    else:
        # In the encodings that Excel gives them on a Chinese system.
        separator, encoding = {"csv": (",", "gbk"), "tsv": ("\t", "utf-16")}[extension]
        path.write_text("".join(separator.join(row) + "\r\n" for row in [header, *rows]), encoding)
    return bench.fetch(size, "-i", path)


def count_rows(path: Path) -> int:
    match path.suffix:
        case ".jsonl":
            return path.read_bytes().count(b"}\n")
        case ".json":
            return len(json.loads(path.read_bytes()))
        case ".csv":
            with path.open(encoding="utf-8-sig", newline="") as file:
                return sum(1 for _ in csv.reader(file)) - 1
        case ".xlsx":
            with zipfile.ZipFile(path) as book:
                return book.read("xl/worksheets/sheet1.xml").count(b"</row>") - 1
        case ".sqlite":
            with closing(sqlite3.connect(path)) as database:
                (table,) = database.execute("SELECT name FROM sqlite_master").fetchone()
                return int(database.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0])
    return int(parquet.read_table(path).num_rows)


def records(bench: Bench, size: int, extension: str) -> Measurement:
    taken = bench.run(*job("records", bench.site, pages=size, format=extension))
    expect("count of rows", count_rows(Path(f"out/rows.{extension}")), size * 1000)
    return taken


def select(bench: Bench, size: int, expression: str) -> Measurement:
    taken = bench.fetch(size, f"{bench.site}/page/[1-{size}]", f"--field=value={expression}")
    expect("count of values", sum(bool(line["value"]) for line in lines("stdout")), size)
    return taken


def crawl(bench: Bench, size: int, *flags: str) -> Measurement:
    taken = bench.run("crawl", f"{bench.site}/tree/{size}/", "-o", "out", *flags)
    expect("count of pages", len({line["url"] for line in lines("out/pages.jsonl")}), size)
    for flag, pattern in (("--save", "*.html"), ("--markdown", "*.md")):
        expect(f"count of {pattern}", len(list(Path("out").rglob(pattern))), size if flag in flags else 0)
    return taken


def compressed(bench: Bench, size: int, coding: str) -> Measurement:
    with tls_site.serve() as site:
        taken = bench.fetch(size, f"{site}/{coding}/[1-{size}]", "--cacert=ca.pem", "--field=end=reply.text[-10:]")
    expect("text", {line["end"] for line in lines("stdout")}, {tls_site.TEXT.decode()[-10:]})
    return taken


def http2(bench: Bench, size: int) -> Measurement:
    with tls_site.serve() as site:
        taken = bench.run("download", f"{site}/large/[1-{size}].bin", "--cacert=ca.pem", "-o", "out")
    expect("count of whole files", sum(path.read_bytes() == tls_site.LARGE for path in Path("out").glob("*.bin")), size)
    return taken


def hosts(bench: Bench, size: int) -> Measurement:
    """Twenty URLs on each, sorted by host. Every name is pinned to the practice site."""
    names = [f"host{n}.test:{bench.site.rpartition(':')[2]}" for n in range(size)]
    Path("list.txt").write_text("".join(f"http://{name}/api/item/{n}\n" for name in names for n in range(20)))
    return bench.fetch(size * 20, "-i", "list.txt", *(f"--resolve={name}:127.0.0.1" for name in names))


def book(bench: Bench, size: int, extension: str) -> Measurement:
    taken = bench.run(*job("book", bench.site, chapters=size, format=extension))
    if extension == "epub":
        with zipfile.ZipFile("out/book.epub") as epub:
            chapters = epub.read("book/contents.xhtml").count(b"<li>")
    else:
        chapters = Path("out/book.txt").read_bytes().count("回 ".encode())
    expect("count of chapters", chapters, size)
    return taken


def download(bench: Bench, size: int) -> Measurement:
    taken = bench.run("download", f"{bench.site}/bytes/1000/[1-{size}].bin", "-o", "out")
    expect("count of files", len(list(Path("out").glob("*.bin"))), size)
    return taken


def update(bench: Bench, size: int) -> Measurement:
    download(bench, size)
    taken = download(bench, size)
    measure(bench.dipnet, "status", "-o", "out", "--json")
    expect("count of skipped requests", next(lines("stdout"))["skipped"], size)
    return taken


def api_job(bench: Bench, size: int) -> Measurement:
    taken = bench.run(*job("api", bench.site, count=size))
    expect("count of rows", count_rows(Path("out/rows.jsonl")), size)
    return taken


def status(bench: Bench, size: int) -> Measurement:
    api_job(bench, size)
    taken = measure(bench.dipnet, "status", "-o", "out", "--json")
    expect("count of requests", next(lines("stdout"))["ok"], size)
    return taken


def large_file(bench: Bench, megabytes: int) -> Measurement:
    size = megabytes * 1_000_000
    url = f"{bench.site}/bytes/{size}/large.bin"
    taken = bench.run("download", url, "-o", "out")
    with open("out/large.bin", "rb") as file:
        for start in range(0, size, 50_000_000):
            expect(f"bytes from {start}", file.read(50_000_000), get(url, Range=f"bytes={start}-{start + 49_999_999}"))
    return taken


def through_library(bench: Bench, size: int, language: str, verb: str) -> Measurement:
    example = bench.dipnet.parent / "examples" / "bulk"
    if language == "rust" and not example.exists():
        raise Missing("build `--example bulk` beside the command")
    if language == "python" and not find_spec("dipnet"):
        raise Missing("give --wheel")
    program: list[Word] = [example] if language == "rust" else [sys.executable, BENCH / "through_python.py"]
    taken = measure(*program, verb, bench.site, size)
    expect("count of successes", next(lines("stdout")), size)
    return taken


SELECTIONS = {
    "css": "css('li.card:has(.by) .price').texts",
    "xpath": "xpath('//li[@data-id > 60]//span[@class=\"price\"]').texts",
    "regex": "reply.text | re_all('¥([0-9.]+)')",
    "markdown": "css('body').markdown",
    "article": "reply.article.paragraphs",
}
VERBS = {
    "python": {
        "get": 5000,
        "gather": 5000,
        "as-completed": 5000,
        "css": 500,
        "rows": 5000,
        "download": 1000,
        "sync": 500,
    },
    "rust": {"get": 5000, "gather": 5000, "as-completed": 5000, "css": 500, "rows": 5000, "download": 1000},
}

# Each with its smaller size, and what that counts.
Case = tuple[Callable[[Bench, int], Measurement], int, str]
CASES: dict[str, Case] = {
    "start-up": (start_up, 100_000, "URLs"),
    "fetch": (ranges, 10_000, "URLs"),
    "fetch-ordered": (lambda bench, size: ranges(bench, size, "--ordered"), 10_000, "URLs"),
    "job": (api_job, 10_000, "requests"),
    **{f"list-{e}": (partial(list_of, extension=e), 5000, "lines") for e in ("txt", "csv", "tsv", "jsonl", "xlsx")},
    **{
        f"records-{e}": (partial(records, extension=e), 30, "thousand rows")
        for e in ("jsonl", "json", "csv", "xlsx", "sqlite", "parquet")
    },
    **{f"select-{name}": (partial(select, expression=e), 200, "pages") for name, e in SELECTIONS.items()},
    "crawl": (crawl, 1000, "pages"),
    "crawl-save": (lambda bench, size: crawl(bench, size, "--save"), 500, "pages"),
    "crawl-markdown": (lambda bench, size: crawl(bench, size, "--markdown"), 200, "pages"),
    **{f"compressed-{c}": (partial(compressed, coding=c), 300, "replies of 90 KB") for c in ("gzip", "br", "zstd")},
    "http2": (http2, 10, "files of 4 MiB"),
    "hosts": (hosts, 100, "hosts"),
    **{f"book-{e}": (partial(book, extension=e), 1000, "chapters") for e in ("txt", "epub")},
    "download": (download, 2000, "files"),
    "update": (update, 10_000, "files"),
    "status": (status, 30_000, "requests"),
    "large-file": (large_file, 50, "MB"),
    **{
        f"{language}-{verb}": (partial(through_library, language=language, verb=verb), size, "requests")
        for language, verbs in VERBS.items()
        for verb, size in verbs.items()
    },
}
ON_REQUEST: dict[str, Case] = {"huge-file": (large_file, 500, "MB"), "million": (api_job, 100_000, "requests")}
