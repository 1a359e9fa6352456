"""Everything that a kernel can read from Python, with the ways in which a program can change it.

Run as a script, it prints what a fresh process makes of each file that it is given.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gust
from gust._artifacts.record import key_of
from gust_cli.forms import plainest


class Input(NamedTuple):
    """`N` stands for 1 or 2, and `_` ends each name. Running `definition` again is one way to change it."""

    definition: str
    expression: str
    changes: tuple[str, ...] = ()
    statement: str = "pass"


HEADER = """\
import collections, dataclasses, enum, functools, math, types, typing
import numpy as np
import gust
from gust import *

class Box:
    def __init__(self, a):
        self.a = a

def reload(old, new):
    "As IPython's autoreload does it."
    old.__code__, old.__defaults__, old.__dict__ = new.__code__, new.__defaults__, new.__dict__
"""
_HELPER = "@gust.gpu\ndef {}(a: i32) -> i32:\n    return a + N\n"
_PLAIN = "def {}(a):\n    return a + N\n"
_RECORD = "@dataclasses.dataclass\nclass R_:\n    a: int\n    b: int = 0\n"
_STRUCT = "@gust.struct\nclass S_:\n    a: i32\n"
_METHOD = "    def f(self) -> i32:\n        return N\n"
_WRAPS = "(v_ + 1 > 0)"
INPUTS = {
    "global": Input("A_ = N", "A_"),
    "two globals, swapped": Input("A_, B_ = N, 3 - N", "A_ - B_"),
    "sign of zero": Input("A_ = [0, 0.0, -0.0][N]", "i32(bitcast(f32(A_), u32) >> 31)"),
    "attribute": Input("o_ = Box(Box(N))", "o_.a.a", ("o_.a.a = N", "o_.a = Box(N)")),
    "class attribute": Input("class C_:\n    a = N", "C_.a", ("C_.a = N",)),
    "module attribute": Input("m_ = types.ModuleType('m')\nm_.a = N", "m_.a", ("m_.a = N",)),
    "entries in turn": Input(
        "D_ = {'a': N, 'b': 3 - N}",
        "sum([D_[k] * j for j, k in enumerate(('a', 'b'))])",
        ("D_.update(a=N, b=3 - N)",),
    ),
    "attributes in turn": Input(
        "L_ = [Box(N), Box(3 - N)]",
        "sum([o.a * j for j, o in enumerate(L_)])",
        ("L_[0].a, L_[1].a = N, 3 - N", "L_.sort(key=lambda o: o.a != N)"),
    ),
    "nested list": Input("L_ = [[0], [N]]", "L_[x % 2][0]", ("L_[1][0] = N",)),
    "array": Input("T_ = (np.int32([0, N]),)", "T_[0][x % 2]", ("T_[0][1] = N",)),
    "vector": Input("V_ = IVec2(0, N)", "V_.y", ("V_.y = N",)),
    "named tuple": Input("P_ = collections.namedtuple('P', 'a')(Box(N))", "P_.a.a", ("P_.a.a = N",)),
    "identity": Input("p_ = Box(0)\nq_ = [0, p_, Box(0)][N]", "(p_ is q_)", ("q_ = [0, p_, Box(0)][N]",)),
    "identity of tuples": Input(
        "p_ = ('a', 'b')\nq_ = [0, p_, tuple(list(p_))][N]", "(p_ is q_)", ("q_ = [0, p_, tuple(list(p_))][N]",)
    ),
    "sentinel": Input("X_, Y_ = object(), object()\nM_ = [0, X_, Y_][N]", "(M_ is X_)"),
    "equality": Input(
        "p_, q_ = types.SimpleNamespace(a=1), types.SimpleNamespace(a=N)", "(p_ == q_)", ("q_.a = N",)
    ),
    "equality of dicts": Input("p_, q_ = {'a': 1}, {'a': N}", "(p_ == q_)", ("q_['a'] = N",)),
    "equality of nested lists": Input("p_, q_ = [[1]], [[N]]", "(p_ == q_)", ("q_[0][0] = N",)),
    "membership": Input("p_ = Box(0)\nL_ = [[0, p_, Box(0)][N]]", "(p_ in L_)", ("L_[0] = [0, p_, 0][N]",)),
    "length": Input("Q_ = collections.deque(range(N))", "len(Q_)", ("Q_.clear(); Q_.extend(range(N))",)),
    "namesake functions": Input("f_ = [0, math.fmod, np.mod][N]", "i32(f_(f32(-x), 2.0))"),
    "namesake functions of one argument": Input("f_ = [0, math.floor, np.floor][N]", "(f_(x * 1e10) > 3e9)"),
    "enum": Input("class E_(enum.IntEnum):\n    A = N", "i32(E_.A)"),
    "plain enum": Input("E_ = enum.Enum('E', 'A B')\nM_ = E_(N)", "(M_ == E_.A)", ("M_ = E_(N)",)),
    "local annotation": Input("T_ = [0, i32, i64][N]", _WRAPS, statement="v_: T_ = 2**31 - 1"),
    "attribute in an annotation": Input(
        "o_ = Box([0, i32, i64][N])", _WRAPS, ("o_.a = [0, i32, i64][N]",), "v_: o_.a = 2**31 - 1"
    ),
    "entry in an annotation": Input(
        "D_ = {0: [0, i32, i64][N]}", _WRAPS, ("D_[0] = [0, i32, i64][N]",), "v_: D_[0] = 2**31 - 1"
    ),
    "postponed annotation": Input(
        "T_ = [0, i32, i64][N]\n@gust.gpu\ndef f_(a: 'T_') -> bool:\n    return a + 1 > 0",
        "f_(2**31 - 1)",
        ("T_ = [0, i32, i64][N]", "f_.__annotations__['a'] = [0, i32, i64][N]"),
    ),
    "postponed field": Input(
        "T_ = [0, i32, i64][N]\n@gust.struct\nclass S_:\n    a: 'T_'",
        "(S_(2**31 - 1).a + 1 > 0)",
        ("T_ = [0, i32, i64][N]",),
    ),
    "type in a call": Input("T_ = gust.Array[i32, N]", "len(local_array(T_, 1)[0])"),
    "helper": Input(
        _HELPER.format("f_"),
        "f_(x)",
        (_HELPER.format("g_") + "reload(f_, g_)", _HELPER.format("g_") + "f_.__code__ = g_.__code__"),
    ),
    "default": Input(
        "K_ = N\n@gust.gpu\ndef f_(a: i32 = K_) -> i32:\n    return a", "f_()", ("f_.__defaults__ = (N,)",)
    ),
    "keyword defaults, swapped": Input(
        "K_ = N\n@gust.gpu\ndef f_(*, a: i32 = K_, b: i32 = 3 - K_) -> i32:\n    return a - b",
        "f_()",
        ("f_.__kwdefaults__.update(a=N, b=3 - N)",),
    ),
    "closures in turn": Input(
        "def make_(n):\n    @gust.gpu\n    def f() -> i32:\n        return n\n    return f\n"
        "F_ = (make_(N), make_(3 - N))",
        "sum([f() * j for j, f in enumerate(F_)])",
        ("F_[0].__closure__[0].cell_contents, F_[1].__closure__[0].cell_contents = N, 3 - N",),
    ),
    "fields' defaults, swapped": Input(
        "K_ = N\n@gust.struct\nclass S_:\n    a: i32 = K_\n    b: i32 = 3 - K_", "S_().a"
    ),
    "default factory": Input(
        "K_ = N\n@gust.struct\nclass S_:\n    a: i32 = dataclasses.field(default_factory=lambda: K_)",
        "S_().a",
        ("K_ = N",),
    ),
    "struct": Input(_STRUCT + "s_ = S_(N)", "s_.a", ("s_.a = N",)),
    "class constant": Input(_STRUCT + "    K = N", "S_(0).K", ("S_.K = N",)),
    "method": Input(
        _STRUCT + _METHOD,
        "S_(0).f()",
        ("class R_:\n" + _METHOD + "S_.f = R_.f", "class R_:\n" + _METHOD + "reload(S_.f, R_.f)"),
    ),
    "plain function": Input(_PLAIN.format("f_"), "f_(x)", (_PLAIN.format("g_") + "f_.__code__ = g_.__code__",)),
    "plain function's global": Input("K_ = N\ndef f_():\n    return K_", "f_()", ("K_ = N",)),
    "plain function's defaults": Input(
        "K_ = N\ndef f_(a=K_, *, b=3 - K_):\n    return a - b",
        "f_()",
        ("f_.__defaults__ = (N,); f_.__kwdefaults__['b'] = 3 - N",),
    ),
    "lambdas on one line": Input("f_ = [0, lambda: 1, lambda: 2][N]", "f_()"),
    "plain closures in turn": Input(
        "def make_(n):\n    return lambda: n\nf_, g_ = make_(N), make_(3 - N)",
        "(f_() - g_())",
        ("f_.__closure__[0].cell_contents, g_.__closure__[0].cell_contents = N, 3 - N",),
    ),
    "function as an argument": Input(
        "def one_():\n    return 1\ndef two_():\n    return 2\ndef call_(f):\n    return f()\n"
        "f_ = [0, one_, two_][N]",
        "call_(f_)",
        ("f_ = [0, one_, two_][N]",),
    ),
    "global of a lambda in the kernel": Input("K_ = N", "(lambda: K_)()"),
    "generator": Input("K_ = N\ndef g_():\n    yield K_\n    yield 1", "sum(g_())", ("K_ = N",)),
    "partial": Input(
        "def f_(a, b):\n    return a - b\np_ = functools.partial(f_, 0, b=N)", "p_()", ("p_.keywords['b'] = N",)
    ),
    "bound method": Input(
        "class C_(Box):\n    def f(self):\n        return self.a\no_ = C_(N)\nm_ = o_.f",
        "m_()",
        ("o_.a = N; m_ = o_.f", "m_ = C_(N).f"),
    ),
    "object as an argument": Input(
        "o_ = Box(np.int32([N]))\ndef f_(o):\n    return o.a[0]",
        "f_(o_)",
        ("o_.a[0] = N", "o_.a = np.int32([N])"),
    ),
    "object's special method": Input(
        "class C_(Box):\n    def __getitem__(self, i):\n        return N\no_ = C_(0)",
        "o_[x]",
        ("C_.__getitem__ = lambda self, i: N",),
    ),
    "dataclass as a value": Input(
        _RECORD + "r_ = R_(N)", "dataclasses.replace(r_, b=0).a", ("r_.a = N", "r_ = R_(N)")
    ),
    "record's default": Input("K_ = N\n" + _RECORD.replace("= 0", "= K_"), "R_(0).b"),
    "record's method": Input(_RECORD + _METHOD, "R_(0).f()", ("class Q_:\n" + _METHOD + "R_.f = Q_.f",)),
    "named tuple's items": Input(
        "T_ = collections.namedtuple('T', 'a b')\np_ = T_(N, 3 - N)",
        "(a_ - b_ + p_[x % 2])",
        ("p_ = T_(N, 3 - N)",),
        "a_, b_ = p_",
    ),
    "tuple of arrays": Input(
        "T_ = (np.int32([N]), 1)\ndef f_(t):\n    a, b = t\n    return a[0] * b", "f_(T_)", ("T_[0][0] = N",)
    ),
    "method that the library calls": Input(
        "K_ = N\n@gust.struct\nclass G_(gust.random.Generator):\n"
        "    def bits(self) -> u32:\n        return K_ << 30",
        "i32(G_(0).uniform() * 4)",
        ("K_ = N",),
    ),
}


def program(inputs):
    """The text that reads these inputs: as a helper, and as a loop."""
    statements = "; ".join(each.statement for each in inputs)
    value = " + ".join(f"{8**place} * {each.expression}" for place, each in enumerate(inputs))
    return f"""
@gust.gpu
def mapped(x: i32) -> i32:
    {statements}
    return {value}

def looped(out):
    @gust.par_for(2)
    def body(x: int) -> None:
        {statements}
        out[x] = {value}
"""


def outcome(namespace):
    out = np.zeros(2, np.int32)
    with gust.use(gust.open_device("twin")):
        namespace["looped"](out)
        results = [namespace["mapped"].map([0, 1]).tolist(), out.tolist()]
    return {"results": results, "key": key_of(plainest(namespace["mapped"]))}


if __name__ == "__main__":
    for path in sys.argv[1:]:
        module = sys.modules["fresh"] = type(sys)("fresh")
        exec(compile(Path(path).read_text(encoding="utf-8"), path, "exec"), vars(module))
        print(json.dumps(outcome(vars(module))))
