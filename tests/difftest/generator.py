"""Makes a whole program and its arguments from a seed.

An invocation writes only its own row of each buffer, apart from atomics whose order cannot matter.
"""

import itertools
from dataclasses import replace
from random import Random

import numpy as np

from . import derivatives, plain
from .expressions import Helper, Unavailable, number
from .grammar import DERIVATIVES, LIBRARY, SCALARS, STRUCTS, TUPLE, UNIFORMS, UNSTATED, VECTORS, WIDE, WILD
from .program import Block, Program, node
from .statements import LOCAL_TYPES, Body

_SCRATCH, _COLUMNS = 4, 32
_ELEMENTS = {"a": "i32", "b": "u32", "c": "f32"}
_KERNEL = """\
def main(
    id: SV_DispatchThreadID, a: RWStructuredBuffer[i32], b: StructuredBuffer[u32], c: RWStructuredBuffer[f32],
    wild: StructuredBuffer[f32], {}, cells: RWStructuredBuffer[Cell],
    ints: RWBuffer2D[i32], floats: RWBuffer2D[f32], totals: RWStructuredBuffer[i32],
    octets: RWBuffer2D[i8], shorts: RWStructuredBuffer[u16]
) -> None:
    i = id.x
"""
_MAP = f"@gust.gpu\ndef main(a: i32, b: u32, c: f32, wild: f32, {{}}) -> {TUPLE}:\n"
_ATOMICS = (
    "gust.atomic_{= add sub}(totals, {int} % 2, {i32?})",
    "gust.atomic_xor(totals, 2, {i32})",
    "gust.atomic_max(totals, 3, {i32})",
)
_CELL = np.dtype([("n", "i4"), ("p", "f4", 3), ("pair", [("u", "u4"), ("v", "f4", 2)]), ("items", "i4", 3)])


def generate(seed, capabilities=()):
    if DERIVATIVES in capabilities:
        return derivatives.generate(seed, "f64" in capabilities)
    if UNSTATED in capabilities:
        return plain.generate(seed)
    rng = Random(seed)
    is_map = rng.random() < 0.15
    # Workgroups with barriers run whole. Other extents leave the last SIMD vector part full.
    group = rng.choice((6, 20)) if not is_map and rng.random() < 0.15 else 1
    is_long = seed % 3 == 0  # Fills the CPU's widest gang, which runs without masks.
    group += 64 * (is_long and group > 1)
    extent = rng.choice((19, 37)) + 128 * is_long if group == 1 else group * 2
    body = Body(rng, names=itertools.count(), wide=tuple(type for c in capabilities for type in WIDE[c]))
    definitions = [_struct(name, fields) for name, fields in STRUCTS.items()]
    for _ in range(rng.randint(0, 3)):
        definition, helper = _helper(body, has_effects=rng.random() < 0.65, has_buffer=not is_map)
        definitions.append(definition)
        body = replace(body, helpers=(*body.helpers, helper))
    definitions.append(_map(body) if is_map else _kernel(body, group))
    text = Block(tuple(definitions)).text()
    library = [node(definition) for name, definition in LIBRARY.items() if name in text]
    return Program(seed, Block((*library, *definitions)), is_map, extent, group, _uniforms(body))


def arguments(program):
    """New arrays and scalars for `main`, by name and in order."""
    rng, n = Random(f"arguments {program.seed}"), program.extent

    def column(type, *shape):
        values = [number(rng, type) for _ in range(int(np.prod(shape)))]
        return np.array(values, type[0] + "4").reshape(shape)

    made = {name: column(type, n) for name, type in _ELEMENTS.items()}
    made["wild"] = np.array(rng.choices(WILD, k=n), np.float32)
    made |= {name: number(rng, type) for name, type in program.uniforms.items()}
    if program.is_map:
        return made
    cells = np.zeros(n, _CELL)
    cells["n"], cells["p"], cells["items"] = column("i32", n), column("f32", n, 3), column("i32", n, 3)
    cells["pair"]["u"], cells["pair"]["v"] = column("u32", n), column("f32", n, 2)
    ints, floats = np.zeros((n, _COLUMNS), np.int32), np.zeros((n, _COLUMNS), np.float32)
    ints[:, :_SCRATCH] = column("i32", n, _SCRATCH)
    made |= {"cells": cells, "ints": ints, "floats": floats, "totals": column("i32", 4)}
    return made | {"octets": column("i32", n, 3).astype(np.int8), "shorts": column("u32", n).astype(np.uint16)}


def _struct(name, fields):
    return node(f"@gust.struct\nclass {name}:", *(f"\n    {field}: {type}" for field, type in fields.items()))


def _uniforms(body):
    return {name: type for name, type in UNIFORMS.items() if type in (*SCALARS, *body.wide)}


def _signature(parameters):
    return ", ".join(f"{name}: {type}" for name, type in parameters.items())


def _with_scratch(body):
    body = body.declare("i", "i32", writable=False)
    return body.declare(f"ints[i, {{int}} % {_SCRATCH}]", "i32").declare("ints[i, 0]", "i32")


