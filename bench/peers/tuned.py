"""aiohttp at its best, with uvloop, orjson and selectolax: tuned.py api|files|scrape SITE COUNT AT_ONCE"""

import asyncio
import sys
from collections.abc import Callable
from pathlib import Path

import aiohttp
import orjson
import uvloop
from selectolax.lexbor import LexborHTMLParser

WORKLOAD, SITE = sys.argv[1:3]
COUNT, AT_ONCE = map(int, sys.argv[3:])
rows: dict[int, bytes] = {}


def api(n: int, body: bytes) -> None:
    item = orjson.loads(body)
    rows[n] = orjson.dumps({"n": n, "name": item["name"], "price": item["price"], "in_stock": item["in_stock"]})


def files(n: int, body: bytes) -> None:
    with open(f"out/{n}.bin", "wb", buffering=0) as file:
        file.write(body)


def scrape(n: int, body: bytes) -> None:
    page = LexborHTMLParser(body)
    title, author = (page.css_first(selector) for selector in ("h1", ".author"))
    assert title and author
    prices = [price.text() for price in page.css("li.card .price")]
    rows[n] = orjson.dumps({"n": n, "title": title.text(), "author": author.text(), "prices": prices})


async def main(path: str, take: Callable[[int, bytes], None]) -> None:
    numbers = iter(range(1, COUNT + 1))
    connector = aiohttp.TCPConnector(limit=AT_ONCE)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as client:

        async def work() -> None:
            for n in numbers:
                async with client.get(SITE + path % n) as reply:
                    reply.raise_for_status()
                    take(n, await reply.read())

        await asyncio.gather(*(work() for _ in range(AT_ONCE)))


Path("out").mkdir()
WORKLOADS = {"api": ("/api/item/%d", api), "files": ("/bytes/100000/%d.bin", files), "scrape": ("/page/%d", scrape)}
uvloop.run(main(*WORKLOADS[WORKLOAD]))
if rows:
    Path("out/rows.jsonl").write_bytes(b"".join(rows[n] + b"\n" for n in range(1, COUNT + 1)))
