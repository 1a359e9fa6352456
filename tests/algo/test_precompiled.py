"""The kernels that the package carries for strict profiles are fresh and complete."""

import json

import pytest

import gust
import gust_algo
from gust._artifacts.packs import SUFFIX, read_pack
from xtask import algorithm_kernels
from xtask.algorithm_kernels import CAPABILITIES, MOVED, NUMBERS, Collector, kernels_on
from xtask.precompile import FORMATS, PACKS

STALE = "gust_algo's precompiled kernels are stale; run: nox -s precompile"
slow = pytest.mark.slow


def packed_keys():
    return {key for path in PACKS.glob(f"*{SUFFIX}") for key in read_pack(path).entries}


def test_the_kernels_for_floats_are_precompiled():
    kernels = kernels_on(Collector(1024, 48, CAPABILITIES, True), [gust.f32], [2**20])
    assert not {kernels[key].name for key in kernels.keys() - packed_keys()}, STALE


@slow
def test_the_precompiled_kernels_are_exactly_those_in_use():
    assert algorithm_kernels.kernels().keys() == packed_keys(), STALE


@slow
def test_each_has_code_that_needs_no_capability_in_every_format():
    for path in PACKS.glob(f"*{SUFFIX}"):
        pack = read_pack(path)
        for ((_, entry),) in pack.entries.values():
            record = json.loads(pack.read(entry, entry.record))
            plain = {form["format"] for form in record["forms"] if not form["needs"]}
            assert plain == ({"spirv"} if "f64" in record["descriptor"]["requires"] else set(FORMATS))
            assert all(pack.read(entry, form["code"]) for form in record["forms"])


def test_every_algorithm_and_type_is_surveyed():
    with gust.open_device("twin") as device, gust.use(device):
        called = {call.func.__name__ for of in NUMBERS for call in algorithm_kernels.calls(of, 1)}
    assert called | algorithm_kernels.LEFT_OUT == set(gust_algo.__all__)
    recorded = *gust_algo._elements.NARROW, *gust_algo._elements.COMPLEXES
    assert set(gust_algo._elements._NAMED) <= {*NUMBERS, *MOVED, *recorded}


@slow
@pytest.mark.parametrize(
    "threads, kibibytes", [(128, 32), (256, 20), (256, 32), (512, 24), (1024, 40), (2048, 227)]
)
def test_a_gpu_with_other_limits_needs_no_other_kernels(threads, kibibytes):
    collector = Collector(threads, kibibytes, frozenset({"subgroups", "f64"}), True)
    assert kernels_on(collector, [gust.f32, gust.i64], [3, 70_001, 2**26 + 1]).keys() <= packed_keys(), STALE
