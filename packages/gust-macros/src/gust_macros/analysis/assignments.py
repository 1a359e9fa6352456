"""Finds the variables that statements may change."""

from gust_macros import tree
from gust_macros.tree import Stmt, Variable


def assigned(*statements: Stmt) -> set[Variable]:
    """Whole or in part. It reads statements alone, because an expression changes nothing."""
    found: set[Variable] = set()
    for stmt in statements:
        match stmt:
            case tree.Assign() if isinstance(base := tree.root(stmt.place), tree.Local):
                found.add(base.variable)
            case tree.For():
                found.add(stmt.variable)
            case tree.Invoke(function=function):
                for parameter, argument in zip(function.parameters, stmt.arguments, strict=True):
                    if parameter in function.by_reference and isinstance(argument, tree.Local):
                        found.add(argument.variable)
        if isinstance(target := getattr(stmt, "target", None), Variable):
            found.add(target)
        found |= assigned(*(child for child in tree.children(stmt) if isinstance(child, Stmt)))
    return found
