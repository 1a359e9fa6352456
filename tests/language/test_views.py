"""Rows and slices in kernels. The reference is the same text, which Python runs on the arrays of NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import Buffer2D, StructuredBuffer, SV_DispatchThreadID, Vec3, f32

WEIGHTS = np.array([0.25, 0.5, 0.25])
TURN = np.array([[0.0, -1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 2.0]])
PROGRAMS = []


def program(function):
    """It takes an index, a (5, 7) array, a (5, 3) array and a (5, 7) output."""
    PROGRAMS.append(pytest.param(gust.gpu(function), id=function.__name__))
    return function


def agrees(function, *arrays, rounds=None):
    expected = [array.copy() for array in arrays]
    rounds = rounds or len(arrays[0])
    with np.errstate(all="ignore"):
        for i in range(rounds):
            function(i, *expected)
    a, p, out = arrays

    @gust.par_for(rounds)
    def _(i):
        function(i, a, p, out)

    for found, wanted in zip(arrays, expected, strict=True):
        assert_allclose(found, wanted, rtol=3e-5, atol=3e-5 if a.dtype == np.float32 else 1e-12)


def data(dtype=np.float64):
    rng = np.random.default_rng(1)
    return rng.normal(size=(5, 7)).astype(dtype), rng.normal(size=(5, 3)).astype(dtype), np.zeros((5, 7), dtype)


@program
def softmax(i, a, p, out):
    e = np.exp(a[i] - a[i].max())
    out[i] = e / e.sum()


@program
def layer_norm(i, a, p, out):
    x = a[i]
    x = x - x.mean()
    x /= np.sqrt(x.var() + 1e-5)
    out[i, :] = x * a[0].std(ddof=1)


@program
def n_body(i, a, p, out):
    force = np.zeros(3)
    for j in range(len(p)):
        if j != i:
            d = p[j] - p[i]
            r = np.sqrt(d @ d)
            force += d / r**3
    out[i, :3] = force
    out[i, 3:6] += np.cross(p[i], force)
    out[i, -1] = np.linalg.norm(force)


@program
def nearest(i, a, p, out):
    distances = ((p - a[i, :3]) ** 2).sum(axis=1)
    out[i, 0] = distances.argmin()
    out[i, 1] = np.argmax(a)
    out[i, 2:5] = p[np.argmin(np.linalg.norm(p - a[i, :3], axis=1))]


@program
def products(i, a, p, out):
    out[i, :3] = TURN @ p[i] + a[:, i] @ p
    out[i, 3] = np.dot(a[i, 2:5], WEIGHTS) + p[i].dot(p[0]) + (a.T @ p)[i + 1, 2]
    out[i, 4:] = np.outer(a[i], p[i]).mean(0)


@program
def stencil(i, a, p, out):
    out[i, 1:-1] = a[i, :-2] - 2 * a[i, 1:-1] + a[i, 2:]
    out[i, 0] = a[max(i - 1, 0) : i + 2, i : i + 3].mean()
    out[i, -1] = a[i:, ::-2].T[1:, ...][None, :, 0].prod() + a[i:].size


@program
def masks(i, a, p, out):
    row = a[i]
    mask = (row > 0) & ~(row > 1)
    out[i] = np.where(mask, row, -1.0) + np.clip(row, -0.5, 0.5) + np.maximum(row, 0) * mask.sum()
    out[i, 0] = (row < -1).any() + 2 * np.all(row < 1) + 4 * np.count_nonzero(mask + (row > 0.5))
    out[i, 1] = (row == a[2]).all() + (row != 0).mean() + row.clip(0).astype(int).sum()


@program
def pythons_own(i, a, p, out):
    out[i, :4] = sum(a[i]), min(a[i, 1:]), max(abs(a[i])), any(a[i] > 1) + all(p[i])
    out[i, 4:] = sum(p, 1.0) + sum(x * y for x, y in zip(a[i, ::2], a[i, 1::2]))


@program
def loops_and_names(i, a, p, out):
    for k, row in enumerate(a[i:]):
        for x in reversed(row[k:]):
            out[i, 0] = out[i, 0] / 2 + x
    row = a[0]
    for j in range(i):
        out[i, 1] += row[-1]
        row = a[j + 1, j:]
    rest = a[i]
    while len(rest) > 2:
        rest = rest[2:]
    x, y, z = p[i]
    out[i, 2:5] = row.sum(), rest[0], x - y * z
    row = p[i] - p[0]
    row = math.sqrt(row @ row)
    out[i, 5] = row


@program
def shifts(i, a, p, out):
    out[i] = a[i]
    out[i, 1:] = out[i, :-1]
    out[i, :-2] += out[i, 2:]
    out[i, i:] -= out[i, : 7 - i] * 0.5
    out[i, : 7 - i] = out[i, i:]
    out[i, :3] = out[i, :3:-1]
    out[i, 1::2] = out[i, :-1:2] - out[i].mean()
    p[i] = TURN @ p[i]


@program
def local_arrays(i, a, p, out):
    m = np.zeros((2, 3))
    m[0] = p[i]
    m[1, :] = 2
    second = m[1]
    second[1:] *= m[0, :2]
    m[:, ::-1] = m + m.T[0, 1]
    v = np.array([1.0, i, a[i, 0]])
    w = v
    w += np.ones(3)
    for _ in range(2):
        v = v * 2 + m[1]
    big = gust.local_array(float, (5, 7))
    big[...] = a
    big[i].fill(3)
    out[i] = big.sum(0) + np.arange(7)
    out[i, :3] += v + m.shape[1] + np.full(3, 0.5) + [1, 2, 3]


@gust.gpu
def _length(v):
    return np.sqrt((v * v).sum())


@gust.gpu
def _centre(row):
    row -= row.mean()


@gust.gpu
def _trace(m: Buffer2D[float]) -> float:
    return sum(m[k, k] for k in range(min(m.shape[0], m.shape[1])))


@gust.gpu
def _tail(row: StructuredBuffer[float], n: int) -> float:
    row = row[n:]
    return _length(row[::-1]) + len(row)


@gust.gpu
def _turned(v):
    return TURN @ v


@program
def helpers(i, a, p, out):
    out[i] = a[i]
    _centre(out[i, 2:])
    scratch = np.zeros(4)
    scratch[:] = a[i, :4]
    _centre(scratch[1:])
    out[i, 0] = _length(p[i] - 2 * p[0] * i) + _length(a[:, i]) + _trace(a[1:, i:].T) + _tail(a[i], i)
    out[i, 1] = _length(scratch) + _length(_turned(p[i]) + _turned(p[0]))


@program
def gathers(i, a, p, out):
    places = np.array([i, 0, 6 - i])
    out[i, :3] = a[i][places] * a[0][np.arange(i + 1)].sum()


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_program_gives_numpys_answer(device, function):
    agrees(function, *data())


@pytest.mark.parametrize("function", [softmax, n_body, products, local_arrays])
def test_so_it_does_in_32_bits(device, function):
    agrees(gust.gpu(function), *data(np.float32))


def test_slices_are_clamped_as_in_python(device):
    bounds = np.array([(a, b, c) for a in range(-7, 8) for b in range(-7, 8) for c in (-3, -1, 1, 2)])
    digits, out = np.arange(1, 6), np.zeros((len(bounds), 9), np.int64)

    @gust.gpu
    def spelled(row):
        number = 0
        for digit in row:
            number = number * 10 + digit
        return number

    @gust.gpu
    def cuts(i, bounds, x, out):
        a, b, c = bounds[i]
        out[i, :5] = spelled(x[a:b:c]), spelled(x[a::c]), spelled(x[:b:c]), spelled(x[a:b]), spelled(x[a:b:-2])
        out[i, 5:] = spelled(x[a:][7:]), spelled(x[a:][1:-2]), spelled(x[:b][-2:]), spelled(x[::c][3::-1])

    agrees(cuts, bounds, digits, out)


def test_nan_wins_in_numpys_reductions(device):
    @gust.gpu
    def extremes(i, a, p, out):
        out[i] = a[i].min(), np.max(a[i]), a[i].argmin(), a[i].argmax(), max(a[i]), a[i].all(), a[i].sum()

    a, p, out = data()
    a[0, 0] = a[1, 3] = a[1, 5] = a[2, 6] = np.nan
    a[3, :] = 0
    agrees(extremes, a, p, out)


def test_a_sum_of_narrow_integers_does_not_wrap(device):
    @gust.gpu
    def totals(i, a, p, out):
        out[i] = a[i].sum(), a[i].mean(), p[i].prod()

    agrees(totals, np.full((2, 4), 2**30, np.int32), np.full((2, 3), 5000, np.int32), np.zeros((2, 3)))


def test_rows_accumulate_atomically(device):
    points = np.random.default_rng(2).integers(0, 9, (500, 3)).astype(np.float32)
    labels, sums = np.arange(500) % 2, np.zeros((2, 3), np.float32)

    @gust.par_for(len(points))
    def _(i):
        sums[labels[i]] += points[i]
        sums[0, 1:] -= 2 * points[i, :2]

    expected = np.stack([points[::2].sum(0), points[1::2].sum(0)])
    expected[0, 1:] -= 2 * points[:, :2].sum(0)
    assert_array_equal(sums, expected)


def test_a_short_row_serves_as_a_vector(device):
    _, p, out = data(np.float32)

    @gust.gpu
    def height(v: Vec3) -> f32:
        return v.z

    @gust.par_for(len(p))
    def _(i):
        out[i, :3] = gust.normalize(Vec3(p[i]))
        out[i, 3] = height(p[i]) + height(p[i] - Vec3(1, 2, 3)) + gust.Vec4(p[i], 5).w
        v: Vec3 = p[i]
        out[i, 4:] = v.zyx

    assert_allclose(out[:, :3], p / np.linalg.norm(p, axis=1, keepdims=True), atol=1e-5)
    assert_allclose(out[:, 3:], np.c_[2 * p[:, 2] + 2, p[:, ::-1]], atol=1e-5)


def test_a_workgroup_array_takes_a_shape(device):
    @gust.kernel(workgroup_size=(4, 4))
    def turn(id: SV_DispatchThreadID, a: Buffer2D[f32], out: gust.RWBuffer2D[f32]) -> None:
        tile, counts = gust.workgroup_array(f32, (4, 4)), gust.workgroup_array(gust.i32, (2, 2))
        me = gust.local_id()
        tile[me.y, me.x] = a[id.y, id.x]
        if me.x + me.y == 0:
            counts[:] = 0
        gust.workgroup_barrier()
        gust.atomic_add(counts, (me.y % 2, 1), 1)
        gust.workgroup_barrier()
        out[id.y, id.x] = tile[me.y] @ tile[:, me.x] + tile.shape[1] + counts[1].sum()

    a, out = np.arange(16, dtype=np.float32).reshape(4, 4), np.zeros((4, 4), np.float32)
    turn.dispatch((4, 4), a, out)
    assert_array_equal(out, a @ a + 4 + 8)


def _unequal(i, a, p, out):
    out[i, 0] = a[i] @ p[i]


def _not_a_vector(i, a, p, out):
    out[i, 0] = Vec3(a[i]).x


def _empty(i, a, p, out):
    out[i, 0] = a[i, i:2].max()


def _past_the_slice(i, a, p, out):
    out[i, 0] = a[i, :3][i]


def _no_step(i, a, p, out):
    out[i, 0] = a[i, ::i].sum()


def _crossed(i, a, p, out):
    out[i, i : i + 2] = out[i, i : i + 2][::-1]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_unequal, "lengths 7 and 3 are not equal"),
        (_not_a_vector, "lengths 7 and 3 are not equal"),
        (_empty, "`max` needs 1 element, and this has 0"),
        (_past_the_slice, "out of range for a slice of `a`, of length 3"),
        (_no_step, "cannot have a step of 0"),
        (_crossed, "overlaps"),
    ],
)
def test_a_fault_that_depends_on_the_data_is_reported(device, function, message):
    a, p, out = data(np.float32)
    helper = gust.gpu(function)
    on_a_gpu = device.kind == "gpu"
    with (
        pytest.warns(gust.GustWarning, match=message)
        if on_a_gpu
        else pytest.raises(gust.KernelError, match=message)
    ):

        @gust.par_for(len(a))
        def _(i):
            helper(i, a, p, out)


def _stored_between(i, a, p, out):
    d = out[i] - a[i]
    out[i, 0] = 1
    out[i, 1] = d.sum()


def _stored_in_the_last_round(i, a, p, out):
    d = out[i].copy()
    for j in range(3):
        out[i, j] = d.sum()


def _stored_by_a_call(i, a, p, out):
    d = out[i] * 2
    _centre(out[i])
    a[i] = d


def _grows_in_a_loop(i, a, p, out):
    total = a[0] * 1
    for j in range(i):
        total = total + a[j]
    out[i] = total


def _one_of_two(i, a, p, out):
    row = a[i]
    if i > 2:
        row = p[i]
    out[i, 0] = row.sum()


def _outlives_its_array(i, a, p, out):
    v = np.zeros(3)
    tail = v[1:]
    v = v + 1
    out[i, 0] = tail.sum()


def _changed_under_another_name(i, a, p, out):
    d = a[i] * 2
    e = d
    d += 1
    out[i] = e


def _reversed_in_place(i, a, p, out):
    out[i] = out[i, ::-1]


def _smoothed_in_place(i, a, p, out):
    out[i, 1:-1] = out[i, :-2] + out[i, 2:]


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    "function",
    [
        _stored_between,
        _stored_in_the_last_round,
        _stored_by_a_call,
        _grows_in_a_loop,
        _changed_under_another_name,
        _reversed_in_place,
        _smoothed_in_place,
    ],
)
def test_short_rows_need_no_room_of_their_own(device, function):
    (a, p, out), expected = data(), data()
    out[:] = expected[2][:] = 2 * a
    for i in range(len(a)):
        function(i, *expected)

    @gust.par_for(len(a))
    def _(i):
        function(i, a, p, out)

    for actual, wanted in zip((a, p, out), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-14)


def _known_to_differ(i, a, p, out):
    out[i, 0] = np.ones(3) @ np.zeros(4)


def _lists_joined(i, a, p, out):
    pair = [a[i, 0], a[i, 1]]
    out[i, :2] = pair[1:] + pair[:1]


def _list_sliced(i, a, p, out):
    pair = [a[i, 0], a[i, 1]]
    first = pair[:1]
    first[0] = 1.0


def _as_a_condition(i, a, p, out):
    if a[i] > 0:
        out[i] = 1


@pytest.mark.only_on("twin")
@pytest.mark.parametrize(
    ("function", "code"),
    [
        (_stored_between, 320),
        (_stored_in_the_last_round, 320),
        (_stored_by_a_call, 320),
        (_grows_in_a_loop, 320),
        (_one_of_two, 320),
        (_outlives_its_array, 320),
        (_changed_under_another_name, 403),
        (_reversed_in_place, 321),
        (_smoothed_in_place, 321),
        (_known_to_differ, 301),
        (_lists_joined, 304),
        (_list_sliced, 308),
        (_as_a_condition, 304),
    ],
)
def test_what_would_not_be_numpys_answer_is_refused(device, function, code):
    # Rows of up to 8 would get constant lengths.
    a, p, out = (np.tile(each, 3) for each in data())
    helper = gust.gpu(function)
    with pytest.raises(gust.CompileError, match=f"GUST-E0{code}"):

        @gust.par_for(len(a))
        def _(i):
            helper(i, a, p, out)
