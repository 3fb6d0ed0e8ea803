"""What the practice site lacks: TLS, HTTP/2 and compressed replies. Granian serves `app`."""

import gzip
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import brotli  # type: ignore[import-untyped]
import trustme
import zstandard
from cryptography.hazmat.primitives import serialization as pem

from harness import BENCH, Failed, running

TEXT = "".join(f"{n * 7919 % 10007:05} 第{n % 97}行 of text\n" for n in range(4000)).encode()
LARGE = bytes(range(256)) * (1 << 14)


@cache
def encoded(coding: str) -> bytes:
    if coding == "br":
        return bytes(brotli.compress(TEXT, quality=5))
    return gzip.compress(TEXT) if coding == "gzip" else zstandard.compress(TEXT)


async def app(scope: Any, _receive: Any, send: Any) -> None:
    """Answers /large/… with bytes, and /gzip/…, /br/… and /zstd/… with text in that coding."""
    kind = scope["path"].split("/")[1]
    headers = [] if kind == "large" else [(b"content-type", b"text/plain"), (b"content-encoding", kind.encode())]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": LARGE if kind == "large" else encoded(kind)})


@contextmanager
def serve() -> Iterator[str]:
    """Serves HTTP/2 alone, under the authority that it writes to `ca.pem`."""
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path("ca.pem")
    certificate.cert_chain_pems[0].write_to_path("site.pem")
    # Granian reads PKCS#8 only.
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    Path("key.pem").write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--host=127.0.0.1", f"--port={port}", "--interface=asginl", "--http=2", "--no-ws", "--no-log"]
    flags += [f"--ssl-certificate={Path('site.pem').resolve()}", f"--ssl-keyfile={Path('key.pem').resolve()}"]
    with running(sys.executable, "-m", "granian", *flags, "tls_site:app", cwd=BENCH, stdout=subprocess.DEVNULL):
        wait_for(port)
        yield f"https://127.0.0.1:{port}"


def wait_for(port: int) -> None:
    """A finished handshake shows that the worker is up, which an open port does not."""
    context = ssl.create_default_context(cafile="ca.pem")
    for _ in range(200):
        try:
            with socket.create_connection(("127.0.0.1", port), timeout=10) as plain:
                context.wrap_socket(plain, server_hostname="127.0.0.1").close()
            return
        except OSError:
            time.sleep(0.05)
    raise Failed("the HTTP/2 site did not start")
