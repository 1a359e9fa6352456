"""No test is left out without a word."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from xtask import checks, features
from xtask.tiers import ROUTINE_TIERS
from xtask.workspace import ROOT

SKIPPING = """
import pytest

def test_skips_itself():
    pytest.importorskip("a_tool_that_is_missing")

@pytest.mark.skipif(True, reason="another platform")
def test_declares_its_skip():
    pass

@pytest.mark.only_on("gpu")
def test_belongs_to_another_tier(device):
    pass
"""


def test_only_a_declared_skip_is_allowed(tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skipping.py").write_text(SKIPPING)
    command = [sys.executable, "-m", "pytest", "-q", "-m", "unit", "-c", ROOT / "pyproject.toml", tmp_path]
    done = subprocess.run([*command, "--rootdir", tmp_path], capture_output=True, text=True)
    assert "1 failed, 1 skipped, 1 deselected" in done.stdout


@pytest.fixture
def session_with_no_adapter(monkeypatch):
    monkeypatch.setattr(checks, "find_adapter", lambda session: None)
    return SimpleNamespace(warn=print, error=sys.exit, posargs=[])


def test_the_routine_check_says_that_it_leaves_out_the_gpu(session_with_no_adapter, monkeypatch, capsys):
    monkeypatch.delenv("GUST_REQUIRE_GPU", raising=False)
    assert set(checks.available_tiers(session_with_no_adapter)) == set(ROUTINE_TIERS) - {"gpu"}
    assert "the gpu tier is left out" in capsys.readouterr().out


@pytest.mark.parametrize("lacks", [[], ["f64", "i64"]])
def test_the_gpu_tier_needs_every_capability(lacks, monkeypatch, capsys):
    monkeypatch.delenv("GUST_REQUIRE_GPU", raising=False)
    monkeypatch.setattr(checks, "find_adapter", lambda session: checks.Adapter("a card", lacks))
    assert ("gpu" in checks.available_tiers(SimpleNamespace(warn=print))) == (not lacks)
    assert ("a card lacks f64, i64" in capsys.readouterr().out) == bool(lacks)


def test_a_required_gpu_that_is_missing_is_a_failure(session_with_no_adapter, monkeypatch):
    monkeypatch.setenv("GUST_REQUIRE_GPU", "1")
    with pytest.raises(SystemExit, match="no GPU adapter"):
        checks.run_tiers(session_with_no_adapter, checks.available_tiers(session_with_no_adapter))


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (["packages/gust-algo/src/gust_algo/_scan.py"], ["tests/algo"]),
        (
            ["tests/twin/test_races.py", "examples/vector_add.py", "docs/gpu.md"],
            ["tests/examples", "tests/twin"],
        ),
        (["examples/vector_add.py", "packages/gust-macros/src/gust_macros/tree.py"], ["tests"]),
        (["tests/conftest.py"], ["tests"]),
    ],
)
def test_a_change_selects_its_tests_and_an_unknown_one_selects_all(changed, expected):
    assert features.folders_for(changed) == expected


@pytest.mark.parametrize("name", features.FEATURES)
def test_a_feature_names_files_that_exist(name):
    patterns = [*features.FEATURES[name].sources.split(), *features.folders_of([name])]
    assert [pattern for pattern in patterns if not any(ROOT.glob(pattern))] == []
