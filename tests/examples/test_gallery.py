"""The gallery's programs pass their own checks at a small size, and take pictures as people save them."""

import importlib
import runpy

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageCms

import gust
from xtask.workspace import ROOT

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
GALLERY = ROOT / "examples/gallery"
# For each program: its options, the size of its picture, and the number of its checks.
SMALL = {
    "boids": ("--boids 3001 --steps 5 --size 40", (40, 40), 2),
    "fluid": ("--width 45 --height 33 --steps 107", (45, 33), 3),
    "image_filters": ("photo.png", (64, 32), 1),
    "matmul": ("--size 70 --pixels 67", (67, 67), 1),
    "nbody": ("--stars 301 --steps 30 --width 64", (64, 36), 3),
    "option_pricing": ("--paths 140000 --dates 5 --width 64", (64, 36), 2),
    "path_tracer": ("--width 33 --height 19 --samples 2", (33, 19), 3),
    "splats": ("photo.png --width 32 --blobs 40 --rounds 10", (64, 32), 3),
    "wave_control": ("--word O --width 32 --rounds 4", (96, 54), 3),
}
# These have loops alone, which become kernels only when they run.
LOOPS = "boids", "path_tracer"
on_the_cpu = pytest.mark.only_on("cpu")


@pytest.fixture
def program(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(GALLERY)
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


def run(module, *arguments):
    return CliRunner().invoke(module.main, arguments, catch_exceptions=False)


def run_briefly(name):
    result = run(importlib.import_module(name), *SMALL[name][0].split())
    assert result.exit_code == 0, result.output


def photograph():
    """Four flat colours. It is not square, and no turn or mirror leaves it as it is."""
    colours = np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [240, 240, 240]]])
    return Image.fromarray(colours.repeat(16, 0).repeat(32, 1))


def test_every_program_is_tested_and_shown():
    assert {path.stem for path in GALLERY.glob("*.py")} == {*SMALL, "shared"}
    page = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    assert [name for name in SMALL if f"(images/{name}.webp)" not in page] == []


@pytest.mark.slow
@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("name", SMALL)
def test_a_program_passes_its_checks_and_saves_a_picture(device, program, name):
    options, size, checks = SMALL[name]
    noise = np.random.default_rng(0).integers(0, 30, (32, 64, 3), np.uint8)
    alpha = np.tile(np.arange(-30, 290, 5).clip(0, 255).astype(np.uint8), (32, 1))
    Image.fromarray(np.dstack([photograph() - noise, alpha])).save("photo.png")

    result = run(program(name), *options.split())

    assert result.exit_code == 0, result.output
    assert result.output.count("\nok  ") == checks and f" on {device.name}\n" in result.output
    with Image.open(f"{name}.png") as picture:
        assert picture.size == size and np.std(picture.convert("L")) > 5


@pytest.mark.slow
@pytest.mark.only_on("twin")
def test_the_kernels_that_share_memory_have_no_race(device, program):
    """A software adapter would hide one that hardware shows."""
    a, b = np.random.default_rng(0).random((2, 17, 17))
    product = program("matmul").multiply(*(gust.GpuVec.from_numpy(x, gust.f32) for x in (a, b)))
    np.testing.assert_allclose(product.to_numpy(), a @ b, rtol=1e-5)
    assert run(program("nbody"), "--stars=130", "--steps=1", "--width=16").exit_code == 0
    assert run(program("boids"), "--boids=80", "--steps=1", "--size=8").exit_code == 0


@on_the_cpu
def test_a_wrong_answer_fails_its_program(device, program, monkeypatch):
    fluid = program("fluid")
    monkeypatch.setattr(fluid, "WEIGHTS", (0.445, *fluid.WEIGHTS[1:]))
    result = run(fluid, "--width=32", "--height=32", "--steps=5")
    assert result.exit_code == 1 and "Error: mass is conserved: off by" in result.output


@on_the_cpu
def test_bands_of_a_photograph_join_without_a_seam(device, program, monkeypatch):
    filters = program("image_filters")
    pixels = np.random.default_rng(0).integers(100, 140, (45, 20, 4), np.uint8)
    Image.fromarray(pixels).save("photo.png")
    monkeypatch.setattr(filters, "BAND_PIXELS", 7 * 20)
    assert run(filters, "photo.png").exit_code == 0
    with Image.open("image_filters.png") as picture:
        np.testing.assert_allclose(picture, 255 * filters.reference(pixels / 255), atol=1)


