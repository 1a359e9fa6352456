"""Rewrites gust_algo's own gust-artifacts/, from which a strict profile takes what a recording lacks."""

import multiprocessing
import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import gust_algo
from gust._artifacts.export import export, write_whole
from gust._artifacts.manifest import FOLDER, Json
from gust._artifacts.packs import SUFFIX, pack_of
from gust_macros.tree import Kernel
from xtask import algorithm_kernels

PACKS = Path(gust_algo.__file__).parent / FOLDER
FORMATS = ("wgsl", "spirv")

# Forked workers inherit these, since a checked kernel cannot be pickled.
_kernels: dict[str, Kernel] = {}


def precompile(kernels: Mapping[str, Kernel], formats: Sequence[str] = FORMATS) -> None:
    """Slang's code comes from the disk cache where the text is unchanged, so only a first run takes minutes."""
    _kernels.update(kernels)
    by_name: dict[str, dict[str, Json]] = defaultdict(dict)
    with TemporaryDirectory(prefix="gust-precompile-") as name:
        jobs = [(key, formats, Path(name)) for key in kernels]
        for key, entry in zip(kernels, _exported(jobs), strict=True):
            by_name[entry["kernel"]][key] = entry
        packs = {PACKS / (kernel + SUFFIX): pack_of(entries, Path(name)) for kernel, entries in by_name.items()}
    PACKS.mkdir(exist_ok=True)
    for path, data in packs.items():
        write_whole(path, data)
    for path in set(PACKS.glob(f"*{SUFFIX}")) - packs.keys():
        path.unlink()
    print(f"packed {len(kernels)} kernels into {sum(map(len, packs.values())):,} bytes in {PACKS}")


def _exported(jobs: list[tuple[str, Sequence[str], Path]]) -> list[Json]:
    if sys.platform != "linux":
        return list(map(_export, jobs))
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_export, jobs))


def _export(job: tuple[str, Sequence[str], Path]) -> Json:
    key, formats, folder = job
    return export(_kernels[key], formats, folder)


if __name__ == "__main__":
    precompile(algorithm_kernels.kernels())
