"""Each case in fixtures/diagnostics is `### title`, a source, `---` and the whole error."""

import re
import traceback
from pathlib import Path

import pytest
from tests.diagnostics.sources import kernel_with, load

import gust
import gust_macros
from gust_macros.diagnostics import Code

ROOT = Path(__file__).parents[2]
FIXTURES = sorted((ROOT / "fixtures/diagnostics").glob("*.txt"))


def refusal(title, source):
    try:
        load(source).descriptor
    except gust.CompileError as error:
        return error
    pytest.fail(f"{title} was accepted")


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_mistake_gets_its_code_line_and_message(path, request):
    expected, found = path.read_text(encoding="utf-8"), []
    for case in expected.split("### ")[1:]:
        title, source = case.partition("\n---\n")[0].rstrip().split("\n", 1)
        error = refusal(title, source)
        assert error.code == f"GUST-{path.stem}", f"{title}: {error}"
        assert str(error).splitlines()[1] == f" --> {error.filename}:{error.lineno}"
        found.append(f"### {title}\n{source}\n---\n{str(error).replace(error.filename, 'case.py')}\n")
    if request.config.getoption("--bless"):
        path.write_text("\n".join(found), encoding="utf-8")
    else:
        assert "\n".join(found) == expected


def test_the_codes_the_fixtures_and_the_docs_are_in_step():
    codes = [str(code) for code in Code]
    assert [f"GUST-{path.stem}" for path in FIXTURES] == codes
    docs = (ROOT / "docs/diagnostics.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(GUST-E\d+)`", docs, re.MULTILINE) == codes


def test_the_traceback_holds_no_frame_of_the_translator():
    with pytest.raises(gust.CompileError) as caught:
        kernel_with("out[id.x] = missing").dispatch(
            1, [1.0], gust.GpuVec.zeros(1, float, device=gust.open_device("twin"))
        )
    shown = "".join(traceback.format_exception(caught.value))
    assert str(Path(gust_macros.__file__).parent) not in shown
    assert shown.count(str(Path(gust.__file__).parent)) <= 2


def test_a_failure_repeats_until_the_name_is_defined():
    kernel, messages = kernel_with("out[id.x] = math.later"), set()
    for _ in range(2):
        with pytest.raises(gust.CompileError) as caught:
            kernel.descriptor
        messages.add(str(caught.value))
    assert len(messages) == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("math.later", 1.0, raising=False)
        assert kernel.descriptor.name == "k"


def test_the_caret_stands_under_wide_characters():
    with pytest.raises(gust.CompileError) as caught:
        kernel_with("変数 = größe").descriptor
    assert str(caught.value).splitlines()[4] == "  | " + " " * 11 + "^" * 5
