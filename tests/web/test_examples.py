"""The example pages work as their docstrings say, and other examples' kernels run in a page too."""

import base64
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import gust
from gust_cli.main import main

from .browser import gust_build

EXAMPLES = Path(__file__).parents[2] / "examples"
# How many pixels of a screenshot have the colour of a live cell.
COUNT_LIVE = """async (png) => {
  const bitmap = await createImageBitmap(new Blob([new Uint8Array(png)]));
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  const pixels = new Uint32Array(context.getImageData(0, 0, bitmap.width, bitmap.height).data.buffer);
  return pixels.filter((pixel) => pixel === 0xff99ebff).length;
}"""


@pytest.fixture
def visit(chromium, site, origin):
    page = chromium.new_page()

    def visit(name, program):
        shutil.copytree(EXAMPLES / name, site / name)
        assert gust_build(EXAMPLES / name / program, site / name / "gust-web").exit_code == 0
        page.goto(f"{origin}/{name}/")
        return page

    yield visit
    page.close()


def test_vector_add_matches_in_both_forms(visit):
    log = visit("web_vector_add", "addition.py").locator("#log")
    lines = [f"{form}: 100000 of 100000 sums match JavaScript" for form in ("grid", "pixel")]
    expect(log).to_have_text("\n".join(lines), timeout=60_000)


def test_life_is_drawn_and_answers_the_pointer(visit):
    page = visit("web_life", "life.py")

    def comes_to(wanted):
        canvas = page.locator("canvas")
        return any(wanted(page.evaluate(COUNT_LIVE, list(canvas.screenshot()))) for _ in range(20))

    expect(page.locator("#status")).to_contain_text("Generation", timeout=60_000)
    page.uncheck("#running")
    assert comes_to(lambda live: live > 2000)
    page.click("#clear")
    assert comes_to(lambda live: live == 0)
    page.click("canvas")
    assert comes_to(lambda live: 100 < live < 2000)


def test_life_follows_conways_rules(build):
    cells = np.random.default_rng(0).random((20, 45)) < 0.4
    script = """
    const after = gpu.zeros("f32", [20, 45]);
    await gpu.kernels.step([45, 20], {cells: {data, shape: [20, 45]}, after});
    return after.read();
    """
    after = build(EXAMPLES / "web_life" / "life.py")(script, data=cells.astype("f4"))
    neighbours = sum(np.roll(cells, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x)
    np.testing.assert_array_equal(after == 1, ((neighbours == 3) | (cells & (neighbours == 2))).ravel())


def test_the_wave_stencil_matches_numpy(build):
    now, before = np.random.default_rng(0).random((2, 19, 35), np.float32)
    script = """
    await gpu.kernels.advance([35, 19], {now: {data: now, shape}, other: {data: other, shape}, c2: 0.25});
    return other;
    """
    found = build(EXAMPLES / "wave_2d.py")(script, now=now, other=before, shape=now.shape)
    p = np.pad(now, 1)
    laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * now
    np.testing.assert_allclose(found, (2 * now - before + 0.25 * laplacian).ravel(), atol=1e-5)


def test_the_64_bit_ledger_matches_numpy(build):
    random = np.random.default_rng(0)
    accounts, cents = random.integers(8, size=999), random.integers(-(10**13), 10**14, 999)
    script = """
    const fees = new BigInt64Array(999), totals = new BigInt64Array(8);
    await gpu.kernels.charge(999, {accounts, cents, basis_points: 35n, fees, totals});
    return [fees, totals];
    """
    fees, totals = build(EXAMPLES / "int64_ledger.py")(script, accounts=accounts, cents=cents)
    expected = abs(cents) * 35 // 10_000
    np.testing.assert_array_equal(fees, expected)
    np.testing.assert_array_equal(totals, [(cents - expected)[accounts == k].sum() for k in range(8)])


def test_a_new_project_runs_as_the_manual_says(build, tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    manual = (EXAMPLES.parent / "docs" / "web.md").read_text(encoding="utf-8")
    script = manual.partition("const gpu = await open();")[2].partition("```")[0]
    assert build(tmp_path / "app.py")(f"{script} return out").tolist() == list(range(1, 16, 2))


def test_the_stirred_water_is_the_same_in_python_and_in_a_page(visit):
    page = visit("gallery/water", "water.py")
    expect(page.locator("output")).to_contain_text("Frame", timeout=120_000)
    page.goto(f"{page.url}gust-web/")  # The animation stops.
    script = """async () => {
      const gpu = await (await import("./water.js")).open();
      await gpu.pipelines.step({ mouse: [0.4, 0.4], drag: [0.02, 0.01] });
      return (await gpu.pipelines.step({ mouse: [0.7, 0.5], drag: [0.03, 0] })).data.slice().buffer;
    }"""
    encoded = page.evaluate(f"async () => new Uint8Array(await ({script})()).toBase64()")
    pixels = np.frombuffer(base64.b64decode(encoded), np.uint8)
    with gust.use(gust.open_device("cpu")):
        step = runpy.run_path(str(EXAMPLES / "gallery/water/water.py"))["step"]
        step(gust.Vec2(0.4, 0.4), gust.Vec2(0.02, 0.01))
        wanted = step(gust.Vec2(0.7, 0.5), gust.Vec2(0.03, 0)).to_numpy()
    assert (wanted[..., 0] > 200).sum() > 1000
    assert (abs(pixels - wanted.ravel().astype(int)) > 2).mean() < 1e-3
