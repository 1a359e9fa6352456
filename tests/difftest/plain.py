"""Programs that state no width, on NumPy's default types. CPython's own floats and integers give the answer.

A `count` lies from 0 to 2¹⁷. A `big` may pass 32 bits, stays below 2⁵³, and always ends in 64 bits.
A `real` is positive and decides nothing, so no rounding grows, and one step in f32 shows plainly.
A `unit` has three components from 0.1 to 1, and a `matrix` is well conditioned.
A `wave` is complex, and lies within an eighth of a turn of the positive reals, so its sums cannot cancel.
"""

import itertools
import re
from dataclasses import dataclass, field, replace
from random import Random
from types import SimpleNamespace

import numpy as np

import gust

from .expressions import weighted
from .program import Block, Node, Program, node

# The relative error that fusing, reassociating and a device's own functions may add up to.
TOLERANCE = 1e-12
_EXTENT = 11
_CAPTURES = """\
import numpy as np
import cmath
GAIN, PHASES = 0.7 + 0.1j, (1 + 0j, 0.3 - 0.1j, cmath.exp(0.5j))
N, STEP, LONG = 100_003, 0.1, 2**40 + 1
WEIGHTS, SIZES = (0.1, 0.7, 1 / 3), [3, 70_001, 99_991]
DIRECTION, SPREAD = np.array([0.3, 0.9, 0.1]), np.array([[2.1, 0.3, 0.1], [0.3, 1.7, 0.2], [0.1, 0.2, 2.9]])
"""
_LEAVES = {
    "count": ["{= 0 1 2 7 1000 65537 100000}", "N", "SIZES[{= 0 2 -1 -2}]"],
    "big": ["{count}", "({count} * {count})", "{= 3000000000 -5000000000 4503599627370495}", "LONG"],
    "real": ["{= 0.1 0.3 2.5 1e-3 math.pi}", "STEP", "WEIGHTS[{= 0 -1 -3}]"],
    "wave": ["({= 0.3 2} {= + -} 0.1j)", "GAIN", "PHASES[{= 1 -1}]", "({real} * GAIN)"],
    "test": ["({count} {= < >= !=} {count})"],
    "unit": ["DIRECTION", "DVec3(0.1, 0.7, 0.3)"],
    "matrix": ["SPREAD", "np.eye(3)"],
}
_CHOICES = [(1, "({T} if {test} else {T})"), (1, "{= min max}({T}, {T})"), (0.3, "({T}, {T})[{= 0 -1 -2}]")]
_RULES = {
    "count": [
        *_CHOICES,
        (2, "({count} {= % //} {= 2 3 1000})"),
        (1, "(({count} + {count}) // 2)"),
        (0.7, "abs({count} - {count})"),
        (0.5, "SIZES[{count} % 3]"),
        (0.5, "(({long} + {big}) % 100_003)"),
        (0.3, "int({count})"),
        (0.3, "math.gcd({count}, {count})"),
        (0.2, "math.isqrt({count} * 7)"),
        (0.2, "round({count}, {= 1 -1 -3})"),
        (0.3, "sorted(({count}, {count}, {count}))[{= 0 1 -1}]"),
    ],
    "big": [
        *_CHOICES,
        (3, "({count} * {count})"),
        (1, "({count} * {count} * {count})"),
        (0.7, "({count} {= ** <<} {= 2 3})"),
        (0.5, "({count} << 20)"),
        (0.5, "(1 << {count} % 50)"),
        (2, "(({big} {= + -} {big}) // 2)"),
        (1, "({big} {= // % >>} {= 3 7 16})"),
        (0.5, "({big} % 1_000_000_007 * {count})"),
        (0.5, "({big} {= & | ^} {big})"),
        (1, "{= - abs int}({big})"),
        (0.3, "divmod({big}, 1000)[{= 0 -1}]"),
        (0.3, "[{big}, {big}][{count} % 2]"),
        (0.5, "sum({count} * j for j in range({= 3 100}))"),
        (0.5, "{= int round math.floor}({long} / 4)"),
        (1, "{long}"),
        (0.3, "math.lcm({count}, {count})"),
        (0.3, "math.{= comb perm}({count}, {count} % 4)"),
        (0.2, "math.factorial({count} % 18)"),
        (0.2, "math.prod(({count}, {count}))"),
        (0.3, "operator.mul({count}, {count})"),
        (0.3, "sum({count} * j + h for j, h in itertools.product(range({count} % 4), SIZES))"),
    ],
    "real": [
        *_CHOICES,
        (4, "({real} {= + * /} {real})"),
        (1, "({real} + {count})"),
        (1, "(({count} + 1) / ({count} + 3))"),
        (1, "({real} / (abs({big}) + 1))"),
        (0.7, "(float({count}) + 0.1)"),
        (0.5, "float({real})"),
        (1, "math.{= sqrt log1p atan}({real})"),
        (0.5, "math.{= sqrt log}({count} + 2)"),
        (0.3, "(2 + math.sin({count}))"),
        (0.3, "math.{= gamma lgamma}(3 + math.atan({real}))"),
        (0.3, "math.ldexp({real}, {count} % 9 - 4)"),
        (0.2, "math.frexp({count} + 1)[0]"),
        (0.2, "(1 + round(({count} + 1) / 7, {= 0 2 5}))"),
        (0.2, "math.fsum(({real}, {real}))"),
        (0.2, "sorted([{real}, {real}, {real}])[1]"),
        (0.5, "({real} ** {= 2 0.5 -1})"),
        (0.5, "WEIGHTS[{count} % 3]"),
        (0.3, "[{real}, {real}][{count} % 2]"),
        (0.5, "sum({real} / (j + 1) for j in range({= 3 100}))"),
        (0.5, "np.{= trace linalg.det linalg.norm}({matrix})"),
        (0.3, "np.linalg.norm(np.linalg.solve({matrix}, {unit}))"),
        (0.2, "np.linalg.{= svdvals eigvalsh}({matrix})[{= 0 1 -1}]"),
        (0.5, "({unit} @ {matrix} @ {unit})"),
        (0.3, "{unit}[{= :2 1: ::-1}].sum()"),
        (1.5, "abs({wave})"),
        (1.5, "{wave}.real"),
        (0.5, "(1 + cmath.phase({wave}))"),
    ],
    "wave": [
        (1, "({T} if {test} else {T})"),
        (3, "({wave} + {wave})"),
        (3, "({wave} {= + * /} {real})"),
        (1, "({real} {= + * /} {wave})"),
        (1, "({count} + {wave})"),
        (1, "(({count} + 1) / {wave})"),
        (2, "cmath.sqrt({wave} {= * /} {wave})"),
        (1, "{wave}.conjugate()"),
        (1, "({wave} ** {= -1 0.5 1})"),
        (0.5, "cmath.sqrt({wave} ** 2)"),
        (0.5, "cmath.asinh({wave})"),
        (0.5, "cmath.rect({real}, math.sin({count}) / 2)"),
        (0.5, "(complex(3, math.cos({count})) - 1j)"),
        (0.5, "complex({real})"),
        (0.5, "PHASES[{count} % 3]"),
        (0.3, "[{wave}, {wave}][{count} % 2]"),
        (0.5, "sum({wave} / (j + 1) for j in range({= 3 100}))"),
    ],
    "test": [
        (2, "({count} {= < <= == >} {count})"),
        (1, "({long} {= < >=} {big})"),
        (1, "({test} {= and or} {test})"),
        (0.3, "{= any all}(IVec2({count}, {count}) {= < >= ==} {count})"),
    ],
    "unit": [
        (2, "(1 - 0.9 / (1 + np.array([{real}, {real}, {real}])))"),
        (1, "(({unit} + {unit}) / 2)"),
        (1, "np.where(IVec3({count}, {count}, 7) > {count}, {unit}, abs(-{unit}))"),
        (1, "DVec3({unit}[::-1])"),
    ],
    "matrix": [
        (2, "({matrix} + np.diag({unit}))"),
        (2, "({matrix} + np.outer({unit}, {unit}) / 30)"),
        (1, "({matrix} / 2 + {matrix}.T / 2)"),
        (0.3, "np.linalg.inv({matrix} / 2)"),
        (1, "DMat3({matrix})"),
    ],
}
_UPDATES = {
    "count": ["{@} = {count}"],
    "big": ["{@} = {big}", "{@} += {count} * {count}", "{@} //= 3"],
    "real": ["{@} = {real}", "{@} += {real}", "{@} /= {count} + 1"],
    "wave": ["{@} = {wave}", "{@} += {wave}", "{@} *= {real}"],
}
_ANNOTATIONS = {
    "count": ("", ": int"),
    "big": ("", ": int"),
    "real": ("", ": float"),
    "wave": ("", ": complex"),
}
# What the data offers, to a map and to the forms that index arrays.
_ITEMS = {
    "long": ["w"],
    "count": ["(w % 70_001)"],
    "big": ["(w + small)"],
    "real": ["x", "(x + single)", "scale"],
}
_ELEMENTS = {
    "long": ["w[i]", "w[{= -1 -3}]"],
    "count": ["i", "(i * 9_000)", "len(x)", "grid.shape[-1]", "n"],
    "big": ["(w[i] + small[i])"],
    "real": [
        "x[i]",
        "x[-1]",
        "grid[i, -2]",
        "grid[-1][i % 3]",
        "x[w[i] % len(x)]",
        "(x[i] + single[i])",
        "scale",
    ],
}
_HEADINGS = {
    "map": "@gust.gpu\ndef main(x{real}, w{big}, single, small, scale{real}):\n",
    "kernel": "@gust.kernel(independent=('x', 'w'))\n"
    "def main(id: SV_DispatchThreadID, x: StructuredBuffer[float],"
    " w: StructuredBuffer[int], single, small, scale{real}, n{count}, grid: Buffer2D[float],"
    " reals: RWStructuredBuffer[float], bigs: RWStructuredBuffer[int]):\n    i = id.x\n",
    "loop": "def main(x, w, single, small, scale, n, grid, reals, bigs):\n"
    "    @gust.par_for(len(x))\n    def _(i{count}):\n",
}


