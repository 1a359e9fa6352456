"""A RawKernel takes its parameters from reflection, and runs under the rules of any kernel."""

import numpy as np
import pytest

import gust
from gust import GpuVec, RawKernel, RWStructuredBuffer, SV_DispatchThreadID, f32

pytestmark = pytest.mark.only_on("gpu")

SAXPY = """
    StructuredBuffer<float> x;
    RWStructuredBuffer<float> y;
    [shader("compute")] [numthreads(64, 1, 1)]
    void main(uint3 id : SV_DispatchThreadID, uniform float a, uniform uint n)
    {
        if (id.x < n) y[id.x] += a * x[id.x];
    }
"""
VALUES = """
    struct Inner { int2 pair; float tail; };
    struct Params { float dt; float3 gravity; float weights[3]; Inner inner[2]; float2x3 m; uint last; };
    ConstantBuffer<Params> params;
    cbuffer Extra { float first; int second; };
    uniform float3 loose;
    [[vk::binding(9, 3)]] RWStructuredBuffer<float> result;
    [numthreads(4, 1, 1)]
    void main(uint3 id : SV_DispatchThreadID, uniform uint own, uniform float2 pair)
    {
        if (id.x < 3) result[id.x] = params.weights[id.x];
        if (id.x != 3) return;
        float rest[] = {
            params.dt, params.gravity.z, params.inner[1].pair.y, params.inner[1].tail, params.m[0][2],
            params.m[1][0], params.last, first, second, loose.y, own, pair.y
        };
        for (int i = 0; i < 12; i++) result[3 + i] = rest[i];
    }
"""
PARAMS = {
    "dt": 4,
    "gravity": (0, 0, 5),
    "weights": [1, 2, 3],
    "inner": [((0, 0), 0), {"tail": 7, "pair": (0, 6)}],
    "m": np.array([[0, 0, 8], [9, 0, 0]]),
    "last": 10,
}


@pytest.fixture
def saxpy(write):
    return RawKernel(write("saxpy.slang", SAXPY))


def floats(n):
    return np.arange(n, dtype=np.float32)


@gust.kernel
def double(id: SV_DispatchThreadID, y: RWStructuredBuffer[f32]) -> None:
    y[id.x] *= 2


def test_reflection_gives_the_parameters_and_the_workgroup_size(device, saxpy):
    assert list(saxpy.parameters.items()) == [
        ("x", "StructuredBuffer[f32]"),
        ("y", "RWStructuredBuffer[f32]"),
        ("a", "f32"),
        ("n", "u32"),
    ]
    assert saxpy.workgroup_size == (64, 1, 1)


def test_numpy_arrays_go_in_and_come_back(device, saxpy):
    y = np.ones(200, np.float32)
    saxpy.dispatch(100, floats(100), y[::2], n=100, a=3)
    assert y[::2].tolist() == (1 + 3 * floats(100)).tolist()
    assert (y[1::2] == 1).all()


def test_it_runs_in_order_with_python_kernels(device, saxpy):
    x, y = GpuVec.from_numpy(floats(100)), GpuVec.from_numpy(floats(100))
    for a in range(5):
        saxpy.dispatch(100, x, y, a, 100)
        double.dispatch(100, y)
    factor = 1
    for a in range(5):
        factor = 2 * (factor + a)
    assert y.to_numpy().tolist() == (factor * floats(100)).tolist()


def test_its_calls_join_batches_graphs_and_jobs(device, saxpy):
    x, y = GpuVec.from_numpy(floats(8)), GpuVec.from_numpy(floats(8))
    call = saxpy.call(8, x, y, 1, 8)
    gust.Batch([call, double.call(8, y), call.replace(a=10)]).dispatch()
    saxpy.submit(8, x, y, 100, 8).wait()
    graph = gust.StagedGraph()
    graph.run(call).update(a=1000)
    graph.execute()
    assert y.to_numpy().tolist() == (1114 * floats(8)).tolist()
    with pytest.raises(gust.ArgumentError, match="cannot be dispatched indirectly"):
        call.indirect(gust.GpuUniform(4))


def test_every_kind_of_value_lands_where_slang_reads_it(device, write):
    result = np.zeros(15, np.float32)
    RawKernel(write("values.slang", VALUES)).dispatch(4, PARAMS, 11, 12, (0, 13, 0), result, 14, (0, 15))
    assert result.tolist() == list(range(1, 16))


