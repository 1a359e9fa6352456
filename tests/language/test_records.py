"""Named tuples, dataclasses and other objects, also with arrays in them. Python gives the answers."""

import dataclasses
from collections import namedtuple
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from tests.language.as_python import in_python, runs_as_in_python

import gust
from gust import GpuVec, SV_DispatchThreadID, Vec2

X = np.array([0.5, -1.25, 3.0, 0.0, 2.5])
MATRIX = scipy.sparse.csr_array(np.arange(25.0).reshape(5, 5) % 4 % 3)
PROGRAMS = {}


def program(*arguments):
    def add(function):
        PROGRAMS[function.__name__] = gust.gpu(function), arguments
        return function

    return add


class Interval(NamedTuple):
    low: float
    high: float = 1.0

    @property
    def width(self):
        return self.high - self.low

    def __add__(self, other):
        return Interval(self.low + other.low, self.high + other.high)

    def __contains__(self, x):
        return self.low <= x <= self.high

    def __lt__(self, other):
        return self.width < other.width

    def __abs__(self):
        return max(-self.low, self.high)

    @classmethod
    def around(cls, x):
        return cls(x - 0.5, x + 0.5)


@dataclass
class Mean:
    total: float = 0.0
    count: int = 0

    def add(self, x):
        self.total += x
        self.count += 1


@dataclass
class Sparse:
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def __len__(self):
        return len(self.starts) - 1

    def __getitem__(self, at):
        i, j = at
        return sum(value for column, value in self.row(i) if column == j)

    def __setitem__(self, at, value):
        for k in range(self.starts[at[0]], self.starts[at[0] + 1]):
            if self.columns[k] == at[1]:
                self.values[k] = value

    def row(self, i):
        for k in range(self.starts[i], self.starts[i + 1]):
            yield self.columns[k], self.values[k]

    def values_of(self, i):
        return self.values[self.starts[i] : self.starts[i + 1]]


@dataclass(slots=True)
class Stack:
    items: np.ndarray
    size: np.ndarray = field(default_factory=lambda: np.zeros(1, int))

    @property
    def top(self):
        return self.items[self.size[0] - 1]

    def push(self, x):
        self.items[self.size[0]] = x
        self.size[0] += 1

    def __iter__(self):
        for i in range(self.size[0]):
            yield self.items[i]


class Spring:
    damping = 0.25

    def __init__(self, stiffness):
        self.stiffness, self.name, self.log = stiffness, "spring", []

    def __call__(self, x, v):
        return -self.stiffness * x - self.damping * v


class Preloaded(Spring):
    def __call__(self, x, v):
        return super().__call__(x - 1, v) + 0.5


@dataclass
class State:
    x: np.ndarray
    v: np.ndarray
    force: Spring
    bounds: Interval
    dt: float = 0.1


SPARSE = Sparse(MATRIX.indptr, MATRIX.indices, MATRIX.data)
Hit = namedtuple("Hit", "index value")


@program(X, Interval(-1.0, 2.0))
def named_tuples(x, given):
    span = Interval(x[0]) + Interval.around(x[2]) + given
    low, high = span._replace(high=9)
    return span.width, low + high, span[-1], len(span), span == Interval(*span), given.width


@program(X)
def a_record_as_the_result(x):
    best = Hit(-1, -1e9)
    for i, value in enumerate(x):
        if value > best.value:
            best = Hit(index=i, value=value)
    return best


@program(Hit(2, 0.5), X)
def patterns(hit, x):
    match hit:
        case Hit(1, _):
            return 0.0
        case Hit(index, value=0.5):
            match Hit(index, x[index]):
                case (2, found):
                    return found
    return -1.0


@program(X)
def a_dataclass_that_changes(x):
    mean = Mean()
    for value in x:
        mean.add(value)
    other = dataclasses.replace(mean, count=2)
    return mean.total / mean.count, other.total / other.count, mean == other


@program(X)
def an_optional_record(x):
    def first_above(limit):
        for i in range(len(x)):
            if x[i] > limit:
                return Hit(i, x[i])
        return None

    hit, miss = first_above(1), first_above(9)
    return (hit.index if hit is not None else -1), miss is None


@program(SPARSE, X, np.zeros(5))
def a_sparse_product(matrix: Sparse, x, y):
    for i in range(len(matrix.starts) - 1):
        y[i] = sum(value * x[column] for column, value in matrix.row(i)) + matrix.values_of(i).sum()


@program(SPARSE, Interval(0.5))
def special_methods(matrix, span):
    matrix[0, 1] = 5
    matrix[1, 1] *= 3
    return (
        len(matrix),
        matrix[1, 1],
        0.7 in span,
        2 not in Interval(0, 1),
        span < Interval(-3, 1),
        abs(Interval(-3)),
    )


