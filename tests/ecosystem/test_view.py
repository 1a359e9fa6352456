"""One program in a real window under Xvfb, and in a real Jupyter kernel."""

import base64
import io
import os
import shutil
import subprocess
import sys
import time

import pytest
from jupyter_client.manager import start_new_kernel
from PIL import Image, ImageGrab

# It paints the cell under the mouse white while a button is down, and says what it hears.
PROGRAM = """
import numpy as np
import gust

cells = np.zeros((10, 20))
window = gust.view.Window("Cells", (400, 200))
for frame in window:
    if window.mouse.left:
        cells[int(window.mouse.y), int(window.mouse.x)] = 1
    window.show(cells, cmap=["blue", "white"], vmin=0, vmax=1)
    if frame == 0 or window.pressed or window.mouse.wheel:
        print(sorted(window.pressed), window.mouse.wheel, np.argwhere(cells).tolist(), flush=True)
print("closed", window.fps > 0, flush=True)
"""
BLUE, WHITE = (0, 0, 255), (255, 255, 255)


@pytest.fixture
def display():
    assert shutil.which("Xvfb") and shutil.which("xdotool"), "this test needs Xvfb and xdotool"
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-screen", "0", "640x480x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as server:
        os.close(writer)
        with os.fdopen(reader) as number:
            yield f":{number.readline().strip()}"
        server.terminate()


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_window_shows_pictures_and_hears_the_mouse_and_the_keys(display):
    environment = os.environ | {"DISPLAY": display, "WAYLAND_DISPLAY": "", "GUST_DEVICE": "cpu"}

    def do(*words):
        done = subprocess.run(["xdotool", *words], env=environment, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def colour(x, y):
        return ImageGrab.grab(xdisplay=display).getpixel((x, y))

    program = subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE, text=True
    )
    try:
        assert program.stdout.readline() == "[] 0.0 []\n"
        window = do("search", "--name", "Cells")
        do("windowmove", window, "0", "0", "windowfocus", window, "mousemove", "110", "50", "click", "1")
        eventually(lambda: colour(110, 50) == WHITE)
        assert colour(110, 150) == colour(390, 50) == BLUE
        do("key", "space")
        assert program.stdout.readline() == "['space'] 0.0 [[2, 5]]\n"
        do("click", "4")
        assert program.stdout.readline() == "[] 1.0 [[2, 5]]\n"
        eventually(lambda: "fps" in do("getwindowname", window))
        do("key", "Escape")
        assert program.communicate(timeout=30)[0].endswith("closed True\n")
        assert program.returncode == 0
    finally:
        program.kill()
        program.wait()


def test_a_display_that_does_not_answer_gives_a_file(tmp_path):
    environment = os.environ | {"DISPLAY": str(tmp_path / "none:0"), "WAYLAND_DISPLAY": "", "GUST_FRAMES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert "GUST saves its pictures, since no window can be opened" in done.stderr
    assert Image.open(tmp_path / "Cells.gif").size == (400, 200)


def test_a_notebook_hears_the_mouse_while_its_cell_runs_and_keeps_the_last_picture():
    manager, client = start_new_kernel(env=os.environ | {"GUST_DEVICE": "cpu"})

    def next_of(kind, holds=lambda message: True):
        while (message := client.get_iopub_msg(timeout=60))["msg_type"] != kind or not holds(message):
            assert message["msg_type"] != "error", message["content"]["evalue"]
        return message

    def printed():
        text = ""
        while not text.endswith("\n"):
            text += next_of("stream", lambda message: message["content"]["name"] == "stdout")["content"]["text"]
        return text

    def send(**event):
        content = {"comm_id": widget, "data": {"method": "custom", "content": event}}
        client.shell_channel.send(client.session.msg("comm_msg", content))

    try:
        client.execute(PROGRAM)
        client.execute("print('the next cell')")
        shown = next_of("display_data")["content"]["data"]
        widget = shown["application/vnd.jupyter.widget-view+json"]["model_id"]
        first = next_of("comm_msg", lambda message: message["buffers"])
        assert Image.open(io.BytesIO(first["buffers"][0])).getpixel((5, 2)) == BLUE
        assert printed() == "[] 0.0 []\n"
        send(type="seen", number=1)
        send(type="pointer", x=0.275, y=0.25, buttons=[1])
        next_of(
            "comm_msg", lambda message: Image.open(io.BytesIO(message["buffers"][0])).getpixel((5, 2)) == WHITE
        )
        send(type="key_down", key="ArrowLeft")
        assert printed() == "['left'] 0.0 [[2, 5]]\n"
        send(type="close")
        kept = next_of("update_display_data")["content"]["data"]
        picture = Image.open(io.BytesIO(base64.b64decode(kept["image/png"])))
        assert (picture.size, picture.getpixel((110, 50)), picture.getpixel((110, 150))) == (
            (400, 200),
            WHITE,
            BLUE,
        )
        assert [printed(), printed()] == ["closed True\n", "the next cell\n"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
