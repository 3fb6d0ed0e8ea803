"""The novel job in the four classic ways: novel.py serial|threads|processes|asyncio SITE"""

import json
import sys
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import requests

WAY, SITE = sys.argv[1:]
BOOK = "4306063500"
AT_ONCE = 32  # The most that dipnet asks of one host by default.
CATALOG = (f"{SITE}/api/pc/getCatalog", {"data": json.dumps({"book_id": BOOK})})
Item = dict[str, str]
Request = tuple[str, dict[str, str]]


def request_for(item: Item) -> Request:
    data = {"book_id": BOOK, "cid": f"{BOOK}|{item['cid']}", "need_bookinfo": 1}
    return f"{SITE}/api/pc/getChapterContent", {"data": json.dumps(data)}


def save(item: Item, text: str) -> str:
    Path(f"out/novel/{item['title']}.txt").write_text(text, encoding="utf-8")
    return f"{item['title']}\n{text}\n"


# Each way imports only what it uses, since start-up is timed too.
@cache
def session(_thread: int) -> "requests.Session":
    import requests

    return requests.Session()


def get(request: Request) -> Any:
    return session(get_ident()).get(request[0], params=request[1]).json()["data"]["novel"]


def chapter(item: Item) -> str:
    return save(item, get(request_for(item))["content"])


def blocking() -> list[str]:
    items = get(CATALOG)["items"]
    if WAY == "serial":
        return [chapter(item) for item in items]
    from concurrent import futures

    if WAY == "processes":
        session.cache_clear()  # A forked process must not share its parent's connection.
    with (futures.ProcessPoolExecutor if WAY == "processes" else futures.ThreadPoolExecutor)(AT_ONCE) as pool:
        return list(pool.map(chapter, items))


def asynchronous() -> list[str]:
    import asyncio

    import aiohttp

    async def main() -> list[str]:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=AT_ONCE)) as client:

            async def fetch(request: Request) -> Any:
                async with client.get(request[0], params=request[1]) as reply:
                    return (await reply.json())["data"]["novel"]

            async def one(item: Item) -> str:
                return save(item, (await fetch(request_for(item)))["content"])

            return await asyncio.gather(*map(one, (await fetch(CATALOG))["items"]))

    return asyncio.run(main())


if __name__ == "__main__":
    Path("out/novel").mkdir(parents=True)
    chapters = asynchronous() if WAY == "asyncio" else blocking()
    Path("out/novel.txt").write_text("".join(chapters), encoding="utf-8")
