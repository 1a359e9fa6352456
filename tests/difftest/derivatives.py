"""Programs of floats, whose derivatives are compared with those of dual numbers.

A helper is differentiated in both modes, and a kernel by its adjoint. Each expression is defined for all
operands. An invocation is left out if it comes near a kink or a tie, grows large, or is moved by rounding to
f32.
"""

import itertools
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from random import Random
from types import SimpleNamespace
from unittest import mock

import numpy as np

import gust
from gust._derivatives.adjoint import adjoint_of

from . import duals
from .expressions import weighted
from .program import Block, Node, Program, node

_LEAVES = {"real": ["{= 0.3 0.7 (-1.25) 1.5}"], "count": ["{= 0 1 2 3}"], "vector": ["VEC(0.5, -0.25, 1.0)"]}
_RULES = {
    "real": [
        (5, "({real} {= + - * *} {real})"),
        (2, "({real} / (1.5 + {real} ** 2))"),
        (1.5, "math.{= sin cos tanh atan erf}({real})"),
        (1, "math.{= sqrt log}(1.25 + {real} ** 2)"),
        (0.5, "math.exp(-abs({real}))"),
        (0.3, "((1.5 + {real} ** 2) ** math.tanh({real}))"),
        (0.3, "math.atan2({real}, 0.5 + {real} ** 2)"),
        (1, "{= min max}({real}, {real})"),
        (0.4, "gust.clamp({real}, -0.4, 0.9)"),
        (0.3, "gust.lerp({real}, {real}, {real})"),
        (0.3, "({real} % 0.8)"),
        (0.2, "gust.stop_gradient({real})"),
        (1.2, "({real} if {test} else {real})"),
        (0.3, "np.where({test}, {real}, {real})"),
        (0.5, "({real} * {count} / 4)"),
        (0.7, "gust.dot({vector}, {vector})"),
        (0.7, "{vector}[{count} % 3]"),
        (0.3, "({real}, {real})[{= 0 1}]"),
        (0.3, "(complex({real}, {real}) {= * /} complex(1.5 + {real} ** 2, {real})).{= real imag}"),
    ],
    "count": [(2, "(({count} + {count}) % {= 3 4 5})"), (1, "({count} if {test} else {count})")],
    "test": [
        (3, "({real} {= < >} {real})"),
        (2, "({count} {= < == !=} {count})"),
        (0.7, "({test} {= and or} {test})"),
    ],
    "vector": [
        (2, "VEC({real}, {real}, {real})"),
        (1, "({vector} {= + - *} {vector})"),
        (1, "({vector} * math.tanh({real}))"),
        (0.4, "gust.cross({vector}, {vector})"),
    ],
}
_UPDATES = [
    (4, "{@} = {real}"),
    (3, "{@} {= += -=} 0.25 * {real}"),
    (1, "{@} *= 0.5 + 0.3 * {real} / (1.5 + {real} ** 2)"),
    (1, "{@}, {@} = {real}, {real}"),
    (1, "v[{count} % 3] = {real}"),
    (0.6, "v.{= x y z} += 0.25 * {real}"),
    (1.5, "table[({count} * 7 + {count}) % 18] {= = +=} {real}"),
]
_OF_A_KERNEL = [
    (2, "rows[i, {count} % 4] {= = += -=} {real}"),
    (1, "out[i] {= = +=} {real}"),
    (1, "gust.atomic_add(bins, (i + {count}) % 3, kept[i] * {real})"),
]
_ELEMENTS = [
    *(
        "x[i]",
        "x[i + 1]",
        "x[max(i - 1, 0)]",
        "x[(i + 3) % len(x)]",
        "x[{count}]",
        "x[(i * 5 + {count}) % len(x)]",
    ),
    *("rows[i, {count} % 4]", "rows[i, 1]", "out[i]", "scale"),
]
_KERNEL = (
    "@gust.kernel(independent=True)\ndef main(id: SV_DispatchThreadID, x, rows, out, bins, scale, counts, "
    "kept):\n"
)
_OVER_ALL = """
    near = 0.0
    for j in range(len(x)):
        if {test}:
            near += math.sin(x[j] * {real})
    a += 0.1 * near"""
_BOTH_MODES = """
@gust.gpu
def both(x, y, z, n):
    value, (by_x, by_y, by_z) = gust.value_and_grad(main, (0, 1, 2))(x, y, z, n)
    return value, by_x, by_y, by_z, gust.jvp(main, (0, 1, 2))(x, y, z, n, 1.0, -0.5, 0.25)[1]
"""
_DIRECTION = np.array([1.0, -0.5, 0.25])


@dataclass(frozen=True)
class DerivativeProgram(Program):
    is_double: bool = False

    @property
    def tolerance(self):
        return 1e-9 if self.is_double else 1e-3

    def source(self):
        return super().source() + (_BOTH_MODES if self.is_map else "")


