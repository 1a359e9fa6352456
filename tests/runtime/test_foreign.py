"""Arrays that are not NumPy's, through each protocol. The ecosystem tier has the large libraries themselves."""

import array
import ctypes
import gc
import mmap

import numpy as np
import pytest
from PIL import Image

import gust
from gust import (
    GpuPool,
    GpuTexture,
    GpuVec,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Texture2D,
    Vec3,
    Vec4,
    f32,
)

NUMBERS = np.float32([1, -2, 3.5, 4])


@gust.kernel
def scale(id: SV_DispatchThreadID, a: StructuredBuffer[f32], k: f32, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = a[id.x] * k


@gust.gpu
def twice(x: f32) -> f32:
    return 2 * x


class ByDLPack:
    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


class ByInterface:
    def __init__(self, data):
        self.data, self.__array_interface__ = data, data.__array_interface__


class ByMethod:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return np.array(self.data, dtype, copy=copy)


class AlwaysCopies(ByMethod):
    def __array__(self, dtype=None, copy=None):
        return self.data.copy()


class KeepsACopy(ByMethod):
    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("a copy is needed")
        return vars(self).setdefault("kept", self.data.copy())


class ExportsACopy(ByMethod):
    def __dlpack__(self, **options):
        return self.data.copy().__dlpack__(**options)


def by_ctypes(data):
    return (ctypes.c_float * len(data)).from_buffer(data)


VIEWS = [ByDLPack, ByInterface, ByMethod, memoryview, by_ctypes]
COPIES = [AlwaysCopies, KeepsACopy, ExportsACopy, lambda data: memoryview(data).toreadonly()]


@pytest.mark.parametrize("wrap", VIEWS + COPIES)
def test_any_protocol_can_be_read(device, wrap):
    given, out = wrap(NUMBERS.copy()), np.zeros(4, np.float32)
    scale.dispatch(4, given, 3, out)
    assert out.tolist() == (NUMBERS * 3).tolist()
    assert twice.map(given).tolist() == (NUMBERS * 2).tolist()
    assert GpuVec.from_numpy(given).to_numpy().tolist() == NUMBERS.tolist()


@pytest.mark.parametrize("wrap", VIEWS)
def test_a_view_is_written_in_place(device, wrap):
    data = np.zeros(4, np.float32)
    given = wrap(data)
    scale.dispatch(4, NUMBERS, 3, given)
    assert twice.map(given, out=given) is given
    assert data.tolist() == (NUMBERS * 6).tolist()


@pytest.mark.parametrize("wrap", COPIES)
@pytest.mark.only_on("twin")
def test_a_write_that_would_be_lost_is_refused(device, wrap):
    given = wrap(NUMBERS.copy())

    def loop():
        @gust.par_for(4)
        def _(i: int) -> None:
            given[i] = 1.0

    for call in lambda: scale.dispatch(4, NUMBERS, 3, given), lambda: twice.map(NUMBERS, out=given), loop:
        with pytest.raises(gust.ArgumentError, match="does not let its memory be written in place"):
            call()


def test_every_way_in_takes_an_array_module_array(device):
    source, target = array.array("f", NUMBERS), array.array("f", [0] * 4)

    @gust.par_for(4)
    def _(i: int) -> None:
        target[i] = source[i] + 1

    assert target.tolist() == (NUMBERS + 1).tolist()
    vec, pool, graph = GpuVec.zeros(4, f32), GpuPool(f32), gust.StagedGraph()
    vec.write(source)
    pool.extend(source)
    assert vec.to_numpy().tolist() == pool.to_numpy().tolist() == NUMBERS.tolist()
    graph.write(vec, target)
    token = graph.read(vec)
    assert graph.execute()[token].tolist() == target.tolist()


def test_a_call_follows_a_foreign_buffer_and_keeps_a_foreign_value(device):
    source, k, out = NUMBERS.copy(), np.array(2, np.float32), np.zeros(4, np.float32)
    call = scale.call(4, AlwaysCopies(source), ByDLPack(k), gust.Independent(ByDLPack(out)))
    source[:], k[...] = 5, 100
    call.dispatch()
    assert out.tolist() == [10] * 4


def test_memory_maps_are_written_through_to_their_file(device, tmp_path):
    path = tmp_path / "numbers.bin"
    NUMBERS.tofile(path)
    mapped = np.memmap(path, np.float32)
    assert twice.map(mapped, out=mapped) is mapped
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as raw, memoryview(raw).cast("f") as floats:
        twice.map(floats, out=floats)
        gc.collect()
    assert np.fromfile(path, np.float32).tolist() == (NUMBERS * 4).tolist()
    with pytest.raises(gust.ArgumentError, match="read-only"):
        twice.map(NUMBERS, out=np.memmap(path, np.float32, "r"))


@gust.kernel
def red(id: SV_DispatchThreadID, image: Texture2D[Vec4], out: RWBuffer2D[f32]) -> None:
    out[id.y, id.x] = image.load(id.x, id.y).x


def test_a_pillow_image_is_a_texture_or_an_array(device):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 4), np.uint8)
    image, out = Image.fromarray(pixels), np.zeros((3, 5), np.float32)
    red.dispatch((5, 3), image, out)
    np.testing.assert_allclose(out, pixels[..., 0] / 255, rtol=1e-6)
    assert GpuTexture.from_numpy(image).to_numpy().tolist() == pixels.tolist()
    assert GpuVec.from_numpy(image.convert("RGB"), Vec3).to_numpy().tolist() == pixels[..., :3].tolist()
    assert twice.map(image.getchannel(0).convert("F")).tolist() == (2.0 * pixels[..., 0]).tolist()
    assert GpuTexture.from_numpy(image.convert("RGB")).to_numpy().tolist() == pixels[..., :3].tolist()
    with pytest.raises(gust.ArgumentError, match="in place"):
        twice.map(out, out=image.convert("F"))


