"""The first program of each page prints what its comments say."""

import re
from pathlib import Path

import pytest

import gust

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["capabilities.md", "textures.md"])
def test_the_program_prints_what_its_comments_say(device, page, capsys):
    program = re.search(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]
    gust.from_source(program)
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print.*# (.*)$", program, re.MULTILINE) != []
