"""The programs of `plain.py`, with undecorated functions, lambdas, generators, records and reductions."""

import itertools
from dataclasses import replace
from random import Random

from .plain import _CAPTURES, _ELEMENTS, _EXTENT, _HEADINGS, _ITEMS, PlainProgram, _helper, _Scope, _with
from .program import Block, node

_LIBRARY = """\
import dataclasses, typing

class Pair(typing.NamedTuple):
    n: int
    r: float

    @property
    def ratio(self):
        return self.r / (self.n + 1)

@dataclasses.dataclass
class Tally:
    r: float
    n: int = 0

    def add(self, r):
        self.r += r
        self.n += 1

@dataclasses.dataclass
class Series:
    values: object
    gain: float

    def ending(self, n):
        for k in range(len(self.values) - n % 4 - 1, len(self.values)):
            yield self.gain * self.values[k]

def twice(f, r):
    return f(f(r))

def scaling(by):
    return lambda r: r * by

PAIR = Pair(5, 0.3)
"""
_CALLS = {
    "count": [
        "Pair({count}, {real}).n",
        "PAIR[0]",
        "(lambda n=({count}): n)()",
        "{= min max}(range({count} % 5), key=lambda q: (q % 2, -q), default={count})",
        "{= min max}(({count}, 1), ({count}, 2))[1]",
        "len([q for q in range({count} % 7) if q % 3])",
    ],
    "real": [
        "Pair({count}, {real}).ratio",
        "PAIR._replace(n={count}).ratio",
        "twice(lambda r: r + {real}, {real})",
        "twice(scaling({real}), {real})",
        "twice(math.sqrt, {real})",
    ],
}
_ON_ARRAYS = ["{= sum max}(Series(x, {real}).ending({count}))", "Series(x, {real}).values[i]"]
_REDUCTIONS = [
    "total += {real}",
    "most = max(most, w[i] % 1000 + {count})",
    "if {test}:\n    hits += 1",
    "for _ in range({count} % 3):\n    bits ^= w[i]",
]


def _calling(scope, kind, template):
    return replace(scope, calls=_with(scope.calls, kind, template))


def _inside(scope, parameter):
    """A function's own scope. It reads the variables around it, and assigns none of them."""
    return replace(scope, variables={}).knowing(parameter, "count")


def _generator(scope):
    name, parameter, counter = (f"{stem}_{next(scope.names)}" for stem in ("items", "p", "k"))
    inner = _inside(scope, parameter)
    looping = inner.knowing(counter, "count", writable=False)
    steps = [
        "yield {count}",
        "if {test}:\n    yield {count}",
        "if {test}:\n    return",
        "if {test}:\n    break",
    ]
    steps += [f"yield from {call}" for call in scope.calls.get("items", ())]
    rounds = [looping.fill(each, 1) for each in scope.rng.choices(steps, k=scope.rng.randint(1, 3))]
    loop = node(inner.fill(f"for {counter} in range({{count}} % 4):\n", 1), Block(tuple(rounds)))
    made = node(
        f"def {name}({parameter}):\n", node("    yield ", inner.fill("{count}", 1), "\n"), Block((loop,))
    )
    call = f"{name}({{count}})"
    scope = _calling(_calling(scope, "items", call), "count", f"{{= min max}}({call})")
    return made, _calling(scope, "real", f"sum({{real}} / (j + 1) for j in {call})")


def _closure(scope):
    name, parameter, kind = (
        f"f_{next(scope.names)}",
        f"p_{next(scope.names)}",
        scope.rng.choice(("big", "real")),
    )
    form = scope.rng.choice((f"{name} = lambda {parameter}: ", f"def {name}({parameter}):\n    return "))
    made = node(form, _inside(scope, parameter).fill(f"{{{kind}}}", 2))
    return made, _calling(scope, kind, f"{name}({{count}})")


def _assigner(scope):
    """A nested function that assigns the kernel's variables, in the middle of an expression."""
    name, parameter = f"note_{next(scope.names)}", f"p_{next(scope.names)}"
    shared = {kind: [scope.rng.choice(names)] for kind, names in scope.variables.items()}
    inner = replace(_inside(scope, parameter), variables=shared)
    body = Block(
        (*inner.statements(2, 1), inner.fill("if {test}:\n    return {count}", 1), *inner.statements(1, 0))
    )
    head = f"def {name}({parameter}):\n    nonlocal {', '.join(names[0] for names in shared.values())}\n"
    return node(head, body, inner.fill("\n    return {count}", 1)), _calling(
        scope, "count", f"{name}({{count}})"
    )


def _consumer(scope):
    rng, item, tally = scope.rng, f"k_{next(scope.names)}", f"t_{next(scope.names)}"
    inner = scope.knowing(item, "count", writable=False)
    jump = inner.fill("if {test}:\n    {= break continue}", 1)
    body = [*inner.statements(2, 1), jump, inner.fill(f"{tally}.add({{real}})", 1)]
    rng.shuffle(body)
    head = scope.fill(f"{tally} = Tally({{real}})\nfor {item} in {rng.choice(scope.calls['items'])}:\n", 1)
    last = scope.fill(f"\nelse:\n    {{@}} += 1\n{{@}} += {tally}.r * ({tally}.n + 1)", 0, "real")
    return node(head, Block(tuple(body)), last)


def generate(seed):
    rng = Random(f"functions {seed}")
    form, scope = list(_HEADINGS)[seed % 3], _Scope(rng, itertools.count(), {}, _CALLS)
    helper, calls = _helper(scope)
    helper = replace(helper, parts=(helper.parts[0].removeprefix("@gust.gpu\n"), *helper.parts[1:]))
    items, scope = _generator(replace(scope, calls=calls))
    scope = replace(scope, reads=_ITEMS if form == "map" else _ELEMENTS)
    for template in () if form == "map" else _ON_ARRAYS:
        scope = _calling(scope, "real", template)
    made, scope = scope.definitions(("count", "big", "real", "real"))
    # These stay when a program is shrunk, since later statements name them.
    for define in rng.choices((_generator, _closure, _assigner), k=3):
        definition, scope = define(scope)
        made.append(definition)
    statements = [*scope.statements(rng.randint(1, 3), 1), _consumer(scope)]
    rng.shuffle(statements)
    real, big = (" + ".join(scope.variables[kind]) for kind in ("real", "big"))
    last = f"return x + {real}, w + {big}" if form == "map" else f"reals[i], bigs[i] = {real}, {big}"
    heading = scope.annotated(_HEADINGS[form])
    if form == "loop":
        statements += [scope.fill(each, 1) for each in _REDUCTIONS]
        body = Block((node("nonlocal total, most, hits, bits"), *made, *statements, node(last)))
        heading = heading.replace("\n", "\n    total, most, hits, bits = 0.5, 0, 2, 1\n", 1)
        main = node(
            heading, Block((body,)), "\n    reals[0], bigs[0], bigs[1], bigs[2] = total, most, hits, bits"
        )
    else:
        main = node(heading, Block((*made, *statements)), f"\n    {last}")
    definitions = Block((node(_CAPTURES), node(_LIBRARY), helper, items, main))
    return PlainProgram(seed, definitions, form == "map", _EXTENT, 1, {}, form)
