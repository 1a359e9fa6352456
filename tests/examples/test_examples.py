"""The examples and the README's program run, and the documents' links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCUMENTS = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_matches_numpy(device, example, capsys):
    runpy.run_path(str(example))["main"](n=301)
    assert capsys.readouterr().out.endswith(f"on {device.name} match NumPy\n")


def test_the_readme_program_prints_what_its_comments_say(device, tmp_path, capsys):
    program = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    script = tmp_path / "readme.py"
    script.write_text(program, encoding="utf-8")

    runpy.run_path(str(script))

    assert capsys.readouterr().out.splitlines() == re.findall(r"^print.*# (.*)$", program, re.MULTILINE) != []


@pytest.mark.parametrize("document", sorted(DOCUMENTS), ids=lambda path: path.name)
def test_links_name_files_that_exist(document):
    prose = re.sub(r"```.*?```|`.*?`", "", document.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (document.parent / target).exists()] == []
