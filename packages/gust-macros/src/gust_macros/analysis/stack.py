"""How much memory an invocation needs beside its registers."""

from gust_macros import tree
from gust_macros.layout import layout_of
from gust_macros.tree import Function, Kernel

# A value as small as a matrix stays in registers.
_REGISTER_BYTES = 64


def stack_bytes(kernel: Kernel) -> int:
    """The most that one chain of calls holds in variables which it indexes at run time."""
    needs: dict[Function, int] = {}
    for function in kernel.functions:
        needs[function] = own_bytes(function) + max((needs[callee] for callee in function.callees), default=0)
    return needs[kernel.entry]


def own_bytes(function: Function) -> int:
    own = {*function.parameters, *function.locals} - function.by_reference
    arrays = {variable for variable in own if layout_of(variable.type).size > _REGISTER_BYTES}
    if not arrays:
        return 0
    roots = (tree.root(node) for node in tree.walk(*function.body) if isinstance(node, tree.Item))
    indexed = arrays & {root.variable for root in roots if isinstance(root, tree.Local)}
    return sum(layout_of(variable.type).size for variable in indexed)
