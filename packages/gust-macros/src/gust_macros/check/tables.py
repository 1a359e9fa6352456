"""Turns captured tuples, lists and arrays into constant tables, for indices that are not known yet."""

from collections.abc import Iterator

from gust_macros.annotations import check_size
from gust_macros.check.conversions import coerce, expand, known_int
from gust_macros.check.frame import Frame
from gust_macros.check.inference import common_type
from gust_macros.check.values import Items, Ref, Static, Value, is_literal, is_ndarray
from gust_macros.tree import Constant, Construct, Expr, Local, Table, Zero
from gust_macros.types import (
    C64,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    WEAK_F64,
    Array,
    Type,
    complex_of,
    is_same,
    leaves,
)


def element_type(frame: Frame, items: Items) -> Type:
    """Integer literals take the first type that holds them all."""
    of = common_type(frame, items.values or [items])
    numbers = [known_int(item) or 0 for item in items.values]
    fitting = (
        one for one in (I32, U32, I64, U64) if one.bounds[0] <= min(numbers) <= max(numbers) <= one.bounds[1]
    )
    return next(fitting, of) if of in (I32, I64) and all(map(is_literal, items.values)) else of


def as_memory(frame: Frame, value: Value, name: str = "table", wanted: Type | None = None) -> Value:
    """A captured sequence as a table, of f32 if that is `wanted`. Any other value comes back as it is."""
    if not isinstance(value, Static):
        return value
    tables, is_narrow = (
        frame.program.tables,
        frame.program.rules.is_double and wanted is not None and (is_same(wanted, F32) or is_same(wanted, C64)),
    )
    key = id(value.value), is_narrow
    if key not in tables:
        items = expand(frame, value, as_table=True)
        if not isinstance(items, Items):
            return value
        if any(isinstance(item, Local) for item in items.values):  # The host passes them.
            return items
        element = element_type(frame, items)
        element = F32 if is_narrow and is_same(element, WEAK_F64) else element
        element = C64 if is_narrow and is_same(element, complex_of(WEAK_F64)) else element
        element = _as_rows(element) if is_ndarray(value.value) else element
        check_size(Array(element, len(items.values)))
        values = tuple(leaf for item in items.values for leaf in _leaves(coerce(frame, item, element)))
        tables[key] = value.value, Table(name, element, len(items.values), values)
        if element == F32 and all(map(is_literal, items.values)):
            exact = tuple(leaf for item in items.values for leaf in _leaves(coerce(frame, item, F64)))
            frame.program.exact_tables[tables[key][1]] = Table(name, F64, len(exact), exact)
    return Ref(tables[key][1])


def _as_rows(of: Type) -> Type:
    return Array(_as_rows(of.element), of.count, "local") if type(of) is Array else of


def _leaves(expr: Expr) -> Iterator[bool | int | float]:
    if isinstance(expr, Constant):
        yield expr.value
    elif isinstance(expr, Zero):
        yield from (
            0.0 if leaf.kind == "float" else 0 if leaf.is_integer else False for leaf in leaves(expr.type)
        )
    else:
        assert isinstance(expr, Construct)
        for operand in expr.operands:
            yield from _leaves(operand)
