"""A GpuVec is a view of an allocation. These make views from offsets and strides, through `_view`."""

import gc
import itertools
import random
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f16, f32
from gust._data.allocation import Allocation
from gust._data.formats import format_of, named_type
from gust._data.overlap import overlap, same_elements
from gust._data.vec import view_of

NUMBERS = np.arange(24, dtype=np.float32)


@gust.kernel
def double(id: SV_DispatchThreadID, x: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = 2 * x[id.x]


def like(vec, base, part):
    """The view of `vec` that `part` is of `base`."""
    offset = part.ctypes.data - base.ctypes.data if part.size else 0
    return vec._view(offset, part.shape, part.strides)


def parts_of(base, count):
    rng = random.Random(5)
    for _ in range(count):
        part = base.reshape(rng.choice([(24,), (4, 6), (2, 3, 4)]))
        cuts = [slice(*sorted(rng.sample(range(size + 1), 2)), rng.choice([1, 1, 2, 3])) for size in part.shape]
        part = part[tuple(cuts)]
        yield rng.choice([part, part.T, part[::-1]])


@pytest.mark.parametrize("element", [f32, f16])
def test_a_view_reads_what_numpys_does(device, element):
    base = NUMBERS.astype(gust.dtype(element))
    vec = GpuVec.from_numpy(base, element)
    for part in parts_of(base, 40):
        view = like(vec, base, part)
        assert_array_equal(view.to_numpy(), part)
        assert_array_equal(view.to_numpy(1), part[1:])
        assert_array_equal(view.copy().to_numpy(), part)
        assert_array_equal(np.asarray(view), part)


@pytest.mark.parametrize("element", [f32, f16])
@pytest.mark.parametrize(("start", "stop"), [(0, 5), (3, 8), (4, 7), (19, 24)])
def test_a_store_to_a_view_leaves_its_neighbours(device, element, start, stop):
    base = NUMBERS.astype(gust.dtype(element))
    vec = GpuVec.from_numpy(base, element)
    part = base[start:stop]
    view = like(vec, base, part)
    view.fill(9)
    part[:] = 9
    assert_array_equal(vec.to_numpy(), base)
    part[:] = -np.arange(len(part))
    view.write(part)
    assert_array_equal(vec.to_numpy(), base)
    view.copy_from(like(vec, base, base[2:][: len(part)]))
    part[:] = base[2:][: len(part)].copy()
    assert_array_equal(vec.to_numpy(), base)


def test_views_overlap_if_they_have_an_element_in_common(remote):
    vec, other = GpuVec.from_numpy(NUMBERS), GpuVec.from_numpy(NUMBERS)
    for first, second in itertools.combinations_with_replacement(parts_of(NUMBERS, 40), 2):
        ours, theirs = like(vec, NUMBERS, first), like(vec, NUMBERS, second)
        assert overlap(ours, theirs) == overlap(first, second) == bool(set(first.flat) & set(second.flat))
        assert not same_elements(ours, theirs) or np.array_equal(first, second)
        assert same_elements(ours, like(vec, NUMBERS, first))
        assert not overlap(ours, like(other, NUMBERS, second))


@pytest.mark.only_on("cpu", "twin")
def test_an_exported_view_overlaps_only_its_own_elements(device):
    vec = GpuVec.from_numpy(NUMBERS)
    even, odd = (like(vec, NUMBERS, NUMBERS[first::2]) for first in (0, 1))
    array = np.from_dlpack(even)
    assert (overlap(array, even), overlap(array, odd), overlap(array, vec)) == (True, False, True)


def test_two_views_of_the_same_elements_are_refused_like_one_buffer_twice(device):
    vec = GpuVec.from_numpy(NUMBERS)
    double.dispatch(24, vec, vec.copy())
    with pytest.raises(ArgumentError, match="shares memory"):
        double.dispatch(24, vec, vec._view(0, (4, 6)))


def test_a_view_stays_inside_what_it_was_made_from(remote):
    half = GpuVec.from_numpy(NUMBERS)._view(48, (12,))
    for offset, shape, strides in [(4, (12,), None), (-4, (2,), None), (0, (2,), (-4,)), (0, (7,), (8,))]:
        with pytest.raises(ArgumentError, match="reaches outside"):
            half._view(offset, shape, strides)


def test_memory_lasts_until_its_last_view_is_dropped(device):
    before = device.stats()["live_buffers"]
    view = GpuVec.from_numpy(NUMBERS)._view(16, (4,))
    GpuVec.zeros(24, f32)
    assert view.to_numpy().tolist() == [4, 5, 6, 7]
    del view
    assert device.stats()["live_buffers"] == before


def test_free_ends_every_view(device):
    vec = GpuVec.from_numpy(NUMBERS)
    view = vec._view(0, (4,))
    call = double.call(4, view, GpuVec.zeros(4, f32))
    vec.free()
    for use in (view.to_numpy, call.dispatch):
        with pytest.raises(ArgumentError, match="has been freed"):
            use()


def test_a_graph_orders_the_views_of_one_allocation(device):
    vec, graph = GpuVec.from_numpy(NUMBERS), gust.StagedGraph()
    write = graph.write(vec._view(16, (2,)), np.float32([-1, -2]))
    assert graph.read(vec).after == (write,)


@pytest.mark.only_on("cpu", "twin")
def test_foreign_memory_is_used_where_it_lies_and_kept_alive(device):
    def adopt(array):
        allocation = Allocation.foreign(device, array.ctypes.data, array.nbytes, array)
        return view_of(allocation, format_of(named_type(f32)), 0, array.shape, None, False)

    array = NUMBERS.copy()
    low, middle, high, alive = adopt(array[:8]), adopt(array[4:12]), adopt(array[8:16]), weakref.ref(array)
    double.dispatch(8, low, high)
    assert_array_equal(array[8:16], 2 * NUMBERS[:8])
    for written in (middle, array[4:12]):
        with pytest.raises(ArgumentError, match="shares memory"):
            double.dispatch(8, low, written)
    del array, middle, high, written
    gc.collect()
    assert low.to_numpy().tolist() == list(range(8))
    low.free()
    assert alive() is None


def test_a_kernel_takes_views_where_they_lie(device):
    base = np.arange(256, dtype=np.float32)
    source, target = GpuVec.from_numpy(base), GpuVec.zeros(256, f32)
    x, out = like(source, base, base[64:72]), like(target, base, base[128:136])
    double.dispatch(8, x.copy(), out.copy())  # Leaves a binder for whole buffers.
    batch = gust.Batch([double.call(8, x, out)] * 2)
    for run in (lambda: double.dispatch(8, x, out), batch.dispatch, batch.dispatch, batch.dispatch):
        target.fill(0)
        run()
        assert_array_equal(target.to_numpy(), np.concatenate([np.zeros(128), 2 * base[64:72], np.zeros(120)]))


@pytest.mark.only_on("cpu", "twin")
def test_a_copy_between_two_imports_of_one_memory_is_safe(device, monkeypatch):
    def adopt(array):
        allocation = Allocation.foreign(device, array.ctypes.data, array.nbytes, array)
        return view_of(allocation, format_of(named_type(f32)), 0, array.shape, None, False)

    def copy_apart(source, source_offset, target, target_offset, size):
        origin, place = source[source_offset:][:size], target[target_offset:][:size]
        assert not np.shares_memory(origin, place)  # NumPy would cope, and a card would not.
        place[:] = origin

    monkeypatch.setattr(device._backend, "copy", copy_apart)
    array = NUMBERS.copy()
    adopt(array[4:]).copy_from(adopt(array[:-4]))
    assert_array_equal(array[4:], NUMBERS[:-4])
