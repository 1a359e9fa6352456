"""Any valid Python is translated or refused with a CompileError."""

import random

import pytest
from tests.diagnostics.sources import kernel_with

import gust

BEFORE = """
import enum
class E(enum.IntEnum):
    A = 1
@gust.struct
class P:
    x: f32
    def get(self) -> f32:
        return self.x
@gust.gpu
def f(x: f32) -> f32 | None:
    return x
T, L, D, N = (1, 2.0), [], {"k": [1]}, np.zeros((2, 2))
"""
START = "v = Vec2(n, 1); m = gust.Mat2(v, v); p = P(n); t = [n, 2]; o = f(n); u = u32(n)\n"
ATOMS = """a out id n v m p t o u T L D N E E.A P f f32 Vec2 gust.Mat2 math None ... True 0 -1 2.5 2**70 's' b's' ()
[] (n,v) [v,v] (None,) gust.Ok(n) a[0] (n>0) math.nan print range(2) np.float32(1) np.str_('s')""".split()
CALLS = """len abs min max sum any round pow divmod int float bool u32 print f P E Vec2 gust.Mat2 gust.dot gust.Err
gust.bitcast gust.local_array gust.workgroup_array gust.atomic_add gust.atomic_load gust.clamp gust.length
math.floor math.log math.prod np.where p.get P.get v.copy""".split()
OPERATORS = "+ - * / // % ** << & @ < == != is in and or".split()
EXPRESSIONS = [
    "({} if {} else {})",
    "({})[{}]",
    "({}).x",
    "({}).T",
    "({}).shape",
    "(-{})",
    "(not {})",
    "[{}, {}]",
]
STATEMENTS = [
    "x = {}",
    "x, y = {}",
    "x: {} = n",
    "out[{}] = {}",
    "({})[{}] = {}",
    "({}).x += {}",
    "o = {}",
    "while {}: break",
    "for x in {}: pass",
    "for x in range({}, {}, {}): pass",
    "for x, y in enumerate({}, {}): pass",
    "for x, y in zip({}, {}): pass",
    "assert {}, {}",
    "match {}:\n case None | 1: pass\n case (x, _): pass",
    "match {}:\n case P(x): pass\n case y: pass",
]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    call = f"{rng.choice(CALLS)}({', '.join(['{}'] * rng.randrange(4))})"
    form = rng.choice([rng.choice(EXPRESSIONS), call, f"({{}} {rng.choice(OPERATORS)} {{}})"])
    return form.format(*(expression(rng, depth - 1) for _ in range(3)))


def crashes(seeds):
    for rng in map(random.Random, seeds):
        body = rng.choice(STATEMENTS).format(*(expression(rng, rng.randrange(3)) for _ in range(3)))
        try:
            kernel_with(START + body, BEFORE).descriptor
        except gust.CompileError:
            pass
        except Exception as error:
            yield body, error


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_odd_source_raises_nothing_but_compile_errors():
    assert list(crashes(range(300))) == []
