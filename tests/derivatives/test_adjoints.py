"""The adjoint of a launch, against differences of NumPy's result."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.derivatives.differences import numbers, slopes

import gust
from gust import Buffer2D, GpuVec, RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32
from gust._derivatives import adjoint as adjoints
from gust._derivatives.adjoint import adjoint_of

In, Out, Id = StructuredBuffer[f32], RWStructuredBuffer[f32], SV_DispatchThreadID
kernel = gust.kernel(independent=True)


def in_python(kernel, extent):
    def run(*arguments):
        for z, y, x in np.ndindex((*extent, 1, 1)[2::-1]):
            kernel.__wrapped__(gust.IVec3(x, y, z), *arguments)

    return run


def check(device, kernel, extent, arguments, reference=None):
    """`reference` changes the arrays as the kernel does. The loss weighs each number of each written one."""
    program, run = kernel._plan(extent, arguments, device).program, reference or in_python(kernel, extent)
    floats = [number for number, each in enumerate(arguments) if np.asarray(each).dtype.kind == "f"]
    written = [number for number in floats if getattr(program.slots[number], "writes", False)]
    weights = {number: numbers(*arguments[number].shape, seed=number + 7) for number in written}

    def loss(*moved):
        run(*moved)
        return sum((moved[number] * weight).sum() for number, weight in weights.items())

    before = [np.copy(each) for each in arguments]
    starts = {number: weights.get(number, np.ones(np.shape(arguments[number]) or 1)) for number in floats}
    gradients = {number: GpuVec.from_numpy(np.float32(each)) for number, each in starts.items()}
    adjoint = adjoint_of(program, len(extent), frozenset(floats), None, frozenset(floats) - set(written))
    given = [
        each if number in adjoint.needs or not np.ndim(each) else each.shape
        for number, each in enumerate(arguments)
    ]
    adjoint.run(device, extent, given, gradients)
    wide = [np.float64(each) if number in floats else each for number, each in enumerate(arguments)]
    for number in floats:
        expected = slopes(loss, wide, number) + (number not in (*written, *adjoint.fills))
        assert_allclose(gradients[number].to_numpy().reshape(expected.shape), expected, rtol=2e-4, atol=2e-4)
        assert np.array_equal(arguments[number], before[number])
    return adjoint


def singles(*shape, seed=0):
    return numbers(*shape, seed=seed, dtype=np.float32)


def test_a_linear_kernel_needs_no_old_values(device):
    @kernel
    def add(id: Id, x: In, y: Out, z: Out):
        y[id.x] += 2 * x[id.x]
        if id.x % 2:
            z[id.x] = y[id.x] - x[len(x) - 1]

    assert check(device, add, (5,), [singles(6), singles(7), singles(8)]).needs == set()


def test_an_update_in_place_and_a_value_parameter(device):
    @kernel
    def step(id: Id, x: Out, v: Out, dt: float, drag: gust.Uniform[f32]):
        v[id.x] += dt * (math.sin(x[id.x]) - drag * v[id.x])
        x[id.x] += dt * v[id.x]

    assert check(device, step, (19,), [singles(19), singles(19, seed=1), 0.25, 0.5]).needs == {0, 1, 3}


def test_gathers_and_atomic_additions(device):
    @kernel
    def spread(id: Id, x: In, places: StructuredBuffer[int], bins: Out):
        if places[id.x] >= 0:
            gust.atomic_add(bins, id.x % 3, x[places[id.x]] ** 2)
            gust.atomic_sub(bins, 3, x[0])

    check(device, spread, (8,), [singles(4), np.int32([2, 2, -99, 0, 3, 2, 1, 0]), singles(5)])


def test_an_atomic_maximum(device):
    @kernel
    def peaks(id: Id, x: In, best: Out):
        gust.atomic_max(best, id.x % 3, x[id.x] ** 2)

    check(device, peaks, (9,), [singles(9), np.float32([0, 9, 0])])


def test_a_loop_over_all_elements(device):
    @kernel
    def pull(id: Id, x: In, force: Out, softening: float):
        total = 0.0
        for j in range(len(x)):
            d = x[j] - x[id.x]
            total += d / (d * d + softening) ** 1.5
        force[id.x] = total * total

    check(device, pull, (7,), [singles(7), singles(7), 0.5])


def test_a_kernel_that_reads_back_what_it_wrote(device):
    @kernel
    def recur(id: Id, h: RWBuffer2D[f32], w: In):
        for t in range(1, 2 + id.x):
            h[id.x, t] = math.tanh(h[id.x, t - 1] * w[t] + h[id.x, t] / 4)
        total = 0.0
        for t in range(h.shape[1]):
            total += h[id.x, t]
        for t in range(h.shape[1]):
            h[id.x, t] /= total

    check(device, recur, (4,), [singles(4, 5), singles(5)])


@pytest.mark.parametrize(("boundary", "mode"), [("clamp", "edge"), ("wrap", "wrap"), (0.0, "constant")])
def test_a_stencil(device, boundary, mode):
    @gust.stencil(boundary=boundary, halo=2)
    def diffuse(pos: gust.GridPos, u: Buffer2D[f32], out: RWBuffer2D[f32], rate: float):
        out[pos.idx] = u[pos.idx] * pos.north(u) + rate * (pos.east(u) + pos.at(u, -2, 1) ** 2)

    def reference(u, out, rate):
        padded = np.pad(u, 2, mode)
        out[:] = u * padded[1:-3, 2:-2] + rate * (padded[2:-2, 3:-1] + padded[3:-1, :-4] ** 2)

    check(device, diffuse, (7, 5), [singles(5, 7), singles(5, 7), 0.3], reference)


def test_neighbours_at_distances_that_are_passed(device):
    @kernel
    def relax(id: Id, u: In, out: Out, width: int, start: int):
        i = start + id.x
        out[id.x] = u[i] * u[i + 1] + u[i - width] * (u[i + width] if i + width < len(u) else u[0])

    check(device, relax, (9,), [singles(14), singles(9), 3, 4])


def test_a_few_invocations_in_a_long_buffer(device):
    @kernel
    def difference(id: Id, u: In, out: Out):
        out[id.x] = u[id.x + 1] - u[id.x]

    u, out, gradient = np.zeros(5000, np.float32), np.zeros(2, np.float32), GpuVec(np.full(5000, 9, np.float32))
    adjoint = adjoint_of(difference._plan(2, [u, out], device).program, 1, frozenset([0]), None, frozenset([0]))
    adjoint.run(device, (2,), [u, out], {0: gradient, 1: GpuVec(np.float32([1, 3]))})
    assert adjoint.fills == {0}
    assert gradient.to_numpy().tolist() == [-1, -2, 3] + [0] * 4997


def test_an_output_with_no_gradient_leaks_no_nan_into_shared_elements(device):
    @kernel
    def weigh(id: Id, x: In, w: In, out: Out):
        total = 0.0
        for j in range(len(w)):
            total += x[id.x] * w[j] ** 2
        out[id.x] = total

    values = [np.float32([2, math.nan, 3]), np.float32([1, 4]), np.zeros(3, np.float32)]
    gradients = {1: GpuVec(np.float32([10, 20])), 2: GpuVec(np.float32([1, 0, 1]))}
    adjoint_of(weigh._plan(3, values, device).program, 1, frozenset([1])).run(device, (3,), values, gradients)
    assert gradients[1].to_numpy().tolist() == [20, 60]


def test_workgroup_memory(device):
    @gust.kernel(workgroup_size=8, independent=True)
    def products(id: Id, x: In, out: Out):
        tile, own = gust.workgroup_array(f32, 8), gust.local_id().x
        tile[own] = x[id.x] if id.x < len(x) else 1.0
        half = 4
        while half > 0:
            gust.workgroup_barrier()
            if own < half:
                tile[own] *= tile[own + half]
            half //= 2
        gust.workgroup_barrier()
        if id.x < len(x):
            out[id.x] = tile[0] * x[id.x]

    def reference(x, out):
        out[:8], out[8:] = x[:8].prod() * x[:8], x[8:].prod() * x[8:]

    check(device, products, (13,), [singles(13), singles(13)], reference)


def test_subgroup_sums(device):
    @gust.kernel(workgroup_size=64, independent=True, requires="subgroups")
    def total(id: Id, x: In, out: Out):
        own = x[id.x] ** 2 if id.x < len(x) else 0.0
        whole, before = gust.subgroup_add(own), gust.subgroup_exclusive_add(own)
        if id.x < len(x):
            out[id.x] = whole * before

    def reference(x, out):
        out[:] = (x**2).sum() * (np.cumsum(x**2) - x**2)

    check(device, total, (4,), [singles(4), singles(4)], reference)


@pytest.fixture
def swaps(monkeypatch):
    """Any loop that can be swapped with the invocations is, and in many pieces."""
    for name, value in {
        "_FEWEST_ROUNDS": 1,
        "_LEAST_SWAPPED": 1,
        "_LONGEST_PIECE": 3,
        "_MOST_ROUNDS": 5,
    }.items():
        monkeypatch.setattr(adjoints, name, value)
    found, run = [], adjoints._Launch.run
    monkeypatch.setattr(
        adjoints._Launch, "run", lambda self, *args: found.append(self.is_swapped) or run(self, *args)
    )
    return found


@pytest.mark.only_on("cpu", "gpu")
def test_a_swapped_loop_over_pairs(device, swaps):
    @kernel
    def pull(id: Id, x: In, mass: In, force: Out, softening: float):
        if id.x == 2:
            return
        total = 0.0
        for j in range(1, len(x) - 1):
            if j != id.x:
                d = x[j] - x[id.x]
                total += mass[j + 1] * d / (d * d + softening) ** 1.5
        force[id.x] = 3 * total

    check(device, pull, (8,), [singles(8), singles(8, seed=1), singles(8), 0.5])
    assert any(swaps) == (device.kind == "gpu")


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("extent", [(7,), (2, 5), (4, 2, 3)])
@pytest.mark.slow
def test_swapped_loops_on_a_grid(device, swaps, extent):
    @kernel
    def waves(id: Id, rates: In, table: Buffer2D[f32], out: Out, count: int):
        first, second = 0.0, 0.0
        for j in range(count):
            first += table[j, 1] * math.sin(rates[j] * (id.x + 0.3 * id.y - 0.2 * id.z))
        for j in range(len(rates)):
            second += rates[j] ** 2 * id.x
        out[(id.z * 5 + id.y) * 7 + id.x] += first - second

    program = waves._plan(extent, values := [singles(12), singles(11, 2), singles(105), 11], device).program
    gradients = {n: GpuVec(np.ones_like(values[n])) for n in range(3)}
    adjoint_of(program, len(extent), frozenset([0, 1])).run(device, extent, values, gradients)
    z, y, x = np.indices((*extent, 1, 1)[2::-1]).reshape(3, -1, 1)
    place, rates, weights = x + 0.3 * y - 0.2 * z, np.float64(values[0]), values[1][:, 1]
    by_rate = np.r_[(weights * place * np.cos(rates[:11] * place)).sum(0), 0] - 2 * rates * x.sum()
    assert_allclose(gradients[0].to_numpy(), 1 + by_rate, 1e-4, 1e-4)
    assert_allclose(
        gradients[1].to_numpy().T, 1 + np.outer([0, 1], np.sin(rates[:11] * place).sum(0)), 1e-4, 1e-4
    )
    assert swaps.count(True) == 2


@pytest.mark.only_on("cpu", "gpu")
def test_a_swapped_loop_leaks_no_nan_and_no_unused_index(device, swaps):
    @kernel
    def weigh(id: Id, x: In, w: In, out: Out):
        total = 0.0
        for j in range(len(x) + 1):
            if j < len(w):
                total += x[id.x] * w[j] ** 2
        out[id.x] = total

    values = [np.float32([2, math.nan, 3]), np.float32([1, 4]), np.zeros(3, np.float32)]
    gradients = {1: GpuVec(np.float32([10, 20])), 2: GpuVec(np.float32([1, 0, 1]))}
    adjoint_of(weigh._plan(3, values, device).program, 1, frozenset([1])).run(device, (3,), values, gradients)
    assert gradients[1].to_numpy().tolist() == [20, 60]
    assert any(swaps)
