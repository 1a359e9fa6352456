"""A number that only the page will know. Its arithmetic has Python's or NumPy's meaning, by its `kind`."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gust import GpuVec
from gust_cli.web.recording.formulas import ANY, Bounds
from gust_cli.web.recording.runs import LIBRARIES, Hole, Run, caller, package_of

# In a message, a symbol is its formula between these two.
MENTION = re.compile("\ue000(\\d+)\ue001")
# NumPy's names of what a page can work out, beside the operators.
FUNCTIONS = frozenset({
    "sqrt", "cbrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin", "arccos",
    "arctan", "arctan2", "sinh", "cosh", "tanh", "hypot", "floor", "ceil", "trunc", "rint", "absolute", "fabs",
    "minimum", "maximum", "radians", "degrees", "deg2rad", "rad2deg",
})  # fmt: skip
_EXACT = ("add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_REALS = (int, float, np.integer, np.floating, np.bool_)


def _operator(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return (lambda a, b: _operate(name, a, b)), (lambda b, a: _operate(name, a, b))


class Symbol:
    """`isinstance` takes it for its kind, so that code which sorts values by their class goes the usual way."""

    __slots__ = ("run", "formula", "kind")
    shape, ndim, size = (), 0, 1

    def __init__(self, run: Run, formula: int, kind: type) -> None:
        self.run, self.formula, self.kind = run, formula, kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract")
    __mul__, __rmul__ = _operator("multiply")
    __truediv__, __rtruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide")
    __mod__, __rmod__ = _operator("remainder")
    __pow__, __rpow__ = _operator("power")
    __and__, __rand__ = _operator("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor")

    def __lshift__(self, other: Any) -> Any:
        return self * (1 << operator.index(other))

    def __rshift__(self, other: Any) -> Any:
        return self // (1 << operator.index(other))

    def __rlshift__(self, other: Any) -> Any:
        return other << operator.index(self)

    def __rrshift__(self, other: Any) -> Any:
        return other >> operator.index(self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return (
            applied("maximum", self.kind, self, -self) if is_whole(self) else applied("fabs", self.kind, self)
        )

    def __floor__(self) -> Any:
        return rounded("floor", self)

    def __ceil__(self) -> Any:
        return rounded("ceil", self)

    def __trunc__(self) -> Any:
        return rounded("trunc", self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            raise self.run.frozen(self.formula, "decimal digits")
        return rounded("rint", self)

    def __lt__(self, other: Any) -> Any:
        return _compare("less", self, other)

    def __le__(self, other: Any) -> Any:
        return _compare("less_equal", self, other)

    def __gt__(self, other: Any) -> Any:
        return _compare("less", other, self)

    def __ge__(self, other: Any) -> Any:
        return _compare("less_equal", other, self)

    def __eq__(self, other: Any) -> Any:
        return _compare("equal", self, other)

    def __bool__(self) -> bool:
        return not _compare("equal", self, 0)

    def __index__(self) -> int:
        if not is_whole(self):
            raise TypeError(f"'{self.kind.__name__}' object cannot be interpreted as an integer")
        return self.run.value(self.formula, "a Python integer")

    def __int__(self) -> int:
        return self.run.value(self.formula, "a Python integer")

    def __float__(self) -> float:
        return float(self.run.value(self.formula, "a Python float"))

    def __hash__(self) -> int:
        if package_of(caller()) in LIBRARIES:
            return hash((self.run, self.formula))
        return hash(self.run.value(self.formula, "a key"))

    def __repr__(self) -> str:
        if package_of(caller()) == "gust_macros":
            return repr(self.run.value(self.formula, "a constant"))
        return f"\ue000{self.formula}\ue001"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        return np.asarray(self.kind(self.run.value(self.formula, "part of a NumPy array")), dtype)  # type: ignore[call-overload]

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, GpuVec) for each in inputs):
            return NotImplemented
        if method != "__call__" or options:
            raise self.run.frozen(self.formula, f"an operand of NumPy's {ufunc.__name__}")
        if any(type(each) is np.ndarray and each.ndim for each in inputs):
            return ufunc(*(GpuVec(each) if type(each) is np.ndarray else each for each in inputs))
        inputs = tuple(each[()] if type(each) is np.ndarray else each for each in inputs)
        name, kind = ufunc.__name__, type(ufunc(*map(_sample, inputs)))
        if name in _COMPARISONS:
            return _COMPARISONS[name](
                *(each.item() if isinstance(each, np.generic) else each for each in inputs)
            )
        if name in _OPERATORS or name in FUNCTIONS:
            return abs(cast(self, kind)) if name == "absolute" else applied(name, kind, *inputs)
        if name in ("isnan", "isinf", "isfinite"):
            return classified(name, self)
        if name in ("negative", "square"):
            return cast(self, kind) * (-1 if name == "negative" else self)
        raise self.run.frozen(self.formula, f"an operand of NumPy's {name}")

    # The rest is what NumPy's scalars and Python's integers have.

    @property
    def dtype(self) -> np.dtype[Any]:
        if not issubclass(self.kind, np.generic):
            raise AttributeError(f"'{self.kind.__name__}' object has no attribute 'dtype'")
        return np.dtype(self.kind)

    @property
    def real(self) -> "Symbol":
        return self

    imag = 0

    def __getitem__(self, index: object) -> "Symbol":
        if index != ():
            raise TypeError(f"'{self.kind.__name__}' object is not subscriptable")
        return self

    __iter__ = None

    def item(self) -> Any:
        return cast(self, int if is_whole(self) else float)

    def astype(self, dtype: Any) -> Any:
        return cast(self, np.dtype(dtype).type)

    def tobytes(self) -> bytes:
        return self.marker(self.dtype.char.replace("l", "q").replace("L", "Q")).ljust(
            self.dtype.itemsize, b"\0"
        )

    def bit_length(self) -> int:
        """It nearly always sizes a workgroup or a table, so it is a constant."""
        size = formula_of(self.run, abs(self))
        return self.run.value(
            self.run.formulas.node("bit_length", None, size, integer=True, bounds=(0, 64)), ""
        )

    def marker(self, code: str) -> bytes:
        self.run.require_open()
        return self.run.markers.new(Hole(self.run, self.formula, code))


class Tuning(int):
    """A size at which the library changes its schedule. Either is right, so an open length counts as larger."""


def is_symbol(value: object) -> bool:
    return type(value) is Symbol


def is_whole(number: object) -> bool:
    return isinstance(number, int | np.integer | np.bool_)


def formula_of(run: Run, number: Any) -> int:
    if is_symbol(number):
        number.run.require_open()
        return int(number.formula)
    return run.formulas.number(int(number) if is_whole(number) else float(number))


def number_of(run: Run, formula: int, kind: type) -> Any:
    constant = run.formulas.constant(formula)
    return Symbol(run, formula, kind) if constant is None else kind(constant)


def _are_real(a: object, b: object) -> bool:
    return isinstance(a, _REALS) and isinstance(b, _REALS)


def _sample(number: Any) -> Any:
    return number.kind(1) if is_symbol(number) else type(number)(1)


def _operate(name: str, a: Any, b: Any) -> Any:
    if not _are_real(a, b):
        return getattr(np, name)(a, b) if np.ndarray in (type(a), type(b)) else NotImplemented
    kind = type(_OPERATORS[name](_sample(a), _sample(b)))
    if name == "power" and kind is int:
        exponent = operator.index(b)
        return math.prod([a] * exponent) if exponent >= 0 else cast(a, float) ** exponent
    if name in ("floor_divide", "remainder") and issubclass(kind, int | np.integer) and b == 0:
        if kind is int:
            raise ZeroDivisionError("integer division or modulo by zero")
        return kind(0)
    # Python raises where NumPy gives an infinity or a NaN.
    return applied(name, kind, a, b, finite=kind is float and name not in ("add", "subtract", "multiply"))


def applied(name: str, kind: type, *numbers: Any, finite: bool = False) -> Any:
    """With `finite`, the call fails if finite operands give a result that is not."""
    run: Run = next(each.run for each in numbers if is_symbol(each))
    formulas = run.formulas
    if issubclass(kind, int | np.integer):
        operands = [formula_of(run, each) for each in numbers]
        if name in _EXACT:
            formula = getattr(formulas, name)(*operands)
        elif len(operands) == 1:  # It rounds a whole number.
            formula = operands[0]
        else:
            formula = formulas.node(name, None, *operands, integer=True)
        return cast(number_of(run, formula, int), kind)
    width = np.float32 if kind is np.float32 else float
    operands = [formula_of(run, cast(each, width)) for each in numbers]
    formula = formulas.node(name, None, *operands, integer=False)
    if finite:
        formula = formulas.node("finite", None, formula, *operands, integer=False)
    return cast(Symbol(run, formula, float), kind)


def rounded(name: str, number: Symbol) -> Any:
    if is_whole(number):
        return cast(number, int)
    return Symbol(number.run, number.run.formulas.node(name, "whole", number.formula, integer=True), int)


def classified(name: str, number: Any) -> bool:
    if is_whole(number):
        return name == "isfinite"
    if name == "isnan":
        return not number == number  # noqa: SIM201
    return bool(abs(number) < math.inf if name == "isfinite" else abs(number) == math.inf)


def cast(number: Any, kind: type) -> Any:
    """To a class of Python, of NumPy or of GUST."""
    if not is_symbol(number):
        return kind(number)
    if kind in (bool, np.bool_):
        return kind(bool(number))
    run, formula, declared = number.run, number.formula, getattr(kind, "__gust__", None)
    formulas, dtype = run.formulas, np.dtype(declared.code if declared else kind)
    if dtype.kind not in "iuf" or dtype == np.float16:
        raise run.frozen(formula, f"a {kind.__name__}")
    if dtype.kind == "f":
        if is_whole(number):
            formula = formulas.node("float", None, formula, integer=False)
        if dtype == np.float32 and formulas.nodes[formula][0] != "float32":
            formula = formulas.node("float32", None, formula, integer=False)
        return Symbol(run, formula, kind)
    if not is_whole(number):
        formula = rounded("trunc", number).formula
    bounds: Bounds = ANY if kind is int else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if declared and not is_whole(number):  # A kernel's conversion saturates.
        formula = formulas.minimum(
            formulas.maximum(formula, formulas.number(bounds[0])), formulas.number(bounds[1])
        )
    low, high = formulas.bounds[formula]
    if low < bounds[0] or high > bounds[1]:
        detail = 8 * dtype.itemsize, dtype.kind == "i"
        formula = formulas.node("wrap", detail, formula, integer=True, bounds=bounds)
    return number_of(run, formula, kind)


def _compare(name: str, a: Any, b: Any) -> Any:
    if not _are_real(a, b):
        return getattr(np, name)(a, b) if np.ndarray in (type(a), type(b)) else NotImplemented
    if Tuning in (type(a), type(b)):
        return name != "equal" and type(a) is Tuning
    run: Run = a.run if is_symbol(a) else b.run
    formulas = run.formulas
    if is_whole(a) and is_whole(b):
        difference = formulas.subtract(formula_of(run, a), formula_of(run, b))
        if name == "equal":
            return run.answer(formulas.is_zero(difference))
        margin = formulas.number(int(name == "less_equal"))
        return run.answer(formulas.is_negative(formulas.subtract(difference, margin)))
    if any(not is_symbol(each) and not math.isfinite(each) for each in (a, b)) and (is_whole(a) or is_whole(b)):
        return _COMPARISONS[name](*(0 if is_symbol(each) else each for each in (a, b)))
    width = np.float32 if type(_sample(a) + _sample(b)) is np.float32 else float
    operands = [formula_of(run, cast(each, width)) for each in (a, b)]
    return run.answer((formulas.node(name, None, *operands, integer=False), False), is_exact=False)
