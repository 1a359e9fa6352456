"""The emitter, on trees that no source gives, and the structure of what it writes."""

from dataclasses import replace

import pytest

from gust_cpu.emit import expressions, statements
from gust_cpu.emit.program import emit
from gust_cpu.target import choose
from gust_macros import passes, tree
from gust_macros import primitives as p
from gust_macros.types import BOOL, I32, IVEC3, Array

HERE = tree.Location("made.py", 1)
SITE = tree.Site(HERE, (tree.Hole(I32), tree.Hole(I32)))
OUT = tree.Buffer("out", I32, 1, writable=True, independent=True)
ONE, YES = tree.Constant(I32, 1), tree.Constant(BOOL, True)
X = tree.Part(I32, tree.Position(IVEC3, "thread"), 0)
OWN = tree.Element(I32, OUT, (X,), SITE)
LARGE = tree.Variable("large", Array(I32, 100))
RESULT = tree.Variable("result", I32)


class NewExpr(tree.Expr):
    pass


class NewStmt(tree.Stmt):
    pass


class NewElement(tree.Element):
    pass


class NewMemory:
    element, count = I32, 4


@pytest.fixture(autouse=True)
def unverified(monkeypatch):
    monkeypatch.setattr(passes, "verifying", False)


def text_of(*body, parameters=()):
    effects = tree.Effects(writes=frozenset([OUT]), positions=frozenset(["thread"]))
    entry = tree.Function("made", HERE, parameters, frozenset(), (LARGE, RESULT), None, body, effects)
    return emit(tree.Kernel("made", (*parameters, OUT), (entry,), (), (), (64, 1, 1), 1), choose(None)).text


def store(value):
    return tree.Assign(HERE, OWN, value)


UNKNOWN = {
    "statement": (NewStmt(HERE), "NewStmt"),
    "dead statement": (tree.If(HERE, YES, (), (NewStmt(HERE),)), "NewStmt"),
    "expression": (store(NewExpr(I32)), "NewExpr"),
    "large value": (tree.Assign(HERE, tree.Local(LARGE.type, LARGE), NewExpr(LARGE.type)), "NewExpr"),
    "subclass": (store(NewElement(I32, OUT, (X,), SITE)), "NewElement"),
    "place": (tree.Assign(HERE, ONE, ONE), "Constant"),
    "memory": (store(tree.Element(I32, NewMemory(), (X,), SITE)), "NewMemory"),
    "primitive": (store(tree.Apply(I32, replace(p.add, name="new"), (ONE, ONE))), "new"),
    "atomic": (tree.Atomic(HERE, None, "nand", OWN, (ONE,)), "nand"),
    "subgroup": (tree.Subgroup(HERE, RESULT, "rotate", (ONE,)), "rotate"),
    "lane": (store(tree.Lane(I32, "count")), "count"),
    "position": (store(tree.Part(I32, tree.Position(IVEC3, "cluster"), 0)), "cluster"),
    "logical": (tree.If(HERE, tree.Logical(BOOL, "xor", YES, YES), (), ()), "xor"),
}


@pytest.mark.parametrize("case", UNKNOWN)
def test_what_the_emitter_does_not_know_is_refused_by_name(case):
    statement, name = UNKNOWN[case]
    with pytest.raises(tree.UnknownNodeError, match=f"cannot compile .* `{name}`"):
        text_of(statement)


def test_the_emitter_knows_every_node_that_its_passes_leave():
    nodes = {node for base in (tree.Expr, tree.Access, tree.Stmt) for node in base.__subclasses__()}
    ours = {node for node in nodes if node.__module__.startswith("gust")} - {tree.Access, tree.Quad}
    assert ours == expressions.KNOWN | statements.KNOWN


def has_spans(condition, parameters=()):
    return "@tests(" in text_of(tree.If(HERE, condition, (store(ONE),), ()), parameters=parameters)


def test_a_branch_on_the_position_and_an_argument_is_tested_once_a_span():
    edge = tree.Variable("edge", I32)
    assert has_spans(tree.Apply(BOOL, p.less, (X, tree.Local(I32, edge))), (edge,))


def test_a_branch_on_a_table_is_tested_once_a_span():
    item = tree.Element(I32, tree.Table("edges", I32, 2, (5, 9)), (ONE,), SITE)
    assert has_spans(tree.Apply(BOOL, p.less, (X, item)))


def test_a_branch_on_a_buffer_is_tested_in_each_gang():
    assert not has_spans(tree.Apply(BOOL, p.less, (X, tree.Element(I32, OUT, (ONE,), SITE))))
