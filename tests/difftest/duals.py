"""Dual numbers, and the builtins on them, for the evaluator of derivatives. They share no code with GUST."""

import math
from types import SimpleNamespace

import numpy as np


class Run:
    """The state of one evaluation. It turns `is_doubtful` where rounding could change a device's answer."""

    def __init__(self, margin, rounded):
        self.margin, self.rounded, self.is_doubtful = margin, rounded, False

    def number(self, value, slopes):
        if not (abs(value) < 300 and np.abs(slopes).max() < 300):
            self.is_doubtful, value, slopes = True, 1.0, np.zeros_like(slopes)
        return Dual(self, self.rounded(value), slopes)

    def decide(self, distance):
        self.is_doubtful |= abs(distance) < self.margin


def value_of(x):
    return x.value if isinstance(x, Dual) else x


def chain(value, *terms):
    """Each term is an operand, and the derivative by it."""
    moving = [(x, factor) for x, factor in terms if isinstance(x, Dual)]
    return moving[0][0].run.number(value, sum(x.slopes * factor for x, factor in moving)) if moving else value


def _binary(rule):
    def operate(a, b):
        if isinstance(a, Vector | Complex) or isinstance(b, Vector | Complex):
            return NotImplemented
        value, by_a, by_b = rule(value_of(a), value_of(b))
        return chain(value, (a, by_a), (b, by_b))

    return operate, lambda b, a: operate(a, b)


def _compared(test):
    def compare(a, b):
        if a is not b:
            a.run.decide(a.value - value_of(b))
        return test(a.value, value_of(b))

    return compare


class Dual:
    def __init__(self, run, value, slopes):
        self.run, self.value, self.slopes = run, value, slopes

    __add__, __radd__ = _binary(lambda a, b: (a + b, 1, 1))
    __sub__, __rsub__ = _binary(lambda a, b: (a - b, 1, -1))
    __mul__, __rmul__ = _binary(lambda a, b: (a * b, b, a))
    __truediv__, __rtruediv__ = _binary(lambda a, b: (a / b, 1 / b, -a / b**2))
    __pow__, __rpow__ = _binary(lambda a, b: (a**b, b * a ** (b - 1), a**b * math.log(a) if a > 0 else 0))
    __lt__, __gt__ = _compared(lambda a, b: a < b), _compared(lambda a, b: a > b)

    def __neg__(self):
        return 0 - self

    def __abs__(self):
        self.run.decide(self.value)
        return self if self.value > 0 else -self

    def __mod__(self, period):
        self.run.decide(math.remainder(self.value, period))
        return chain(self.value % period, (self, 1))


class Vector(list):
    def __init__(self, *parts):
        super().__init__(parts)

    x, y, z = (
        property(lambda self, k=k: self[k], lambda self, new, k=k: self.__setitem__(k, new)) for k in range(3)
    )

    def _with(self, other, operate):
        return Vector(*map(operate, self, other if isinstance(other, Vector) else [other] * 3))

    def __add__(self, other):
        return self._with(other, lambda a, b: a + b)

    def __sub__(self, other):
        return self._with(other, lambda a, b: a - b)

    def __mul__(self, other):
        return self._with(other, lambda a, b: a * b)

    def __truediv__(self, other):
        return self._with(other, lambda a, b: a / b)

    __iadd__, __imul__, __rmul__ = __add__, __mul__, __mul__


class Complex:
    def __init__(self, real, imag):
        self.real, self.imag = real, imag

    def __mul__(self, other):
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other):
        size = other.real * other.real + other.imag * other.imag
        return self * Complex(other.real / size, -other.imag / size)


def _unary(function, slope):
    return lambda x: chain(function(value_of(x)), (x, slope(value_of(x))))


def _extreme(sign):
    def choose(a, b):
        gap, moving = value_of(a) - value_of(b), [x for x in (a, b) if isinstance(x, Dual)]
        if moving and a is not b:
            moving[0].run.decide(gap)
        return a if gap * sign >= 0 else b

    return choose


def _atan2(y, x):
    a, b = value_of(y), value_of(x)
    return chain(math.atan2(a, b), (y, b / (a * a + b * b)), (x, -a / (a * a + b * b)))


def _dot(a, b):
    return sum(a * b)


def _cross(a, b):
    return Vector(*(a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3)))


def _add_to(buffer, index, value):
    buffer[index] += value


def builtins():
    functions = SimpleNamespace(
        sin=_unary(math.sin, math.cos),
        cos=_unary(math.cos, lambda x: -math.sin(x)),
        tanh=_unary(math.tanh, lambda x: math.cosh(x) ** -2),
        atan=_unary(math.atan, lambda x: 1 / (1 + x * x)),
        erf=_unary(math.erf, lambda x: math.exp(-x * x) * 2 / math.sqrt(math.pi)),
        exp=_unary(math.exp, math.exp),
        log=_unary(math.log, lambda x: 1 / x),
        sqrt=_unary(math.sqrt, lambda x: 0.5 / math.sqrt(x)),
        atan2=_atan2,
    )
    least, most = _extreme(-1), _extreme(1)
    gust = SimpleNamespace(
        gpu=lambda function: function,
        kernel=lambda **_: lambda function: function,
        dot=_dot,
        cross=_cross,
        clamp=lambda x, low, high: least(most(x, low), high),
        lerp=lambda a, b, t: a + (b - a) * t,
        stop_gradient=lambda x: chain(value_of(x), (x, 0)),
        atomic_add=_add_to,
    )
    arrays = SimpleNamespace(zeros=lambda n: [0.0] * n, where=lambda test, a, b: a if test else b)
    return {
        "gust": gust,
        "math": functions,
        "np": arrays,
        "min": least,
        "max": most,
        "complex": Complex,
    } | dict.fromkeys(("Vec3", "DVec3"), Vector)
