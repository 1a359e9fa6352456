"""The evaluator's numbers, vectors and structs, written from the language's rules on plain Python."""

import math
import operator

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class Inexact(Exception):
    """A device may round this float differently, so the invocation's results cannot be compared."""


def raw(x):
    return x.value if isinstance(x, Number) else x


class Number:
    __slots__ = ("value",)

    def __bool__(self):
        return bool(self.value)


class Integer(Number):
    __slots__ = ()
    BITS, LOW = 32, 0

    def __init__(self, x=0):
        x = raw(x)
        if isinstance(x, float):
            x = 0 if math.isnan(x) else int(min(max(x, self.LOW), self.LOW + 2**self.BITS - 1))
        self.value = (x - self.LOW) % 2**self.BITS + self.LOW

    def __index__(self):
        return self.value

    def __neg__(self):
        return type(self)(-self.value)

    def __abs__(self):
        return type(self)(abs(self.value))

    def __invert__(self):
        return type(self)(~self.value)

    def __truediv__(self, other):
        return F32(self) / other

    def __divmod__(self, other):
        return self // other, self % other


class I32(Integer):
    __slots__ = ()
    LOW = -(2**31)


class U32(Integer):
    __slots__ = ()


class I64(Integer):
    __slots__ = ()
    BITS, LOW = 64, -(2**63)


class U64(Integer):
    __slots__ = ()
    BITS = 64


class F32(Number):
    """A float whose value survives any fusing or reassociation.

    Each term that made it is a multiple of `grain`, and their magnitudes add up to at most `bound`. While
    the ratio of the two fits in the significand, no order of evaluation rounds anything.
    """

    __slots__ = ("bound", "grain")
    SPAN = 2**23

    def __init__(self, x=0.0):
        if isinstance(x, F32):
            if x.SPAN > self.SPAN and x.bound >= x.grain * self.SPAN:
                raise Inexact
            self.value, self.bound, self.grain = x.value, x.bound, x.grain
            return
        if not isinstance(raw(x), float) and abs(raw(x)) > 2 * self.SPAN:
            raise Inexact
        self.value = float(raw(x))
        self.bound, self.grain = abs(self.value), 2.0**40
        if self.value and math.isfinite(self.value):
            numerator, denominator = self.value.as_integer_ratio()
            self.grain = (numerator & -numerator) / denominator

    def __neg__(self):
        negated = type(self)(self)
        negated.value = -self.value
        return negated

    def __abs__(self):
        return -self if self.value < 0 else self


class F64(F32):
    __slots__ = ()
    SPAN = 2**52


def _exact(cls, value, bound, grain):
    if not (bound < grain * cls.SPAN and bound < 2**60 and grain > 2**-40):
        raise Inexact
    result = cls.__new__(cls)
    result.value, result.bound, result.grain = value, bound, min(grain, 2.0**40)
    return result


def _sum(function):
    return lambda a, b: _exact(type(a), function(a.value, b.value), a.bound + b.bound, min(a.grain, b.grain))


def _product(a, b):
    return _exact(type(a), a.value * b.value, a.bound * b.bound, a.grain * b.grain)


_FLOAT_OPERATORS = {
    "add": _sum(operator.add),
    "sub": _sum(operator.sub),
    "mul": _product,
    "truediv": lambda a, b: _product(a, F32(1 / b.value)),  # Generated divisors are powers of two.
    "floordiv": lambda a, b: type(a)(_sum(operator.floordiv)(a, b).value),
    "mod": _sum(operator.mod),
}
_INTEGER_OPERATORS = {
    **{name: getattr(operator, f"__{name}__") for name in "add sub mul floordiv mod pow and or xor".split()},
    "lshift": operator.lshift,
    "rshift": operator.rshift,
}


class Vector:
    """Made from scalars and vectors, whose components are joined."""

    def __init__(self, *parts):
        self.__dict__["items"] = [x for part in parts for x in (part if isinstance(part, Vector) else [part])]

    def __iter__(self):
        return iter(self.items)

    def __getitem__(self, index):
        return self.items[index]

    def __setitem__(self, index, value):
        self.items[index] = value

    def __getattr__(self, letters):
        picked = [self.items["xyzw".index(letter)] for letter in letters]
        return Vector(*picked) if len(picked) > 1 else picked[0]

    def __setattr__(self, letters, value):
        for letter, item in zip(letters, Vector(value), strict=True):
            self.items["xyzw".index(letter)] = item

    def __neg__(self):
        return componentwise(operator.neg, self)


def componentwise(function, *operands):
    count = max((len(x.items) for x in operands if isinstance(x, Vector)), default=0)
    if not count:
        return function(*operands)
    return Vector(*map(function, *(x.items if isinstance(x, Vector) else [x] * count for x in operands)))


class Struct:
    def __init__(self, **fields):
        self.__dict__.update(fields)


def copy(x):
    if isinstance(x, Vector):
        return Vector(x)
    if isinstance(x, Struct):
        return Struct(**{name: copy(field) for name, field in vars(x).items()})
    return type(x)(map(copy, x)) if isinstance(x, list | tuple) else x


def _define(cls, name, method):
    """`method(self, left, right)` serves an operator and its reflection."""
    setattr(cls, f"__{name}__", lambda self, other: method(self, self, other))
    setattr(cls, f"__r{name}__", lambda self, other: method(self, other, self))


def _on_integers(function):
    is_shift = function in (operator.lshift, operator.rshift)

    def method(self, a, b):
        if not all(isinstance(x, int | type(self)) for x in (a, b)):
            return NotImplemented
        return type(self)(function(raw(a), raw(b) % self.BITS if is_shift else raw(b)))

    return method


def _on_floats(function):
    def method(self, a, b):
        return NotImplemented if isinstance(b, Vector) else function(type(self)(a), type(self)(b))

    return method


def _define_operators():
    for name, function in _INTEGER_OPERATORS.items():
        _define(Integer, name, _on_integers(function))
    for name, function in _FLOAT_OPERATORS.items():
        _define(F32, name, _on_floats(function))
    for name in {*_INTEGER_OPERATORS, *_FLOAT_OPERATORS}:
        _define(Vector, name, lambda _, a, b, f=getattr(operator, f"__{name}__"): componentwise(f, a, b))
    for name in _COMPARISONS:
        setattr(Number, f"__{name}__", lambda a, b, f=getattr(operator, name): f(a.value, raw(b)))


_define_operators()
