"""Draws a file of figures from run.py as an SVG bar chart."""

import argparse
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import TypedDict

WIDTH, MARGIN, BARS_START, LONGEST_BAR, ROW = 720, 20, 130, 400, 24
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title, text.ours { font-weight: 600 }
.note { font-size: 11px; fill: #59636e } rect { fill: #afb8c1 } rect.ours { fill: #0969da } rect.paper { fill: #fff }
"""


class Result(TypedDict):
    name: str
    seconds: float
    runs: list[float]
    megabytes: float


class Race(TypedDict):
    name: str
    title: str
    results: list[Result]


class Figures(TypedDict):
    machine: str
    python: str
    packages: list[str]
    workloads: list[Race]


def text(x: float, y: int, style: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{style}">{escape(words)}</text>'


def panel(race: Race, top: int) -> Iterator[str]:
    """One workload, on a linear scale of its own that starts at zero."""
    yield text(MARGIN, top, "title", race["title"])
    slowest = max(result["seconds"] for result in race["results"])
    best_peer = min(result["seconds"] for result in race["results"] if result["name"] != "dipnet")
    for row, result in enumerate(race["results"], 1):
        y, length = top + row * ROW, LONGEST_BAR * result["seconds"] / slowest
        style, label = "peer", f"{result['seconds']:.2f} s"
        if result["name"] == "dipnet":
            style, label = "ours", f"{label}, {best_peer / result['seconds']:.1f}x as fast"
        yield text(MARGIN, y, style, result["name"])
        yield f'<rect x="{BARS_START}" y="{y - 13}" width="{length:.1f}" height="17" rx="2" class="{style}"/>'
        yield text(BARS_START + length + 6, y, style, label)


def draw(figures: Figures) -> str:
    shapes: list[str] = []
    top = MARGIN + 12
    for race in figures["workloads"]:
        shapes += panel(race, top)
        top += ROW * (len(race["results"]) + 1) + 14
    shapes.append(
        text(
            MARGIN,
            top - 6,
            "note",
            f"Median time with start-up; ratios are to the best peer. Loopback, {figures['machine']}.",
        )
    )
    size = f'width="{WIDTH}" height="{top + 10}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {top + 10}" role="img">',
        f"<title>Seconds for each job; shorter is faster</title><style>{STYLE}</style>",
        f'<rect {size} rx="6" class="paper"/>',
        *shapes,
        "</svg>\n",
    ])  # fmt: skip


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    options.chart.write_text(draw(json.loads(options.figures.read_text())), encoding="utf-8")
