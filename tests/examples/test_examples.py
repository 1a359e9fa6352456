"""The examples and the README's program run on each device."""

import runpy

import pytest

from xtask import documents
from xtask.workspace import ROOT

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
# The web tier runs the others.
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if not path.stem.startswith("web_")]


@pytest.mark.parametrize(
    "example",
    [pytest.param(path, marks=pytest.mark.wgpu) if "slang" in path.stem else path for path in EXAMPLES],
    ids=lambda path: path.stem,
)
def test_an_example_matches_numpy(device, example, capsys):
    runpy.run_path(str(example))["main"](n=301)
    assert capsys.readouterr().out.endswith(f"on {device.name} match NumPy\n")


def test_the_readme_program_prints_what_its_comments_say(device, tmp_path, capsys):
    program = documents.programs(ROOT / "README.md")[0]
    script = tmp_path / "readme.py"
    script.write_text(program, encoding="utf-8")

    runpy.run_path(str(script))

    assert capsys.readouterr().out.splitlines() == documents.promised_output(program) != []
