"""Functions and lambdas that are defined inside a kernel. Each reads the variables around it when called."""

import ast

from gust_macros.check.bundles import as_part
from gust_macros.check.frame import Frame, expression, statement
from gust_macros.check.places import store_name
from gust_macros.check.values import Bundle, Cell, Value
from gust_macros.diagnostics import Code, Refusal
from gust_macros.nested import defaults_of, nested_source


@statement(ast.FunctionDef)
def _definition(frame: Frame, node: ast.FunctionDef) -> None:
    for decorator in node.decorator_list:
        cause = "a function that is defined inside a kernel cannot have a decorator"
        raise Refusal(Code.SYNTAX, cause, "remove it: the function needs none", frame.span(decorator))
    store_name(frame, node.name, _closure(frame, node))


@expression(ast.Lambda)
def _closure(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Bundle:
    variables = frozenset(name for name in (*frame.stores, *frame.renamed) if name.isidentifier())
    key = frame.source.function, node
    if key not in frame.program.sources:
        frame.program.sources[key] = nested_source(frame.source, node, variables)
    source = frame.program.sources[key]
    parts: dict[str, Value | Cell] = {
        name: Cell(frame.renamed.get(name, name), name)
        for name in source.function.__code__.co_freevars
        if name in variables
    }
    for parameter, default in defaults_of(node.args):
        parts[f"{parameter.arg}.default"] = as_part(frame, frame.evaluate(default))
    return Bundle(source, parts)
