"""Programs run as they were first written, by a model that knew five lines about GUST. Do not tidy them.

Each checks its own result. SOURCES.md credits the public programs that they follow.
"""

import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_first_draft_runs(device, program):
    runpy.run_path(str(program), run_name="__main__")
