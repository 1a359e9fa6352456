"""A stale artifact that passed for fresh would give a wrong answer with no error."""

import re

import pytest
from tests.cli.user import HEADER

import gust
from gust._artifacts.record import key_of
from gust_cli.forms import plainest

# What stands before the kernel, with N for a number, and the value that the kernel stores.
INPUTS = {
    "global": ("A = N", "A"),
    "two globals, swapped": ("A, B = N, 3 - N", "A - B"),
    "signed zero": ("A = [0, 0.0, -0.0][N]", "A"),
    "class attribute": ("class C:\n    a = N", "C.a"),
    "module attribute": ("import types\nm = types.ModuleType('m')\nm.a = N", "m.a"),
    "nested attribute": ("from types import SimpleNamespace as S\ns = S(t=S(a=N))", "s.t.a"),
    "dict": ("D = {'a': N}", "D['a']"),
    "dict of tuples": ("D = {'a': (0, N)}", "D['a'][id.x]"),
    "named tuple": ("import collections\nP = collections.namedtuple('P', 'a')(N)", "P.a"),
    "table": ("T = np.zeros(2000, np.float32)\nT[1000] = N", "T[id.x]"),
    "vector": ("V = Vec2(0, N)", "V.y"),
    "enum": ("import enum\nclass E(enum.IntEnum):\n    A = N", "i32(E.A)"),
    "helper's default": ("K = N\n@gust.gpu\ndef f(a: f32 = K) -> f32:\n    return a", "f()"),
    "helper's closure": (
        "def make(n):\n    @gust.gpu\n    def f() -> f32:\n        return n\n    return f\nf = make(N)",
        "f()",
    ),
    "two closures, swapped": (
        "def make(n):\n    @gust.gpu\n    def f() -> f32:\n        return n\n    return f\n"
        "f, g = make(N), make(3 - N)",
        "f() - g()",
    ),
    "field's default": ("K = N\n@gust.struct\nclass S:\n    a: f32 = K", "S().a"),
    "method": ("@gust.struct\nclass S:\n    a: f32\n    def f(self) -> f32:\n        return N", "S(0.0).f()"),
    "property": (
        "@gust.struct\nclass S:\n    a: f32\n    @property\n    def p(self) -> f32:\n        return N",
        "S(0.0).p",
    ),
    "builtin's alias": ("f = [0, gust.sin, gust.cos][N]", "f(out[id.x])"),
    "fast builtin": ("f = [0, gust.sin, gust.fast.sin][N]", "f(out[id.x])"),
    "fast module": ("m = [0, gust, gust.fast][N]", "m.sin(out[id.x])"),
    "Python's builtin": ("f = [0, min, max][N]", "f(out[id.x], 1.0)"),
    "type's alias": ("T = [0, i32, u32][N]", "T(out[id.x])"),
    "array's length": ("K = N", "len(gust.local_array(f32, K))"),
    "flag": ("F = N == 1", "1.0 if F else 2.0"),
}


def key(before, value, number, padding=""):
    kernel = f"\n@gust.kernel\ndef k(id: Id, out: Out):\n    out[id.x] = {value}\n"
    text = re.sub(r"\bN\b", str(number), before)
    return key_of(plainest(gust.from_source(padding + HEADER + text + kernel).k))


@pytest.mark.parametrize("before, value", INPUTS.values(), ids=INPUTS)
def test_each_input_of_a_kernel_is_in_its_key_and_its_place_is_not(before, value):
    assert key(before, value, 1) == key(before, value, 1, "# moved\n") != key(before, value, 2)
