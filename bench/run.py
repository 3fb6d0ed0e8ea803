"""Times dipnet beside Python scripts that do the same jobs, and checks the output of every run."""

import json
import os
import platform
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import chart
import harness
from harness import BENCH, ROOT, WORK, Failed, Measurement, Word, expect, get, job, lines

AT_ONCE = 64
TUNED = "aiohttp, tuned"


@dataclass
class Workload:
    title: str
    contenders: dict[str, list[Word]]
    check: Callable[[], None]


def novel(dipnet: Path, site: str, _count: int) -> Workload:
    def ask(endpoint: str, **data: str) -> Any:
        return json.loads(get(f"{site}/api/pc/{endpoint}?{urlencode({'data': json.dumps(data)})}"))["data"]["novel"]

    items = ask("getCatalog", book_id="1")["items"]
    chapters = {item["title"]: ask("getChapterContent", cid=f"1|{item['cid']}")["content"] for item in items}

    def check() -> None:
        expect("chapters", {path.stem: path.read_text("utf-8") for path in Path("out/novel").iterdir()}, chapters)
        book = " ".join(f"{title} {text}" for title, text in chapters.items())
        expect("book", Path("out/novel.txt").read_text("utf-8").split(), book.split())

    ways = {"serial": "serial", "process pool": "processes", "thread pool": "threads", "asyncio": "asyncio"}
    peers: dict[str, list[Word]] = {
        name: [sys.executable, BENCH / "peers/novel.py", way, site] for name, way in ways.items()
    }
    ours: list[Word] = [dipnet, "run", ROOT / "examples/novel.toml", "-o", "out", f"--var=site={site}"]
    return Workload(f"A novel of {len(items)} chapters, 50 ms a reply", peers | {"dipnet": ours}, check)


def against_aiohttp(name: str, site: str, count: int, ours: list[Word]) -> dict[str, list[Word]]:
    peer: list[Word] = [sys.executable, BENCH / "peers/tuned.py", name, site, count, AT_ONCE]
    return {TUNED: peer, "dipnet": [*ours, "--per-host", AT_ONCE]}


def api(dipnet: Path, site: str, count: int) -> Workload:
    items = (json.loads(get(f"{site}/api/items/{page}")) for page in range(1, count // 1000 + 2))
    rows = [
        {"n": item["id"], "name": item["name"], "price": item["price"], "in_stock": item["in_stock"]}
        for page in items
        for item in page
    ][:count]
    contenders = against_aiohttp("api", site, count, [dipnet, *job("api", site, count=count)])
    return Workload(
        f"{count:,} JSON replies of 1 KB", contenders, lambda: expect("rows", list(lines("out/rows.jsonl")), rows)
    )


def files(dipnet: Path, site: str, count: int) -> Workload:
    digests = {f"{n}.bin": hash(get(f"{site}/bytes/100000/{n}.bin")) for n in range(1, count + 1)}

    def check() -> None:
        expect("files", {path.name: hash(path.read_bytes()) for path in Path("out").glob("[!.]*")}, digests)

    ours: list[Word] = [dipnet, "download", f"{site}/bytes/100000/[1-{count}].bin", "-o", "out"]
    return Workload(f"{count:,} files of 100 KB", against_aiohttp("files", site, count, ours), check)


def scrape(dipnet: Path, site: str, count: int) -> Workload:
    def row(n: int) -> dict[str, Any]:
        page = get(f"{site}/page/{n}").decode()
        title, author, prices = (re.findall(f"{mark}>([^<]*)", page) for mark in ("<h1", '"author"', '"price"'))
        return {"n": n, "title": title[0], "author": author[0], "prices": prices}

    rows = [row(n) for n in range(1, count + 1)]
    contenders = against_aiohttp("scrape", site, count, [dipnet, *job("scrape", site, count=count)])
    return Workload(
        f"{count:,} HTML pages, three selectors each",
        contenders,
        lambda: expect("rows", list(lines("out/rows.jsonl")), rows),
    )


# Each with its size, and the site's delay.
WORKLOADS = {
    "novel": (novel, 100, "50ms"),
    "api": (api, 50_000, "0s"),
    "files": (files, 5000, "0s"),
    "scrape": (scrape, 5000, "0s"),
}


def race(workload: Workload, runs: int) -> list[chart.Result]:
    """Contenders take turns, so that a busy moment does not fall on one alone."""
    taken: dict[str, list[Measurement]] = {name: [] for name in workload.contenders}
    for _ in range(runs):
        for name, command in workload.contenders.items():
            with harness.fresh_folder():
                try:
                    taken[name].append(harness.measure(*command))
                    workload.check()
                except Failed as failure:
                    sys.exit(f"{workload.title}: {name}: {failure}")
    return [
        {
            "name": name,
            "seconds": round(statistics.median(run.seconds for run in each), 4),
            "runs": [round(run.seconds, 4) for run in each],
            "megabytes": round(max(run.megabytes or 0 for run in each), 1),
        }
        for name, each in taken.items()
    ]


def machine() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {platform.system()}"


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs of each contender; the median counts (default: 3)")
    parser.add_argument("--figures", type=Path, default=WORK / "figures.json", help="where the figures go")
    parser.add_argument("--chart", type=Path, default=WORK / "speed.svg", help="where the chart goes")
    options = parser.parse_args()
    if options.runs < 1 or not set(options.names) <= set(WORKLOADS):
        parser.error(f"give at least one run, and workloads among: {', '.join(WORKLOADS)}")
    harness.enter_environment()
    dipnet = options.bin or harness.build()

    figures: chart.Figures = {
        "machine": machine(),
        "python": platform.python_version(),
        "packages": (BENCH / "requirements.txt").read_text().split(),
        "workloads": [],
    }
    print("| workload | contender | seconds | peak MB |\n|---|---|--:|--:|")
    for name in options.names or WORKLOADS:
        prepare, size, delay = WORKLOADS[name]
        with harness.practice_site(dipnet, delay) as site:
            workload = prepare(dipnet, site, max(2, round(size * options.scale)))
            results = race(workload, options.runs)
        figures["workloads"].append({"name": name, "title": workload.title, "results": results})
        for result in results:
            print(f"| {name} | {result['name']} | {result['seconds']:.3f} | {result['megabytes']:.0f} |", flush=True)
    options.figures.write_text(json.dumps(figures, indent=2) + "\n")
    options.chart.write_text(chart.draw(figures), encoding="utf-8")
    print(f"Wrote {options.figures} and {options.chart}", file=sys.stderr)


if __name__ == "__main__":
    main()
