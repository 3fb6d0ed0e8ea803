"""What both benchmarks share: set-up, the practice site, and measuring a command."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
import venv
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
WORK = ROOT / "target" / "bench"
Word = str | int | Path


class Measurement(NamedTuple):
    seconds: float
    megabytes: float | None


class Failed(Exception):
    """A contender failed, or its output is wrong."""


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="what to run (default: all)")
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), help="a built dipnet (default: build it)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply every size by this")
    return parser


def enter_environment() -> None:
    """Starts this script again in a virtual environment that has the peers, and no proxy for loopback."""
    home = WORK / "venv"
    if Path(sys.prefix).resolve() == home.resolve():
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
        os.environ["NO_PROXY"] = os.environ["no_proxy"] = f"{direct},127.0.0.1,.test"
        return
    python, installed, wanted = home / "bin" / "python", home / "installed.txt", BENCH / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing the peers in {home}", file=sys.stderr)
        venv.create(home, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    os.execv(python, [str(python), *sys.argv])


def build(*targets: str) -> Path:
    """Builds the command, and any other targets, for release."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", "--bin", "dipnet", *targets]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    programs = (json.loads(message).get("executable") for message in messages.splitlines())
    return next(Path(program) for program in programs if program and Path(program).stem == "dipnet")


@contextmanager
def running(*command: Word, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def practice_site(dipnet: Path, delay: str = "0s") -> Iterator[str]:
    with running(dipnet, "demo", "--serve", "--port", 0, "--delay", delay, "-q", stdout=subprocess.PIPE) as site:
        url = site.stdout.readline().strip() if site.stdout else ""
        if not url.startswith("http://127.0.0.1:"):
            raise Failed("the practice site did not start")
        yield url


@contextmanager
def fresh_folder() -> Iterator[None]:
    """Works in an empty folder on the project's disk, since the system's temporary one may be in memory."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder, chdir(folder):
        yield


def measure(*command: Word) -> Measurement:
    """Times a whole process, start-up included. What it prints goes to the file `stdout`."""
    meter = [sys.executable, "-I", "-S", str(BENCH / "meter.py"), "figures", *map(str, command)]
    with open("stdout", "wb") as stdout:
        done = subprocess.run(meter, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise Failed(f"exit status {done.returncode}: {done.stderr[-1000:]}")
    seconds, peak = map(float, Path("figures").read_text().split())
    return Measurement(seconds, peak / 1e6)


def job(name: str, site: str, **variables: Word) -> list[Word]:
    """The arguments that run one of the jobs in `jobs/` into the folder `out`."""
    flags = [f"--var={key}={value}" for key, value in {"site": site, **variables}.items()]
    return ["run", BENCH / "jobs" / f"{name}.toml", "-o", "out", *flags]


def get(url: str, **headers: str) -> bytes:
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
        return bytes(reply.read())


def lines(path: str) -> Iterator[Any]:
    with open(path, encoding="utf-8") as file:
        yield from map(json.loads, file)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"wrong {what}: {repr(found)[:200]} in place of {repr(wanted)[:200]}")
