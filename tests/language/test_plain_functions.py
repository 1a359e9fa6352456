"""Plain, nested and anonymous functions, generators, and functions as arguments. Python gives the answers."""

import enum
import functools
import gc
import math
import re
import weakref
from collections.abc import Callable, Iterator

import numpy as np
import pytest
from tests.language.as_python import in_python, runs_as_in_python

import gust
from gust import Vec2
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options

X = np.array([0.5, -1.25, 3.0, 0.0, 2.5, -0.75, 1.5])
K = np.array([3, 0, 5, 1, 5, 2, 6])
GRID = np.arange(12.0).reshape(4, 3) ** 2 % 7
PROGRAMS = {}


def program(*arguments):
    def add(function):
        PROGRAMS[function.__name__] = gust.gpu(function), arguments
        return function

    return add


def square(x):
    return x * x


def compose(f, g):
    return lambda x: f(g(x))


def simpson(f, low, high, steps=8):
    h = (high - low) / steps
    inner = sum((4 if i % 2 else 2) * f(low + i * h) for i in range(1, steps))
    return (f(low) + inner + f(high)) * h / 3


def neighbours(i, n):
    if i > 0:
        yield i - 1
    if i < n - 1:
        yield i + 1


def digits(n, base=10):
    while n:
        yield n % base
        n //= base


@program(X)
def hints_for_other_readers(x):
    def norm(v: np.ndarray, weigh: Callable[[float], float]) -> float:
        return math.sqrt(sum(weigh(item) for item in v))

    def evens(v: "np.ndarray") -> Iterator[float]:
        yield from v[::2]

    return norm(x, square) + max(evens(x))


@program(X)
def builtins_as_arguments(x):
    return simpson(math.sin, 0, x[2]) + simpson(abs, x[1], 1) + simpson(np.exp, 0, 1, steps=4)


@program(X)
def a_lambda_reads_a_variable_when_it_is_called(x):
    scale = 1.0
    scaled = lambda v: v * scale
    first = scaled(x[0])
    scale = x[2]
    return first, scaled(x[0])


@program(X)
def a_default_is_taken_at_the_definition(x):
    scale = x[0]

    def scaled(v, by=scale, *, shift=1):
        return v * by + shift

    scale = 100.0
    return scaled(x[2]), scaled(x[2], scale, shift=x[1])


@program(X)
def a_nested_function_assigns_its_callers_variables(x):
    total, count = 0, 0

    def note(v):
        nonlocal total, count
        if v < 0:
            return False
        total += v
        count += 1
        return True

    skipped = sum(not note(v) for v in x)
    return total, count, skipped, count + note(1.5) + count


@program(100_003, np.zeros(3, int))
def integers_grow_through_a_function(n, out):
    total = 0

    def add():
        nonlocal total
        total += n * n

    def powers():
        yield n * n

    add()
    out[0], out[1], out[2] = total, (lambda: n << 20)(), max(powers())


@program(X)
def a_shared_float_keeps_its_digits(x):
    total: float = 1
    total += math.sqrt(len(x))

    def add():
        nonlocal total
        total += x[0]

    add()
    return total


@program(X)
def functions_that_make_functions(x):
    def times(by):
        def scaled(v):
            return v * by

        return scaled

    both = compose(times(x[2]), compose(square, times(2)))
    return both(x[0]) + times(3)(x[1])


