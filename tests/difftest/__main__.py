"""python -m tests.difftest --seeds 0:2000 --devices gpu,cpu,twin --jobs 8"""

import argparse
import os
import tempfile
import time
from functools import partial

from .batch import TARGETS, name_of, run_seed, shrink_seed
from .generator import generate
from .grammar import DERIVATIVES, UNSTATED, WIDE
from .worker import COMPILING_PYTHON, workers


def seed_range(text):
    first, _, stop = text.partition(":")
    seeds = range(int(first), int(stop) if stop else int(first) + 1)
    if not seeds:
        raise argparse.ArgumentTypeError(f"{text} holds no seed")
    return seeds


def list_of(choices, text):
    if unknown := set(text.split(",")) - set(choices):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(choices)}")
    return text.split(",")


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.difftest", description="Compares random kernels.")
    parser.add_argument("--seeds", type=seed_range, default="0:200", help="a seed, or FIRST:STOP")
    parser.add_argument(
        "--devices", type=partial(list_of, TARGETS), default="gpu,cpu,twin", help=",".join(TARGETS)
    )
    parser.add_argument("--capabilities", type=partial(list_of, WIDE), default=[], help=",".join(WIDE))
    parser.add_argument(
        "--unstated", action="store_true", help="state no width, and compare with CPython's numbers"
    )
    parser.add_argument("--derivatives", action="store_true", help="compare derivatives with dual numbers")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--shrink", type=int, default=3, metavar="N", help="shrink the first N failures")
    parser.add_argument("--shrink-seconds", type=float, default=120, metavar="S", help="the limit for each")
    parser.add_argument("--patience", type=float, default=120, metavar="S", help="the limit for one program")
    parser.add_argument("--compile-with", metavar="PYTHON", help="under an emulator, runs LLVM natively")
    parser.add_argument("--show", action="store_true", help="print the programs, and run nothing")
    options = parser.parse_args()
    if options.unstated:
        options.capabilities = ["f64", UNSTATED]
    if options.derivatives:
        options.capabilities = [*options.capabilities, DERIVATIVES]
    if "f64" in options.capabilities and {"gpu", "plain", "vulkan"} & set(options.devices):
        parser.error("f64 takes the SPIR-V route, so it runs on the devices spirv, cpu and twin")
    return options


def compare(options, each):
    """`each(function, items)` gives `function(worker, item)` for each item, in order."""
    (names,) = each(lambda worker, _: [worker.call(name_of, kind) for kind in options.devices], [None])
    started, failures, compared, invocations = time.monotonic(), [], 0, 0
    run = partial(run_seed, kinds=options.devices, capabilities=options.capabilities)
    for outcome in each(run, options.seeds):
        compared, invocations = compared + outcome.compared, invocations + outcome.invocations
        for kind, failure in outcome.failures.items():
            summary = failure.detail.partition("\n")[0]
            print(f"seed {outcome.seed} on {kind}: {failure.kind}: {summary}", flush=True)
            failures.append((outcome.seed, kind))
        if (done := options.seeds.index(outcome.seed) + 1) % 50 == 0:
            print(f"{done} of {len(options.seeds)} have run", flush=True)
    seconds = time.monotonic() - started
    shrink = partial(shrink_seed, capabilities=options.capabilities, seconds=options.shrink_seconds)
    for report in each(lambda worker, failure: shrink(worker, *failure), failures[: options.shrink]):
        print("", report, sep="\n", flush=True)

    print(f"Ran in {seconds:.0f} s on {'; '.join(names)}.")
    print(f"Compared {compared} of {invocations} invocations; the others made a float that may be rounded.")
    print("Not covered: inexact maths, f16, subgroups, textures, 2D and 3D extents, print and assert.")
    failed = len({seed for seed, _ in failures})
    print(f"{len(options.seeds) - failed} passed, {failed} failed")
    return 1 if failed else 0


def main():
    options = parse_options()
    if options.show:
        print(*(generate(seed, options.capabilities).source() for seed in options.seeds), sep="\n")
        return 0
    with tempfile.TemporaryDirectory(prefix="gust-difftest-") as cache:
        os.environ["GUST_CACHE_DIR"] = cache
        os.environ["RUST_BACKTRACE"] = "0"  # wgpu's would bury the report.
        os.environ[COMPILING_PYTHON] = options.compile_with or ""
        with workers(options.jobs, options.patience) as each:
            return compare(options, each)


if __name__ == "__main__":
    raise SystemExit(main())
