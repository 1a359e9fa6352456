"""The functions of `random` and `np.random` in a `par_for`, where each round has a sequence of its own.

The key and the counter are passed as captured values are, so they reach every helper that draws.
"""

import ast
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from gust_macros.annotations import check_size
from gust_macros.check.access import subscript
from gust_macros.check.builtins import call_alias
from gust_macros.check.calls import form, numpy_form
from gust_macros.check.conversions import coerce, common_scalar, retyped
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.intrinsics import shaped
from gust_macros.check.library_calls import call_library
from gust_macros.check.operators import ADD, MULTIPLY, OPERATORS, binary
from gust_macros.check.values import NONE, Items, Static, Value, describe, is_none, is_number
from gust_macros.check.views.elements import Indices, element, for_each, whole
from gust_macros.check.views.elementwise import needed_view
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Assign, Construct, Expr, Local, Position, Zero
from gust_macros.tree.build import constant, convert, part
from gust_macros.types import I64, IVEC3, U32

_COUNTER = "random.counter"
_ZERO, _ONE = Static(0.0), Static(1.0)
_SUBTRACT, _DIVIDE = OPERATORS[ast.Sub], OPERATORS[ast.Div]


@contextmanager
def drawing(frame: Frame) -> Iterator[None]:
    """Around the check of a loop's body. If that draws, each round starts by setting its own counter."""
    frame.flow |= frame.fact(_COUNTER, "own")
    start = len(frame.block)
    yield
    if counter := frame.passed.get(_COUNTER):
        place = (convert(part(Position(IVEC3, "thread"), axis), U32) for axis in range(3))
        first = Construct(counter.type, (constant(U32, 0), *place))
        frame.block.insert(start, Assign(frame.location, Local(counter.type, counter), first))


def _draw(frame: Frame, module: str, routine: str, *arguments: Value) -> Expr:
    if (loop := frame.program.loop) is None:
        cause = f"only a `par_for` can draw from `{module}`"
        raise Refusal(Code.NOT_CALLABLE, cause, "draw from a `gust.random.Generator`")
    start = frame.program.library.function("draws.no_words")()
    draw_key = partial(frame.program.library.function("draws.draw_key"), module=module)
    counter = loop.parameter(frame, _COUNTER, _COUNTER, lambda body: start, start)
    key = loop.parameter(frame, (_COUNTER, module), f"{module}.key", draw_key, start.xy)
    assert counter and key
    return concrete(frame, call_library(frame, f"draws.{routine}", counter, key, *arguments))


def _standard(frame: Frame, module: str, shape: str) -> Expr:
    of = frame.unstated_float()
    return retyped(_draw(frame, module, f"{shape}_f{of.bits}"), of)


def _checked(frame: Frame, *values: Value) -> list[Value]:
    for value in values:
        if not is_number(value):
            cause = f"a draw takes numbers, not {describe(value)}"
            raise Refusal(Code.ARGUMENTS, cause, "draw standard numbers, and scale the result")
    return list(map(frame.hold, values))


def _uniform(module: str, frame: Frame, low: Value = _ZERO, high: Value = _ONE) -> Value:
    low, high = _checked(frame, low, high)
    width = binary(frame, _SUBTRACT, high, low)
    return binary(frame, ADD, low, binary(frame, MULTIPLY, width, _standard(frame, module, "uniform")))


def _normal(module: str, frame: Frame, mu: Value = _ZERO, sigma: Value = _ONE) -> Value:
    mu, sigma = _checked(frame, mu, sigma)
    return binary(frame, ADD, mu, binary(frame, MULTIPLY, sigma, _standard(frame, module, "normal")))


def _exponential(module: str, frame: Frame, scale: Value = _ONE) -> Value:
    (scale,) = _checked(frame, scale)
    logarithm = call_alias(
        frame, math.log, [binary(frame, _SUBTRACT, _ONE, _standard(frame, module, "uniform"))]
    )
    return binary(frame, MULTIPLY, scale, binary(frame, _SUBTRACT, _ZERO, logarithm))


def _integer(module: str, frame: Frame, start: Value, stop: Value = NONE, *, extra: int = 0) -> Value:
    start, stop = _checked(frame, *((Static(0), start) if is_none(stop) else (start, stop)))
    if (of := common_scalar(frame, [start, stop, Static(0)])).kind == "float":
        raise Refusal(Code.ARGUMENTS, "an integer is drawn between integers", "convert them with `int(...)`")
    low, high = (frame.hold_expr(convert(coerce(frame, each, of), I64)) for each in (start, stop))
    count = binary(frame, ADD, binary(frame, _SUBTRACT, high, low), Static(extra))
    drawn = concrete(frame, binary(frame, ADD, low, _draw(frame, module, "integer_below", count)))
    return retyped(convert(drawn, of), of)


def _choice(module: str, frame: Frame, seq: Value) -> Value:
    if is_number(seq) and module != "random":
        return _integer(module, frame, seq)
    view = frame.hold_view(needed_view(frame, seq, "`choice`"))
    return subscript(frame, view, _integer(module, frame, view.shape[0]))


def _sized(frame: Frame, size: Value, draw: Callable[[], Value]) -> Value:
    if is_none(size):
        return draw()
    with frame.nested():
        of = concrete(frame, draw()).type
    array = frame.copy(Zero(check_size(shaped(frame, of, size, "numpy"))))

    def fill(at: Indices) -> None:
        frame.assign(concrete(frame, element(frame, whole(array), at)), coerce(frame, draw(), of))

    for_each(frame, whole(array).shape, fill)
    return array


form(random.random)(lambda frame: _standard(frame, "random", "uniform"))
form(random.uniform)(lambda frame, a, b: _uniform("random", frame, a, b))
form(random.gauss, random.normalvariate)(partial(_normal, "random"))
form(random.expovariate)(
    lambda frame, lambd: _exponential("random", frame, binary(frame, _DIVIDE, _ONE, lambd))
)
form(random.randrange)(lambda frame, start, stop=NONE: _integer("random", frame, start, stop))
form(random.randint)(lambda frame, a, b: _integer("random", frame, a, b, extra=1))
form(random.choice)(partial(_choice, "random"))

_NUMPY = "np.random"


@numpy_form("random.random", "random.random_sample")
def _numpy_random(frame: Frame, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_standard, frame, _NUMPY, "uniform"))


@numpy_form("random.standard_normal")
def _standard_normal(frame: Frame, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_standard, frame, _NUMPY, "normal"))


numpy_form("random.rand")(lambda frame, *shape: _numpy_random(frame, Items(shape) if shape else NONE))
numpy_form("random.randn")(lambda frame, *shape: _standard_normal(frame, Items(shape) if shape else NONE))


@numpy_form("random.uniform")
def _numpy_uniform(frame: Frame, low: Value = _ZERO, high: Value = _ONE, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_uniform, _NUMPY, frame, low, high))


@numpy_form("random.normal")
def _numpy_normal(frame: Frame, loc: Value = _ZERO, scale: Value = _ONE, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_normal, _NUMPY, frame, loc, scale))


@numpy_form("random.exponential")
def _numpy_exponential(frame: Frame, scale: Value = _ONE, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_exponential, _NUMPY, frame, scale))


@numpy_form("random.randint")
def _numpy_randint(frame: Frame, low: Value, high: Value = NONE, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_integer, _NUMPY, frame, low, high))


@numpy_form("random.choice")
def _numpy_choice(frame: Frame, a: Value, size: Value = NONE) -> Value:
    return _sized(frame, size, partial(_choice, _NUMPY, frame, a))
