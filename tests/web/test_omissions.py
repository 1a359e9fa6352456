"""`gust build --web` names all that it leaves out, and each remedy brings the thing in."""

import re

import pytest
from tests.cli.user import HEADER

from .browser import gust_build

BASE = """
from typing import TypeVar

@kernel
def base(id: Id, x: Out):
    x[id.x] = 1.0
"""
SLANG = """
float twice(float x) { return 2 * x; }

[shader("compute")]
[numthreads(1, 1, 1)]
void main(RWStructuredBuffer<float> x) { x[0] = twice(x[0]); }
"""
KERNEL = "@kernel\ndef thing(id: Id, x: Out):\n    x[id.x] = 2.0\n"
MAP = "@gpu\ndef thing(x: f32) -> f32:\n    return x\n"
FACTORY = "def make():\n    @kernel\n    def inner(id: Id, x: Out):\n        x[id.x] = 2.0\n    return inner\n"
GENERIC = "T = TypeVar('T'{})\n@gpu\ndef thing(x: T) -> T:\n    return x\n"
NO_RESULT = "@gpu\ndef put(i: i32, x: Out) -> None:\n    x[i] = 1.0\n"
WAITS = "@gpu\ndef {0}(x: f32) -> f32:\n    workgroup_barrier()\n    return x\n"
CALLER = "@kernel(workgroup_size=4)\ndef thing(id: Id, x: Out):\n    {}\n"
RING = """
@struct
class N:
    value: f32

@gust.ring.kernel
def actor(ctx: N, message: N) -> N:
    return message
"""
# The source, the start of its note, words of the remedy, and the source that follows the remedy.
CASES = {
    "private": (MAP.replace("thing", "_thing"), "_thing: its name", "rename", MAP),
    "no result": (NO_RESULT, "put: a page's map", "call it from", NO_RESULT + CALLER.format("put(id.x, x)")),
    "generic": (GENERIC.format(""), "thing: its type variable", "TypeVar(", GENERIC.format(", f32, i32")),
    "instance": (GENERIC.format(", f64, i32"), "thing[f64]: ", "`f32` form", GENERIC.format(", f32, i32")),
    "f64": (MAP.replace("f32", "f64"), "thing: error[GUST-E0705]", "use `f32`", MAP),
    "barrier": (
        WAITS.format("wait"),
        "wait: error",
        "start its name with `_`",
        WAITS.format("_wait") + CALLER.format("y = _wait(1.0)"),
    ),
    "ring": ("import gust.ring\n" + RING, "actor: a page has no ring", "@gust.kernel", KERNEL),
    "raw": (
        "raw = RawKernel(FILE)\n",
        "raw: a page has no `RawKernel`",
        "slang_function",
        "@slang_function(FILE)\ndef twice(x: f32) -> f32: ...\n" + CALLER.format("x[0] = twice(x[0])"),
    ),
    "par_for": (
        "def run(x):\n    @par_for(4)\n    def _(i):\n        x[i] = 2.0\n",
        "par_for at ",
        "@gust.pipeline",
        "@pipeline\ndef thing(x: Out):\n    @par_for(4)\n    def _(i):\n        x[i] = 2.0\n",
    ),
    "algorithm": (
        "import gust_algo\ndef run(x):\n    gust_algo.sum(x)\n",
        "the algorithms",
        "@gust.pipeline",
        "import gust_algo\n@pipeline\ndef thing(x: Out):\n    return gust_algo.sum(x)\n",
    ),
    "indirect": (
        "def run(x, count):\n    base.call(4, x).indirect(count)\n",
        "the indirect dispatch at ",
        "@gust.pipeline",
        "@pipeline(shapes={'count': 1})\ndef thing(x: Out, count: GpuVec[i32]):\n"
        "    base.call(len(x), x).indirect(count).dispatch()\n",
    ),
    "factory": (
        FACTORY,
        "the kernels that make makes",
        "give each kernel a name",
        FACTORY + "thing = make()\n",
    ),
}


def build(folder, source, name):
    (slang := folder / "twice.slang").write_text(SLANG)
    (path := folder / f"{name}_{folder.name}.py").write_text(f"{HEADER}{BASE}FILE = {str(slang)!r}\n{source}")
    done = gust_build(path, folder)
    assert done.exit_code == 0, done.output
    return re.findall(r"note: left out (.*?)\n  = help: ([^\n]*)", done.output, re.DOTALL), path


@pytest.mark.parametrize("case", CASES)
def test_what_is_left_out_is_named_and_its_remedy_works(tmp_path, case):
    source, start, remedy, mended = CASES[case]
    ((note, given),), _ = build(tmp_path, source, "before")
    assert note.startswith(start) and remedy in given
    notes, path = build(tmp_path, mended, "after")
    assert not notes and "thing" in path.with_suffix(".d.ts").read_text()


def test_a_dropped_variant_is_named(tmp_path):
    variant = "@base.variant(requires='i64')\ndef _(id: Id, x: Out):\n    x[id.x] = 1.0\n"
    ((note, remedy),), _ = build(tmp_path, variant, "app")
    assert re.match(r"the body of base at line \d+: .* needs i64", note) and "own body" in remedy
