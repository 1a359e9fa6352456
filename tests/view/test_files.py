"""A window with no display."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

from gust import ArgumentError, view

pytestmark = pytest.mark.cpu


@pytest.fixture(autouse=True)
def no_display(monkeypatch, tmp_path):
    for name in "DISPLAY", "WAYLAND_DISPLAY", "GUST_VIEW", "GUST_FRAMES":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSH_CONNECTION", "a desktop's system would have one")
    monkeypatch.chdir(tmp_path)


def grey(level):
    return np.full((2, 4, 3), level, np.uint8)


def levels(path):
    with Image.open(path) as image:
        return [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(image)]


def test_a_loop_ends_by_itself_and_replaces_no_file(tmp_path, capsys):
    (tmp_path / "My_waves.gif").write_text("mine")
    window = view.Window("My waves", (8, 4))
    for frame in window:
        window.show(grey(2 * frame))
    assert levels("My_waves-2.gif") == list(range(0, 240, 2))
    assert (tmp_path / "My_waves.gif").read_text() == "mine"
    assert "saved 120 frames in My_waves-2.gif" in capsys.readouterr().err
    assert (window.is_open, window.frame, window.mouse.left, window.keys) == (False, 120, False, set())


@pytest.mark.parametrize(
    ("name", "wanted"), [("a.webp", [0, 80, 160]), ("a.apng", [0, 80, 160]), ("a.png", [160])]
)
def test_the_name_chooses_the_format(name, wanted):
    window = view.Window(frames=3, save=name)
    while window.is_open:
        window.show(grey(80 * window.frame))
    assert levels(name) == pytest.approx(wanted, abs=1)


def test_the_environment_redirects_a_program(monkeypatch, tmp_path):
    monkeypatch.setenv("GUST_VIEW", "out/{:02}.png")
    monkeypatch.setenv("GUST_FRAMES", "2")
    window = view.Window()
    for frame in window:
        window.show(grey(frame))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["00.png", "01.png"]
    assert_array_equal(Image.open("out/01.png"), grey(1))


def test_a_long_loop_of_the_programs_own_is_thinned_and_saved_when_the_window_is_dropped():
    window = view.Window("long", (4, 2))
    for step in range(600):
        window.show(grey(step // 2 % 256))
    del window
    assert levels("long.gif") == [step % 256 for step in range(300)]


def test_a_loop_that_shows_nothing_still_ends():
    assert len(list(view.Window())) == 120


def test_one_picture_is_saved_as_one():
    view.show(grey(9), "still")
    assert levels("still.png") == [9]


def test_a_window_that_is_open_at_exit_is_saved():
    script = "import gust\nwindow = gust.view.Window('exit')\nwindow.points([[0, 0], [1, 1]])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr.endswith("saved 1 frame in exit.gif\n")


@pytest.mark.parametrize("name", ["a.mp4", "a{}.gif", "a{frame}.png"])
def test_a_bad_name_is_refused_before_the_work(name):
    with pytest.raises(ArgumentError, match="cannot save"):
        view.Window(save=name)