@dataclass(frozen=True)
class _Scope:
    rng: Random
    names: itertools.count
    vector: str
    reads: dict[str, tuple[str, ...]] = field(default_factory=dict)
    variables: tuple[str, ...] = ()
    updates: tuple[tuple[float, str], ...] = tuple(_UPDATES)
    exits: tuple[str, ...] = ()
    has_long_loop: bool = False

    def reading(self, kind, *templates):
        return replace(self, reads=self.reads | {kind: (*self.reads.get(kind, ()), *templates)})

    def fill(self, template, depth):
        pieces = re.split(r"\{(.*?)\}", template.replace("VEC", self.vector))
        return Node(tuple(self._hole(p, depth) if k % 2 else p for k, p in enumerate(pieces)))

    def _hole(self, hole, depth):
        rng = self.rng
        if hole == "@" or hole.startswith("="):
            return rng.choice(self.variables if hole == "@" else hole.split()[1:])
        if (depth > 0 and rng.random() < 0.7) or (hole == "test" and depth > -2):
            (template,) = weighted(rng, _RULES[hole])
        elif hole == "test":
            template = "(n > 1)"
        else:
            known = [each for each in self.reads.get(hole, ()) if depth > -2 or "{" not in each]
            template = rng.choice(known if known and rng.random() < 0.85 else _LEAVES[hole])
        return replace(self.fill(template, depth - 1), type=hole)

    def body(self, count, nesting):
        """Gives its own variables their first values, and then changes them."""
        firsts = [self.fill(f"{name} = {{real}} + {self.reads['real'][0]}", 1) for name in "abc"]
        firsts.append(self.fill("v, table = VEC(a, {real}, c), np.zeros(18)", 1))
        scope = replace(self, variables=tuple("abc")).reading("vector", "v")
        scope = scope.reading("real", *"abcabc", "v.x", "v[{count} % 3]", "table[({count} * 7 + {count}) % 18]")
        return scope, Block((*firsts, *scope.statements(count, nesting)))

    def statements(self, count, nesting):
        return [self._statement(nesting) for _ in range(count)]

    def _statement(self, nesting):
        rng, k = self.rng, f"k{next(self.names)}"
        if self.exits and rng.random() < 0.15:
            return self.fill(f"if {{test}}:\n    {rng.choice(self.exits)}", 1)
        if not nesting or rng.random() < 0.55:
            return self.fill(weighted(rng, self.updates)[0], rng.randint(1, 2))
        inner = replace(self.reading("count", f"({k} % 5)"), exits=(*self.exits, "break", "continue"))
        loops = [
            f"for {k} in range({{count}} + 1):\n",
            f"for {k} in range(3):\n",
            f"for {k} in range(7, {{count}}, -2):\n",
            f"{k} = 0\nwhile {k} < 5 and {{test}}:\n    {k} += 1\n",
        ]
        if not self.has_long_loop and rng.random() < 0.3:
            # More rounds than there are checkpoints.
            loops, inner = [f"for {k} in range(31 + 3 * {{count}}):\n"], replace(inner, has_long_loop=True)
        if rng.random() < 0.6:
            return node(
                self.fill(rng.choice(loops), 1), Block(tuple(inner.statements(rng.randint(1, 3), nesting - 1)))
            )
        then, otherwise = (Block(tuple(self.statements(rng.randint(n, 2), nesting - 1))) for n in (1, 0))
        return node(self.fill("if {test}:\n", 1), then, "\nelse:\n", otherwise)


def _helper(outer):
    """Half of them change the vector that they are given."""
    name, changes = f"helper{next(outer.names)}", outer.rng.random() < 0.5
    scope = replace(outer, exits=("return {real}",), has_long_loop=True).reading("real", "p", "q", "w.y")
    scope = scope.reading("count", "n")
    if changes:
        scope = replace(scope, updates=(*_UPDATES, (5, "w[{count} % 3] = {real}")))
    scope, body = scope.body(outer.rng.randint(1, 2), 1)
    definition = node(f"@gust.gpu\ndef {name}(p, q, w, n):\n", body, scope.fill("\n    return {real} + a", 2))
    return definition, (2, f"{{@}} = {name}({{@}}, {{@}} * {{real}}, v, {{count}})")


def generate(seed, is_double):
    rng, is_map = Random(f"derivatives {seed}"), seed % 3 != 0
    scope = _Scope(rng, itertools.count(), "DVec3" if is_double else "Vec3")
    helpers = [_helper(scope) for _ in range(rng.randint(0, 2))]
    updates = (*_UPDATES, *(call for _, call in helpers), *(() if is_map else _OF_A_KERNEL))
    scope = replace(scope, updates=updates, exits=("return {real}" if is_map else "return",)).reading(
        "count", "n"
    )
    scope, body = scope.reading("real", *("xyz" if is_map else _ELEMENTS)).body(rng.randint(2, 5), 2)
    total = "a + b * c + v.z + table[(n * 7) % 18]"
    if is_map:
        main = node("@gust.gpu\ndef main(x, y, z, n):\n", body, f"\n    return {total}")
    else:
        last = scope.reading("real", "x[j]", "x[j]").fill(_OVER_ALL if seed % 2 else "", 1)
        main = node(_KERNEL, "    i = id.x\n    n = counts[i]\n", body, last, f"\n    out[i] += {total}")
    # The longer extent fills the CPU's widest gang.
    extent = 67 if seed % 4 == 0 else 9
    return DerivativeProgram(
        seed, Block((*(each for each, _ in helpers), main)), is_map, extent, 1, (), is_double
    )


