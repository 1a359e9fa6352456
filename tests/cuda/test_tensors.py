"""Other libraries' arrays on a simulated card. test_libraries.py has the real ones."""

import ctypes
import gc
import sys

import numpy as np
import pytest
from tests.cuda.imitations import CuPy, Torch, WithCapsule, WithInterface

import gust
import gust_algo
import gust_array
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32
from gust._data import dlpack
from gust._devices import cards, choice

NUMBERS = np.float32([1, 2, 3, 4])


@gust.kernel
def add(id: SV_DispatchThreadID, x: StructuredBuffer[f32], total: RWStructuredBuffer[f32]) -> None:
    total[id.x] += x[id.x]


@gust.gpu
def scaled(x: f32, by: f32) -> f32:
    return x * by


@pytest.fixture
def driver(simulate, monkeypatch):
    monkeypatch.setattr(cards, "_opened", {})
    monkeypatch.setattr(choice, "_default", None)
    yield simulate("cuda", cards=2)
    for device in filter(None, [*cards._opened.values(), choice._default]):
        device.close()


@pytest.fixture
def torch(driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", Torch(driver))
    return sys.modules["torch"]


@pytest.fixture
def cupy(driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", CuPy(driver))
    return sys.modules["cupy"]


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    return request.getfixturevalue(request.param)


def test_a_tensor_chooses_the_card_and_is_not_copied(library, driver):
    x, total = library.array(NUMBERS), library.array(10 * NUMBERS)
    with gust.use(gust.open_device("cpu")):
        for _ in range(3):
            add.dispatch(4, x, total)
    assert total.tolist() == [13, 26, 39, 52]
    assert not {"upload", "download", "copy", "allocate"} & set(driver.calls)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
def test_gust_array_copies_a_tensor_on_its_card(library, driver, dtype):
    host = np.array([0, 1, 2, 3], dtype)
    results = gust_array.asarray(library.array(host)), gust_array.from_dlpack(library.array(host))
    assert not {"upload", "download"} & set(driver.calls)
    for result in results:
        np.testing.assert_array_equal(result.to_numpy(), host, strict=True)


def test_a_repeated_call_is_one_launch(library, driver):
    x, total = library.array(NUMBERS), library.array(NUMBERS)
    add.dispatch(4, x, total)
    driver.calls.clear()
    add.dispatch(4, x, total)
    assert driver.calls == {"get_current": 1, "launch": 1}


def test_a_repeated_call_still_obeys_the_rules(library):
    x, long = library.array(NUMBERS), library.array(np.zeros(8, np.float32))
    for arguments, text in [
        ((x, x), "shares memory"),
        ((long[:4], long[3:7]), "shares memory"),
        ((long[::2], long[2:6]), "shares memory"),
        ((x, long), "holds 8 elements"),
        (
            (library.array(np.int32(NUMBERS)), x),
            r"holds int32; convert it with x\.(to\(torch|astype\(cupy)\.float32",
        ),
        ((library.array(np.uint8(NUMBERS)), x), "but it holds uint8"),
        ((library.array(NUMBERS, card=1), x), "card 1.*card 0.*used where it lies"),
    ]:
        add.dispatch(4, x, long[4:])
        with pytest.raises(gust.ArgumentError, match=text):
            add.dispatch(4, *arguments)


@pytest.mark.parametrize("index", [np.s_[1:5, 0], np.s_[4:0:-1, 1], np.s_[2:4, 1:], np.s_[1:3, :2], np.s_[3:4]])
def test_a_strided_tensor_gives_what_a_clean_one_would(library, index):
    values = np.arange(18, dtype=np.float32).reshape(6, 3)
    count, x, total = values[index].size, library.array(100 * values), library.array(values)
    for _ in range(2):
        add.dispatch(count, x[index], total[index])
    values[index] *= 201
    assert total.tolist() == values.tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64, bool])
def test_strided_tensors_of_other_widths(torch, dtype):
    @gust.gpu
    def same(x: gust_algo._elements.T) -> gust_algo._elements.T:
        return x

    values = (np.arange(15) % 4).astype(dtype)
    x, out = torch.array(values), torch.array(values)
    same.map(x[1:14:3], out=out[3:13:2])
    values[3:13:2] = values[1:14:3].copy()
    assert out.tolist() == values.tolist()


def test_maps_and_loops_take_tensors(library):
    x, out = library.array(NUMBERS), library.array(0 * NUMBERS)
    for _ in range(2):
        assert scaled.map(x, 2).tolist() == scaled.map_gpu(x, 2).to_numpy().tolist() == [2, 4, 6, 8]
        assert scaled.map(x, library.array(np.float32(3)), out=out) is out
        scaled.map(out, 2, out=out)

        @gust.par_for(4)
        def _(i: int) -> None:
            out[i] += x[i]

        assert out.tolist() == [7, 14, 21, 28]


