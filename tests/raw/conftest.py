import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes a file under the test's folder, and gives its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return path

    return write
