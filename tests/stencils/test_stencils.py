"""Stencils read their neighbours as scipy.ndimage does."""

import numpy as np
import pytest
from scipy import ndimage

import gust
from gust import Buffer2D, GpuVec, GridPos, RWBuffer2D, StructuredBuffer, Vec2, f32, f64, i32, i64

MODES = {"clamp": "nearest", "wrap": "wrap", "reflect": "reflect", -7: "constant"}
# Some are smaller than the halo, and one is wider than a tile and than a gang of the CPU target.
SHAPES = [(1, 1), (1, 5), (2, 1), (2, 3), (9, 37)]


def grid(shape, dtype=np.int32):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)


def run(kernel, a, *between):
    out = np.zeros_like(a)
    kernel.dispatch(a.shape[1::-1], a, *between, out)
    return out


@pytest.mark.parametrize("boundary", MODES)
def test_a_window_of_weights_matches_scipy(device, boundary):
    @gust.stencil(tile=(16, 4), halo=3, boundary=boundary)
    def correlate(pos: GridPos, a: Buffer2D[i32], weights: StructuredBuffer[i32], out: RWBuffer2D[i32]):
        total = 0
        for dy in range(-2, 3):
            for dx in range(-3, 4):
                total += weights[(dy + 2) * 7 + dx + 3] * pos.at(a, dx, dy)
        out[pos.idx] = total

    weights = grid((5, 7))
    for shape in SHAPES:
        a = grid(shape)
        expected = ndimage.correlate(a, weights, mode=MODES[boundary], cval=-7)
        np.testing.assert_array_equal(run(correlate, a, weights), expected)


@gust.gpu
def compass(pos: GridPos, a: Buffer2D[f32]) -> f32:
    return pos.north(a) + 2 * pos.south(a) + 4 * pos.east(a) + 8 * pos.west(a) + 16 * a[pos.idx]


@pytest.mark.parametrize("boundary", MODES)
def test_a_helper_takes_the_position_and_keeps_its_boundary(device, boundary):
    @gust.stencil(boundary=boundary)
    def five(pos: GridPos, a: Buffer2D[f32], out: RWBuffer2D[f32]):
        out[pos.y, pos.x] = compass(pos, a)

    for shape in SHAPES:
        a = grid(shape, np.float32)
        expected = ndimage.correlate(a, [[0, 1, 0], [8, 16, 4], [0, 2, 0]], mode=MODES[boundary], cval=-7)
        np.testing.assert_array_equal(run(five, a), expected)


@pytest.mark.parametrize(("boundary", "mode"), [("clamp", "edge"), ("wrap", "wrap"), ("reflect", "symmetric")])
def test_an_offset_that_is_not_constant_may_pass_the_halo(device, boundary, mode):
    @gust.stencil(boundary=boundary)
    def shift(pos: GridPos, a: Buffer2D[i32], dx: i32, dy: i32, out: RWBuffer2D[i32]):
        out[pos.idx] = pos.at(a, dx, dy)

    a = grid((3, 4))
    np.testing.assert_array_equal(run(shift, a, 17, -20), np.pad(a, 20, mode)[:3, 37:41])


@gust.struct
class Cell:
    heat: f32
    kind: i32


@pytest.mark.parametrize(
    ("element", "boundary", "outside"),
    [
        (f64, 0.1, 0.1),
        (i64, 2**60 + 1, 2**60 + 1),
        (f32, np.inf, np.inf),
        (bool, True, True),
        (Vec2, 3, (3, 3)),
        (Vec2, Vec2(1, 2), (1, 2)),
        (Cell, Cell(0.5, 9), (0.5, 9)),
    ],
)
def test_a_constant_boundary_is_exact_in_any_element_type(device, element, boundary, outside):
    @gust.stencil(boundary=boundary)
    def shift(pos: GridPos, a: Buffer2D[element], out: RWBuffer2D[element]):
        out[pos.idx] = pos.west(a)

    expected = np.zeros((2, 3), gust.dtype(element))
    expected[:, 0] = outside
    np.testing.assert_array_equal(run(shift, np.zeros_like(expected)), expected)


@gust.stencil(boundary="wrap")
def roll(pos: GridPos, a: Buffer2D[i32], out: RWBuffer2D[i32]):
    out[pos.idx] = pos.north(a)


def test_a_stencil_is_a_node_of_a_graph(device):
    a, b = GpuVec.from_numpy(grid((5, 3))), GpuVec.zeros((5, 3), i32)
    graph = gust.StagedGraph()
    graph.run(roll.call((3, 5), a, b))
    graph.run(roll.call((3, 5), b, a))
    graph.execute()
    np.testing.assert_array_equal(a.to_numpy(), np.roll(grid((5, 3)), 2, axis=0))


def test_a_stencil_has_a_descriptor():
    assert isinstance(roll, gust.Kernel)
    assert roll.descriptor.workgroup_size == (64, 4, 1)
    assert [parameter.name for parameter in roll.descriptor.parameters] == ["a", "out"]


@pytest.mark.parametrize(
    "option",
    [{"tile": 16}, {"tile": (0, 4)}, {"halo": 0}, {"halo": 1.0}, {"boundary": "mirror"}, {"boundary": None}],
    ids=str,
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(gust.ArgumentError, match=f"^{min(option)} is "):
        gust.stencil(**option)


@pytest.mark.parametrize("extent", [15, (3, 5, 2)], ids=str)
def test_an_extent_has_two_axes(device, extent):
    run(roll, grid((5, 3)))
    with pytest.raises(gust.ArgumentError, match=r"its extent is \(width, height\)"):
        roll.dispatch(extent, grid((5, 3)), grid((5, 3)))
