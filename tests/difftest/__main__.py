"""python -m tests.difftest --seeds 0:2000 --devices gpu,cpu,twin --jobs 8"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .batch import run_seed, shrink_seed
from .generator import generate
from .grammar import WIDE

KINDS = ("gpu", "cpu", "twin", "spirv")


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
    parser.add_argument("--devices", type=partial(list_of, KINDS), default="gpu,cpu,twin", help=",".join(KINDS))
    parser.add_argument("--capabilities", type=partial(list_of, WIDE), default=[], help=",".join(WIDE))
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--shrink", type=int, default=3, metavar="N", help="shrink the first N failures")
    parser.add_argument("--shrink-seconds", type=float, default=120, metavar="S", help="the limit for each")
    parser.add_argument("--show", action="store_true", help="print the programs, and run nothing")
    options = parser.parse_args()
    if "f64" in options.capabilities and "gpu" in options.devices:
        parser.error("f64 takes the SPIR-V route, so name the device spirv in place of gpu")
    return options


def compare(options, pool):
    started, failures, compared, invocations = time.monotonic(), [], 0, 0
    run = partial(run_seed, kinds=options.devices, capabilities=options.capabilities)
    for outcome in pool.map(run, options.seeds):
        compared, invocations = compared + outcome.compared, invocations + outcome.invocations
        for kind, failure in outcome.failures.items():
            print(
                f"seed {outcome.seed} on {kind}: {failure.kind}: {failure.detail.splitlines()[0]}", flush=True
            )
            failures.append((outcome.seed, kind))
    seconds = time.monotonic() - started
    shrinking = [
        pool.submit(shrink_seed, *f, options.capabilities, options.shrink_seconds)
        for f in failures[: options.shrink]
    ]
    for report in shrinking:
        print("", report.result(), sep="\n", flush=True)

    print(f"Ran on {'; '.join(outcome.devices)} in {seconds:.0f} s.")
    print(f"Compared {compared} of {invocations} invocations; the others made a float that may be rounded.")
    print("Not covered: inexact maths, f16, subgroups, textures, 2D and 3D extents, par_for, print and assert.")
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
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            return compare(options, pool)


if __name__ == "__main__":
    raise SystemExit(main())
