"""Each mistake in fixtures/diagnostics gets its message, and the message's remedy works."""

import re
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
from tests.diagnostics.cases import FIXTURES, cases_of, compiled, intended
from tests.diagnostics.census import recording
from tests.diagnostics.sources import kernel_with

import gust
import gust_macros
from gust_macros.diagnostics import Code, WarningCode

ROOT = Path(__file__).parents[2]
CASES = {f"{path.stem} {case.title}": case for path in FIXTURES for case in cases_of(path)}


@pytest.fixture(autouse=True)
def on_the_twin(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # Some cases write a Slang file.
    with gust.use(gust.open_device("twin")), warnings.catch_warnings():
        warnings.simplefilter("error", gust.GustWarning)
        yield


def refusal(case):
    try:
        compiled(case.refused)
    except (gust.CompileError, gust.GustWarning) as error:
        return error
    pytest.fail(f"{case.title} was accepted")


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_mistake_gets_its_code_line_and_message(path, request):
    found = []
    for case in cases_of(path):
        error = refusal(case)
        assert error.code == f"GUST-{path.stem}", f"{case.title}: {error}"
        assert str(error).splitlines()[1] == f" --> {error.filename}:{error.lineno}"
        message = str(error).replace(error.filename, "case.py")
        found.append("\n".join([f"### {case.title}", *case.lines, "---", message, ""]))
    if request.config.getoption("--bless"):
        path.write_text("\n".join(found), encoding="utf-8")
    else:
        assert "\n".join(found) == path.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", CASES)
def test_following_the_remedy_gives_the_intended_answer(name):
    expected = intended(CASES[name])
    assert expected.printed or any(array.any() for array in expected.arrays.values()), "the case does nothing"
    for source in CASES[name].followed:
        found = compiled(source)
        assert found.printed == expected.printed, source
        np.testing.assert_allclose(found.arrays["out"], expected.arrays["out"], 2e-6, 1e-5, err_msg=source)
        for integers in ("counts", "wide"):
            assert found.arrays[integers].tolist() == expected.arrays[integers].tolist(), source


def test_no_two_cases_share_a_title():
    assert len(CASES) == sum(len(list(cases_of(path))) for path in FIXTURES)


@pytest.mark.slow
def test_every_refusal_and_every_remedy_has_a_case():
    with recording() as seen:
        for case in CASES.values():
            refusal(case)
    assert not seen.missing(), "these have no case in fixtures/diagnostics:\n" + "\n".join(seen.missing())


def test_the_codes_the_fixtures_and_the_docs_are_in_step():
    codes = [str(code) for code in (*Code, *WarningCode)]
    assert [f"GUST-{path.stem}" for path in FIXTURES] == [code for code in codes if code < "GUST-W0900"]
    docs = (ROOT / "docs/diagnostics.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(GUST-[EW]\d+)`", docs, re.MULTILINE) == codes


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
