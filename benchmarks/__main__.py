"""Runs GUST beside its installed peers, checks every output, and prints medians and ratios."""

import argparse
import dataclasses
import importlib
import importlib.metadata
import json
import os
import pkgutil
import platform
import re
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import gust
from benchmarks import cuda
from benchmarks.harness import WORKLOADS, Timing, Workload, cost, measure

_PREFIXES = ("algo", "cpu", "expressions", "gpu", "gradients", "rows", "startup", "translation")
_PACKAGES = re.compile(r"gust-compute.*|numpy|wgpu|slangpy|llvmlite|cupy.*|torch|triton|numba|taichi|warp-lang")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run the workloads whose name contains one of these")
    parser.add_argument("--samples", type=int, default=9, help="timed samples for each median")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each workload's size")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--growth", action="store_true", help="compare GUST with itself at ten times the size")
    parser.add_argument("--backend", default="gpu", help="for the GPU workloads, such as cuda or vulkan")
    arguments = parser.parse_args()
    if arguments.samples < 1 or not arguments.scale > 0:
        parser.error("--samples and --scale must be positive")

    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith(_PREFIXES):
            importlib.import_module(f"benchmarks.{module.name}")
    chosen = [w for w in WORKLOADS if any(word in w.name for word in arguments.filters or [""])]
    if not chosen:
        parser.error(f"no workload matches; there are: {', '.join(w.name for w in WORKLOADS)}")

    devices: dict[str | None, Any] = {None: None}
    for kind in dict.fromkeys(work.kind for work in chosen if work.kind):
        try:
            devices[kind] = gust.open_device(arguments.backend if kind == "gpu" else kind)
        except gust.NoAdapterError as error:
            print(f"The {kind} workloads are left out: {error}")
    setting = _setting(devices) | {"scale": arguments.scale, "samples": arguments.samples}
    print("\n".join(f"{name}: {value}" for name, value in setting.items()))

    results = {}
    for work in chosen:
        if work.kind in devices:
            try:
                if arguments.growth:
                    results[work.name] = _growth(work, devices[work.kind], arguments.scale, arguments.samples)
                    continue
                with gust.use(devices[work.kind]) if work.kind else nullcontext():
                    timings = measure(work, devices[work.kind], arguments.scale, arguments.samples)
            except gust.DeviceLimitError as error:
                print(f"\n{work.name} is left out; try a smaller --scale: {error}")
                continue
            results[work.name] = _report(work.on(devices[work.kind]), timings)
    if arguments.json:
        arguments.json.write_text(json.dumps({"setting": setting, "results": results}, indent=2))
    correct = all(timing["correct"] for result in results.values() for timing in result["timings"])
    return 0 if results and correct else 1


def _setting(devices: dict[str | None, Any]) -> dict[str, object]:
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    versions = [f"{name} {version}" for name, version in sorted(installed.items()) if _PACKAGES.fullmatch(name)]
    return {
        "host": f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}",
        **{kind: device.name for kind, device in devices.items() if kind},
        "versions": ", ".join(versions),
    }


def _growth(work: Workload, like: Any, scale: float, samples: int) -> dict[str, Any]:
    costs = []
    if work.kind == "gpu":
        cuda.hold_clock()
    for size in (scale, 10 * scale):
        with ExitStack() as stack:
            device = work.kind and stack.enter_context(gust.open_device(like.backend))
            if device:
                stack.enter_context(gust.use(device))
            costs.append(cost(work, device, size, samples))
    timings, (before, after) = zip(*costs, strict=True)
    ratio = timings[1].seconds / timings[0].seconds
    verdict = "" if all(timing.correct for timing in timings) else "  WRONG OUTPUT"
    print(f"{work.name:36}time {ratio:5.1f}x   bytes {before:14,} to {after:14,}{verdict}", flush=True)
    return {"growth": ratio, "bytes": [before, after], "timings": [dataclasses.asdict(t) for t in timings]}


def _report(work: Workload, timings: list[Timing]) -> dict[str, Any]:
    """Prints one workload. A ratio is GUST's speed over a peer's, so above 1 GUST is faster."""
    ours, *peers = timings
    rivals = [timing.seconds for timing in peers if timing.rival]
    ratio = min(rivals) / ours.seconds if rivals else None
    verdict = ""
    if ratio is not None:
        verdict = f": {ratio:.2f}x the best rival"
        if work.target is not None:
            verdict += f", target {work.target:.2f}x {'met' if ratio >= work.target else 'MISSED'}"
    print(f"\n{work.name}{verdict}")
    for timing in timings:
        notes = "" if timing is ours else f"{timing.seconds / ours.seconds:8.2f}x"
        notes += "" if timing.rival else "  (no rival)"
        notes += "" if timing.correct else "  WRONG OUTPUT"
        print(f"  {timing.name:24}{timing.seconds * 1e6:14,.1f} us{notes}", flush=True)
    return {"ratio": ratio, "target": work.target, "timings": [dataclasses.asdict(t) for t in timings]}


if __name__ == "__main__":
    sys.exit(main())
