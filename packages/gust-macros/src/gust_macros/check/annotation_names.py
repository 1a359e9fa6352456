"""What the text of an annotation depends on."""

import ast
from functools import lru_cache
from typing import TypeVar, get_origin

_PLAIN = (ast.Expression, ast.Constant, ast.Subscript, ast.Tuple, ast.BinOp, ast.operator, ast.expr_context)


@lru_cache(maxsize=1024)
def dotted_names(text: str) -> tuple[tuple[str, ...], ...] | None:
    """Such as `("gust", "f32")`. None if the text does more than subscript them and apply operators."""
    found, pending = [], list[ast.AST]([ast.parse(text.strip(), mode="eval")])
    while pending:
        node, attributes = pending.pop(), list[str]()
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            found.append((node.id, *attributes))
        elif isinstance(node, _PLAIN) and not attributes:
            pending += ast.iter_child_nodes(node)
        else:
            return None
    return tuple(found)


def is_part_of_a_type(thing: object) -> bool:
    """Whether it cannot change in place, as a dict of types can."""
    is_typing = type(thing).__module__ == "typing" or get_origin(thing) is not None
    return is_typing or isinstance(thing, type | TypeVar | int | str | None)