@dataclass(frozen=True)
class PlainProgram(Program):
    form: str = "map"


@dataclass(frozen=True)
class _Scope:
    """`reads` and `calls` are templates by kind, and `variables` are the names that may be assigned."""

    rng: Random
    names: itertools.count
    reads: dict[str, list[str]]
    calls: dict[str, list[str]]
    variables: dict[str, list[str]] = field(default_factory=dict)

    def knowing(self, name, kind, *, writable=True):
        scope = replace(self, reads=_with(self.reads, kind, name))
        return replace(scope, variables=_with(self.variables, kind, name)) if writable else scope

    def fill(self, template, depth, kind=None):
        pieces = re.split(r"\{(.*?)\}", template)
        return Node(tuple(self._hole(p, depth, kind) if k % 2 else p for k, p in enumerate(pieces)))

    def _hole(self, hole, depth, own):
        if hole.startswith("="):
            return self.rng.choice(hole.split()[1:])
        if hole == "@":
            return self.rng.choice(self.variables[own])
        kind, rng = own if hole == "T" else hole, self.rng
        if kind == "long":
            template = rng.choice(self.reads.get(kind, ["LONG"]))
        elif depth > 0 and kind in self.calls and rng.random() < 0.2:
            template = rng.choice(self.calls[kind])
        elif depth > 0 and rng.random() < 0.8:
            (template,) = weighted(rng, _RULES[kind])
        else:
            template = rng.choice(
                self.reads[kind] if kind in self.reads and rng.random() < 0.7 else _LEAVES[kind]
            )
        return replace(self.fill(template, depth - 1, kind), type=kind)

    def annotated(self, template):
        return re.sub(r"\{(\w+)\}", lambda found: self.rng.choice(_ANNOTATIONS[found[1]]), template)

    def definitions(self, kinds):
        made, scope = [], self
        for kind in kinds:
            name = f"{kind}_{next(self.names)}"
            # A float often starts as an integer.
            first = self.rng.choice(("1", f"{{{kind}}}", f"{{{kind}}}"))
            made.append(node(self.annotated(f"{name}{{{kind}}} = "), scope.fill(first, 2)))
            if kind in ("real", "wave") and first == "1":
                made[-1] = node(made[-1], scope.fill(f"\n{name} += {{{kind}}}", 1))
            scope = scope.knowing(name, kind)
        return made, scope

    def statements(self, count, nesting):
        return [self._statement(nesting) for _ in range(count)]

    def _statement(self, nesting):
        rng, name = self.rng, f"k_{next(self.names)}"
        if nesting and rng.random() < 0.4:
            header, kind = rng.choice(
                [
                    ("if {test}", None),
                    (f"for {name} in range({{count}} % 4)", "count"),
                    (f"for {name} in range(100_000, {{count}}, -40_000)", "count"),
                    (f"for {name} in SIZES", "count"),
                    (f"for _, {name} in np.ndindex(2, {{count}} % 3)", "count"),
                    (f"for {name}, _ in itertools.combinations(SIZES, 2)", "count"),
                    (f"for {name} in WEIGHTS", "real"),
                    (f"for {name} in range({{long}} % 4 + LONG, LONG + 4)", "big"),
                    (f"for {name} in range({{long}} % 4, LONG, LONG // 3)", "big"),
                ]
            )
            inner = self.knowing(name, kind, writable=False) if kind else self
            return node(
                self.fill(header, 1), ":\n", Block(tuple(inner.statements(rng.randint(1, 2), nesting - 1)))
            )
        kind = rng.choice(list(self.variables))
        return self.fill(rng.choice(_UPDATES[kind]), rng.randint(1, 2), kind)


