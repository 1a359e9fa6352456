import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
from click.testing import CliRunner
from tests.cli.user import HEADER

from gust_cli.main import COMMANDS, main
from gust_macros.diagnostics import Code, WarningCode

NUMBERS = "[ 1.  3.  5.  7.  9. 11. 13. 15.]\n"


def invoke(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.wgpu
def test_a_new_project_gives_the_same_numbers_from_source_and_from_artifacts(user):
    user.gust("init")
    assert user.python("app.py").stdout == NUMBERS
    assert "gust build app.py" in user.strictly("app.py", status=1).stderr
    user.gust("build", "app.py")
    assert user.strictly("app.py").stdout == user.strictly("app.py", profile="web").stdout == NUMBERS
    assert "1 passed" in user.gust("test", "--profile", "native", "-q", GUST_DEVICE="gpu").stdout
    assert "fresh" in user.gust("check", "app.py").stdout


def test_init_replaces_nothing(tmp_path):
    (tmp_path / "app.py").write_text("mine")
    assert "already has app.py" in invoke("init", tmp_path, status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"app.py": "mine"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    assert f" {command} " in invoke("--help")
    assert "Usage:" in invoke(command, "--help")


def test_explain_has_the_manuals_text_for_every_code(request):
    pages = (Path(__file__).parents[2] / "docs" / name for name in ("diagnostics.md", "slang.md"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    rows = "".join(re.findall(r"^\| `GUST-[EW].*\n", manual, re.MULTILINE))
    copy = files("gust_cli") / "diagnostics.md"
    if request.config.getoption("--bless"):
        copy.write_text(rows, encoding="utf-8")
    assert copy.read_text(encoding="utf-8") == rows, "the copy is out of date: run this test with --bless"
    codes = re.findall(r"^\| `(GUST-\w+)", rows, re.MULTILINE)
    assert len(codes) == len(set(codes)), "a code has two meanings"
    for code in [*map(str, (*Code, *WarningCode)), "GUST-E0901"]:
        assert re.fullmatch(rf"{code}\n\ncause:  .+\nremedy: .+\n", invoke("explain", code))


def test_explain_takes_a_short_code_and_refuses_an_unknown_one():
    assert invoke("explain", "e305") == invoke("explain", "GUST-E0305")
    assert "not one of" in invoke("explain", "E9999", status=2)


def test_clearing_the_cache_leaves_other_files_in_its_folder(user, monkeypatch):
    from gust import _cache

    monkeypatch.setenv("GUST_CACHE_DIR", str(user.folder))
    _cache.store("wgsl", _cache.key("a"), b"code")
    notes = user.write("wgsl/notes.txt", "mine")
    assert invoke("cache", "info").startswith(f"{user.folder}\n1 entry")
    assert "removed 1 entry" in invoke("cache", "clear")
    assert list(notes.parent.iterdir()) == [notes]


@pytest.mark.slangc
def test_slang_is_located_or_the_place_where_it_is_not_is_named(tmp_path, monkeypatch):
    assert Path(invoke("slang", "locate").strip()).is_file()
    monkeypatch.setenv("GUST_SLANG_HOME", str(tmp_path))
    assert str(tmp_path) in invoke("slang", "locate", status=1)


@pytest.mark.gpu
@pytest.mark.wgpu
def test_doctor_runs_a_kernel_on_each_device_of_a_machine_with_no_slang(user):
    report = json.loads(user.strictly("-m", "gust_cli", "doctor", "--smoke", "--json").stdout)
    checks = {each["name"]: each for each in report["checks"]}
    assert [checks[f"smoke {kind}"]["status"] for kind in ("gpu", "cpu", "twin")] == ["ok"] * 3
    assert checks["slang"]["status"] == "missing" and "pip install slangpy" in checks["slang"]["remedy"]


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.wgpu
def test_doctor_fails_for_a_set_up_that_cannot_run(user):
    assert re.search(
        "error +profile +GUST_PROFILE is 'fast'", user.gust("doctor", status=1, GUST_PROFILE="fast").stdout
    )
    report = user.gust("doctor", status=1, GUST_DEVICE="gpu", GUST_SLANG_HOME=user.folder).stdout
    assert re.search("error +slang .*\n +remedy: pip install slangpy", report)


def test_run_passes_on_the_arguments_the_profile_and_the_status(user):
    user.write("it.py", "import os, sys; print(os.environ['GUST_PROFILE'], sys.argv[1:]); sys.exit(7)")
    done = user.gust("run", "--profile", "native+f16", "it.py", "--profile", "a b", "--help", status=7)
    assert done.stdout == "native+f16 ['--profile', 'a b', '--help']\n"


def test_check_reports_the_error_of_every_kernel_variant_and_map(user):
    source = """
        @gust.kernel
        def first(id: Id, out: Out):
            out[id.x] = missing

        @gust.kernel(workgroup_size=64)
        def second(id: Id, out: Out):
            out[id.x] = 1.0

        @second.variant(requires="subgroups")
        def second(id: Id, out: Out):
            out[0] = gust.Vec2(1.0)[-3]

        @gust.gpu
        def third(x: f32) -> i32:
            return x

        @gust.gpu
        def for_workgroups() -> i32:
            return gust.local_id().x
    """
    user.write("pack/__init__.py", "")
    user.write("pack/deep/__init__.py", source, HEADER)
    report = user.gust("check", "pack", status=1).stderr
    assert re.findall(r"error\[GUST-(\w+)\]", report) == ["E0201", "E0402", "E0301"]


@pytest.mark.parametrize("target", ["pack/mod.py", "pack.mod", "pack/", "my-script.py", "signal.py"])
@pytest.mark.slow
def test_a_target_is_a_file_a_module_or_a_package(user, target):
    user.write("pack/__init__.py", "ONE = 1.0")
    kernel = "@gust.kernel\ndef fill(id: Id, out: Out):\n    out[id.x] = ONE\n"
    user.write("pack/mod.py", "from . import ONE\n" + kernel, HEADER)
    user.write(f"scripts/{target}" if target[0] != "p" else "unused.py", "ONE = 1.0\n" + kernel, HEADER)
    given = target if target[0] == "p" else f"scripts/{target}"
    assert "no errors in 1 function," in user.gust("check", given).stdout


@pytest.mark.parametrize("target", ["absent.py", "absent", "absent.inner", "a b"])
def test_a_target_that_is_not_there_is_a_wrong_command_line(target, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert target in invoke("check", target, status=2)


def test_check_wants_artifacts_only_when_it_is_told_to(user):
    user.write("app.py", "@gust.kernel\ndef fill(id: Id, out: Out):\n    out[id.x] = 1.0\n", HEADER)
    assert "no gust-artifacts/" in user.gust("check", "app.py").stdout
    report = user.gust("check", "app.py", status=1, GUST_PROFILE="native").stderr
    assert "gust-artifacts is missing\n  run: gust build app.py" in report


def test_a_target_that_fails_to_import_shows_its_own_line(user):
    user.write("app.py", "import absent_library")
    report = user.gust("check", "app.py", status=1).stderr
    assert 'app.py", line 1' in report and "absent_library" in report and "gust_cli" not in report
