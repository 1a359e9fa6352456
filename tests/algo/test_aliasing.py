"""An output may be any input, or overlap one, and the result is that of separate arrays."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import Affine, affines, compose

import gust
import gust_algo as algo
from gust import GpuVec, i32

pytestmark = pytest.mark.only_on("cpu", "gpu")

COUNT = 37


@gust.gpu
def plus_index(x: i32, index: i32) -> i32:
    return x + index


def shuffled(dtype, seed, count=COUNT):
    """Each index once, so that the numbers can serve as data, keys, places and a mask."""
    if dtype is Affine:
        return affines(count)[0]
    return np.random.default_rng(seed).permutation(count).astype(dtype)


def host(array):
    return np.array(array.to_numpy() if isinstance(array, GpuVec) else array)


def resident(array):
    vec = GpuVec.from_numpy(array, Affine if array.dtype.names else array.dtype)
    return vec, [vec]


def contiguous(array):
    return array, [array, array[:], array[::-1]]


def strided(array):
    array = np.repeat(array, 2)[::2]
    return array, [array]


def shifted(array):
    whole = np.concatenate([array, array[:1]])
    return whole[:-1], [whole[1:]]


def lent(array):
    vec, _ = resident(array)
    view = np.asarray(vec)
    return (view, [vec]) if view.flags.writeable else (vec, [vec])


# Each places an input, and gives it with the outputs that share its memory.
PLACES = [resident, contiguous, strided, shifted, lent]


def scattered(x, y, out):
    out[y] = x
    return [out]


def compacted(x, y, out):
    out[: np.count_nonzero(y)] = x[y != 0]
    return [out]


def scanned(x, out):
    return [affines(len(x))[1] if x.dtype.names else np.cumsum(x, dtype=x.dtype)]


def scan(x, out):
    return algo.inclusive_scan(x, *([compose, Affine(1, 0)] if x.dtype.names else []), out=out)


def by_key(x, y, *outs):
    return [np.sort(x), y[np.argsort(x, kind="stable")]]


def counter():
    return np.zeros(1, np.int32)


I32, I64, F32, U64 = np.int32, np.int64, np.float32, np.uint64
# The call, NumPy's results from the inputs and the outputs' earlier contents, and the types of the inputs.
CASES = {
    "inclusive_scan": (scan, scanned, [[I32], [F32], [I64], [Affine]]),
    "exclusive_scan": (
        lambda x, out: algo.exclusive_scan(x, out=out),
        lambda x, out: [np.cumsum(x, dtype=x.dtype) - x],
        [[I32], [I64]],
    ),
    "sort": (lambda x, out: algo.sort(x, out=out), lambda x, out: [np.sort(x)], [[I32], [I64]]),
    "argsort": (lambda x, out: algo.argsort(x, out=out), lambda x, out: [np.argsort(x)], [[I32]]),
    "sort_by_key": (
        lambda x, y, *outs: algo.sort_by_key(x, y, out=outs),
        by_key,
        [[I32, I32], [I64, I64], [U64, U64], [I64, I32], [I32, I64], [I32, Affine], [I64, Affine]],
    ),
    "gather": (
        lambda x, y, out: algo.gather(x, y, out=out),
        lambda x, y, out: [x[y]],
        [[I32, I32], [I64, I64], [Affine, I32]],
    ),
    "scatter": (algo.scatter, scattered, [[I32, I32], [I64, I64], [Affine, I32]]),
    "scatter unique": (lambda *all: algo.scatter(*all, unique=True), scattered, [[I32, I32]]),
    "compact": (
        lambda x, y, out: algo.compact(x, y, out=out, count=counter()),
        compacted,
        [[I32, I32], [I64, I64], [Affine, I32]],
    ),
    "indices": (
        lambda x, out: algo.indices(x, out=out, count=counter()),
        lambda x, out: compacted(np.arange(COUNT), x, out),
        [[I32]],
    ),
    "histogram": (
        lambda x, out: algo.histogram(x, COUNT, (0, 20), out=out),
        lambda x, out: [np.histogram(x, COUNT, (0, 20))[0]],
        [[I32]],
    ),
    "map_indexed": (
        lambda x, out: algo.map_indexed(plus_index, x, out=out),
        lambda x, out: [x + np.arange(COUNT)],
        [[I32]],
    ),
}


def arrangements(types, outputs, place):
    """Fresh inputs and outputs, for each way in which they can share memory. None stands for a new array."""
    repeats = [False, True] if len(types) == 2 and types[0] is types[1] else [False]
    for is_repeated, owners in itertools.product(repeats, itertools.product([0, 1, None], repeat=outputs)):
        taken = [owner for owner in owners if owner is not None]
        fits = all(
            owner is None or (owner < len(types) - is_repeated and types[owner] is wanted)
            for owner, wanted in zip(owners, types, strict=False)
        )
        if not (fits and taken and len(set(taken)) == len(taken)):
            continue
        for view in range(len(place(np.zeros(1, I32))[1])):
            placed = [place(shuffled(of, seed)) for seed, of in enumerate(types)]
            inputs = [placed[0 if is_repeated else number][0] for number in range(len(types))]
            outs = [
                place(shuffled(of, 9))[0] if owner is None else placed[owner][1][view]
                for owner, of in zip(owners, types, strict=False)
            ]
            yield inputs, outs


@pytest.mark.parametrize(
    "name, types",
    [
        pytest.param(
            name,
            types,
            id="-".join([name, *(of.__name__ for of in types)]),
            marks=[]
            if set(types) == {I32} or (name, types) == ("sort_by_key", [I64, I64])
            else pytest.mark.slow,
        )
        for name, case in CASES.items()
        for types in case[2]
    ],
)
def test_outputs_may_share_memory_with_inputs(device, name, types):
    call, reference, _ = CASES[name]
    tried = 0
    for place in PLACES:
        for inputs, outs in arrangements(types, 2 if name == "sort_by_key" else 1, place):
            wanted = reference(*map(host, [*inputs, *outs]))
            call(*inputs, *outs)
            for out, values in zip(outs, wanted, strict=True):
                assert_array_equal(host(out), values, err_msg=place.__name__)
            tried += 1
    assert tried


@pytest.mark.parametrize("place", [resident, contiguous])
@pytest.mark.parametrize(
    "name, dtype, wanted",
    [
        *((name, dtype, 5) for name in ("sum_wrapping", "min", "max") for dtype in (I32, I64)),
        ("sum", F32, 5),
        ("sum", I64, 5),
        ("argmin", I32, 0),
        ("argmax", I32, 0),
        ("count", I32, 1),
        ("any", bool, True),
        ("all", bool, True),
    ],
)
@pytest.mark.slow
def test_a_reduction_may_write_its_own_data(device, place, name, dtype, wanted):
    data, _ = place(np.array([5], dtype))
    assert host(getattr(algo, name)(data, out=data)).tolist() == [wanted]


@pytest.mark.parametrize("place", [resident, contiguous])
def test_count_may_be_an_input_but_not_the_other_output(device, place):
    data, _ = place(np.array([5], I32))
    assert host(algo.compact(data, data, count=data)).tolist() == [5]
    assert host(data).tolist() == [1]
    with pytest.raises(gust.ArgumentError, match="shares memory with another output"):
        algo.compact(data, data, out=data, count=data)