def test_the_indices_of_a_palette_image_are_not_taken_for_its_colours(remote):
    with pytest.raises(gust.ArgumentError, match=r'palette.*x\.convert\("RGBA"\)'):
        GpuVec.from_numpy(Image.new("P", (2, 2)), f32)


class CudaTensor:
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        raise AssertionError("its memory must not be asked for")


class CudaArray:
    __cuda_array_interface__ = {"shape": (4,), "typestr": "<f4", "data": (0, False), "version": 3}


@pytest.mark.parametrize("given", [CudaTensor(), CudaArray()])
def test_cuda_memory_is_refused_with_the_remedy(remote, given):
    def loop():
        @gust.par_for(4)
        def _(i: int) -> None:
            given[i] = 1.0

    for call in (
        loop,
        lambda: twice.map(given),
        lambda: twice.map(NUMBERS, out=given),
        lambda: scale.dispatch(4, given, 1, NUMBERS.copy()),
        lambda: scale.dispatch(4, NUMBERS, given, NUMBERS.copy()),
        lambda: GpuVec.from_numpy(given),
        lambda: GpuTexture.from_numpy(given),
    ):
        with pytest.raises(gust.ArgumentError, match=r"in CUDA memory.*x\.cpu\(\)"):
            call()


def test_foreign_arrays_obey_the_argument_rules(remote):
    data, released = NUMBERS.copy(), memoryview(NUMBERS)
    released.release()
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        scale.dispatch(4, ByDLPack(data), 1, memoryview(data))
    with pytest.raises(gust.ArgumentError, match=r"holds float64.*np\.asarray\(x\)\.astype"):
        twice.map(array.array("d", [1]))
    with pytest.raises(gust.ArgumentError, match="released"):
        twice.map(released)


@pytest.mark.only_on("twin")
def test_an_object_that_answers_to_any_name_is_not_an_array(device):
    class Settings:
        def __getattr__(self, name):
            return 2.0

    with pytest.raises(gust.ArgumentError, match="must be f32, not Settings"):
        twice.map(Settings())


def test_asarray_applies_those_rules_for_other_libraries():
    data = NUMBERS.copy()
    assert gust.asarray(data, writable=True) is data
    assert np.shares_memory(gust.asarray(ByDLPack(data), writable=True), data)
    assert gust.asarray(AlwaysCopies(data)).tolist() == data.tolist()
    for given, message in (AlwaysCopies(data), "in place"), (CudaTensor(), "CUDA"), ([1.0], "not list"):
        with pytest.raises(gust.ArgumentError, match=message):
            gust.asarray(given, writable=True)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_a_buffer_exports_its_contents(device, export):
    points = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    assert export(GpuVec.from_numpy(points, Vec3)).tolist() == points.tolist()
    assert export(GpuVec.from_numpy([True, False])).tolist() == [True, False]
    assert export(GpuVec.zeros(0, f32)).shape == (0,)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
@pytest.mark.only_on("cpu", "twin")
def test_a_view_shares_a_buffer_and_outlives_it(device, export):
    vec = GpuVec.from_numpy(NUMBERS)
    view = export(vec)[1:]
    view[0] = 7
    twice.map_gpu(vec, out=vec)
    assert view.tolist() == [14, 7, 8]
    vec.free()
    live = device.stats()["live_buffers"]
    others = [GpuVec.zeros(4, f32) for _ in range(8)]
    assert view.tolist() == [14, 7, 8]
    del view, others
    assert device.stats()["live_buffers"] == live - 1
    with pytest.raises(gust.ArgumentError, match="freed"):
        export(vec)


@pytest.mark.cpu
def test_a_view_outlives_its_device():
    with gust.open_device("cpu") as device:
        view = np.asarray(GpuVec.from_numpy(np.full(1 << 20, 3, np.float32), device=device))
    gc.collect()
    assert (view == 3).all()


@pytest.mark.only_on("cpu", "twin")
def test_a_view_and_its_buffer_overlap(device):
    vec = GpuVec.from_numpy(NUMBERS)
    scale.dispatch(4, NUMBERS, 1, vec)  # Leaves a binder for calls of this kind.
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        scale.dispatch(4, np.asarray(vec), 1, vec)
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        twice.map(np.asarray(vec)[::-1], out=vec)


def test_a_copy_cannot_be_mistaken_for_a_view(remote):
    vec = GpuVec.from_numpy(NUMBERS)
    assert not np.asarray(vec).flags.writeable
    assert np.array(vec).flags.writeable
    with pytest.raises(ValueError, match="only be read as a copy"):
        np.asarray(vec, copy=False)
    with pytest.raises(BufferError, match="only be read as a copy"):
        vec.__dlpack__(copy=False)


@pytest.mark.only_on("twin")
def test_a_copy_that_is_asked_for_is_one(device):
    vec = GpuVec.from_numpy(NUMBERS)
    np.array(vec)[:] = np.asarray(vec, np.float64)[:] = 0
    assert vec.to_numpy().tolist() == NUMBERS.tolist()
