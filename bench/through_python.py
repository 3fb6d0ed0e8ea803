"""Work done through the Python package, which prints how much succeeded: through_python.py VERB SITE COUNT"""

import asyncio
import sys
from pathlib import Path

import dipnet
import dipnet.sync

VERB, SITE, COUNT = sys.argv[1], sys.argv[2], int(sys.argv[3])
AT_ONCE = 64
ITEMS = (f"{SITE}/api/item/{n}" for n in range(1, COUNT + 1))
JOBS = Path(__file__).parent / "jobs"


async def main() -> int:
    async with dipnet.Client(per_host=AT_ONCE) as client:

        async def get_some() -> int:
            return sum(["id" in (await client.get(url)).json() for url in ITEMS])

        match VERB:
            case "get":
                return sum(await asyncio.gather(*(get_some() for _ in range(AT_ONCE))))
            case "gather":
                return sum("id" in reply.json() for reply in await client.gather(ITEMS))
            case "as-completed":
                return sum(["id" in reply.json() async for reply in client.as_completed(ITEMS)])
            case "css":
                pages = client.as_completed(f"{SITE}/page/{n}" for n in range(COUNT))
                return sum([bool(page.css("h1").text) async for page in pages])
            case "rows":
                rows = client.rows(JOBS / "api.toml", step="item", vars={"site": SITE, "count": COUNT})
                return sum(["name" in row async for row in rows])
            case "download":
                return int((await client.download([f"{SITE}/bytes/1000/{n}.bin" for n in range(COUNT)], out="out")).ok)
    raise SystemExit(f"no such verb: {VERB}")


if VERB == "sync":
    with dipnet.sync.Client() as blocking:
        print(sum("id" in blocking.get(url).json() for url in ITEMS))
else:
    print(asyncio.run(main()))
