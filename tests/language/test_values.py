"""Vectors, matrices, structs, tuples and arrays."""

import numpy as np
import pytest
from tests.language.as_python import agrees

import gust
from gust import (
    Array,
    GpuUniform,
    GpuVec,
    IVec2,
    Mat2,
    Mat3,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Uniform,
    Vec2,
    Vec3,
    Vec4,
    f32,
    i32,
    u32,
)


@gust.struct
class Body:
    alive: bool
    position: Vec3
    mass: f32

    @property
    def weight(self) -> f32:
        return self.mass * 10

    @staticmethod
    def at(x: f32) -> "Body":
        return Body(True, Vec3(x, 0, 0), mass=1.0)

    def move(self, by: Vec3) -> None:
        self.position += by


@gust.struct
class System:
    tag: u32
    bodies: Array[Body, 2]
    flags: Array[bool, 3]
    turn: Mat3


def test_swizzles_read_and_write(device):
    @gust.gpu
    def shuffle(x: f32, k: i32) -> tuple[f32, f32, f32, f32]:
        v = Vec4(Vec2(x, 2), 3, 4)
        v.xy = v.yx
        v.wzx += v.xxy * 2
        v[k] = -v[3 - k]
        a, b, c, d = v
        return a, b, c, d

    agrees(shuffle, [1.0, 9.0], range(4))


