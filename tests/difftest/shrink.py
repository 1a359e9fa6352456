"""Cuts a failing program down for as long as it fails in the same way."""

import time
from dataclasses import replace

from .compare import expect
from .expressions import literal
from .grammar import EDGES
from .program import Block, Node


def shrink(program, failure, judge, seconds=120):
    """The smallest program found in the time, and its failure. `judge` is like `compare.check`."""
    deadline, tried = time.monotonic() + seconds, set()

    def fails(definitions):
        nonlocal program, failure
        candidate = replace(program, definitions=definitions)
        text = candidate.evaluator_source()
        if text in tried or time.monotonic() > deadline:
            return False
        tried.add(text)
        try:
            expected = expect(candidate)
        except (SyntaxError, NameError, KeyError):  # A `break` has lost its loop, or a name its definition.
            return False
        found = judge(candidate, expected)
        if found is None or found.kind != failure.kind:
            return False
        program, failure = candidate, found
        return True

    before = None
    while before is not program:
        before = program
        for simpler in (_fewer_statements, _simpler_expressions):
            position = 0
            while position < len(nodes := list(program.definitions.walk())):
                old = nodes[position]
                if not any(fails(_swap(program.definitions, old, new)) for new in simpler(old)):
                    position += 1
    return program, failure


def _swap(tree, old, new):
    if tree is old:
        return new
    return replace(tree, parts=tuple(_swap(p, old, new) if isinstance(p, Node) else p for p in tree.parts))


def _fewer_statements(block):
    """Long runs of statements are dropped first. Then a statement gives way to a block inside it."""
    if not isinstance(block, Block):
        return
    parts, size = block.parts, len(block.parts)
    while size:
        for end in range(len(parts), 0, -size):
            yield Block(parts[: max(end - size, 0)] + parts[end:])
        size //= 2
    for k, statement in enumerate(parts):
        for inner in statement.walk():
            if isinstance(inner, Block) and not statement.text().startswith("@"):
                yield Block(parts[:k] + inner.parts + parts[k + 1 :])


def _simpler_expressions(expression):
    if expression.type is None or len(expression.parts) == 1:
        return
    if expression.type in EDGES:
        yield from (literal(expression.type, value) for value in EDGES[expression.type][:2])
    inner = [other for other in expression.walk() if other.type == expression.type and other is not expression]
    yield from sorted(inner, key=lambda other: len(other.text()))


def describe(kind, program, failure):
    return f"Seed {program.seed} fails on {kind}: {failure.kind}\n{failure.detail}\n\n{program.source()}"
