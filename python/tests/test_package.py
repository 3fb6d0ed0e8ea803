"""The docs' examples, the stubs and the command."""

import inspect
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import dipnet
from dipnet._options import Settings

ROOT = Path(__file__).parents[2]
FIRST, *BODIES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL)

# What each example prints, and some files that it leaves.
EXPECTED = [
    (r"200 \S.*\n", "", 0),
    (r"100 chapters in novel\.txt\n", "books/novel/*.txt", 100),
    (r"[1-9]\d+ skins, 0 failed\n", "skins/[!.]*", 20),
    (r"12 pictures\n", "img/*.png", 12),
    (r"(http\S+/page/\d+ [1-9]\d+\n){50}", "", 0),
    (r"100 of 100\n", "", 0),
    (r"200\n", "", 0),
]


def output(*arguments: str, folder: Path) -> str:
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("body", "expected"), list(zip(["", *BODIES], EXPECTED, strict=True)), ids=range(7))
def test_examples_in_the_docs(body: str, expected: tuple[str, str, int], site: str, tmp_path: Path) -> None:
    start = FIRST.partition("async def main():\n")[0]
    code = f"{start}async def main():\n{textwrap.indent(body, '    ')}\nasyncio.run(main())" if body else FIRST
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed, files, count = expected
    assert re.fullmatch(printed, output("-c", code.replace("http://127.0.0.1:8642", site), folder=tmp_path))
    assert not files or len(list(tmp_path.glob(files))) == count


def test_the_stubs_match_the_module(tmp_path: Path) -> None:
    assert "Success" in output("-m", "mypy.stubtest", "dipnet._native", folder=tmp_path)


def test_the_twins_have_the_same_documented_calls() -> None:
    for name in (name for name in dir(dipnet.Client) if not name.startswith("_")):
        ours, twin = getattr(dipnet.Client, name), getattr(dipnet.sync.Client, name)
        assert inspect.signature(ours).parameters == inspect.signature(twin).parameters
        assert ours.__doc__ and ours.__doc__ == twin.__doc__


def test_the_typed_settings_are_the_engines() -> None:
    with pytest.raises(dipnet.UsageError) as refusal:
        dipnet.Client(unknown=1)
    assert re.findall(r"`(\w+)`", str(refusal.value).partition("one of")[2]) == list(Settings.__annotations__)


def test_the_command_is_installed(site: str) -> None:
    command = [Path(sys.executable).with_name("dipnet"), "fetch", "--ordered", site + "/{page/1,status/404}"]
    done = subprocess.run(command, capture_output=True, timeout=20)
    assert ([json.loads(line)["status"] for line in done.stdout.splitlines()], done.returncode) == ([200, 404], 1)