def test_integer_vectors_floor(device):
    @gust.gpu
    def floored(v: IVec2) -> tuple[IVec2, IVec2, Vec2]:
        return v // 3, v % IVec2(3, -3), v / 2

    v = np.int32([[-7, 7], [7, -7]])
    np.testing.assert_array_equal(floored.map(v), [v // 3, v % [3, -3], v / 2])


def test_matrices_multiply_as_in_numpy(device):
    @gust.gpu
    def products(a: Mat3, b: Mat3, v: Vec3) -> tuple[Mat3, Vec3, Vec3, Vec3]:
        return a @ b.T - 2 * a, a @ v, v @ a, a[1] * b[0, 2]

    a, b = np.random.default_rng(0).integers(-9, 9, (2, 4, 3, 3)).astype(np.float32)
    v = np.float32([1, 2, 3])
    expected = a @ b.transpose(0, 2, 1) - 2 * a, a @ v, v @ a, a[:, 1] * b[:, 0, 2:]
    for found, wanted in zip(products.map(a, b, v), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_matrix_is_written_by_row_or_by_element(device):
    @gust.gpu
    def edit(k: i32) -> Mat2:
        m = Mat2.identity()
        m[k] = Vec2(3, 4)
        m[1 - k, k] += 5
        return m

    assert edit.map([0, 1]).tolist() == [[[3, 4], [5, 1]], [[1, 5], [3, 4]]]


@pytest.mark.filterwarnings("ignore:.*GUST-W030")  # The copies are changed on purpose.
def test_assignment_copies_vectors_and_structs(device):
    @gust.gpu
    def copies(x: f32) -> tuple[f32, f32]:
        body = Body.at(x)
        other, position = body, body.position
        other.mass = position.x = 9.0
        return body.mass, body.position.x

    assert np.ravel(copies.map([2.0])).tolist() == [1, 2]


def test_a_helper_changes_its_callers_value_unless_it_rebinds_it(device):
    @gust.gpu
    def double(v: Vec3) -> f32:
        v.x *= 2
        return v.x

    @gust.gpu
    def rebind(v: Vec3, n: i32) -> None:
        v = v + 1
        v.x = 0.0
        n += 1

    @gust.gpu
    def fill(t: Array[i32, 3], n: i32) -> None:
        t[n] = 8

    @gust.gpu
    def caller(n: i32) -> tuple[f32, f32, i32, f32]:
        body, t = Body.at(n), [0] * 3
        body.move(Vec3(1, 2, 3))
        double(body.position)
        rebind(body.position, n)
        fill(t, n)
        spare = double(body.position.copy())
        return body.position.x, spare, t[1] + n, body.weight

    agrees(caller, range(3))


def test_padded_and_nested_structs_are_updated_in_their_buffer(device):
    @gust.kernel
    def step(id: SV_DispatchThreadID, systems: RWStructuredBuffer[System]):
        k = id.x % 2
        systems[id.x].bodies[k].move(systems[id.x].turn[2])
        systems[id.x].bodies[1].alive = not systems[id.x].flags[k]
        systems[id.x].flags[2] = True
        systems[id.x].tag += 1

    systems = np.zeros(2, gust.dtype(System))
    systems["turn"], systems["tag"], systems["flags"][:, 0] = np.arange(9).reshape(3, 3), [4, 5], True
    systems["bodies"]["mass"] = 3
    step.dispatch(2, systems)
    assert systems["bodies"]["position"].tolist() == [[[6, 7, 8], [0, 0, 0]], [[0, 0, 0], [6, 7, 8]]]
    assert systems["bodies"]["alive"].tolist() == [[False, False], [False, True]]
    assert systems["flags"].tolist() == [[True, False, True]] * 2
    assert systems["tag"].tolist() == [5, 6] and (systems["bodies"]["mass"] == 3).all()


def test_a_buffer_of_vec3_is_written_whole_or_in_part(device):
    @gust.kernel
    def edit(id: SV_DispatchThreadID, a: StructuredBuffer[Vec3], out: RWStructuredBuffer[Vec3]):
        out[id.x] = a[id.x].zyx
        out[id.x].xy = out[id.x].yx
        out[id.x][id.x] = -1.0

    a, out = np.arange(9, dtype=np.float32).reshape(3, 3), np.zeros((3, 3), np.float32)
    edit.dispatch(3, a, out)
    np.testing.assert_array_equal(out, np.where(np.eye(3), -1, a[:, [1, 2, 0]]))


@pytest.mark.filterwarnings("ignore::gust.GustWarning")  # The kernel uses a parameter as scratch.
def test_structs_arrive_by_value_and_as_uniforms(device):
    @gust.kernel
    def weigh(
        id: SV_DispatchThreadID, a: Uniform[Body], b: Body, out: RWStructuredBuffer[f32], scale: f32 = 2.0
    ):
        b.mass += id.x
        out[id.x] = (a.position.z * a.alive + b.weight * b.alive) * scale

    resident, out = GpuUniform(Body(True, Vec3(1, 2, 3), 4.0)), GpuVec.zeros(5, f32)
    weigh.dispatch(5, resident, Body.at(0), out)
    assert out.to_numpy().tolist() == [(3 + 10 * (1 + i)) * 2 for i in range(5)]
    resident.write(Body(False, Vec3(1, 2, 3), 4.0))
    weigh.dispatch(5, resident, Body.at(0), out, scale=1.0)
    assert out.to_numpy().tolist() == [10 * (1 + i) for i in range(5)]


def test_a_local_array_starts_at_zero_each_time(device):
    @gust.gpu
    def tally(n: i32) -> i32:
        total = 0
        for i in range(n):
            counts = gust.local_array(i32, 4)
            counts[i % 4] += i
            before = counts.copy()
            counts[0] = 100
            total += sum(before) + len(counts)
        return total

    agrees(tally, [0, 3, 9])


def test_tuples_nest_unpack_and_compare(device):
    @gust.gpu
    def split(x: i32) -> tuple[tuple[i32, bool], f32]:
        return (x // 2, x % 2 == 1), x / 4

    @gust.gpu
    def joined(x: i32) -> tuple[f32, bool, bool]:
        (half, odd), quarter = whole = split(x)
        return half + odd + quarter, whole[0] == (1, True), Body.at(x) == Body.at(2)

    agrees(joined, range(5))


def test_negating_a_vector_sum_negates_both_terms(device):
    @gust.gpu
    def negated(a: Vec2, b: IVec2) -> tuple[Vec2, IVec2]:
        return -(a + a * a), -(b - b * b)

    a = np.int32([[2, -3]])
    np.testing.assert_array_equal(negated.map(a.astype(np.float32), a), [-(a + a * a), -(a - a * a)])


def test_a_value_read_from_a_buffer_outlives_a_helpers_write(device):
    @gust.gpu
    def clear(systems: RWStructuredBuffer[System], i: i32) -> None:
        systems[i].tag = 0
        systems[i].bodies[1].mass = 0.0

    @gust.gpu
    def clear_and_read(old: System, systems: RWStructuredBuffer[System], i: i32) -> f32:
        clear(systems, i)
        return old.bodies[1].mass

    @gust.kernel
    def read(
        id: SV_DispatchThreadID,
        a: RWStructuredBuffer[System],
        b: RWStructuredBuffer[System],
        out: RWStructuredBuffer[f32],
    ):
        tag, old = a[id.x].tag, b[id.x]
        clear(a, id.x)
        out[id.x] = clear_and_read(old, b, id.x) + tag

    systems, out = np.zeros(2, gust.dtype(System)), np.zeros(2, np.float32)
    systems["tag"], systems["bodies"]["mass"] = [10, 20], 3
    read.dispatch(2, systems, systems.copy(), out)
    assert out.tolist() == [13, 23]


def test_a_bool_is_a_length_as_in_python(device):
    @gust.gpu
    def only(x: i32) -> i32:
        t: gust.Array[i32, True] = [x]
        return t[x - x]

    agrees(only, [3])


@gust.struct
class Gaussian:
    re: i32
    im: i32

    def __add__(self, other: "Gaussian") -> "Gaussian":
        return Gaussian(self.re + other.re, self.im + other.im)

    def __mul__(self, other: "Gaussian") -> "Gaussian":
        return Gaussian(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    def __rsub__(self, number: i32) -> "Gaussian":
        return Gaussian(number - self.re, -self.im)

    def __invert__(self) -> "Gaussian":
        return Gaussian(self.re, -self.im)

    def __or__(self, other: "Gaussian") -> i32:
        return (self * ~other).re


def test_a_struct_defines_its_own_arithmetic(device):
    @gust.gpu
    def work(x: i32, n: i32) -> tuple[i32, i32, i32]:
        z = Gaussian(x, 2)
        z += z * (3 - z)
        total = sum((z * Gaussian(i, 1) for i in range(n)), ~z)
        return total.re, total.im, z | total

    agrees(work, [-3, 4], [0, 3])