def rotated(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


COLOUR, GREY = photograph(), photograph().convert("L")
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same profile with its red and blue primaries exchanged.
SBGR = SRGB.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
JPEG = {"format": "JPEG", "quality": 100, "subsampling": 0}
SAVED = {
    "palette": (COLOUR.quantize(4), {}, COLOUR),
    "one bit": (GREY.convert("1"), {}, GREY.convert("1")),
    "grey": (GREY, {}, GREY),
    "16-bit grey": (DEEP, {}, GREY),
    "grey JPEG": (GREY, JPEG, GREY),
    "progressive JPEG": (COLOUR, {**JPEG, "progressive": True}, COLOUR),
    "CMYK JPEG": (COLOUR.convert("CMYK"), JPEG, COLOUR),
    "JPEG on its side": (COLOUR.rotate(90, expand=True), {**JPEG, **rotated(6)}, COLOUR),
    "PNG upside down": (COLOUR.rotate(180), rotated(3), COLOUR),
    "colour profile": (Image.merge("RGB", COLOUR.split()[::-1]), {"icc_profile": SBGR}, COLOUR),
    "grey with a colour profile": (GREY, {"icc_profile": SRGB}, GREY),
}


@pytest.mark.parametrize(("image", "options", "expected"), SAVED.values(), ids=SAVED)
def test_a_photograph_is_read_as_a_viewer_shows_it(program, image, options, expected):
    image.save("photo.png", **options)
    found = program("image_filters").load("photo.png")
    np.testing.assert_allclose(found.astype(int), np.asarray(expected.convert("RGBA")), atol=2)


CORNER = np.asarray(GREY) == GREY.getpixel((0, 0))
TRANSPARENT = {
    "palette": (COLOUR.quantize(4), COLOUR.quantize(4).getpixel((0, 0))),
    "colour key": (COLOUR, COLOUR.getpixel((0, 0))),
    "16-bit key": (DEEP, DEEP.getpixel((0, 0))),
    "grey and alpha": (Image.merge("LA", [GREY, Image.fromarray(~CORNER).convert("L")]), None),
}


@pytest.mark.parametrize(("image", "key"), TRANSPARENT.values(), ids=TRANSPARENT)
def test_transparency_is_kept(program, image, key):
    image.save("photo.png", **({} if key is None else {"transparency": key}))
    np.testing.assert_array_equal(program("image_filters").load("photo.png")[..., 3], 255 * ~CORNER)


@pytest.mark.parametrize("length", [0, 20, 100])
def test_a_damaged_photograph_is_named(program, tmp_path, length):
    COLOUR.save("photo.png")
    (tmp_path / "photo.png").write_bytes((tmp_path / "photo.png").read_bytes()[:length])
    result = run(program("image_filters"), "photo.png")
    assert result.exit_code == 1 and "photo.png cannot be read as a PNG or a JPEG" in result.output


@pytest.mark.parametrize(
    ("out", "cause"), [("photo.png", "photograph itself"), ("no/x.png", "folder that exists")]
)
def test_a_bad_output_is_refused_before_any_work(program, tmp_path, out, cause):
    COLOUR.save("photo.png")
    before = (tmp_path / "photo.png").read_bytes()
    result = run(program("image_filters"), "photo.png", "--out", out)
    assert result.exit_code == 2 and cause in result.output
    assert (tmp_path / "photo.png").read_bytes() == before


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.slow
def test_water_has_the_pressure_of_all_pairs_and_follows_the_mouse(device):
    with gust.use(device):
        water = runpy.run_path(str(GALLERY / "water/water.py"))
        picture = water["step"](gust.Vec2(0.4, 0.4), gust.Vec2(0.016, 0))
    x, v, pressure = (water[name].to_numpy().astype(float) for name in ("x", "v", "pressure"))
    before = x - v * water["DT"]
    q = (1 - np.linalg.norm(before[::40, None] - before, axis=2) / water["REACH"]).clip(0)
    assert np.allclose(pressure[::40, 1], water["REPULSION"] * ((q**3).sum(axis=1) - 1), atol=0.01)
    assert v[np.linalg.norm(x - 0.4, axis=1) < 0.05, 0].min() > 0.5
    assert picture.shape == (480, 720)
