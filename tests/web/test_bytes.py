"""The storage types in a browser."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def run(build):
    return build(Path(__file__).parent / "programs" / "web_bytes.py")


@pytest.mark.parametrize("n", [1, 37])
def test_a_map_over_bytes(run, n):
    x = np.arange(n, dtype=np.uint8) * 7
    assert run("return [...await gpu.maps.brighten({x, by: -3})]", x=x) == (x - np.uint8(3)).tolist()


def test_scattered_stores_keep_their_neighbours(run):
    script = """
    const out = new Int16Array(7).fill(9);
    await gpu.kernels.mark(3, {places: Uint8Array.of(6, 1, 2), out});
    return [...out];
    """
    assert run(script) == [9, -1, -2, 9, 9, 9, -6]


def test_structs_with_bf16(run):
    script = """
    const samples = [{offset: -5, level: -32768, weight: 1.003}, {offset: 1, level: 2, weight: -3}];
    await gpu.kernels.weigh(2, {samples, gain: 0.5});
    return samples;
    """
    assert run(script) == [
        {"offset": -5, "level": 32763, "weight": 0.5},
        {"offset": 1, "level": 3, "weight": -1.5},
    ]
