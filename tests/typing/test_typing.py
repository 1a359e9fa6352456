"""Both checkers accept the typed usage here. An ignore that is not needed fails, so rejections count too."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
USAGE = [path for path in HERE.glob("*.py") if not path.name.startswith("test_")]
CHECKERS = {
    "mypy": ["--strict", "--follow-imports=silent"],
    "pyright": ["--project", HERE, "--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_typed_usage(checker):
    command = [sys.executable, "-m", checker, *CHECKERS[checker], *USAGE]
    result = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
