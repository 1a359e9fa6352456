"""The argument rules. Each holds on a kernel's first call, and after good calls have made it fast."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import LAYOUTS, Mode, Particle, add, ramp, unaligned

import gust
from gust import (
    ArgumentError,
    GpuVec,
    Independent,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec3,
    f32,
    i32,
    u32,
)


@pytest.fixture
def warm(device):
    for _ in range(2):
        add.dispatch(4, ramp(4), 1.0, ramp(4))
        add.dispatch(4, GpuVec.zeros(4, f32), 1.0, GpuVec.zeros(4, f32))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout_is_read_and_written(warm, layout):
    out = LAYOUTS[layout](np.zeros((3, 4), np.float32))
    add.dispatch(12, LAYOUTS[layout](ramp(3, 4)), 1.0, out)
    assert_array_equal(out, ramp(3, 4) + 1)


@pytest.mark.parametrize(
    "a", [read_only(ramp(4)), [0, 1, 2.0, 3], (0, 1, 2, 3), range(4), [[0, 1], [np.float32(2), 3]]]
)
def test_inputs(warm, a):
    out = ramp(4)
    add.dispatch(4, a, 1.0, out)
    assert_array_equal(out, [1, 2, 3, 4])


def test_interleaved_views_do_not_overlap(warm):
    data = ramp(8)
    add.dispatch(4, data[::2], 10.0, data[1::2])
    assert_array_equal(data, [0, 10, 2, 12, 4, 14, 6, 16])


def test_elements_that_are_not_written_keep_their_value(device):
    @gust.kernel
    def first(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
        if id.x == 0:
            out[0] = 9.0

    out = ramp(3)
    first.dispatch(3, out)
    assert_array_equal(out, [9, 1, 2])


@pytest.mark.parametrize(
    ("a", "k", "message"),
    [
        (np.ones(4), 1.0, r"'a' of add must hold f32.*float64.*astype\(np.float32\)"),
        (np.ones(4, np.int32), 1.0, "f32.*int32"),
        (ramp(3), 1.0, r"'a' of add holds 3 elements, but the extent is 4.*Independent"),
        (ramp(5), 1.0, "holds 5 elements"),
        (np.ma.array(ramp(4)), 1.0, "masked"),
        (1.0, 1.0, "must be a GpuVec, a NumPy array or a list, not float"),
        (None, 1.0, "not None"),
        ([0, 1, "2", 3], 1.0, "element at 2 that must be f32, not str"),
        ([0, 1, True, 3], 1.0, "not bool"),
        ([0, 1, 1e300, 3], 1.0, "largest f32"),
        (ramp(4), 1e39, "'k' of add is 1e.39, which is past the largest f32"),
        pytest.param(ramp(4), 10**5000, "largest f32", id="huge"),
        (ramp(4), True, "must be f32, not bool"),
        (ramp(4), "1", "must be f32, not str"),
        (ramp(4), 1j, "must be f32, not complex"),
        (ramp(4), ramp(4), "must be f32, not an array"),
    ],
)
def test_refused_call_changes_nothing(warm, a, k, message):
    out = ramp(4)
    with pytest.raises(ArgumentError, match=message):
        add.dispatch(4, a, k, out)
    assert_array_equal(out, ramp(4))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (read_only(ramp(4)), "read-only"),
        ([0.0] * 4, "cannot be a list"),
        (np.lib.stride_tricks.as_strided(ramp(4), (2, 2), (4, 4)), "share memory"),
    ],
)
def test_output_must_be_writable(warm, out, message):
    with pytest.raises(ArgumentError, match=f"'out' of add is written.*{message}"):
        add.dispatch(4, ramp(4), 1.0, out)


def test_written_argument_may_not_overlap_another(warm):
    data, vec = ramp(6), GpuVec.zeros(4, f32)
    for a, out in ((data[:4], data[2:]), (data[:4], data[3::-1]), (vec, vec), (Independent(vec), vec)):
        with pytest.raises(ArgumentError, match="'out' of add is written, and shares memory with 'a'"):
            add.dispatch(4, a, 1.0, out)


def test_buffers_that_are_only_read_may_be_the_same(device):
    @gust.kernel
    def square(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[f32],
        b: RWStructuredBuffer[f32],
        out: RWStructuredBuffer[f32],
    ) -> None:
        out[id.x] = a[id.x] * b[id.x]

    for x in (ramp(4), GpuVec.from_numpy(ramp(4))):
        out = ramp(4)
        square.dispatch(4, x, x, out)
        assert_array_equal(out, [0, 1, 4, 9])


def test_resident_refusals(warm):
    freed, out = GpuVec.zeros(4, f32), GpuVec.zeros(4, f32)
    freed.free()
    with gust.open_device("twin") as other:
        for a, message in (
            (freed, "'a' of add has been freed"),
            (GpuVec.zeros(4, i32), r"must hold f32, but it is a GpuVec\[i32\]"),
            (GpuVec.zeros(3, f32), "holds 3 elements"),
            (GpuVec.zeros(4, f32, device=other), "'a' and 'out' of add are on different devices"),
        ):
            with pytest.raises(ArgumentError, match=message):
                add.dispatch(4, a, 1.0, out)


def test_independent_lifts_the_length_rule_for_one_call(device):
    @gust.kernel
    def last(id: SV_DispatchThreadID, a: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = a[len(a) - 1]

    out = ramp(2)
    for n in (5, 7):
        for a in (ramp(n), GpuVec.from_numpy(ramp(n))):
            last.dispatch(2, Independent(a), out)
            assert_array_equal(out, [n - 1] * 2)
    with pytest.raises(ArgumentError, match="Independent"):
        last.dispatch(2, ramp(5), out)


def test_independent_buffer_may_be_empty(device):
    @gust.kernel(independent=("a",))
    def length(id: SV_DispatchThreadID, a: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = a[0] if len(a) else -1.0

    for a in (ramp(0), [], GpuVec.zeros(0, f32)):
        out = ramp(1)
        length.dispatch(1, a, out)
        assert out[0] == -1


@pytest.mark.parametrize("extent", [-1, 4.0, True, (), (1, 1, 1, 4), (4, -1), (2, 2.0), "4", None, ramp(4)])
def test_bad_extent(warm, extent):
    with pytest.raises(ArgumentError, match="extent"):
        add.dispatch(extent, ramp(4), 1.0, ramp(4))


def test_extent_limits(remote):
    @gust.kernel
    def idle(id: SV_DispatchThreadID) -> None:
        pass

    for small, large in ((1, 2**31), ((1, 1), (2**16, 2**16 + 1)), ((1, 1, 1), (0, 1, 2**31))):
        idle.dispatch(small)
        with pytest.raises(gust.DeviceLimitError, match="extent"):
            idle.dispatch(large)


def test_array_past_the_limit_is_refused_before_it_is_copied(device):
    n = min(device.limits["max_buffer_bytes"] // 4 + 1, 2**31)
    with pytest.raises(gust.DeviceLimitError, match="limit"):
        add.dispatch(1, Independent(np.broadcast_to(np.float32(0), n)), 1.0, ramp(1))


@gust.kernel
def transpose(id: SV_DispatchThreadID, a: gust.Buffer2D[f32], out: gust.RWBuffer2D[f32]) -> None:
    out[id.x, id.y] = a[id.y, id.x]


def test_two_dimensional_buffers(device):
    for rows, columns in ((2, 3), (5, 4)):
        a, out = ramp(rows, columns), np.zeros((columns, rows), np.float32)
        vec = GpuVec.zeros((columns, rows), f32)
        transpose.dispatch((columns, rows), a, out)
        transpose.dispatch((columns, rows), GpuVec.from_numpy(a), vec)
        assert_array_equal(out, a.T)
        assert_array_equal(vec.to_numpy(), a.T)
    with pytest.raises(ArgumentError, match="must have 2 axes"):
        transpose.dispatch((1, 1), ramp(1), ramp(1, 1))


def test_three_dimensional_buffer_of_vectors(device):
    @gust.kernel
    def place(id: SV_DispatchThreadID, out: gust.RWBuffer3D[gust.IVec3]) -> None:
        out[id.z, id.y, id.x] = gust.IVec3(id.z, id.y, id.x)

    for _ in range(2):
        out = np.zeros((2, 3, 4, 3), np.int32)
        place.dispatch((4, 3, 2), out)
        assert_array_equal(out, np.moveaxis(np.indices((2, 3, 4)), 0, -1))


def test_n_by_3_floats_are_vectors(device):
    @gust.kernel
    def swap(id: SV_DispatchThreadID, points: RWStructuredBuffer[Vec3]) -> None:
        points[id.x] = points[id.x].zyx

    for points in (GpuVec.from_numpy(ramp(4, 3)), GpuVec.from_numpy(ramp(4, 3), Vec3)):
        swap.dispatch(4, points)
        assert_array_equal(points.to_numpy(), ramp(4, 3)[:, ::-1])
    swap.dispatch(4, ramp(4, 3))
    for wrong in (ramp(3, 4), GpuVec.from_numpy(ramp(12))):
        with pytest.raises(ArgumentError, match=r"\(\.\.\., 3\)"):
            swap.dispatch(4, wrong)


@gust.kernel
def collide(id: SV_DispatchThreadID, particles: RWStructuredBuffer[Particle]) -> None:
    particles[id.x].position.y *= particles[id.x].mass
    particles[id.x].hits += 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros(2, gust.dtype(Particle)),
        lambda: unaligned(np.zeros(2, gust.dtype(Particle))),
        lambda: np.zeros(2, [("hits", ">i4"), ("position", "f4", 3), ("mass", "f4")]),
    ],
)
def test_structured_arrays_match_by_field_name(device, make):
    particles = make()
    particles["mass"], particles["position"], particles["hits"] = [2, 3], ramp(2, 3), [5, 6]
    collide.dispatch(2, particles)
    assert_array_equal(particles["position"], [[0, 2, 2], [3, 12, 5]])
    assert_array_equal(particles["hits"], [6, 7])


def test_view_of_some_fields_leaves_the_others_alone(device):
    fields = {"names": ["mass", "tag", "position", "hits"], "formats": ["f4", "i4", "3f4", "i4"]}
    table = np.zeros(2, fields | {"offsets": [0, 4, 16, 28]})
    table["tag"] = [8, 9]
    collide.dispatch(2, table[["mass", "position", "hits"]])
    assert (table["tag"].tolist(), table["hits"].tolist()) == ([8, 9], [1, 1])


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        ([("mass", "f8"), ("position", "f4", 3), ("hits", "i4")], "field 'mass' holds float64 and not float32"),
        ([("mass", "f4"), ("position", "f4", 4), ("hits", "i4")], "field 'position' has the shape"),
        ([("mass", "f4"), ("place", "f4", 3), ("hits", "i4")], "has the fields"),
        ("f4", "no fields"),
    ],
)
def test_structured_array_of_other_fields(remote, dtype, message):
    with pytest.raises(ArgumentError, match=rf"{message}.*gust.dtype\(Particle\)"):
        collide.dispatch(2, np.zeros(2, dtype))


@gust.kernel(independent=True)
def scalars(
    id: SV_DispatchThreadID,
    out: RWStructuredBuffer[u32],
    i: i32 = 1,
    u: u32 = 2,
    b: bool = False,
    m: Mode = Mode.OFF,
) -> None:
    out[0], out[1], out[2], out[3] = u32(i), u, u32(b), u32(m)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, [1, 2, 0, 0]),
        ({"i": -(2**31), "u": 2**32 - 1, "b": True, "m": Mode.LOUD}, [2**31, 2**32 - 1, 1, 7]),
        ({"m": 7, "b": np.True_, "u": np.int64(5), "i": np.array(6)}, [6, 5, 1, 7]),
        ({"i": Mode.LOUD, "u": u32(-1)}, [7, 2**32 - 1, 0, 0]),
    ],
)
def test_scalars_keywords_and_defaults(device, keywords, expected):
    for _ in range(2):
        out = np.zeros(4, np.uint32)
        scalars.dispatch(1, out=out, **keywords)
        assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"i": 2**31}, "'i' of scalars is 2147483648, which is outside the range of i32"),
        ({"u": -1}, "outside the range of u32"),
        ({"i": np.uint32(2**31)}, "outside the range of i32"),
        ({"i": 1.0}, r"must be i32, not float; write int\(x\)"),
        ({"i": True}, "must be i32, not bool"),
        ({"b": 1}, "must be bool, not int"),
        ({"m": 3}, "not a value of Mode"),
        ({"j": 1}, "has no parameter 'j'"),
        ({"out": None}, "was given 'out' twice"),
    ],
)
def test_bad_scalars(device, keywords, message):
    out = GpuVec.zeros(4, u32)
    scalars.dispatch(1, out, m=7)
    scalars.dispatch(1, out)
    with pytest.raises(ArgumentError, match=message):
        scalars.dispatch(1, out, **keywords)


def test_argument_count(warm):
    with pytest.raises(ArgumentError, match=r"add\(a, k, out\) is missing 'k', 'out'"):
        add.dispatch(4, ramp(4))
    with pytest.raises(ArgumentError, match="takes 3 arguments after the extent, but was given 4"):
        add.dispatch(4, ramp(4), 1.0, ramp(4), 1.0)


@gust.kernel
def aggregates(
    id: SV_DispatchThreadID,
    out: RWStructuredBuffer[f32],
    v: Vec3 = Vec3(0, 0, 1),
    m: gust.Mat2 = gust.Mat2(0, 10, 0, 0),
    p: Particle = Particle(0, Vec3(0, 100, 0), 0),
    t: tuple[i32, f32] = (0, 1000.0),
    o: f32 | None = None,
) -> None:
    out[id.x] = v.z + m[0, 1] + p.position.y + t[1]
    if o is not None:
        out[id.x] += o


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, 1111),
        ({"v": (0, 0, 2), "m": [[0, 30], [0, 0]], "o": 0.5}, 1132.5),
        ({"v": np.array([0, 0, 3.0]), "m": np.array([[0, 0], [20, 0]]).T, "t": [0, 4000]}, 4123),
        ({"p": np.array([(0, (0, 500, 0), 0)], gust.dtype(Particle))[0]}, 1511),
    ],
)
def test_aggregates_by_value(device, keywords, expected):
    for _ in range(2):
        out = ramp(1)
        aggregates.dispatch(1, out, **keywords)
        assert out[0] == expected


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"v": (1, 2)}, "must be Vec3, which has 3 items, but it has 2"),
        ({"v": 1.0}, "must be Vec3, not float"),
        ({"p": Particle(0, Vec3(), 2**40)}, "has a field Particle.hits that is 1099511627776"),
        ({"t": (0.5, 1)}, "has an item at 0 that must be i32"),
    ],
)
def test_bad_aggregates(device, keywords, message):
    aggregates.dispatch(1, ramp(1))
    with pytest.raises(ArgumentError, match=message):
        aggregates.dispatch(1, ramp(1), **keywords)
