"""A loopback server that shows what it was sent, and the practice site."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest

PAGE = "<title>西游记</title><ul><li><a href='/1'>one</a><li><a href='/2'>two <i>ad</i></a></ul>"


class Handler(BaseHTTPRequestHandler):
    """`/wait/SECONDS`, `/status/CODE`, `/gbk` and `/jsonp`. Every other path gives the request back as JSON."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def answer(self) -> None:
        self.server.log.append(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        _, route, argument, *_ = (self.path.partition("?")[0] + "/").split("/")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.dumps({"method": self.command, "path": self.path, "headers": headers, "body": sent}).encode()
        if route == "wait":
            self.server.closing.wait(float(argument))
        body = {"gbk": PAGE.encode("gbk"), "jsonp": b'cb({"id": %d});' % 10**40}.get(route, body)
        self.send_response(int(argument) if route == "status" else 200)
        for name, value in [("Content-Length", str(len(body))), ("Set-Cookie", "a=1; Path=/"), ("Set-Cookie", "b=2")]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *arguments: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log: list[str] = []
        self.closing = threading.Event()

    def until(self, condition: Callable[[list[str]], object]) -> None:
        deadline = time.monotonic() + 20
        while not condition(self.log):
            assert time.monotonic() < deadline, self.log
            time.sleep(0.005)


@pytest.fixture
def server() -> Iterator[Server]:
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(scope="session")
def site() -> Iterator[str]:
    command = [sys.executable, "-m", "dipnet", "demo", "--serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield next(word for word in process.stdout.readline().split() if word.startswith("http://"))
        process.kill()