def _with(table, kind, template):
    return table | {kind: [*table.get(kind, []), template]}


def _helper(outer):
    rng, name = outer.rng, f"helper_{next(outer.names)}"
    result = rng.choice(("big", "real", "wave"))
    kinds = ["count", result, rng.choice(("count", "real"))]
    parameters = [f"p_{next(outer.names)}" for _ in kinds]
    scope = outer
    for parameter, kind in zip(parameters, kinds, strict=True):
        scope = scope.knowing(parameter, kind)
    signature = outer.annotated(", ".join(f"{p}{{{kind}}}" for p, kind in zip(parameters, kinds, strict=True)))
    arrow = rng.choice(_ANNOTATIONS[result]).replace(":", " ->")
    early = [scope.fill(f"if {{test}}:\n    return {{{result}}}", 1)] if rng.random() < 0.5 else []
    body = Block((*early, *scope.statements(rng.randint(0, 2), 1)))
    last = scope.fill(f"\n    return {{{result}}}", 2)
    call = f"{name}({', '.join(f'{{{kind}}}' for kind in kinds)})"
    return node(f"@gust.gpu\ndef {name}({signature}){arrow}:\n", body, last), _with(outer.calls, result, call)


def generate(seed):
    rng = Random(f"plain {seed}")
    form, scope, helpers = list(_HEADINGS)[seed % 3], _Scope(rng, itertools.count(), {}, {}), []
    for _ in range(rng.randint(0, 2)):
        helper, calls = _helper(scope)
        helpers, scope = [*helpers, helper], replace(scope, calls=calls)
    scope = replace(scope, reads=_ITEMS if form == "map" else _ELEMENTS)
    made, scope = scope.definitions(("count", "big", "real", "big", "wave", "real"))
    body = Block((*made, *scope.statements(rng.randint(2, 5), 2)))
    real, big = (" + ".join(scope.variables[kind]) for kind in ("real", "big"))
    real += f" + abs({scope.variables['wave'][0]} + 0.1j * {scope.variables['wave'][0]}.real)"
    last = f"return x + {real}, w + {big}" if form == "map" else f"reals[i], bigs[i] = {real}, {big}"
    body = node(body, f"\n    {last}")
    main = node(scope.annotated(_HEADINGS[form]), Block((body,)) if form == "loop" else body)
    return PlainProgram(seed, Block((node(_CAPTURES), *helpers, main)), form == "map", _EXTENT, 1, {}, form)


