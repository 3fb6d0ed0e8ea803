"""The blocking client, and both clients in threads and processes."""

import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest
from conftest import Server

import dipnet


def python(code: str, folder: Path) -> subprocess.Popen[str]:
    # A shell starts its background jobs with SIGINT ignored, and Python would keep it so.
    start = "import asyncio, signal, dipnet\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-X", "dev", "-c", start + code]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_every_call_has_a_twin(server: Server, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    urls = [f"{server.url}/{n}" for n in range(1300)]
    job = {"step": {"a": {"for": {"n": range(3000)}, "fields": {"twice": "n * 2"}}}}
    with dipnet.sync.Client(timeout=timedelta(seconds=20)) as client:
        assert client.post(server.url, body="é").json()["body"] == "é"
        assert [reply.url for reply in client.gather(urls[:50], progress=True)] == urls[:50]
        assert "50 of 50 requests, 0 failed" in capsys.readouterr().err
        assert sorted(reply.url for reply in client.as_completed(urls)) == sorted(urls)
        assert client.download(urls[:2], tmp_path).saved == 2
        assert sorted(row["twice"] for row in client.rows(job, "a")) == list(range(0, 6000, 2))
        assert next(client.rows(job, "a")).keys() == {"n", "twice"}


def test_threads_wait_together_without_the_gil(server: Server) -> None:
    with dipnet.sync.Client() as client, ThreadPoolExecutor(8) as pool:
        replies = pool.map(client.get, [f"{server.url}/wait/60?{n}" for n in range(8)])
        server.until(lambda log: len(log) == 8)
        server.closing.set()
        assert [reply.url[-1] for reply in replies] == list("01234567")


def test_inside_a_running_loop_and_across_loops(server: Server) -> None:
    async def cell() -> int:
        return dipnet.sync.Client().get(server.url).status

    client = dipnet.Client()
    assert [asyncio.run(cell()), *(asyncio.run(client.get(server.url)).status for _ in range(2))] == [200] * 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"perhost": 1}, "per_host"), ({"timeout": "5"}, "`timeout`.*unit"), ({"per_host": 0}, "from 1")],
)
def test_bad_settings_are_named(settings: dict[str, Any], cause: str) -> None:
    with pytest.raises(dipnet.UsageError, match=cause):
        dipnet.sync.Client(**settings)


def test_process_pools_work_or_say_why_not(server: Server, tmp_path: Path) -> None:
    code = f"""
import multiprocessing
shared = dipnet.sync.Client()
shared.get("{server.url}")
def work(own):
    global shared
    try:
        return (dipnet.sync.Client() if own else shared).get("{server.url}").status
    except dipnet.UsageError as error:
        shared.close()
        return "fork" in str(error)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, [True, False] * 2), shared.get("{server.url}").status)
"""
    assert python(code, tmp_path).communicate(timeout=20)[0] == "[200, True, 200, True] 200\n"


@pytest.mark.parametrize(
    "call",
    [
        "asyncio.run(dipnet.Client().get(URL))",
        "asyncio.run(dipnet.Client().download([URL]))",
        "dipnet.sync.Client().get(URL)",
        "dipnet.sync.Client().download([URL])",
    ],
)
def test_ctrl_c_interrupts(call: str, server: Server, tmp_path: Path) -> None:
    process = python(call.replace("URL", repr(server.url + "/wait/60")), tmp_path)
    server.until(len)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")


def test_the_interpreter_exits_with_work_in_flight(server: Server, tmp_path: Path) -> None:
    code = f"""
import threading
urls = ["{server.url}/"] + ["{server.url}/wait/60"] * 5
client = dipnet.sync.Client()
threading.Thread(target=client.download, args=[urls], daemon=True).start()
kept = client.as_completed(urls)
next(kept)
async def main():
    global also_kept
    also_kept = dipnet.Client().as_completed(urls)
    await anext(also_kept)
asyncio.run(main())
"""
    process = python(code, tmp_path)
    assert (process.communicate(timeout=20), process.returncode) == (("", ""), 0)
