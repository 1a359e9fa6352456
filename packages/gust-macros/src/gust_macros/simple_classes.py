"""Recognises an ordinary class that is a record in all but name: its `__init__` only stores its arguments."""

import ast
from typing import Any

from gust_macros.diagnostics import Refusal
from gust_macros.errors import CompileError
from gust_macros.source import capture
from gust_macros.syntax import syntax_of

_HOOKS = ("__new__", "__setattr__", "__getattribute__")


def stored_parameters(cls: Any) -> dict[str, str] | None:
    """Each field, with the parameter that it takes. None for a class whose `__init__` does anything else."""
    if any(getattr(cls, hook) is not getattr(object, hook) for hook in _HOOKS) or hasattr(cls, "__getattr__"):
        return None
    try:
        node = syntax_of(capture(cls.__init__)).node
    except (Refusal, CompileError):
        return None
    if (
        node.decorator_list
        or node.args.vararg
        or node.args.kwarg
        or node.args.posonlyargs
        or not node.args.args
    ):
        return None
    this, *parameters = (each.arg for each in (*node.args.args, *node.args.kwonlyargs))
    fields: dict[str, str] = {}
    for stmt in node.body:
        match stmt:
            case ast.Expr(ast.Constant()):
                continue
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = list(zip(targets, values, strict=True))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                pairs = [(target, value)]
            case _:
                return None
        for pair in pairs:
            match pair:
                case ast.Attribute(ast.Name(owner), field), ast.Name(name) if (
                    owner == this and name in parameters
                ):
                    fields[field] = name
                case _:
                    return None
    is_intercepted = any(hasattr(getattr(cls, field, None), "fget") for field in fields)
    return None if is_intercepted or not fields else fields
