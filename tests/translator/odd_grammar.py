"""Random statements from the whole of Python's grammar, over values of every kind that a kernel may meet."""

import re
import textwrap
from functools import cache

import gust

WORLD = """
import collections, enum, fractions, functools, math, typing, gust, numpy as np
from gust import *
from gust import fast
from gust.random import Generator
class E(enum.IntEnum):
    A = 1
    B = 5
class Colour(enum.Enum):
    RED = "r"
@gust.struct
class P:
    x: f32
    K = 3
    def get(self) -> f32:
        return self.x
    def bump(self) -> i32:
        self.x += 1
        return 1
    def __add__(self, other: f32) -> "P":
        return P(self.x + other)
    __radd__ = __add__
    __neg__, __mul__ = get, None
    @property
    def twice(self) -> f32:
        return 2 * self.x
    @staticmethod
    def make(x: f32) -> "P":
        return P(x)
@gust.struct
class Q:
    p: P
    t: gust.Array[i32, 2]
    on: bool = True
class Settings:
    gain, rows = 2.0, [[1, 2], [3]]
    @property
    def broken(self):
        raise ValueError("not set")
@gust.gpu
def f(x: f32) -> f32 | None:
    return x
@gust.gpu
def g(x: i32, /, y: i32 = 2, *, z: bool = False) -> gust.Result[i32, E]:
    return gust.Ok(x) if z else gust.Err(E.A)
X = typing.TypeVar("X")
@gust.gpu
def same(x: X) -> X:
    return x
@gust.gpu
def first(items: StructuredBuffer[X]) -> X:
    return items[0]
@gust.gpu
def nothing() -> None:
    pass
T, L, D, N, S = (1, 2.0), [], {"k": [1], 0: 2.5}, np.zeros((2, 2)), Settings()
V, PS, R = Vec3(1, 2, 3), [P(1.0), P(2.0)], collections.namedtuple("R", "x y")(1, 2)
ODD = (np.array(["a"]), np.zeros(0), np.zeros(2, "i4,f4"), np.array([1j]), np.array([None]), np.array(2.0),
       fractions.Fraction(1, 3), {1},
       np.array([2**63], "u8"), np.array([True]), np.ma.masked_all(2), range(10**30))
L2 = [1]
L2.append(L2)
"""
PARAMETERS = """
a:StructuredBuffer[f32] out:RWStructuredBuffer[f32] c:RWBuffer2D[i32] ps:RWStructuredBuffer[Q] un:Uniform[Q]
tex:Texture2D[Vec4] sam:Sampler
""".split()
VARIABLES = """
v=Vec2(n,1) m=Mat2(n,s,2,1) p=P(s) t=[n,2] o=f(s) u=u32(id.x) r=g(n) iv=IVec3(id) b=s>0 e=E(n) w=i64(n)
tu=(n,s) q=Q(P(s),[n,1]) sh=gust.workgroup_array(i32,4)
""".split()
NUMBERS = """
n n s s u b e w id.x a[n] t[n] v.x p.x c[n,0] sh[n] 0 1 2 -1 2.5 True
""".split()
LITERALS = """
None ... True False 0 -1 31 32 2.5 -0.0 1e39 1e-50 1e999 2**31 2**32-1 -2**31 2**70 10**400 1j 's' b's' '' ()
[] (None,) [[]]
""".split()
NAMES = """
a out c ps ps[n] un tex sam id v m p t o r iv tu q q.t sh x y z T L L2 D N S V PS R E E.A P f f32 Vec2 Mat2
math np gust print len k S.gain S.broken S.rows Colour.RED math.nan math.inf np.float32(1) np.str_('s') f16(s)
f64(s) u64(u) range(2) gust.Ok(n) (n,v) [v,v] Generator(n) ODD
""".split()
NAMES += [f"ODD[{index}]" for index in range(12)]
FUNCTIONS = """
len abs min max sum any all round pow divmod int float bool tuple list range zip enumerate reversed print
breakpoint isinstance type super f g same first nothing P Q E X Vec2 Vec3 IVec2 UVec2 Mat2 u32 i64 u64 f16 f64
Generator math.floor math.log math.prod math.hypot math.fmod math.pow math.gcd math.isnan math.factorial
np.where np.clip np.dot np.sqrt np.round np.int64 np.linalg.inv p.get p.bump ps[n].p.bump P.get P.make v.copy
t.copy r.unwrap r.unwrap_or r.is_ok tex.load tex.sample Mat2.identity Ok Err bitcast local_array
workgroup_array workgroup_barrier local_id group_id atomic_add atomic_load atomic_store atomic_max
atomic_compare_exchange dot cross clamp lerp length normalize sign sin exp log erf fma keep minimum smoothstep
rotate_left mul_hi count_ones wrapping_neg inverse determinant fast.pow subgroup_add subgroup_shuffle
subgroup_ballot subgroup_size
""".split()
ATTRIBUTES = """
x y xy yx xxx rgb T shape ndim value error p t on K twice get width real name __class__
""".split()
# An annotation is run as Python, so it takes plain words and not any expression.
TYPES = """
f32 i32 u32 bool i64 f16 f64 Vec2 P E X f32|None tuple[i32,f32] gust.Array[f32,2] gust.Array[f32,0] tuple[()]
gust.Result[i32,E] typing.Final typing.Final[int] list[int] 'f32' 'no(' StructuredBuffer[f32] Uniform[f32] $w
$w $y|None tuple[$y,$y] gust.Array[$y,$w] gust.Array[$y,2] RWStructuredBuffer[$y] Buffer2D[$y] Uniform[$y]
Texture2D[$y] WriteTexture2D[$y] gust.Result[$y,$y] typing.Annotated[$y,1] Q Mat2 Sampler None
""".split()
OPERATORS = "+ - * / // % ** << >> & | ^ @".split()
COMPARISONS = ["<", "<=", ">", ">=", "==", "!=", "is", "is not", "in", "not in", "and", "or"]

