"""Passes a captured value that keeps changing to a `par_for`, in place of compiling it in.

A constant is folded with Python's arithmetic. So that a value gives the same answer once it is passed, the
host works out the largest expression around it that needs nothing from the device.
"""

import ast
import operator
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import EllipsisType, FunctionType
from typing import Any, NamedTuple, Protocol

from gust_macros.check.captures import Captures, lookup
from gust_macros.check.loop_captures import Holder, LoopState
from gust_macros.check.values import Again, Value
from gust_macros.guards import MISSING, or_missing
from gust_macros.reads import spelling
from gust_macros.source import Source
from gust_macros.syntax import syntax_of
from gust_macros.tree import Expr
from gust_macros.types import Scalar


class _Frame(Holder, Protocol):
    """What is needed of a `Frame`, which comes here for each expression."""

    source: Source
    captures: Captures
    renamed: dict[str, str]

    @property
    def stores(self) -> Counter[str]: ...
    def copy(self, expr: Expr) -> Expr: ...
    def as_constant(self, expr: Expr) -> Expr: ...


_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_PURE = (abs, min, max, round, pow, int, float, complex)
_PLAIN_NUMBERS = (
    "builtins.int",
    "builtins.float",
    "builtins.bool",
    "builtins.complex",
    "numpy.float64",
    "numpy.int64",
    "numpy.complex128",
)


class _Hosted(NamedTuple):
    """What the host can work out. `read` takes the loop's body, and `now` is the present value."""

    read: Again
    now: Any
    is_changing: bool


def live_value(frame: _Frame, loop: LoopState, node: ast.expr) -> Value | None:
    """None if the expression is to be checked as usual."""
    if isinstance(node, ast.Name) and node.id in frame.stores:
        return None
    hosted = _Host(frame, loop).expression(node)
    if hosted is None or not hosted.is_changing:
        return None
    text = ast.unparse(node)
    name = ".".join(re.findall(r"\w+", text))
    key = frame.source.function, text
    value = loop.parameter(frame, key, name if name[:1].isidentifier() else f"_{name}", hosted.read, hosted.now)
    # Like a constant, it is a copy that no call may change for good.
    is_aggregate = isinstance(value, Expr) and not isinstance(value.type, Scalar)
    return frame.as_constant(frame.copy(value)) if is_aggregate and isinstance(value, Expr) else value


def only_element(frame: _Frame, loop: LoopState, node: ast.Subscript) -> Value | None:
    """For `total[()]`, a captured array with no axes as a buffer of one element. It is otherwise a number."""
    match node.slice:
        case ast.Tuple([]) | ast.Constant(value=EllipsisType()):
            hosted = _Host(frame, loop).expression(node.value)
            is_array = (
                hosted and hasattr(hosted.now, "__setitem__") and getattr(hosted.now, "shape", None) == ()
            )
            if hosted and is_array:
                name = ast.unparse(node.value)

                def read(body: FunctionType) -> object:
                    array: Any = hosted.read(body)
                    return array.reshape(1) if getattr(array, "shape", None) == () else None

                key = frame.source.function, name, ()
                return loop.parameter(
                    frame, key, ".".join(re.findall(r"\w+", name)), read, hosted.now.reshape(1)
                )
    return None


def _is_number(thing: object) -> bool:
    return f"{type(thing).__module__}.{type(thing).__name__}" in _PLAIN_NUMBERS


def _is_no_array(thing: object) -> bool:
    return isinstance(thing, dict | list | tuple | str) or _is_number(thing)


def _calculate(operation: Callable[..., object], *operands: Any) -> object:
    """In Python's own numbers, which do not wrap."""
    return operation(*[each.item() if hasattr(each, "item") else each for each in operands])


class _Host:
    def __init__(self, frame: _Frame, loop: LoopState) -> None:
        self._frame, self._loop = frame, loop
        self._inside: set[str] = set()

    def expression(self, node: ast.expr) -> _Hosted | None:
        found = self._parts(node)
        if found is None or found.now is MISSING:
            return None
        place = self._frame.source.function.__code__, spelling(node)
        return found._replace(is_changing=True) if place in self._loop.changing else found

    def _parts(self, node: ast.expr) -> _Hosted | None:
        match node:
            case ast.Constant(value=constant):
                return _Hosted(lambda body: constant, constant, False)
            case ast.Name(id=name):
                return self._name(name)
            case ast.Attribute(value=owner, attr=name):
                return self._apply(operator.attrgetter(name), [owner], lambda thing: True)
            case ast.Subscript(value=owner, slice=index):
                # An array's items may be the loop's own stores.
                return self._apply(operator.getitem, [owner, index], _is_no_array)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._apply(partial(_calculate, _OPERATORS[type(op)]), [left, right], _is_number)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._apply(partial(_calculate, _OPERATORS[type(op)]), [operand], _is_number)
            case ast.Call(callee, arguments, []) if (function := self.expression(callee)) and (
                self._is_pure(function.now)
            ):
                return self._apply(_calculate, [callee, *arguments], lambda x: callable(x) or _is_number(x))
        return None

    def _is_pure(self, function: object) -> bool:
        """NumPy's spellings of the elementwise builtins are ufuncs."""
        is_pythons = getattr(function, "__module__", None) in ("math", "cmath") or any(
            function is f for f in _PURE
        )
        return is_pythons or (hasattr(function, "nin") and self._frame.captures.alias(function) is not None)

    def _name(self, name: str) -> _Hosted | None:
        frame = self._frame
        if name in frame.renamed or name in self._inside:
            return None
        if name not in frame.stores:
            function = frame.source.function
            again = partial(_lookup_in, self._loop.route_to(function), name)
            return _Hosted(again, or_missing(lookup, function, name), False)
        # A local that is set once stands for its expression.
        for node in syntax_of(frame.source).nodes if frame.stores[name] == 1 else ():
            match node:
                case ast.Assign([ast.Name(id=target)], value) if target == name:
                    self._inside.add(name)
                    found = self.expression(value)
                    self._inside.remove(name)
                    return found if found and _is_number(found.now) else None
        return None

    def _apply(
        self, operation: Callable[..., object], nodes: list[ast.expr], takes: Callable[[object], bool]
    ) -> _Hosted | None:
        operands = []
        for node in nodes:
            if (found := self.expression(node)) is None or not takes(found.now):
                return None
            operands.append(found)
        reads = [each.read for each in operands]
        return _Hosted(
            lambda body: operation(*[read(body) for read in reads]),
            or_missing(operation, *(each.now for each in operands)),
            any(each.is_changing for each in operands),
        )


def _lookup_in(route: Callable[[FunctionType], Any], name: str, body: FunctionType) -> object:
    return lookup(route(body), name)
