"""Headless Chromium, and a server on loopback for the modules that the tests build."""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from .browser import Module, gust_build

# SwiftShader stands in for a GPU, and a visible canvas needs all of the browser to use it.
FLAGS = [
    "--enable-unsafe-webgpu",
    "--enable-features=Vulkan",
    "--use-vulkan=swiftshader",
    "--use-angle=swiftshader",
]


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text('<!doctype html><link rel="icon" href="data:,">')
    return folder


@pytest.fixture(scope="package")
def origin(site):
    handler = functools.partial(QuietHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="package")
def chromium():
    path = shutil.which(os.environ.get("GUST_CHROMIUM", "chromium"))
    assert path, "these tests need Chromium: put `chromium` on PATH, or its path in GUST_CHROMIUM"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def page(chromium, origin):
    page = chromium.new_page()
    page.goto(origin)
    return page


@pytest.fixture(scope="package")
def build(page, site, origin):
    """Builds a Python file as a user would, and gives its `Module`."""

    @functools.cache
    def build(path):
        done = gust_build(path, site / path.stem)
        assert done.exit_code == 0, done.output
        return Module(page, f"{origin}/{path.stem}/{path.stem}.js")

    return build


@pytest.fixture(scope="package")
def run(build):
    return build(Path(__file__).parent / "programs" / "web_kernels.py")