@program(X, np.zeros(7))
def a_nested_function_writes_an_array(x, out):
    def swap(i, j):
        out[i], out[j] = out[j], out[i]

    out[:] = x
    for i in range(len(out) // 2):
        swap(i, len(out) - 1 - i)


@program(K)
def generators_with_several_yields(k):
    total = 0
    for i in range(len(k)):
        for j in neighbours(i, len(k)):
            if k[j] == 0:
                continue
            if k[j] == 6:
                break
            total = total * 3 + k[j]
        else:
            total += 1
    return total


@program(90210)
def generators_in_reductions(n):
    numbered = sum(i * d for i, d in enumerate(digits(n), 1))
    return sum(digits(n)), max(digits(n, 7)), any(d == 9 for d in digits(n)), all(digits(n)), numbered


@program(K)
def generators_of_generators(k):
    def pairs(n):
        for i in range(n):
            for j in neighbours(i, n):
                if k[i] + k[j] == 8:
                    return
                yield i, j

    def chained():
        yield from pairs(len(k))
        yield 0, 0

    for i, j in chained():
        k[i] += j
        if k[i] > 30:
            return i
    return -1


@program(K)
def generators_as_arguments(k):
    def first(count, items):
        for number, item in enumerate(items):
            if number == count:
                return
            yield item

    def multiples(*, of):
        n = 0
        while True:
            n += of
            yield n

    def ends():
        return neighbours(k[0], len(k))

    few = first(k[2], multiples(of=k[0]))
    k[0] = 1
    return sum(few), max(first(2, digits(905))), sum(ends())


@program(K, np.zeros(1, int))
def ranges_as_values(k, wide):
    def span(i):
        return range(k[i], k[i + 1] + 1)

    def total(items):
        return sum(item * item for item in items)

    down = range(len(k), 0, -2)
    for i in span(1):
        k[2] = 0
        wide[0] += i * 2_000_000_000
    return total(down), total(range(k[0])), sum(span(3)), [*(down.start, down.step)][1]


@program(GRID)
def a_generator_keeps_its_row(grid):
    at = 0

    def twice():
        row = grid[at]
        yield row[1]
        yield row[2]

    total = 0
    for value in twice():
        at += 1
        total += value
    return total


@program(X)
def an_endless_generator(x):
    def newton(f, slope, guess):
        while True:
            yield guess
            guess -= f(guess) / slope(guess)

    for root in newton(lambda v: v * v - x[2], lambda v: 2 * v, 1):
        if abs(root * root - x[2]) < 1e-12:
            return root
    return 0.0


@program(GRID)
def functions_that_return_rows(grid):
    def row(i):
        return grid[i % len(grid)]

    def halves(v):
        return v[:1], v[1:]

    def difference(a, b):
        return a - b

    head, tail = halves(row(5))
    tail[:] += head[0]
    return difference(row(1), row(2)).sum()


@program(GRID)
def a_generator_of_rows(grid):
    def windows(a, size):
        for start in range(len(a) - size + 1):
            yield start, a[start : start + size]

    return sum(start * window.max() for start, window in windows(grid, 2))


@program(X, K)
def any_number_of_arguments(x, k):
    def total(first, *rest):
        return first + sum(rest)

    def apply(f, *arguments):
        return f(*arguments)

    return total(x[0], x[1], 2), apply(lambda a, b, i: a[b[i]], x, k, 2), apply(lambda: 4)


def clipped(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return min(function(*arguments, **keywords), 4)

    return wrapper


@clipped
def line(x: float, slope: float = 1, shift: float = 0) -> float:
    return x * slope + shift


@functools.cache
def cube(x):
    return x**3


@program(X, np.vectorize(square))
def decorated_functions(x, spread):
    return line(x[2], shift=x[1]) + line(x[2], 5) + cube(x[1]) + spread(x[1])


@program(X, K)
def tuples_of_arrays(x, k):
    def gather(arrays, i):
        values, places = arrays
        return values[places[i]] + arrays[0][i]

    both = x, k
    return gather(both, 0) + gather((x, k), 2)


@program(X)
def none_and_text_choose_the_code(x):
    def mean(v, weights=None, kind="plain"):
        if weights is None:
            return sum(v) / len(v)
        if kind == "squared":
            return sum(a * w * w for a, w in zip(v, weights))
        return sum(a * w for a, w in zip(v, weights))

    return mean(x), mean(x, x), mean(x, x, kind="squared")


@program(X, functools.partial(simpson, square, steps=4), lambda a, b: a - b, math.hypot)
def functions_from_the_host(x, area, combine, length):
    return combine(area(0, x[2]), length(x[0], 2))


@program(X)
def a_change_to_a_vector_reaches_the_caller(x):
    v = Vec2(1, 2)

    def nudge(by):
        v.x += by

    def steps(w):
        for _ in range(2):
            w.y *= 2
            yield w.y

    nudge(2)
    return sum(steps(v)) + v.x + v.y


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_pythons_answer(device, name):
    runs_as_in_python(PROGRAMS[name][0], *PROGRAMS[name][1])


DAMPING = 0.0


def damped(v):
    return v * (1 - DAMPING)


def relax(loop, u, rate):
    out, total = np.zeros_like(u), 0.0

    def around(i):
        for j in neighbours(i, len(u)):
            yield u[j]

    def flux(i, weigh, by=rate):
        return by * sum(weigh(v - u[i]) for v in around(i))

    shifted = compose(damped, lambda v: v + rate)

    @loop(len(u))
    def _(i):
        nonlocal total
        out[i] = flux(i, shifted) + flux(i, lambda v: rate * i * v)
        total += square(out[i])

    return [*out, total]


def test_what_a_loops_functions_capture_is_live(device, translations, monkeypatch):
    for step in range(6):
        monkeypatch.setitem(globals(), "DAMPING", step / 10)
        u = np.cos(np.arange(4 + step) * step)
        assert relax(gust.par_for, u, 0.5 + step) == pytest.approx(relax(in_python, u, 0.5 + step), rel=1e-12)
    assert len(translations) <= 1


def test_what_an_argument_captures_is_live(device, translations):
    @gust.gpu
    def integral(f, high):
        return simpson(f, 0, high)

    def wave(table, rate):
        return lambda t: table[1] * t**2 + rate

    for step in range(6):
        f = wave(X * step, step / 3)
        assert integral.map(f, X) == pytest.approx([simpson(f, 0, high) for high in X], rel=1e-12)
        assert integral.map(square, X) == pytest.approx(X**3 / 3, rel=1e-12)
    assert len(translations) == 2


def test_no_array_is_kept_alive(device):
    @gust.gpu
    def at_zero(f):
        return f(0)

    def use(u):
        relax(gust.par_for, u, 0.5)
        return at_zero.run(lambda i, by=u: u[i] + by[i]), weakref.ref(u)

    found, reference = use(np.ones(3))
    gc.collect()
    assert (found, reference()) == (2, None)


def test_numbas_functions_are_called_as_their_text(device):
    """These classes have the names and the attributes of Numba's, which the tests do not depend on."""
    prange = type("prange", (), {"__module__": "numba.misc.special", "__new__": lambda cls, n: range(n)})
    dispatcher = type("CPUDispatcher", (), {"__module__": "numba.core.registry", "__call__": None})()

    def total(x):
        return sum(x[i] for i in prange(len(x)))

    dispatcher.py_func = total
    assert gust.gpu(lambda x: dispatcher(x)).run(X) == X.sum()


def test_a_plain_function_accumulates_into_a_captured_array(device):
    counts, keys = np.zeros(3, np.int32), np.arange(500) ** 2 % 3

    def count(key):
        counts[key] += 1

    @gust.par_for(500)
    def _(i):
        for digit in digits(keys[i] + 3, 3):
            count(digit)

    assert counts.tolist() == [167, 833, 0]


def test_a_generator_may_hold_a_barrier(device):
    def halves(n):
        while n > 1:
            n //= 2
            gust.workgroup_barrier()
            yield n

    @gust.kernel(workgroup_size=8)
    def total(id: gust.SV_DispatchThreadID, x):
        sums = gust.workgroup_array(float, 8)
        sums[id.x] = x[id.x]
        for step in halves(8):
            if id.x < step:
                sums[id.x] += sums[id.x + step]
        x[id.x] = sums[0] if id.x == 0 else 0

    total.dispatch(8, x := np.arange(8, dtype=np.float32))
    assert x.tolist() == [28] + [0] * 7


def test_a_generator_cannot_keep_arithmetic_that_its_loop_makes_stale():
    def items(v):
        for i in range(len(v)):
            yield i, v[i]

    @gust.gpu
    def shift(x):
        for i, value in items(x + 1):
            x[(i + 1) % len(x)] = value

    with pytest.raises(gust.CompileError, match="E0320"):
        shift.run(X.copy())


def test_the_twin_names_the_line_in_a_generator():
    def reads(a):
        for i in range(9):
            yield a[i]

    @gust.gpu
    def total(a):
        return sum(reads(a))

    with gust.use(gust.open_device("twin")), pytest.raises(gust.KernelError) as caught:
        total.run(X)
    assert f"{__file__}:{reads.__code__.co_firstlineno + 2}" in str(caught.value)


TWO_WAYS = """
import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32

«@gust.gpu»
def weigh(x«: f32», n«: i32»)« -> f32»:
    total«: f32» = 0
    for k in range(n):
        total += x * k
    return total

«@gust.gpu»
def at(a«: RWStructuredBuffer[f32]», i«: i32»)« -> Vec2»:
    return Vec2(a[i], weigh(a[i], i))

@gust.kernel
def fill(id: SV_DispatchThreadID, a«: RWStructuredBuffer[f32]», n«: i32»):
    a[id.x] = at(a, id.x).y + n
"""


def test_inferred_code_is_the_same_as_annotated_code():
    def emitted(text):
        with gust.use(gust.open_device("twin")):
            call = gust.from_source(text).fill.call(4, np.zeros(4, np.float32), 2)
        return re.sub(r"//.*|#line.*", "", emit(call._plan.program.tree, Options()).source)

    annotated = emitted(re.sub("[«»]", "", TWO_WAYS))
    assert "weigh" in annotated
    assert emitted(re.sub("«.*?»", "", TWO_WAYS)) == annotated


class Way(enum.IntEnum):
    UP = 0
    DOWN = 1


def test_a_match_on_every_member_of_an_enum_is_complete(device):
    def step(way):
        match way:
            case Way.UP:
                change = 1
            case Way.DOWN:
                change = -1
        return change

    out = np.zeros(2, np.int32)

    @gust.par_for(2)
    def _(i):
        out[i] = step(Way(i))

    assert out.tolist() == [step(way) for way in Way]
