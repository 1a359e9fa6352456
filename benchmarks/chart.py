"""Draws the results of `python -m benchmarks --json` as one chart of ratios to the rivals. Needs matplotlib."""

import argparse
import json
import math
from pathlib import Path

import matplotlib.pyplot as plt

_MARKERS = "osD^vP*X"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="files that --json wrote")
    parser.add_argument("--output", type=Path, required=True, help="a .png, .webp or .svg file")
    arguments = parser.parse_args()
    results = {}
    for path in arguments.results:
        results |= json.loads(path.read_text(encoding="utf-8"))["results"]
    rows = {name: result["timings"] for name, result in results.items() if result["ratio"] is not None}

    points: dict[str, list[tuple[float, int]]] = {}
    for row, (ours, *peers) in enumerate(rows.values()):
        for timing in peers:
            if timing["rival"]:
                peer = timing["name"].partition(",")[0]
                points.setdefault(peer, []).append((timing["seconds"] / ours["seconds"], row))
    figure, axes = plt.subplots(figsize=(8.5, 1.2 + 0.18 * len(rows)), layout="constrained")
    for number, (name, marks) in enumerate(points.items()):
        axes.scatter(*zip(*marks, strict=True), label=name, marker=_MARKERS[number % len(_MARKERS)], zorder=2)
    powers = [math.log2(ratio) for marks in points.values() for ratio, _ in marks]
    ticks = [2.0**power for power in range(math.floor(min(powers)), math.ceil(max(powers)) + 1)]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel="The peer's time over GUST's. Right of the line, GUST is faster.", ylim=(len(rows), -1))
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    figure.savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()
