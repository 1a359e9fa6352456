"""`load4` and `store4` are four plain accesses in the tree. A GPU makes one access of them."""

from gust_macros import primitives, tree
from gust_macros.tree import Apply, Block, Buffer, Constant, Element, Expr, Kernel


def quad_indices(number: Expr) -> list[Expr]:
    first = Apply(number.type, primitives.multiply, (number, Constant(number.type, 4)))
    return [Apply(number.type, primitives.add, (first, Constant(number.type, lane))) for lane in range(4)]


def quad_of(index: Expr, lane: int) -> Expr | None:
    """The n of an index that is `n * 4 + lane`."""
    match index:
        case Apply(
            primitive=primitives.add,
            operands=(
                Apply(primitive=primitives.multiply, operands=(number, Constant(value=4))),
                Constant() as k,
            ),
        ) if k.value == lane:
            return number
    return None


def _first(places: list[Expr]) -> Element | None:
    elements = [place for place in places if isinstance(place, Element) and len(place.indices) == 1]
    found = {(element.memory, quad_of(element.indices[0], lane)) for lane, element in enumerate(elements)}
    return elements[0] if len(elements) == len(places) == 4 and len(found) == 1 and found.pop()[1] else None


def loaded_quad(expr: tree.Construct) -> Element | None:
    """The first of the four elements that make up a vector."""
    return _first(list(expr.operands))


def stored_quad(stmts: Block) -> tuple[Element, Expr] | None:
    """The first of four elements that are assigned in a row, and the vector that they take."""
    assigns = [stmt for stmt in stmts if isinstance(stmt, tree.Assign)]
    first = _first([stmt.place for stmt in assigns])
    value = assigns[0].value if first else None
    return (first, value.base) if first and isinstance(value, tree.Part) else None


def find_quads(kernel: Kernel) -> frozenset[Buffer]:
    """The buffers to bind as arrays of vectors."""
    found = set()
    for function in kernel.functions:
        if function.effects.reads or function.effects.writes:
            elements = [n for n in tree.walk(*function.body) if isinstance(n, Element) and len(n.indices) == 1]
            # Only `load4` and `store4` use one node for the n of several indices.
            numbers = [{(e.memory, quad_of(e.indices[0], lane)) for e in elements} for lane in range(4)]
            found |= {memory for memory, number in set.intersection(*numbers) if number}
    atomic = {memory for memory, _ in kernel.entry.effects.atomics}
    return frozenset(memory for memory in found - atomic if isinstance(memory, Buffer))
