"""Fills in templates with random, well-typed expressions over what is in scope."""

import re
from dataclasses import dataclass, replace
from random import Random

from .grammar import CONSTRUCTORS, DERIVED, EDGES, EXPRESSIONS, NARROWINGS, SCALARS, STRUCTS, TUPLE, VECTORS
from .program import Node, node

_FAMILIES = {"int": ("i32", "u32"), "number": SCALARS[:3], "any": SCALARS, "TUPLE": (TUPLE,)}


class Unavailable(Exception):
    """A template needs something that is not in scope."""


@dataclass(frozen=True)
class Place:
    """Something that can be read. Its template may have holes for indices."""

    template: str
    type: str
    writable: bool = True


@dataclass(frozen=True)
class Helper:
    """`templates` are the ways to call it."""

    templates: tuple[str, ...]
    result: str | None
    has_effects: bool


def places(template, type, writable=True):
    """A place, and all those inside it."""
    if array := re.fullmatch(r"gust.Array\[(\w+), (\d)\]", type):
        yield from places(f"{template}[{{int}} % {array[2]}]", array[1], writable)
        yield from places(f"{template}[{{= {' '.join(map(str, range(int(array[2]))))}}}]", array[1], writable)
        return
    yield Place(template, type, writable)
    if type in VECTORS:
        component, count = VECTORS[type]
        yield Place(f"{template}.{{= {' '.join('xyz'[:count])}}}", component, writable)
        yield Place(f"{template}[{{int}} % {count}]", component, writable)
    for name, field in STRUCTS.get(type, {}).items():
        yield from places(f"{template}.{name}", field, writable)


def number(rng, type):
    """An edge value, a small one or any at all."""
    if type == "bool" or rng.random() < 0.5:
        return rng.choice(EDGES[type])
    if type[0] == "f":
        return rng.randint(-40, 40) / 4
    if rng.random() < 0.5:
        return rng.randint(-9 if type[0] == "i" else 0, 20)
    bits = int(type[1:])
    return rng.getrandbits(bits) - (2 ** (bits - 1) if type[0] == "i" else 0)


def literal(type, value):
    return node(str(value) if type == "bool" else f"{type}({value})", type=type)


def weighted(rng, rules):
    return rng.choices(rules, [rule[0] for rule in rules])[0][1:]


@dataclass(frozen=True)
class Scope:
    rng: Random
    places: tuple[Place, ...] = ()
    helpers: tuple[Helper, ...] = ()
    wide: tuple[str, ...] = ()

    def declare(self, template, type, writable=True):
        return replace(self, places=(*self.places, *places(template, type, writable)))

    def fill(self, template, depth, type=None):
        """`type` is what `T` stands for. The result has no type of its own."""
        pieces = re.split(r"\{(.*?)\}", re.sub(r"\bT\(", f"{type}(", template))
        return Node(tuple(self._hole(p, depth, type) if k % 2 else p for k, p in enumerate(pieces)))

    def _hole(self, hole, depth, own):
        if hole.startswith("="):
            return self.rng.choice(hole.split()[1:])
        if hole.endswith("stated"):
            type = self.rng.choice(_FAMILIES["int" if hole == "stated" else "any"])
            return self.fill("i32({i32})" if type == "i32" and self.wide else f"{{{type}}}", depth)
        type = hole.strip("@$?")
        type = own if type == "T" else VECTORS[own][0] if type == "S" else type
        type = self.rng.choice(self.wide if type == "wide" else _FAMILIES.get(type, (type,)))
        if hole[0] in "@$":
            return self.fill(self.target(type, plain=hole[0] == "$"), min(depth, 1))
        if hole.endswith("?") and type in EDGES and self.rng.random() < 0.3:
            return node(f"«{type}»({number(self.rng, type)})")
        return self.expression(type, depth)

    def target(self, type, plain=False):
        found = [p.template for p in self.places if p.type == type and p.writable]
        return self._pick([template for template in found if template.isidentifier() or not plain])

    def _pick(self, templates):
        """Favours plain variables, which the parts of aggregates would otherwise outnumber."""
        if not templates:
            raise Unavailable
        return self.rng.choices(templates, [3 if t.isidentifier() else 1 for t in templates])[0]

    def expression(self, type, depth):
        if depth > 0 and self.rng.random() < 0.8:
            try:
                return replace(self.fill(self._compound(type), depth - 1, type), type=type)
            except Unavailable:
                pass
        return self._leaf(type, depth)

    def _compound(self, type):
        calls = [template for helper in self.helpers if helper.result == type for template in helper.templates]
        if calls and self.rng.random() < 0.15:
            return self.rng.choice(calls)
        if self.wide and type in NARROWINGS and self.rng.random() < 0.25:
            return self.rng.choice(NARROWINGS[type])
        if type in CONSTRUCTORS and self.rng.random() < 0.3:
            return CONSTRUCTORS[type]
        return weighted(self.rng, EXPRESSIONS[type])[0]

    def _leaf(self, type, depth):
        found = [
            p.template for p in self.places if p.type == type and (depth >= 0 or "{int}" not in p.template)
        ]
        if type in DERIVED and depth >= -1 and self.rng.random() < 0.9 / (1 + len(found)):
            return replace(self.fill(DERIVED[type], -2, type), type=type)
        if type in EDGES and (not found or self.rng.random() < 0.06):
            return literal(type, number(self.rng, type))
        template = CONSTRUCTORS[type] if type in CONSTRUCTORS and not found else self._pick(found)
        return replace(self.fill(template, min(depth, 1) - 1, type), type=type)