def test_rows_are_vectors_and_an_empty_tensor_is_fine(library):
    @gust.gpu
    def summed(v: Vec3) -> f32:
        return v.x + v.y + v.z

    rows = library.array(np.arange(6, dtype=np.float32).reshape(2, 3))
    for _ in range(2):
        assert summed.map(rows).tolist() == [3, 12] and summed.map(rows[:0]).tolist() == []


def test_a_tensor_joins_the_device_of_the_buffers_beside_it(torch):
    x = torch.array(NUMBERS)
    with gust.open_device("cuda") as own:
        total = GpuVec.zeros(4, f32, device=own)
        add.dispatch(4, x, total)
        add.dispatch(4, x[::-1], total)
        assert total.to_numpy().tolist() == [5] * 4
    with pytest.raises(gust.ArgumentError, match="different devices"):
        add.dispatch(4, x, GpuVec.zeros(4, f32, device=gust.open_device("cpu")))


def test_work_goes_on_the_current_stream(library):
    scratch = GpuVec.zeros(4, f32)
    for _ in range(2):
        with library.on_new_stream():
            x, total = library.array(NUMBERS), library.array(NUMBERS)
            scratch.fill(1)
            add.dispatch(4, x, scratch)
            x.assign(0)
            add.dispatch(4, scratch, total)
            assert total.tolist() == [3, 5, 7, 9]
    assert isinstance(library, CuPy) or library.recorded


def test_two_libraries_on_two_streams_wait_for_each_other(torch, cupy):
    for _ in range(2):
        with torch.on_new_stream(), cupy.on_new_stream():
            x, y = torch.array(NUMBERS), cupy.array(NUMBERS)
            add.dispatch(4, y, x)
            assert x.tolist() == [2, 4, 6, 8]
            add.dispatch(4, x, y)
            x.assign(0)
            assert (x.tolist(), y.tolist()) == ([0] * 4, [3, 6, 9, 12])


def test_a_call_follows_the_stream_of_each_dispatch(torch):
    x, total = torch.array(NUMBERS), torch.array(np.zeros(8, np.float32))
    batch = gust.Batch([add.call(4, x, total[::2]), add.call(4, total[::2], total[1::2])])
    x.tolist()
    for turn in range(1, 5):
        with torch.on_new_stream():
            total.assign(turn)
            batch.dispatch() if turn % 2 else batch.submit().wait()
            assert total.tolist()[:4] == [turn + 1, 2 * turn + 1, turn + 2, 2 * turn + 2]


def test_a_capture_takes_every_call_and_keeps_its_scratch_memory(torch, driver):
    x, out = torch.array(NUMBERS), torch.array(np.zeros(8, np.float32))
    GpuVec.zeros(4, f32)
    graph = ctypes.c_void_p()
    with torch.on_new_stream() as stream:
        driver.card = 0
        driver.begin_capture(stream, 0)
        doubled = scaled.map_gpu(x, 2)
        add.dispatch(4, NUMBERS, doubled)
        add.dispatch(4, doubled, out[::2])
        with pytest.raises(gust.DeviceError, match="while a graph is being captured"):
            doubled.to_numpy()
        del doubled
        driver.end_capture(stream, ctypes.addressof(graph))
    assert out.tolist() == [0] * 8
    later = [GpuVec.zeros(4, f32) for _ in range(3)]
    gust.default_device().synchronize()
    for [node] in 2 * driver.handles[graph.value].value:
        node()
    assert out.tolist()[::2] == [6, 12, 18, 24] and not any(vec.to_numpy().any() for vec in later)


@pytest.mark.parametrize("kind", [WithInterface, WithCapsule])
@pytest.mark.parametrize("card", [0, 1])
def test_any_library_is_ordered_and_kept_alive_by_its_protocol(driver, kind, card):
    x, total = kind(driver, NUMBERS, card), kind(driver, NUMBERS, card)
    add.dispatch(4, x, total)
    assert total.tolist() == [2, 4, 6, 8]
    driver.is_paused, alive = True, x.alive
    result = scaled.map_gpu(x, 3)
    del x
    gc.collect()
    assert alive.alive
    driver.is_paused = False
    assert result.to_numpy().tolist() == [3, 6, 9, 12] and not alive.alive


def test_what_is_read_only_or_overlaps_itself_is_not_written(driver, cupy):
    frozen = WithInterface(driver, NUMBERS)
    frozen.memory = frozen.memory.view()
    frozen.memory.flags.writeable = False
    with pytest.raises(gust.ArgumentError, match="does not let it change"):
        add.dispatch(4, NUMBERS, frozen)
    one = cupy.array(NUMBERS)
    repeated = type(one)(cupy, 0, np.broadcast_to(one.memory[1:2], 4))
    with pytest.raises(gust.ArgumentError, match="elements share memory"):
        scaled.map(NUMBERS, 1, out=repeated)
    assert scaled.map(repeated, 1).tolist() == [2] * 4