# These name nothing, so they fit into any function.
OF_ANY_NAMES = [
    *(f"({{}} {operator} {{}})" for operator in OPERATORS + COMPARISONS),
    *(
        "(-{})",
        "(+{})",
        "(~{})",
        "(not {})",
        "({} if {} else {})",
        "({} < {} <= {})",
        "({})[{}]",
        "({})[{}, {}]",
    ),
    *("({}, {})", "[{}, {}]", "[{}] * 2", "(*{}, {})", "min({}, {})", "int({})", "float({})", "abs({})"),
    *("[{} for _ in range(2)]", "sum({} for _ in (1, 2))"),
]
# In a template, $e is an expression, $t a target, $b a block, $p a pattern, and the rest are in `_WORDS`.
EXPRESSIONS = [
    *(form.replace("{}", "$e") for form in OF_ANY_NAMES),
    *["$f($e)", "$f($e, $e)"] * 10,
    *["$f()", "$f($e, $e, $e)", "($e).$a", "($e).$a", "$f($e, $y)", "($v := $e)"] * 3,
    *("$f($e, $e, $e, $e)", "$f(*$e)", "$f(**$e)", "$f($e, y=$e)", "$f(x=$e)", "$f($y, $e)", "($e)($e)"),
    *("($e)[$e:$e]", "{$e: $e}", "{$e, $e}", "($e in {$e, $e})", "(lambda x: $e)", "(await $e)"),
    *("(yield $e)", "(yield from $e)", "f'{$e!r} {$e:>{$e}}'", "f'{$e:.2f} {$e=}'"),
    *["[$e for $t in $i]", "[$e for $v in $i if $e for $v in $i]", "$f($e for $v in $i)"] * 2,
    *(
        "any($e for $v in $i if $e)",
        "max($e for $v in $i for $v in $i)",
        "sum(($e for $v in $i), $e)",
        "{$e for $v in $i}",
        "{$e: $e for $v in $i}",
    ),
]
TARGETS = [
    *["$v"] * 6,
    "out[$e]",
    "c[$e, $e]",
    "($e)[$e]",
    "($e).$a",
    "($t, $t)",
    "[$t, *$v]",
    "ps[n].$a",
    "()",
]
ITERABLES = [
    *("$e", "$e", "t", "v", "T", "a", "range(3)", "range($e)", "range($e, $e, $e)", "($e, $e)"),
    *("enumerate($i)", "enumerate($i, $e)", "zip($i, $i)", "zip($i, $i, strict=$e)", "reversed($i)"),
]
PATTERNS = [
    *(
        "_",
        "$v",
        "1",
        "-2.5",
        "2**1",
        "'s'",
        "None",
        "True",
        "E.A",
        "S.gain",
        "P($p)",
        "P(x=$p)",
        "Q($p, on=$p)",
    ),
    *("Ok($p)", "Err($p)", "Vec2($p, $p)", "int($p)", "f($p)", "($p, $p)", "[$p, *$v]", "[]", "{'k': $p, **z}"),
    *("($p | $p)", "($p as $v)"),
]
STATEMENTS = [
    *["$t = $e", "$t = $e", "out[id.x] = $e", "$t $o= $e", "$e", "print($e)"] * 4,
    *["if $e:$b", "if $e:$b\nelif $e:$b\nelse:$b", "for $t in $i:$b", "$v: $y = $e"] * 3,
    *["match $e:\n case $p:$b\n case $p if $e:$b", "match $e:\n case $p:$b\n case _:$b"] * 2,
    *(
        "$t = $t = $e",
        "$v: $y",
        "($e).x: $y = $e",
        "while $e:$b",
        "while $e:$b\nelse:$b",
        "for $v in $i:$b\nelse:$b",
    ),
    *("assert $e", "assert $e, $e", "print($e, $e, sep=$e, end=$e)", "if $e: return", "return $e", "pass"),
    *("break", "continue", "if $e: break", "del $t", "raise $e", "import os", "from os import sep", "global G"),
    *("try:$b\nexcept $e as z:$b", "try:$b\nexcept* $e:$b", "with $e as $t:$b", "class C:$b"),
    *("def h(x):\n nonlocal n", "async def h():\n async with a:\n  async for x in a: pass"),
]
_WORDS = {
    "f": FUNCTIONS,
    "a": ATTRIBUTES,
    "y": TYPES,
    "w": [*NAMES, *LITERALS, "1//0"],
    "o": OPERATORS,
    "v": "x x y y z o n s v t e".split(),
    "t": TARGETS,
    "i": ITERABLES,
    "p": PATTERNS,
}


