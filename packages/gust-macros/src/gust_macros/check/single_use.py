"""A generator that has a name starts afresh wherever it is looped over, so that must happen only once."""

import ast
from collections.abc import Iterator

from gust_macros.check.frame import Frame
from gust_macros.diagnostics import Code, Refusal
from gust_macros.syntax import stored_names, syntax_of

_COMPREHENSIONS = ast.ListComp | ast.GeneratorExp


def check_single_use(frame: Frame, name: str) -> None:
    function = syntax_of(frame.source).node
    uses = list(_uses(function.body, name, ()))
    home = next((around for node, around in uses if isinstance(node.ctx, ast.Store)), ())
    reads = [(node, around) for node, around in uses if isinstance(node.ctx, ast.Load)]
    # `:=` and `a = b = ...` give it another way out.
    escapes = any(
        (isinstance(each, ast.NamedExpr) and each.target.id == name)
        or (isinstance(each, ast.Assign) and each.targets[1:] and name in stored_names(each.targets))
        for each in syntax_of(frame.source).nodes
    )
    for number, (node, around) in enumerate(reads):
        if number or escapes or around != home:
            cause = (
                f"the generator `{name}` may be used again here, and in Python it would go on from its place"
            )
            remedy = "call the generator function for each loop; to pass it on, pass the function itself"
            raise Refusal(Code.CAPTURE, cause, remedy, frame.span(node))


def _uses(
    nodes: list[ast.AST] | list[ast.stmt], name: str, around: tuple[ast.AST, ...]
) -> Iterator[tuple[ast.Name, tuple[ast.AST, ...]]]:
    """Each with the loops and functions that may repeat it."""
    for node in nodes:
        if isinstance(node, ast.Name) and node.id == name:
            yield node, around
        repeats = isinstance(node, ast.For | ast.While | ast.FunctionDef | ast.Lambda | _COMPREHENSIONS)
        head = node.generators[0] if isinstance(node, _COMPREHENSIONS) else node
        first = getattr(head, "iter", None) if repeats else None
        for child in ast.iter_child_nodes(node):
            for inner in ast.iter_child_nodes(child) if child is head else [child]:
                yield from _uses([inner], name, (*around, node) if repeats and inner is not first else around)
