"""The asyncio client, on each kind of loop."""

import asyncio
import itertools
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import uvloop
from conftest import Server

import dipnet

Scenario = Callable[[dipnet.Client, Server], Awaitable[None]]


class LoopWithoutReaders(asyncio.SelectorEventLoop):
    """Like the default loop on Windows."""

    def add_reader(self, *arguments: Any) -> None:
        raise NotImplementedError


def scenario(**settings: Any) -> Callable[[Scenario], Callable[..., None]]:
    def decorate(body: Scenario) -> Callable[..., None]:
        @pytest.mark.parametrize("loop", [asyncio.SelectorEventLoop, uvloop.Loop, LoopWithoutReaders])
        def test(loop: Any, server: Server, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
            async def main() -> None:
                async with dipnet.Client(**settings) as client:
                    await asyncio.wait_for(body(client, server), 20)

            monkeypatch.chdir(tmp_path)
            uvloop.run(main(), loop_factory=loop) if loop is uvloop.Loop else run(main(), loop())

        return test

    return decorate


def run(main: Awaitable[None], loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_until_complete(main)
    finally:
        for task in asyncio.all_tasks(loop):
            task.cancel()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


async def collect(results: AsyncIterator[Any]) -> list[Any]:
    return [result async for result in results]


@scenario(headers={"X-All": "1"})
async def test_requests_carry_what_they_are_given(client: dipnet.Client, server: Server) -> None:
    seen = (await client.get(server.url + "/?a=1", params={"q": "a&b", "n": [1, 2], "t": True, "no": None})).json()
    assert (seen["path"], seen["headers"]["x-all"]) == ("/?a=1&q=a%26b&n=1&n=2&t=true", "1")
    seen = (await client.post(server.url, json={"id": 2**70}, headers={"X-One": "2"})).json()
    assert (seen["body"], seen["headers"]["content-type"]) == (f'{{"id":{2**70}}}', "application/json")
    assert (seen["headers"]["x-one"], seen["headers"]["cookie"]) == ("2", "a=1; b=2")
    assert (await client.post(server.url, data={"k": "西"})).json()["body"] == "k=%E8%A5%BF"
    seen = (await client.request("put", server.url, data=b"raw")).json()
    assert (seen["method"], seen["body"]) == ("PUT", "raw")


@scenario()
async def test_replies_are_read_as_the_command_reads_them(client: dipnet.Client, server: Server) -> None:
    page, jsonp = await client.gather([server.url + "/gbk", server.url + "/jsonp"])
    assert (page.css("title").text, page.asked, page.filename) == ("西游记", server.url + "/gbk", "gbk.html")
    assert [item.css("a").link for item in page.css("li")] == [server.url + "/1", server.url + "/2"]
    assert (page.xpath("//li")[-1].without("i").text, page.css("a").attr("href")) == ("two", "/1")
    assert not page.css("table") and page.css("table").text is None
    assert page.headers["CONTENT-length"] == str(len(page.content)) and len(page.headers.getall("Set-Cookie")) == 2
    assert jsonp.json() == {"id": 10**40}
    with pytest.raises(dipnet.ContentError, match="it begins: <title>"):
        page.json()
    with pytest.raises(dipnet.UsageError):
        page.css("a[")


@scenario(retries=0, deadline=0.5)
async def test_failures_are_typed_and_spoil_nothing(client: dipnet.Client, server: Server) -> None:
    urls = [server.url + "/wait/9", server.url + "/status/404", "no url", server.url]
    *errors, good = await client.gather(urls, return_exceptions=True)
    copies = pickle.loads(pickle.dumps(errors))
    assert [(type(error), error.kind, error.url, error.status) for error in copies] == [
        (dipnet.Timeout, "timeout", urls[0], None),
        (dipnet.StatusError, "status", urls[1], 404),
        (dipnet.UsageError, "url", "no url", None),
    ]
    assert good.status == 200 and str(copies[1]) == str(errors[1])
    for call in client.gather(urls[:2]), collect(client.as_completed(urls[:2])), client.get(urls[1]):
        with pytest.raises(dipnet.StatusError):
            await call


@scenario()
async def test_order_of_input_and_of_arrival(client: dipnet.Client, server: Server) -> None:
    urls = [f"{server.url}/wait/{seconds}" for seconds in (0.4, 0)]
    gathered, arrived = await asyncio.gather(client.gather(iter(urls)), collect(client.as_completed(urls)))
    assert ([reply.url for reply in gathered], [reply.url for reply in arrived]) == (urls, urls[::-1])
    assert (await client.gather([]), await collect(client.as_completed([]))) == ([], [])


@scenario()
async def test_calls_nest_and_lose_nothing(client: dipnet.Client, server: Server) -> None:
    urls = [f"{server.url}/{n}" for n in range(1300)]
    limit = asyncio.Semaphore(2)

    async def again(url: str) -> str:
        async with limit:
            return (await client.get(url)).url

    seen, tasks = [], []
    async for reply in client.as_completed(urls):
        seen.append(reply.json()["path"])
        if len(seen) % 100 == 0:
            tasks.append(asyncio.create_task(again(reply.url)))
    assert sorted(server.url + path for path in seen) == sorted(urls)
    assert await asyncio.gather(*tasks) == [server.url + path for path in seen[99::100]]


@scenario(per_host=2)
async def test_cancelling_frees_the_slots(client: dipnet.Client, server: Server) -> None:
    slow = server.url + "/wait/60"
    job = {"step": {"a": {"for": {"n": range(4)}, "url": slow + "?{{ n }}"}}}
    for call in [
        lambda: asyncio.gather(*(client.get(slow) for _ in range(4))),
        lambda: client.gather([slow] * 4),
        lambda: collect(client.as_completed([slow] * 4)),
        lambda: collect(client.rows(job, "a")),
        lambda: client.run(job),
    ]:
        server.log.clear()
        task = asyncio.ensure_future(call())
        await asyncio.to_thread(server.until, lambda log: len(log) == 2)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await client.get(server.url)).status == 200


@scenario(per_host=2)
async def test_leaving_a_loop_ends_its_requests(client: dipnet.Client, server: Server) -> None:
    numbers = itertools.count()
    replies = client.as_completed(f"{server.url}/wait/{60 * n}" for n in numbers)
    async for _ in replies:
        break
    assert (await client.get(server.url)).status == 200 and next(numbers) < 3000

    def broken() -> Iterator[str]:
        yield server.url
        raise KeyError

    with pytest.raises(KeyError):
        await anext(client.as_completed(broken()))


@scenario()
async def test_closing_fails_what_is_waiting(client: dipnet.Client, server: Server) -> None:
    waiting = [asyncio.create_task(call(server.url + "/wait/60")) for call in (client.get, client.download)]
    await asyncio.to_thread(server.until, lambda log: len(log) == 2)
    await client.close()
    for error in await asyncio.gather(*waiting, client.get(server.url), return_exceptions=True):
        assert isinstance(error, dipnet.UsageError) and "closed" in str(error)


@scenario(retries=0)
async def test_downloads_and_jobs(client: dipnet.Client, server: Server) -> None:
    Path("list.csv").write_text(f"id,url\nx,{server.url}/gbk\ny,{server.url}/status/404\n")
    reports: list[dipnet.Progress] = []
    summary = await client.download(Path("list.csv"), Path("out"), name="{{ id }}.html", progress=reports.append)
    assert (summary.ok, summary.failed, reports[-1][:4]) == (1, 1, (1, 1, 0, 0)) and Path("out/x.html").exists()
    assert (summary.failures[0].status, summary.failures[0].row["id"]) == (404, "y")
    assert (await client.download(Path("list.csv"), "out", name="{{ id }}.html")).skipped == 1

    step = {"for": {"path": "paths"}, "url": server.url + "/{{ path }}", "fields": {"id": "json.id"}}
    job = {"vars": {"paths": ["none"]}, "step": {"a": step}}
    rows = client.rows(job, "a", vars={"paths": ["status/500", "jsonp"]})
    assert await anext(rows) == {"path": "jsonp", "id": 10**40}
    with pytest.raises(dipnet.StatusError):
        await anext(rows)
    with pytest.warns(dipnet.JobWarning, match="id"):
        await collect(client.rows(job, "a"))
    with pytest.raises(dipnet.UsageError, match="nope"):
        await collect(client.rows(job, "nope"))
