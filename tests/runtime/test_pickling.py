"""Kernels, maps, structs and errors reach other processes."""

import copy
import importlib
import os
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import gust
import gust_algo
from gust import f32

each_pickler = pytest.mark.parametrize(
    "dumps", [pickle.dumps, cloudpickle.dumps], ids=["pickle", "cloudpickle"]
)

# Its annotations are postponed, and name things that no code does.
DEFINITIONS = """
from __future__ import annotations
import enum, math, typing
import numpy as np
import gust
from gust import Buffer2D, GridPos, RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32, u32

GAIN = 2.0
SECRET = "stays behind"
T = typing.TypeVar("T")

class Mode(enum.IntEnum):
    PLAIN = 0
    NEGATED = 1

@gust.struct
class Inner:
    v: Vec2

@gust.struct
class Line:
    slope: f32
    inner: Inner

    def at(self, x: f32) -> f32:
        steps: u32 = 1
        return GAIN * self.slope * x * float(steps) + self.inner.v.y

@gust.gpu
def same(x: T) -> T:
    return x

@gust.gpu
def height(x: f32, line: Line, mode: Mode = Mode.PLAIN) -> f32:
    y = gust.fast.exp(0.0) * math.sqrt(same(line.at(x)) ** 2)
    return -y if mode == Mode.NEGATED else y

@gust.kernel(workgroup_size=8)
def fill(id: SV_DispatchThreadID, line: Line, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = -1.0

@fill.variant(requires="f64")
def fill(id: SV_DispatchThreadID, line: Line, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = height(f32(id.x), line)

@gust.stencil(boundary=9.0)
def shift(pos: GridPos, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    out[pos.idx] = pos.east(a)

@gust.gpu
def checked(x: i32) -> i32:
    assert x < 2
    return x

def everything():
    line = Line(3.0, Inner(Vec2(0, 1)))
    return fill, height.map, height.map_gpu, shift, checked.map, line, Mode.NEGATED.value
"""
WORKER = """
import pickle, sys
import numpy as np
import gust

fill, run, run_resident, shift, checked, line, mode = pickle.load(sys.stdin.buffer)
x, out, moved = np.float32([0, 1, 2]), np.zeros(3, np.float32), np.zeros((1, 3), np.float32)
fill.dispatch(3, line, out)
shift.dispatch((3, 1), x[None], moved)
try:
    checked([0, 1, 2])
except gust.KernelError as error:
    failure = error
# As a scheduler does, it passes on what it was sent.
again = pickle.loads(pickle.dumps(run))
results = out, run(x, line, mode), run_resident(x, line).to_numpy(), again(x, line), moved[0]
pickle.dump(([each.tolist() for each in results], failure, line), sys.stdout.buffer)
"""