def test_a_struct_value_with_other_fields_is_refused(device, write):
    kernel = RawKernel(write("values.slang", VALUES))
    with pytest.raises(gust.ArgumentError, match="'params' of main must give Params the fields"):
        kernel.dispatch(4, PARAMS | {"extra": 1}, 11, 12, (0, 13, 0), floats(15), 14, (0, 15))


def test_struct_dtypes_have_slangs_layout(device, write):
    source = """
        struct Body { float mass; float3 at; uint2 tag; float3x3 turn; };
        [numthreads(2, 1, 1)] void main(uint3 id : SV_DispatchThreadID, RWStructuredBuffer<Body> bodies)
        {
            Body b = bodies[id.x];
            bodies[id.x].at = mul(b.turn, b.at) * b.mass + b.tag.y;
        }
    """
    kernel = RawKernel(write("bodies.slang", source))
    dtype = kernel.dtypes["Body"]
    assert ([dtype.fields[name][1] for name in dtype.names], dtype.itemsize) == ([0, 16, 32, 48], 96)
    bodies = np.zeros(2, dtype)
    bodies["mass"], bodies["at"], bodies["tag"], bodies["turn"] = (
        (2, 3),
        (1, 2, 3),
        (0, 7),
        floats(9).reshape(3, 3),
    )
    expected = np.outer(bodies["mass"], floats(9).reshape(3, 3) @ (1, 2, 3)) + 7
    resident = GpuVec.from_numpy(bodies)
    kernel.dispatch(2, bodies)
    kernel.dispatch(2, resident)
    assert bodies["at"].tolist() == resident.to_numpy()["at"].tolist() == expected.tolist()


def test_an_entry_point_takes_the_globals_that_it_uses_and_all_of_its_own(device, write):
    path = write(
        "two.slang",
        """
        Texture2D<float> picture;
        [[vk::binding(0)]] RWStructuredBuffer<Atomic<uint>> count;
        [[vk::binding(0)]] RWStructuredBuffer<float> other;
        [numthreads(4, 2, 1)] void tally(uniform int unused, StructuredBuffer<int> idle) { count[0].add(1); }
        [numthreads(1, 1, 1)] void look() { other[0] = picture.Load(int3(0)); }
        """,
    )
    kernel, count = RawKernel(path, "tally"), np.zeros(1, np.uint32)
    assert list(kernel.parameters) == ["count", "unused", "idle"]
    kernel.dispatch((5, 3, 2), count, 0, [1])
    assert count[0] == 8 * 4 * 2, "whole workgroups run"


def test_wide_and_narrow_scalars_need_their_capabilities(device, write):
    source = """
        [numthreads(1, 1, 1)] void main(RWStructuredBuffer<int64_t> y, uniform half h, uniform int64_t big)
        { y[0] = big + int64_t(int(h)); }
    """
    kernel, y = RawKernel(write("wide.slang", source)), np.zeros(1, np.int64)
    with gust.open_device("gpu", capabilities=()) as bare, gust.use(bare):
        with pytest.raises(gust.MissingCapabilityError, match="'f16' and 'i64'"):
            kernel.dispatch(1, y, 3, 2**40)
    if device.capabilities >= {"f16", "i64"}:
        kernel.dispatch(1, y, 3, 2**40)
        assert y[0] == 2**40 + 3


def test_a_function_can_change_a_part_of_a_variable(device, write):
    source = """
        struct Big { float a[40]; float b; [mutating] void bump() { b += 1; } };
        void twice(inout float x) { x *= 2; }
        float pick(Big v, uint i) { return v.a[i]; }
        [numthreads(1, 1, 1)]
        void main(uint3 id : SV_DispatchThreadID, RWStructuredBuffer<Big> s, uniform Big given)
        {
            Big local[2] = {s[0], s[1]};
            local[id.x].bump();
            twice(local[id.x].b);
            s[1].bump();
            twice(s[1].b);
            s[0].b = local[0].b + pick(local[id.x], 3) + pick(given, 5);
        }
    """
    kernel = RawKernel(write("parts.slang", source))
    s = np.array([(floats(40), 10), (floats(40), 20)], kernel.dtypes["Big"])
    kernel.dispatch(1, s, (100 * floats(40), 0))
    assert s["b"].tolist() == [22 + 3 + 500, 42]