def _arguments(program):
    rng, n, dtype = (
        np.random.default_rng(program.seed),
        program.extent,
        np.float64 if program.is_double else np.float32,
    )
    shapes = dict.fromkeys("xyz", n) if program.is_map else {"x": n + 1, "rows": (n, 4), "out": n, "bins": 3}
    floats = {name: rng.uniform(-1.5, 1.5, shape).astype(dtype) for name, shape in shapes.items()}
    weights = {name: rng.uniform(0.5, 1, shape).astype(dtype) for name, shape in shapes.items()}
    return (
        floats | ({} if program.is_map else {"scale": np.array(0.75, dtype)}),
        rng.integers(0, 5, n, np.int32),
        weights,
    )


def _evaluated(program, rounded):
    """For each invocation, whether it is doubtful, and its result or its part of a kernel's loss."""
    floats, counts, weights = _arguments(program)
    names, run = duals.builtins(), duals.Run(1e-9 if program.is_double else 3e-4, rounded)
    exec("from __future__ import annotations\n" + program.evaluator_source(), names)
    size = 3 if program.is_map else sum(each.size for each in floats.values())
    basis, found = iter(np.tile(np.eye(size), (program.extent if program.is_map else 1, 1))), []

    def dual(x):
        return np.vectorize(lambda each: run.number(float(each), next(basis)), [object])(x)

    given = {} if program.is_map else {name: dual(each) for name, each in floats.items()}
    for i, n in enumerate(counts.tolist()):
        run.is_doubtful, nothing = False, run.number(0.0, np.zeros(size))
        if program.is_map:
            result = nothing + names["main"](*(dual(each[i]).item() for each in floats.values()), n)
        else:
            bins, scale = [nothing] * 3, given["scale"].item()
            names["main"](
                SimpleNamespace(x=i),
                given["x"],
                given["rows"],
                given["out"],
                bins,
                scale,
                counts.tolist(),
                [1.0] * len(counts),
            )
            own = zip(
                [*given["rows"][i], given["out"][i], *bins],
                [*weights["rows"][i], weights["out"][i], *weights["bins"]],
                strict=True,
            )
            result = sum((each * float(weight) for each, weight in own), nothing)
        found.append((run.is_doubtful, [result.value, *result.slopes]))
    return np.array([doubt for doubt, _ in found]), np.array([row for _, row in found])


@lru_cache(maxsize=2)
def _rows(program):
    (doubts, rows), (more, rough) = (
        _evaluated(program, rounded) for rounded in (float, lambda x: float(np.float32(x)))
    )
    moved = np.abs(rows - rough).max(axis=1) > 2e-5 * np.abs(rows).max(axis=1, initial=1)
    return ~(doubts | more | moved), rows


def expect(program):
    is_kept, rows = _rows(program)
    if program.is_map:
        return {"value, reverse, forward": np.column_stack([rows, rows[:, 1:] @ _DIRECTION])}, is_kept
    slopes = rows[is_kept, 1:].sum(axis=0)
    slopes[-4:-1] += _arguments(program)[2]["bins"]  # The bins are only added to.
    return {"totals": slopes}, is_kept


def run(program, device):
    (floats, counts, weights), module = _arguments(program), gust.from_source(program.source())
    if program.is_map:
        return {"value, reverse, forward": np.float64(module.both.map(*floats.values(), counts)).T}
    kept = _rows(program)[0].astype(floats["x"].dtype)
    values = [*floats.values(), counts, kept]
    values[4] = values[4][()]
    seeds = [
        0 * floats["x"],
        weights["rows"] * kept[:, None],
        weights["out"] * kept,
        weights["bins"],
        0 * kept[:1],
    ]
    gradients = dict(enumerate(map(gust.GpuVec, seeds)))
    checked = module.main._plan(program.extent, values, device).program
    adjoint = adjoint_of(checked, 1, frozenset(gradients), None, frozenset([0]))
    # Mostly, even the shortest loop over all elements is swapped with the invocations.
    limits = dict.fromkeys(["_FEWEST_ROUNDS", "_LEAST_SWAPPED"], 1 if program.seed % 8 != 7 else 1 << 30)
    with mock.patch.multiple("gust._derivatives.adjoint", **limits):
        adjoint.run(device, (program.extent,), values, gradients)
    return {"totals": np.concatenate([each.to_numpy().ravel() for each in gradients.values()], dtype=float)}