def python(*arguments, **options):
    environment = os.environ | {"GUST_DEVICE": "twin"}
    done = subprocess.run([sys.executable, *arguments], capture_output=True, env=environment, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@each_pickler
def test_what_no_module_holds_runs_in_a_new_process(dumps, monkeypatch):
    module = gust.from_source(DEFINITIONS)
    monkeypatch.setattr(module, "GAIN", 4.0)
    sent = dumps(module.everything())

    results, failure, line = pickle.loads(python("-c", WORKER, input=sent))

    assert results == [[1, 13, 25], [-1, -13, -25], [1, 13, 25], [1, 13, 25], [1, 2, 9]]
    assert "assert x < 2" in str(failure)
    assert line == module.everything()[5]
    assert b"stays behind" not in sent and b"def dataclass(" not in sent


SCRIPT = """
def work(kernel, line):
    out = np.zeros(2, np.float32)
    kernel.dispatch(2, line, out)
    return out.tolist(), line

if __name__ == "__main__":
    import functools, multiprocessing
    GAIN = 10.0  # The workers, which import this script again, do not run this line.
    line = Line(1.0, Inner(Vec2(0, 5)))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply_async(work, (fill, line)).get(60) == ([5, 15], line))
        print(pool.apply_async(functools.partial(height.map, line=line, mode=Mode.NEGATED), ([2],)).get(60))
        try:
            pool.apply_async(checked.map, ([5],)).get(60)
        except gust.KernelError as error:
            print(error.filename == __file__)
"""


def test_a_script_sends_its_kernels_to_spawned_workers_with_its_present_constants(tmp_path):
    (tmp_path / "script.py").write_text(DEFINITIONS + SCRIPT)
    assert python(tmp_path / "script.py").split() == [b"True", b"[-25.]", b"True"]


@each_pickler
def test_what_a_module_holds_goes_by_name(dumps, tmp_path, monkeypatch):
    (tmp_path / "pickled_kernels.py").write_text(DEFINITIONS)
    monkeypatch.syspath_prepend(tmp_path)
    things = importlib.import_module("pickled_kernels").everything()
    assert pickle.loads(dumps(things)) == things
    assert len(dumps(things)) < 1000
    del sys.modules["pickled_kernels"]


@each_pickler
def test_every_public_function_and_class_goes_by_name(dumps):
    modules = gust.fast, gust.formats, gust.random, gust.space, gust.ring
    things = [getattr(module, name) for module in modules for name in module.__all__]
    things += [getattr(gust, name) for name in dir(gust) if name[0] != "_"]
    assert [thing for thing in filter(callable, things) if pickle.loads(dumps(thing)) != thing] == []


def test_a_worker_translates_a_kernel_once_and_never_uses_a_stale_constant(remote, monkeypatch):
    module = gust.from_source(DEFINITIONS)
    line = module.everything()[5]
    for gain in 2.0, 3.0, 2.0:
        monkeypatch.setattr(module, "GAIN", gain)
        sent = pickle.dumps(module.height.map)
        assert pickle.loads(sent)([1], line).tolist() == [3 * gain + 1]
        before = remote.calls.count("compile")
        assert pickle.loads(sent)([2], line).tolist() == [6 * gain + 1]
        assert remote.calls.count("compile") == before
        assert module.height.map([1], line).tolist() == [3 * gain + 1]


@pytest.mark.only_on("twin")
def test_a_fused_function_and_a_random_stream_travel(device):
    def make(seed):
        @gust.gpu
        def draw(index: gust.i64) -> gust.u32:
            generator = gust.random.Generator(seed, index)
            return generator.bits()

        @gust.gpu
        def low(x: gust.u32) -> gust.u32:
            return x & 255

        return draw, gust_algo.fuse(draw, low)

    draw, fused = make(7)
    worker = "import pickle, sys; print(*pickle.load(sys.stdin.buffer)([0, 1]))"
    printed = python("-c", worker, input=pickle.dumps(fused.map))
    assert list(map(int, printed.split())) == [draw(0) & 255, draw(1) & 255]


@pytest.mark.only_on("gpu")
@pytest.mark.wgpu
def test_hand_written_slang_travels_by_its_path(device, tmp_path):
    (tmp_path / "ours.slang").write_text(SLANG)
    raw, out = gust.RawKernel(tmp_path / "ours.slang"), np.zeros(1, np.float32)
    raw.dispatch(1, out)

    @gust.slang_function(tmp_path / "ours.slang")
    def triple(x: f32) -> f32: ...

    @gust.gpu
    def calls(x: f32) -> f32:
        return triple(x)

    raw, run = pickle.loads(pickle.dumps((raw, calls.map)))
    raw.dispatch(1, out)
    assert run(out).tolist() == [12]


SLANG = """
public float triple(float x) { return 3 * x; }

[shader("compute")] [numthreads(1, 1, 1)]
void main(uniform RWStructuredBuffer<float> sums) { sums[0] += 2; }
"""


def test_a_list_of_structs_holds_their_class_once_and_copies_keep_it():
    @gust.struct
    class Point:
        x: f32

    points = [Point(index) for index in range(200)]
    assert len(pickle.dumps(points)) < 2 * len(pickle.dumps(points[0])) + 200 * 30
    assert pickle.loads(pickle.dumps(points)) == copy.deepcopy(points) == list(map(copy.copy, points)) == points


@each_pickler
@pytest.mark.only_on("twin")
def test_a_route_travels_with_its_map_and_its_kernel(dumps, device, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.gust.routes]\nwork = {}\n")
    monkeypatch.chdir(tmp_path)
    text = DEFINITIONS.replace("(workgroup_size=8)", '(route="work")')
    module = gust.from_source(text.replace("@gust.gpu\ndef height", '@gust.gpu(route="work")\ndef height'))
    fill, run, *_, line, _ = pickle.loads(dumps(module.everything()))
    out = np.zeros(2, np.float32)
    fill.dispatch(2, line, out)
    assert out.tolist() == run([0, 1], line).tolist() == [1, 7]
    assert fill.__gust_route__.tag == run.__self__._route.tag == "work"


@each_pickler
def test_errors_keep_their_class_text_and_fields(dumps, remote):
    @gust.gpu
    def wrong(x: f32) -> f32:
        return "text"

    with pytest.raises(gust.CompileError) as caught:
        wrong.map([1])
    special = {gust.CompileError: caught.value, gust.KernelError: gust.KernelError("text", "file.py", 3)}
    for cls in (getattr(gust, name) for name in dir(gust) if name.endswith("Error")):
        error = special.get(cls) or cls("text")
        loaded = pickle.loads(dumps(error))
        assert (type(loaded), str(loaded)) == (cls, str(error))
        for field in "code", "filename", "lineno":
            assert getattr(loaded, field, None) == getattr(error, field, None)


def test_a_struct_that_cloudpickle_loads_in_its_own_process_goes_on_following_constants(remote, monkeypatch):
    module = gust.from_source("""
        import gust

        GAIN = 1.0

        @gust.struct
        class Scale:
            factor: float

            def plain(self) -> float:
                return self.factor * GAIN

            @gust.gpu
            def decorated(self) -> float:
                return self.factor * GAIN

        @gust.gpu
        def both(x: float) -> gust.Vec2:
            return gust.Vec2(Scale(x).plain(), Scale(x).decorated())
    """)
    for gain, thing in enumerate((module.both, module.Scale, module.Scale(1.0)), 2):
        pickle.loads(cloudpickle.dumps(thing))
        monkeypatch.setattr(module, "GAIN", gain)
        assert module.both.map([1]).tolist() == [[gain, gain]]
        assert pickle.loads(pickle.dumps(module.both.map))([1]).tolist() == [[gain, gain]]


UNDECORATED = """
from __future__ import annotations
import dataclasses, typing
import gust
from gust import f32

SECRET = "stays behind"

class Span(typing.NamedTuple):
    low: float
    high: float

@dataclasses.dataclass
class Ramp:
    steps: int

    def levels(self):
        yield from range(self.steps)

def single(x: f32):
    return x

halve, triple = lambda x: x / 2, lambda x: 3 * x

@gust.gpu
def level(x):
    return triple(halve(single(0.1))) + Span(0, x).high * sum(Ramp(4).levels())
"""


@each_pickler
def test_plain_functions_and_records_bring_their_text(dumps):
    sent = dumps(gust.from_source(UNDECORATED).level.map)
    worker = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.arange(2.0))[1])"
    assert float(python("-c", worker, input=sent)) == float(np.float32(0.1) / 2 * 3) + 6
    assert b"stays behind" not in sent
