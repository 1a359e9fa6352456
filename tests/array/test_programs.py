"""Programs that were written for NumPy print the same numbers once their import is changed."""

import re
from pathlib import Path

import pytest

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.py"))
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")


@pytest.mark.slow
@pytest.mark.filterwarnings(r"ignore:warning\[GUST-W0920")
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_prints_what_it_does_with_numpy(device, path, capsys):
    outputs = []
    for module in "numpy", "gust_array":
        text = path.read_text(encoding="utf-8").replace("import numpy as np", f"import {module} as np")
        exec(compile(text, path, "exec"), {"__name__": "__main__"})
        outputs.append(re.sub(r"np\.float64\((.*?)\)", r"\1", capsys.readouterr().out))
    expected, printed = ([float(each) for each in NUMBER.findall(output)] for output in outputs)
    assert NUMBER.sub("", outputs[1]).split() == NUMBER.sub("", outputs[0]).split()
    assert printed == pytest.approx(expected, rel=1e-4, abs=1e-9)
