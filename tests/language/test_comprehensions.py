"""Comprehensions, generators and `*` unpacking."""

import numpy as np
import pytest
from tests.language.as_python import agrees

import gust
from gust import Buffer2D, Mat2, RWBuffer2D, StructuredBuffer, SV_DispatchThreadID, Vec2, Vec3, f32, i32

MOVES = ((0, 1), (2, -1), (-3, 5))
k = 100


@gust.struct
class Counter:
    count: i32

    def next(self) -> i32:
        self.count += 1
        return self.count


def test_a_comprehension_takes_what_a_loop_takes(device):
    @gust.gpu
    def lists(x: i32, i: i32) -> tuple[i32, i32, i32, i32, f32]:
        squares = [(x + n) ** 2 for n in range(7, 0, -3)]
        pairs = [n * a - b for n, (a, b) in enumerate(MOVES, start=2)]
        mixed = [a * b for a, b in zip(reversed(squares), (x, 2, i, 9))]
        rows = [[a + b for a in range(3)] for b in squares]
        rows = [[item + 1 for item in row] for row in rows]
        return squares[i], pairs[i], mixed[i], rows[i][2 - i], sum([row.y for row in Mat2(1, x, 3, i)])

    agrees(lists, [-4, 3], range(3))


def test_a_target_hides_a_variable_or_a_global_and_leaves_it_alone(device):
    @gust.gpu
    def scopes(x: i32) -> tuple[i32, i32, i32, i32]:
        doubled = [2 * x for x in (x, x + 1)]
        nested = sum(sum(k for k in range(k + 1)) * k for k in range(4))
        return doubled[1], x, nested, k

    agrees(scopes, [5])


def test_constant_conditions_and_several_clauses_count_the_neighbours_in_life(device):
    @gust.kernel
    def count(id: SV_DispatchThreadID, cells: Buffer2D[i32], out: RWBuffer2D[i32]) -> None:
        out[id.y, id.x] = sum(
            cells[(id.y + dy) % 5, (id.x + dx) % 7] for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy
        )

    cells = np.random.default_rng(0).integers(0, 2, (5, 7), np.int32)
    out = np.zeros_like(cells)
    count.dispatch((7, 5), cells, out)
    around = sum(np.roll(cells, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
    np.testing.assert_array_equal(out, around - cells)


def test_effects_keep_their_order(device):
    @gust.gpu
    def bump(t: gust.Array[i32, 3]) -> i32:
        t[2] += 10
        return 1

    @gust.gpu
    def order(x: i32) -> tuple[i32, i32, i32, i32, i32]:
        c, t = Counter(x), [x, 2, 3]
        drawn = [c.count * 100 + c.next() for _ in range(3)]
        live = [item + bump(t) for item in t]
        held = [item + c.next() for item in (c.count, c.count)]
        return drawn[0], drawn[2], live[2], held[1], sum((c.next() for _ in range(2)), c.count)

    agrees(order, [0, 7])


def test_any_and_all_stop_at_the_item_that_decides(device):
    @gust.gpu
    def search(x: i32) -> tuple[i32, i32, i32, i32, i32]:
        c, d = Counter(0), Counter(0)
        found = any(c.next() * n > x for n in (1, 2, 3))
        every = all(m <= x for n in range(2) for m in (d.next(), n))
        decided = any(k > 0 for k in range(3)) and all(False for _ in range(0))
        return int(found), c.count, int(every), d.count, k + decided

    @gust.gpu
    def ends(i: i32, a: StructuredBuffer[i32]) -> bool:
        return any(a[i + n] ** 2 // 3 == 0 for n in range(4))

    agrees(search, range(-1, 11))
    assert ends.map([0, 1, 2], [5, 7, 0]).all()


def test_tuple_and_list_make_new_sequences(device):
    @gust.gpu
    def copies(x: i32) -> tuple[i32, i32, i32, bool]:
        t = list(range(1, 4))
        u = list(t)
        u[x] = 9
        low, high = tuple(n * x for n in (2, 3))
        return t[x], u[x], high - low, tuple(u) == (9, 2, 3)

    agrees(copies, range(3))


def test_a_star_spreads_a_tuple_a_vector_or_an_array(device):
    @gust.gpu
    def weigh(a: f32, b: f32, c: f32, scale: f32 = 1) -> f32:
        return (a + 10 * b + 100 * c) * scale

    @gust.gpu
    def stars(x: f32, i: i32) -> tuple[f32, f32, f32, f32, f32]:
        v, c = Vec2(x, 2), Counter(1)
        joined = [*v, *range(2), *MOVES[i]]
        made = Vec3(*(n * x for n in range(3)))
        early = weigh(*(c.count, c.count), c.next())
        return weigh(*v, 3, scale=2), joined[i + 3], made.z, max(*v, min(n for n in made)), early

    agrees(stars, [-1.5, 4.0], range(3))


def test_a_generator_of_any_length_is_a_loop(device):
    @gust.gpu
    def reduced(n: i32, x: i32) -> tuple[i32, f32, i32, i32, i32, i32, f32]:
        c = Counter(x)
        pairs = sum(i * j for i in range(n) if i != x for j in range(i, 0, -2) if j > 1)
        halves = sum((c.next() / 2 for _ in range(n)), c.count)
        pairs += sum(c.next() * y for y in (x, n, 3) if y > 2)
        least = min((i - x) ** 2 for i in range(n + 1))
        most = max(sum(j for j in range(i) if j % 3) - i * i // 4 for i in range(-1, n))
        moved = sum((Vec2(i, x) for i in range(n)), Vec2(1))
        return pairs, halves, least, most, sum(k for k in range(100)), sum(i < x for i in range(n)), moved.y

    agrees(reduced, [0, 1, 2, 9], [0, 3, 5])


def test_a_looping_any_or_all_stops_at_the_item_that_decides(device):
    @gust.gpu
    def search(n: i32, x: i32) -> tuple[i32, i32, i32, i32, i32]:
        c, d, rounds = Counter(0), Counter(0), 0
        found = any(c.next() * j > x for i in range(n) for j in range(i))
        every = n > 1 and all(d.next() < x for i in range(n) if i % 2)
        while any(i * i == rounds for i in range(n)):
            rounds += 1
        return int(found), c.count, int(every), d.count, rounds

    agrees(search, [0, 1, 4, 7], [-1, 2, 3, 50])


def test_a_generator_runs_over_buffers(device):
    @gust.gpu
    def nearest(x: f32, a: StructuredBuffer[f32], b: StructuredBuffer[f32]) -> f32:
        return min(abs(x - p) for p in a if p > 0) + sum(p * q for p, q in zip(a, b))

    a, b = [3.0, -1.0, 7.0], [1.0, 2.0, 4.0, 8.0]
    np.testing.assert_array_equal(nearest.map([-1.0, 6.0], a, b), [33, 30])
    with pytest.raises(gust.KernelError, match=r"min\(\) of no items"):
        nearest.map([0.0], [-1.0], b)