@program(MATRIX.indptr, MATRIX.indices, MATRIX.data)
def a_record_of_arrays_made_in_the_kernel(starts, columns, values):
    def shifted(matrix):
        return dataclasses.replace(matrix, starts=matrix.starts[1:])

    matrix = shifted(Sparse(starts, columns, values))
    return sum(column * value for column, value in matrix.row(2)), len(matrix), matrix[0, 1]


@program(Stack(np.zeros(8)), X)
def a_property_sees_what_was_stored(stack, x):
    total = 0
    for value in x:
        stack.push(value)
        total += stack.top
    return total, sum(item * item for item in stack), max(stack)


@program(State(X, X[::-1].copy(), Preloaded(2.0), Interval(-1.0, 2.0)))
def a_simulations_state(state):
    for i in range(len(state.x)):
        state.v[i] += state.dt * state.force(state.x[i], state.v[i])
        state.x[i] = min(max(state.x[i] + state.dt * state.v[i], state.bounds.low), state.bounds.high)


@program(MATRIX, X, np.zeros(5))
def one_of_scipys_matrices(matrix, x, y):
    for i in range(matrix.shape[0]):
        for k in range(matrix.indptr[i], matrix.indptr[i + 1]):
            y[i] += matrix.data[k] * x[matrix.indices[k]]


@program({"gain": 0.1, "x": X}, SimpleNamespace(at=2, shift=Vec2(1, 2)), (X, 2))
def other_containers(options, place, pair):
    values, index = pair
    return options["gain"] * options["x"][place.at] + values[index], place.shift.y


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_pythons_answer(device, name):
    runs_as_in_python(PROGRAMS[name][0], *PROGRAMS[name][1])


@gust.kernel
def advance(id: SV_DispatchThreadID, state, out):
    i = id.x
    state.v[i] += state.dt * state.force(state.x[i], state.v[i])
    out[i] = state.v[i] + state.bounds.width


def advanced(state):
    v = state.v + state.dt * state.force(state.x, state.v)
    return v, v + state.bounds.width


def state_at(step):
    return State(X + step, X * step, Spring(1.5 + step), Interval(-0.5 * step), 0.1 * step)


@pytest.mark.parametrize("place", [np.array, GpuVec.from_numpy])
def test_a_kernel_takes_a_new_state_at_each_step(device, translations, place):
    for step in range(1, 6):
        state, out = state_at(step), place(np.zeros(5))
        expected = advanced(state)
        state.x, state.v = place(state.x), place(state.v)
        advance.dispatch(5, state, out)
        assert_allclose(
            [np.asarray(a.to_numpy() if isinstance(a, GpuVec) else a) for a in (state.v, out)], expected
        )
    assert len(translations) <= 1


def test_the_arrays_that_a_kernel_ignores_are_no_parameters(device):
    @gust.gpu
    def first(state):
        return state.x[0]

    assert first.run(SimpleNamespace(x=X, names=np.array(["a"]), file=open)) == X[0]


def test_a_call_keeps_the_parts_that_it_was_given(device):
    state, out = state_at(1), GpuVec.zeros(5, gust.f64)
    v, expected = state.v, advanced(state)
    call = advance.call(5, state, out)
    state.dt, state.v = 9.0, np.zeros(5)
    call.dispatch()
    assert_allclose([v, out.to_numpy()], expected)
    call.replace(**{"state.dt": 0.0}).dispatch()
    assert_allclose(v, expected[0])


def test_a_call_is_not_stale(device):
    gain = 2

    @gust.kernel
    def scale(id: SV_DispatchThreadID, pair):
        pair[0][id.x] = gain * pair[1]

    out = GpuVec.zeros(2, float)
    call = scale.call(2, (out, 3.0))
    gain = 5
    call.indirect(GpuVec.from_numpy(np.int32([1]))).dispatch()
    assert out.to_numpy().tolist() == [15, 0]
    gain = 7
    call.dispatch()
    assert out.to_numpy().tolist() == [21, 21]


def test_a_map_takes_a_record_whole(device, translations):
    @gust.gpu
    def row_times(matrix, i, x, shift):
        return sum(value * x[column] for column, value in matrix.row(i)) + shift, len(matrix)

    for shift in (X, 2 * X, 3 * X):
        product, _ = row_times.map(SPARSE, np.arange(5), gust.Independent(X), shift)
        assert_allclose(product, MATRIX @ X + shift)
    shift = X.copy()
    row_times.map(SPARSE, np.arange(5), gust.Independent(X), shift, out=(shift, np.zeros(5, int)))
    assert_allclose(shift, MATRIX @ X + X)
    assert len(translations) <= 4


