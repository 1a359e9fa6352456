"""The pixels of `gust.view.image` and `gust.view.points`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import ArgumentError, GpuTexture, GpuVec, Vec2, Vec3, view

# The twin would take seconds over each search for a range.
pytestmark = pytest.mark.only_on("cpu", "gpu")
rng = np.random.default_rng(0)
FIELD = rng.normal(size=(7, 11))
STOPS = np.array([[0, 0, 255], [255, 255, 255], [255, 0, 0]])
CMAP = ["blue", "#fff", (1.0, 0.0, 0.0)]


@pytest.fixture(autouse=True)
def on_device(device):
    with gust.use(device):
        yield


def pixels(picture):
    array = picture.to_numpy()
    assert (array[..., 3] == 255).all()
    return array[..., :3].astype(int)


def shaded(values, low=None, high=None):
    finite = values[np.isfinite(values)]
    places = np.linspace(finite.min() if low is None else low, finite.max() if high is None else high, 3)
    colours = np.stack([np.interp(values, places, channel) for channel in STOPS.T], axis=-1)
    return np.where(np.isnan(colours), 128, colours)


@pytest.mark.parametrize(
    "values",
    [
        FIELD,
        FIELD * 1e-60,
        FIELD + 1e12,
        FIELD > 0,
        (FIELD * 50).astype(np.int64),
        abs(FIELD * 50).astype(np.uint8),
    ],
)
def test_numbers_go_through_the_colour_map(values):
    assert_allclose(pixels(view.image(values, cmap=CMAP)), shaded(values.astype(float)), atol=1)


def test_a_range_leaves_out_what_is_not_finite():
    values = np.float32(FIELD * 1e37 - 1e38)
    values[0, :3] = np.nan, np.inf, -np.inf
    assert_allclose(pixels(view.image(GpuVec(values), cmap=CMAP)), shaded(values.astype(float)), atol=1)


@pytest.mark.parametrize(("low", "high"), [(-1, 0.5), (None, 0.5), (0, None)])
def test_either_end_can_be_fixed(low, high):
    picture = view.image(FIELD, cmap=CMAP, vmin=low, vmax=high, origin="lower")
    assert_allclose(pixels(picture), shaded(FIELD, low, high)[::-1], atol=1)


def test_named_maps_run_between_their_published_ends():
    assert_array_equal(pixels(view.image([[0, 1]])), [[[68, 1, 84], [253, 231, 37]]])
    assert_array_equal(pixels(view.image([[0, 1]], cmap="gray_r"))[0, :, 0], [255, 0])
    assert_array_equal(pixels(view.image([[5, 5]], cmap="gray")), 0)


def test_views_pairs_and_complex_numbers():
    pairs = np.float32(rng.normal(size=(7, 11, 2)))
    lengths, as_complex = shaded(np.hypot(*pairs.T).T), pairs.view(np.complex64)[..., 0]
    for data in pairs, as_complex, GpuVec(pairs, Vec2), GpuVec(as_complex), GpuTexture.from_numpy(pairs):
        assert_allclose(pixels(view.image(data, cmap=CMAP)), lengths, atol=1)
    assert_allclose(
        pixels(view.image(GpuVec(pairs)[::2, :, 1].T, cmap=CMAP)), shaded(pairs[::2, :, 1].T), atol=1
    )


def test_three_or_four_channels_are_a_colour():
    colours = rng.integers(0, 256, (5, 6, 4))
    as_bytes, shares = colours.astype(np.uint8), colours[..., :3] / 255
    for data in colours, GpuVec(as_bytes), GpuTexture.from_numpy(as_bytes), shares, GpuVec(shares, Vec3):
        assert_array_equal(pixels(view.image(data)), colours[..., :3])


def test_a_point_is_a_disc_at_its_place():
    xy = [[1, 1], [3, 1.5], [np.nan, 0], [1e30, 1], [-0.1, 2]]
    picture = pixels(view.points(xy, radius=6, bounds=(0, 4, 0, 2), size=80, background="black"))
    rows, columns = np.mgrid[:40, :80] + 0.5
    distance = np.min([np.hypot(columns - x, rows - y) for x, y in [(20, 20), (60, 10), (-2, 0)]], axis=0)
    assert_allclose(picture[..., 0], 255 * np.clip(6.5 - distance, 0, 1), atol=20)


def test_points_take_their_colours_and_the_last_lies_on_top():
    xy, options = np.array([[0.5, 0.5], [1.5, 0.5], [1.5, 0.5]]), {"bounds": (0, 2, 0, 1), "size": (20, 10)}
    colours = rng.integers(0, 256, (3, 3))
    for color, wanted in [([0.0, 1.0, 2.0], STOPS), (colours, colours), (0x0000FF, STOPS[[0, 0, 0]])]:
        picture = view.points(GpuVec(xy, Vec2), color, cmap=CMAP, **options)
        assert_array_equal(pixels(picture)[5, [5, 15]], wanted[[0, 2]])


def test_by_default_all_points_are_in_the_picture():
    xy = np.array([[0, 0], [1, 1]]) * 1e-3 + 5e6
    for arguments in [xy], xy.T, GpuVec(np.float32([[0, 7], [-9, -2]])):
        lit = np.argwhere(pixels(view.points(*arguments, size=110, radius=1, background="black"))[..., 0] > 128)
        assert_allclose([lit.min(axis=0), lit.max(axis=0)], [[4.5, 4.5], [104.5, 104.5]], atol=1)
    assert not pixels(view.points(np.zeros((0, 2)), size=4, background="black")).any()


def test_points_over_a_picture_are_at_its_columns_and_rows():
    picture = pixels(view.points([[2.5, 0.5]], "red", size=110, background=view.image(FIELD, cmap=CMAP)))
    wanted = shaded(FIELD)
    wanted[0, 2] = 255, 0, 0
    assert_allclose(picture[5::10, 5::10], wanted, atol=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: view.image(np.zeros(5)), "reshape it"),
        (lambda: view.image(np.zeros((3, 8, 8))), "put the channels last"),
        (lambda: view.image(np.zeros((0, 8))), r"has the shape \(0, 8\)"),
        (lambda: view.image("photo.png"), "must be an array of numbers"),
        (lambda: view.image(FIELD, cmap="virdis"), "there is no colour map 'virdis'"),
        (lambda: view.image(FIELD, origin="top"), "origin is"),
        (lambda: view.points(np.zeros((2, 9))), "pass its transpose"),
        (lambda: view.points(np.zeros((9, 2)), np.zeros(8)), "there are 9 points"),
        (lambda: view.points(np.zeros((9, 2)), "#12"), "is not a colour"),
        (lambda: view.points(np.zeros((9, 2)), bounds=(0, 0, 1, 1)), r"bounds is \(left, right, bottom, top\)"),
    ],
)
def test_what_cannot_be_shown_is_refused(make, message):
    with pytest.raises(ArgumentError, match=message):
        make()