def test_the_documented_forms_avoid_slangs_miscompiles(device, write):
    source = """
        RWStructuredBuffer<float> y;
        void overwrite() { y[0] = 100; }
        int remainder(int a, int b) { int r = int(uint(abs(a)) % uint(abs(b))); return a < 0 ? -r : r; }
        [numthreads(1, 1, 1)] void main(uniform float2 a, uniform int n)
        {
            float before = y.Load(0);
            overwrite();
            y[1] = before;
            y[2] = ((a + a) * -1.0).x;
            y[3] = remainder(n, 3);
        }
    """
    y = floats(4) + 5
    RawKernel(write("forms.slang", source)).dispatch(1, y, (1, 2), -7)
    assert y.tolist() == [100, 5, -2, -1]


def test_a_pinned_index_is_worked_out_where_it_is_written(device, write):
    source = """
        uint pinned(uint index) { __intrinsic_asm "$0"; }
        [numthreads(1, 1, 1)]
        void main(int3 id : SV_DispatchThreadID, RWStructuredBuffer<Atomic<int>> t, StructuredBuffer<int> a)
        { t[pinned(id.x != 0 ? id.x : 1)].add(id.y == 0 ? a.Load(0) : id.x); }
    """
    totals = np.zeros(8, np.int32)
    RawKernel(write("pinned.slang", source)).dispatch(1, totals, [5])
    assert totals.tolist() == [0, 5, 0, 0, 0, 0, 0, 0]


def test_a_buffer_knows_its_own_length(device, write):
    source = """
        [numthreads(1, 1, 1)] void main(StructuredBuffer<float> x, RWStructuredBuffer<uint> n)
        { uint count, stride; x.GetDimensions(count, stride); n[0] = count; }
    """
    kernel, n = RawKernel(write("length.slang", source)), np.zeros(1, np.uint32)
    kernel.dispatch(1, floats(5), n)
    assert n[0] == 5
    with pytest.raises(gust.ArgumentError, match="GetDimensions would count one element too many"):
        kernel.dispatch(1, floats(0), n)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros(4)}, r"'x' of main must hold f32 \(float32\), but it holds float64"),
        ({"y": [1.0] * 4}, "'y' of main is written, so it cannot be a list"),
        ({"n": -1}, "'n' of main is -1, which is outside the range of u32"),
        ({"a": "2"}, "'a' of main must be f32"),
        ({"b": 1}, "has no parameter 'b'"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_work(device, saxpy, change, message):
    y = floats(4)
    with pytest.raises(gust.ArgumentError, match=message):
        saxpy.dispatch(4, **{"x": floats(4), "y": y, "a": 1, "n": 4} | change)
    assert y.tolist() == [0, 1, 2, 3]


def test_a_written_buffer_may_not_be_given_twice(device, saxpy):
    y = GpuVec.from_numpy(floats(4))
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        saxpy.dispatch(4, y, y, 1, 4)


def test_too_much_workgroup_memory_is_refused(device, write):
    source = """
        struct Cell { float3 at; float2x2 turn; };
        groupshared Cell cells[1000][100];
        [numthreads(1, 1, 1)] void main(uint3 id : SV_GroupID, RWStructuredBuffer<float> y)
        { cells[id.x][id.y].at = 1; y[0] = cells[id.y][id.z].at.x; }
    """
    with pytest.raises(gust.DeviceLimitError, match="needs 3,200,000 bytes of workgroup memory"):
        RawKernel(write("big.slang", source)).dispatch(1, floats(1))


def test_an_extent_is_not_folded(device, saxpy):
    with pytest.raises(gust.DeviceLimitError, match="at most 4,194,240, and not 4,194,241"):
        saxpy.dispatch(64 * 65_535 + 1, floats(4), floats(4), 1, 4)


@pytest.mark.gpu
@pytest.mark.only_on("cpu", "twin")
def test_other_devices_refuse_it(device, saxpy):
    with pytest.raises(gust.MissingCapabilityError, match=f"only a gpu device has.* the {device.kind} device"):
        saxpy.dispatch(4, floats(4), floats(4), 1, 4)