def contents(address, count):
    return np.frombuffer(ctypes.string_at(address, 4 * count), np.float32).tolist()


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_is_ready_on_the_consumers_stream_and_outlives_the_buffer(driver, max_version):
    vec, stream = scaled.map_gpu(NUMBERS, 2), driver.new_stream()
    capsule = vec.__dlpack__(stream=stream, max_version=max_version)
    tensor = dlpack.opened(capsule)[0]
    assert (tensor.device_type, tensor.device_id) == vec.__dlpack_device__() == (2, 0)
    assert (tensor.dtype_name, tensor.shape[: tensor.ndim]) == ("float32", [4])
    vec.free()
    GpuVec.zeros(4, f32)
    driver.stream(stream, 0).run()
    assert contents(tensor.data, 4) == [2, 4, 6, 8]
    gust.default_device().synchronize()
    assert contents(tensor.data, 4) == [2, 4, 6, 8]
    del capsule, tensor
    assert gust.default_device().stats()["live_buffers"] == 0


def test_a_capsule_outlives_the_device_and_then_frees_its_memory(driver):
    with gust.open_device("cuda") as device:
        capsule = GpuVec.from_numpy(NUMBERS, device=device).__dlpack__(stream=1)
        GpuVec.from_numpy(NUMBERS, device=device).__dlpack__(stream=1)
    address = dlpack.opened(capsule)[0].data
    assert list(driver.blocks) == [address] and contents(address, 4) == NUMBERS.tolist()
    del capsule
    assert not driver.blocks


def test_a_capsule_says_when_it_is_a_copy_and_an_empty_one_has_no_address(driver):
    vec = GpuVec.from_numpy(NUMBERS)
    for options, is_copy in (({}, False), ({"copy": True}, True), ({"dl_device": (1, 0)}, True)):
        capsule = vec.__dlpack__(stream=None, max_version=(1, 0), **options)
        assert dlpack.opened(capsule)[1] == is_copy
    capsule = vec[2:2].__dlpack__(stream=1)
    assert dlpack.opened(capsule)[0].data == 0


def test_the_interface_may_describe_a_struct_by_its_fields(driver):
    records = WithInterface(driver, np.array([(1, 2), (3, 4)], [("a", "f4"), ("b", "f4")]))

    @gust.struct
    class Record:
        a: f32
        b: f32

    @gust.gpu
    def total(record: Record) -> f32:
        return record.a + record.b

    assert total.map(records).tolist() == [3, 7]


def test_a_pool_is_never_lent_since_it_may_move(driver):
    pool = gust.GpuPool(f32)
    assert pool.__dlpack_device__() == (1, 0) and not hasattr(pool, "__cuda_array_interface__")


def test_the_interface_names_the_stream_and_a_lent_buffer_overlaps_its_tensor(driver, torch):
    vec = GpuVec.from_numpy(NUMBERS)
    interface = vec.__cuda_array_interface__
    assert (interface["shape"], interface["typestr"], interface["stream"]) == ((4,), "<f4", 1)
    memory = np.frombuffer((ctypes.c_float * 4).from_address(interface["data"][0]), np.float32)
    tensor = torch.Tensor(torch, 0, memory)
    add.dispatch(4, torch.array(NUMBERS), vec)
    assert tensor.tolist() == [2, 4, 6, 8]
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        add.dispatch(4, tensor, vec)


def test_numpy_still_gets_a_copy(driver):
    vec, mask = GpuVec.from_numpy(NUMBERS), GpuVec.from_numpy([True, False])
    assert np.from_dlpack(vec).tolist() == np.asarray(vec).tolist() == NUMBERS.tolist()
    assert np.from_dlpack(mask).tolist() == [True, False] and mask.__cuda_array_interface__["typestr"] == "|b1"
    assert not hasattr(GpuVec.zeros(1, i32, device=gust.open_device("cpu")), "__cuda_array_interface__")


def test_algorithms_take_tensors_and_give_them_back(library):
    values = np.int32([5, -2, 9, 0, 7, 3, -8, 1])
    with library.on_new_stream():
        x, mask = library.array(values), library.array(values > 2)
        assert gust_algo.sum(x) == 15 and gust_algo.max(x[1::2]) == 3
        assert gust_algo.compact(x, mask).to_numpy().tolist() == [5, 9, 7, 3]
        plan = gust_algo.plan(gust_algo.inclusive_scan, x[:4], out=(tail := x[4:]))
        assert plan.result is tail
        plan.dispatch()
        assert x.tolist() == [5, -2, 9, 0, 5, 3, 12, 12]
        assert gust_algo.sort(odd := x[1::2], out=odd) is odd
        assert x.tolist() == [5, -2, 9, 0, 5, 3, 12, 12]
        gust_algo.sort(x[::-1], out=x)
        assert x.tolist() == [-2, 0, 3, 5, 5, 9, 12, 12]
    with pytest.raises(gust.ArgumentError, match="not complex64"):
        gust_algo.max(library.array(np.complex64([1])))
