"""Rewriting, and what the emitters make of the result."""

from dataclasses import replace

import pytest
from tests.tree.corpus import EMITTERS, corpus

import gust
from gust_cli.forms import plainest
from gust_macros import passes, primitives, tree
from gust_macros.tree import printer
from gust_macros.tree.builder import summarised
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import BOOL, I32


class Renewing(Rewriter):
    """Makes even the variables and the memories anew."""

    def new_variable(self, variable):
        return replace(variable)

    def new_memory(self, memory):
        return replace(memory)


class Sharing(Rewriter):
    """Uses one object for all the expressions that are alike."""

    def __init__(self):
        super().__init__()
        self.known = {}

    def expression(self, expr):
        new = self.rebuilt(expr)
        own = type(new), repr(getattr(new, "value", "")), id(getattr(new, "site", None))
        return self.known.setdefault((*own, *vars(new).values()), new)


def nodes_of(kernel):
    return {node for function in kernel.functions for node in tree.walk(*function.body)}


@pytest.mark.parametrize("emitter", EMITTERS)
@pytest.mark.slow
def test_the_identity_of_nodes_changes_no_emitted_byte(emitter):
    for name, kernel in corpus().items():
        expected = EMITTERS[emitter](kernel)
        for rewriter in (Renewing, Sharing):
            copy = rewriter().kernel(kernel)
            assert nodes_of(copy).isdisjoint(nodes_of(kernel))
            assert EMITTERS[emitter](copy) == expected, (name, rewriter)


def test_a_copy_keeps_its_accesses_of_four_elements():
    text = EMITTERS["slang"](Rewriter().kernel(corpus()["quads"]))
    assert text.count("StructuredBuffer<float4>") == 2


def test_the_corpus_holds_and_prints_every_node_that_the_checker_makes():
    kinds = {type(node) for kernel in corpus().values() for node in nodes_of(kernel)}
    every = {cls for base in (tree.Expr, tree.Access, tree.Stmt) for cls in base.__subclasses__()}
    ours = {cls for cls in every if cls.__module__.startswith("gust")}
    assert ours - kinds == {tree.Access, tree.Checked, tree.Extent}
    assert all(printer.show(kernel).startswith("kernel ") for kernel in corpus().values())


class NewStmt(tree.Stmt):
    pass


class NewExpr(tree.Expr):
    pass


@pytest.mark.parametrize("emitter", [*EMITTERS, "printer"])
@pytest.mark.parametrize("name", ["NewStmt", "NewExpr"])
def test_every_emitter_refuses_a_node_that_it_does_not_know(emitter, name, monkeypatch):
    monkeypatch.setattr(passes, "verifying", False)
    kernel = corpus()["saxpy"]
    at, test = kernel.entry.location, tree.Apply(BOOL, primitives.less, (NewExpr(I32), NewExpr(I32)))
    new = NewStmt(at) if name == "NewStmt" else tree.If(at, test, (tree.Return(at, None),), ())
    entry = summarised(replace(kernel.entry, body=(new, *kernel.entry.body)))
    with pytest.raises(tree.UnknownNodeError, match=name):
        EMITTERS.get(emitter, printer.show)(replace(kernel, functions=(*kernel.functions[:-1], entry)))


def test_a_pass_can_replace_a_builtin():
    @gust.gpu
    def wave(x: gust.f32) -> gust.f32:
        return gust.sin(x) + gust.fast.exp(x)

    class SineIsItsArgument(Rewriter):
        def expression(self, expr):
            if isinstance(expr, tree.Call) and expr.function.builtin is gust.sin.__gust__:
                return self.expression(expr.arguments[0])
            return self.rebuilt(expr)

    kernel = passes.run(plainest(wave), SineIsItsArgument().kernel)
    builtins = {function.builtin for function in kernel.functions}
    assert gust.fast.exp.__gust__ in builtins and gust.sin.__gust__ not in builtins