def _expand(rng, template, depth):
    def fill(match):
        kind = match[1]
        if kind == "b":
            lines = [_expand(rng, rng.choice(STATEMENTS), depth - 1) if depth > 0 else "out[0] = 1"]
            return "\n" + textwrap.indent("\n".join(lines), "  ")
        if kind != "e":
            return _expand(rng, rng.choice(_WORDS[kind]), depth - 1)
        if depth > 0 and rng.random() < 0.7:
            return _expand(rng, rng.choice(EXPRESSIONS), depth - 1)
        return f"({rng.choice(rng.choices([NUMBERS, NAMES, LITERALS], [5, 4, 1])[0])})"

    return re.sub(r"\$(\w)", fill, template)


def statement(rng):
    return _expand(rng, rng.choice(STATEMENTS), rng.choice([1, 1, 1, 2, 2, 3]))


def function_text(rng):
    """A kernel or a helper with an odd signature. Its annotations are in quotes, so Python lets them pass."""
    first, result = rng.choice([("id: SV_DispatchThreadID, ", ""), ("", ' -> "$y"')])
    last = rng.choice(["", "", ', *, y: "$y"', ', /, y: "$y" = T', ", *y", ", y=1"])
    body = rng.choice(["return x", "print(x)", "y = x", "x[0] = x[1]", "return x[0]", "pass"])
    return _expand(rng, f'def k({first}x: "$y"{last}){result}:\n    {body}\n', 2)


def kernel_text(statements):
    """Only the names that are used are declared, since each takes time to check."""
    used = set(re.findall(r"\w+", "\n".join(statements)))
    parameters, variables = (
        [text for text in texts if re.match(r"\w+", text)[0] in used] for texts in (PARAMETERS, VARIABLES)
    )
    heading = f"def k(id: SV_DispatchThreadID, n: i32, s: f32, {', '.join(parameters)}):\n"
    return heading + textwrap.indent("\n".join([*variables, *statements]), "    ") + "\n"


@cache
def world():
    return gust.from_source(WORLD)