def _arguments(program):
    rng, n = np.random.default_rng(program.seed), program.extent
    given = {"x": rng.uniform(0.1, 9, n), "w": rng.integers(-(2**50), 2**50, n)}
    given |= {
        "single": rng.uniform(0.1, 9, n).astype(np.float32),
        "small": rng.integers(-9, 2**31, n, np.int32),
    }
    given["scale"] = 0.7
    if program.is_map:
        return given
    return given | {
        "n": 99_989,
        "grid": rng.uniform(1, 2, (n, 3)),
        "reals": np.zeros(n),
        "bigs": np.zeros(n, int),
    }


class _Grid(list):
    shape = (_EXTENT, 3)

    def __getitem__(self, index):
        return self[index[0]][index[1]] if isinstance(index, tuple) else super().__getitem__(index)


def _array(*parts):
    return np.array(parts if len(parts) > 1 else parts[0])


def expect(program):
    """Runs the text on lists, with decorators that do nothing but loop."""
    stand_in = SimpleNamespace(
        gpu=lambda function: function,
        kernel=lambda **_: lambda function: function,
        par_for=lambda n: lambda function: [function(i) for i in range(n)],
    )
    names = {"gust": stand_in, "np": np} | dict.fromkeys(("IVec2", "IVec3", "DVec3", "DMat3"), _array)
    exec(
        "from __future__ import annotations\nimport itertools, math, operator\n" + program.evaluator_source(),
        names,
    )
    main, rounds = names["main"], range(program.extent)
    given = {name: np.asarray(x).tolist() for name, x in _arguments(program).items()}
    if program.is_map:
        rows = [main(*(x[i] if isinstance(x, list) else x for x in given.values())) for i in rounds]
        given["reals"], given["bigs"] = zip(*rows, strict=True)
    else:
        given["grid"] = _Grid(given["grid"])
        for first in [()] if program.form == "loop" else [(SimpleNamespace(x=i),) for i in rounds]:
            main(*first, *given.values())
    reals = np.array(given["reals"], np.float64)
    # Products in a loop can leave the range in which every device keeps all its digits.
    return {"reals": reals, "bigs": np.array(given["bigs"], np.int64)}, (reals > 1e-100) & (reals < 1e100)


def run(program):
    given, main = _arguments(program), gust.from_source(program.source()).main
    if program.is_map:
        return dict(zip(("reals", "bigs"), main.map(*given.values()), strict=True))
    if program.form == "kernel":
        main.dispatch(program.extent, *given.values())
    else:
        main(*given.values())
    return given