def test_a_map_over_records(device):
    @gust.gpu
    def widened(span: Interval, by) -> Interval:
        return Interval(span.low - by, span.high + by)

    spans = widened.map(Interval(0.0, 1.0), X)
    assert_allclose([spans["low"], spans["high"]], [-X, 1 + X])
    assert_allclose(widened.map(spans, X)["high"], 1 + 2 * X)
    assert widened.map([Interval(1, 2), Interval(3, 5)], 1).tolist() == [(0, 3), (2, 6)]


def test_a_buffer_of_records(device):
    @gust.kernel
    def note(id: SV_DispatchThreadID, means: gust.RWStructuredBuffer[Mean], x):
        means[id.x].add(x[id.x])

    means = GpuVec.zeros(5, Mean)
    for _ in range(2):
        note.dispatch(5, means, np.float32(X))
    assert means.to_numpy().tolist() == [(2 * x, 2) for x in X]


class Plate:
    """An ordinary class, whose method holds a loop."""

    def __init__(self, size, rate):
        self.u, self.rate = np.arange(size**2.0).reshape(size, size) % 5, rate
        self.spare = self.u.copy()

    @property
    def gain(self):
        return self.rate / 4

    def around(self, i, j):
        yield from (self.u[i - 1, j], self.u[i + 1, j], self.u[i, j - 1], self.u[i, j + 1])

    def relaxed(self, i, j):
        return self.u[i, j] + self.gain * sum(value - self.u[i, j] for value in self.around(i, j))

    def step(self, loop):
        inside = range(1, len(self.u) - 1)

        @loop(inside, inside)
        def _(i, j):
            self.spare[i, j] = self.relaxed(i, j)

        self.u, self.spare, self.rate = self.spare, self.u, self.rate / 2


def test_a_method_holds_a_loop(device, translations):
    for size in (4, 7):
        ours, theirs = Plate(size, 0.3), Plate(size, 0.3)
        for _ in range(3):
            ours.step(gust.par_for)
            theirs.step(in_python)
        assert_allclose(ours.u, theirs.u, rtol=1e-14)
    assert len(translations) <= 1


def test_a_loop_captures_a_new_matrix_each_time(device, translations):
    def product(matrix, record, pair, x):
        y = np.zeros(len(x))

        @gust.par_for(len(x))
        def _(i):
            values, weights = pair
            for k in range(matrix.indptr[i], matrix.indptr[i + 1]):
                y[i] += matrix.data[k] * x[matrix.indices[k]] + values[k] * weights.width
            y[i] += record[i, 0]

        return y

    for size in range(3, 7):
        dense = np.arange(size**2.0).reshape(size, size) % 4
        m, x = scipy.sparse.csr_matrix(dense), np.arange(size) / 3
        found = product(m, Sparse(m.indptr, m.indices, m.data), (m.data, Interval(0.5, size / 1)), x)
        assert_allclose(found, dense @ x + dense.sum(1) * (size - 0.5) + dense[:, 0])
    assert len(translations) <= 1


def test_a_named_tuple_that_keeps_changing_is_passed(device, translations):
    def fill(out, span):
        @gust.par_for(2)
        def _(i):
            low, high = span
            out[i] = high - low + span[i]

    for step in range(8):
        fill(out := np.zeros(2), Interval(0.1 * step, 2.0))
        assert_allclose(out, [2, 4 - 0.1 * step])
    assert len(translations) <= 3


def test_one_array_in_two_fields(device):
    @gust.gpu
    def double(state):
        state.v[0] = 2 * state.x[0]
        return state.x[0]

    same = X.copy()
    assert double.run(SimpleNamespace(x=X.copy(), v=X.copy())) == X[0]
    assert double.run(SimpleNamespace(x=same, v=same)) == 2 * X[0]


def test_a_stencil_takes_a_record(device):
    @gust.stencil
    def slope(pos: gust.GridPos, a: gust.Buffer2D[float], out: gust.RWBuffer2D[float], span):
        out[pos.idx] = pos.east(a) * span.width

    a, out = np.float32([[1, 2, 4]]), np.zeros((1, 3), np.float32)
    slope.dispatch((3, 1), a, out, Interval(0.5))
    assert out.tolist() == [[1, 2, 2]]


def test_a_graph_orders_the_arrays_in_records(device):
    @gust.kernel
    def add(id: SV_DispatchThreadID, pair):
        pair.to[id.x] += pair.of[id.x]

    a, b, graph = GpuVec.zeros(2, float), GpuVec.zeros(2, float), gust.StagedGraph()
    graph.write(a, np.float32([1, 2]))
    for of, to in ((a, b), (b, a), (a, b)):
        graph.run(add.call(2, SimpleNamespace(of=of, to=to)))
    token = graph.read(b)
    assert graph.execute()[token].tolist() == [3, 6]