def _helper(outer, *, has_effects, has_buffer):
    """One with effects changes `state`, and the caller's row of `ints`, so the order of calls shows."""
    rng, name = outer.rng, outer.fresh("helper")
    result = rng.choice(
        ["i32", "i32", *outer.wide, *SCALARS, *SCALARS, *VECTORS, "Pair", TUPLE] + [None] * has_effects
    )
    leave = f"return «copy(»{{{'TUPLE' if result == TUPLE else result}?}}«)»" if result else "return"
    helpers = tuple(helper for helper in outer.helpers if has_effects or not helper.has_effects)
    body = replace(outer, helpers=helpers, leave=leave, nesting_left=2, loops_left=1)

    parameters = {
        outer.fresh("p"): rng.choice((*outer.wide, *SCALARS, *SCALARS, *VECTORS, "Pair")) for _ in range(2)
    }
    for parameter, type in parameters.items():
        body = body.declare(parameter, type, writable=type in SCALARS)
    passed, first = {}, []
    if has_effects:
        passed, body = {"state": "State"}, body.declare("state", "State")
        first.append(body.fill("state.count = state.count * 3 + {i32?}", 0))
        if has_buffer:
            passed, body = passed | {"ints": "RWBuffer2D[i32]", "i": "i32"}, _with_scratch(body)
            first.append(body.fill("ints[i, 0] = ints[i, 0] * 5 + {i32?}", 0))
    statements, body = body.statements(rng.randint(0, 3))

    header = f"@gust.gpu\ndef {name}({_signature(passed | parameters)}) -> {result}:\n"
    last = node("\n    ", body.fill(leave, 2))
    positional = [f"{{{type}?}}" for type in parameters.values()]
    keywords = [f"{parameter}={{{type}?}}" for parameter, type in reversed(parameters.items())]
    calls = tuple(f"{name}({', '.join([*passed, *rest])})" for rest in (positional, positional, keywords))
    return node(header, Block((*first, *statements)), last), Helper(calls, result, has_effects)


def _prologue(body):
    """Defines `state` and some variables."""
    for name, type in _uniforms(body).items():
        body = body.declare(name, type, writable=body.rng.random() < 0.3)
    made = [replace(body, helpers=()).fill("state = State({i32?}, {u32?})", 0)]
    body = body.declare("state", "State")
    for type in (*body.wide, *body.rng.sample(LOCAL_TYPES, 4)):
        try:
            statement, body = body.define(type)
        except Unavailable:
            continue
        made.append(statement)
    for _ in range(body.rng.choice((0, 0, 1, 2))):
        statement, body = body.define_array()
        made.append(statement)
    return made, body


def _results(body):
    """The scalars in local variables, as (text, type)."""
    for place in body.places:
        if (
            place.writable
            and "{int}" not in place.template
            and not place.template.startswith(("cells", "ints", "octets"))
        ):
            if place.type == TUPLE:
                yield from ((f"{place.template}[{k}]", type) for k, type in enumerate(SCALARS[:3]))
            elif place.type in body.wide:
                high = "% 4096 * 256" if place.type == "f64" else ">> 32"
                yield from ((f"i32({place.template} {part})", "i32") for part in ("", high))
            elif place.type in SCALARS:
                yield body.fill(place.template, 0).text(), place.type


def _map(body):
    for name, type in _ELEMENTS.items():
        body = body.declare(name, type)
    made, body = _prologue(replace(body.declare("wild", "wild", writable=False), leave="return {TUPLE}"))
    statements, body = body.statements(body.rng.randint(2, 6))
    folds = [f"c += {text}" if type == "f32" else f"b = b * 31 + u32({text})" for text, type in _results(body)]
    return node(
        _MAP.format(_signature(_uniforms(body))),
        Block((*made, *statements, *map(node, folds))),
        "\n    return a, b, c",
    )


def _kernel(body, group):
    rng = body.rng
    body = replace(_with_scratch(body), leave="return" if group == 1 else None, extras=_ATOMICS)
    body = body.declare("a[i]", "i32").declare("c[i]", "f32").declare("cells[i]", "Cell")
    body = body.declare("octets[i, {int} % 3]", "i32", writable=False)
    # A literal that does not fit is refused, so these take no bare one.
    narrow = [f"{place} {{= = += ^=}} {{i32}}" for place in ("shorts[i]", "octets[i, {int} % 3]")]
    body = replace(body, extras=(*body.extras, *narrow))
    for name, type in (("b", "u32"), ("wild", "wild")):
        for index in ("i", "i", f"u32({{int}}) % u32(len({name}))"):
            body = body.declare(f"{name}[{index}]", type, writable=False)
    made, body = _prologue(body)
    if group == 1:
        size = rng.choice(("", "", "workgroup_size=8, ", "workgroup_size=64, "))
        statements, body = body.statements(rng.randint(3, 8))
    else:
        size = f"workgroup_size={group}, "
        statements, body = _phases(body, group)
    for column, (text, type) in zip(range(_SCRATCH, _COLUMNS), _results(body), strict=False):
        store = f"floats[i, {column}] = {text}" if type == "f32" else f"ints[i, {column}] = i32({text})"
        statements.append(node(store))
    return node(
        f"@gust.kernel({size}independent=('totals',))\n",
        _KERNEL.format(_signature(_uniforms(body))),
        Block((*made, *statements)),
    )


def _phases(body, group):
    """Statements among which a workgroup trades values. A trade is one node, so it shrinks to no race."""
    made = [node(f"shared = gust.workgroup_array(i32, {group})")]
    barrier = "«yield »gust.workgroup_barrier()"
    trade = f"shared[gust.local_id().x] = {{i32?}}\n{barrier}\n{{@i32}} ^= shared[{{int}} % {group}]\n{barrier}"
    for _ in range(2):
        statements, body = body.statements(body.rng.randint(1, 3))
        made += statements
        if body.rng.random() < 0.5:
            made.append(body.fill(trade, 1))
        else:
            inner = Block((body.fill(trade, 1), *replace(body, loops_left=1).statements(1)[0]))
            made.append(node(f"for {body.fresh('round')} in range(len(b) % 3 + 1):\n", inner))
    return made, body
