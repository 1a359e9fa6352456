"""Each test changes a copy of the artifact set in fixtures/, which an earlier release built."""

import codecs
import json
import re
from pathlib import Path

import pytest
from tests.cli.user import HEADER, User

pytestmark = pytest.mark.gpu

SETS = sorted((Path(__file__).parents[2] / "fixtures/artifacts").glob("schema*"))
BODY = "Body(place=Vec2(1.0, 2.0), kind=<Kind.ROCK: 2>)\n"
MANIFEST = "gust-artifacts/manifest.json"


def printed(line):
    return f"{BODY}{BODY}{line} assertion failed: 100 is too large\n"


@pytest.fixture
def user(tmp_path):
    return User(SETS[-1]).copy(tmp_path)


def test_there_is_a_set_of_each_schema():
    from gust._artifacts.manifest import SCHEMA

    assert [path.name for path in SETS] == [f"schema{number + 1}" for number in range(SCHEMA)]


@pytest.mark.parametrize("folder", SETS, ids=lambda path: path.name)
def test_artifacts_of_every_schema_still_run(folder, tmp_path):
    assert User(folder).copy(tmp_path).strictly("program.py").stdout == printed(26)


@pytest.mark.slow
def test_artifacts_with_the_first_widths_run_and_say_so(tmp_path):
    user, profile = User(SETS[0].with_name("doubles")).copy(tmp_path), "native+f64+i64"
    expected = "[4.375, 4.75]\n[2.5]\n[0.125, 0.25]\n[7.0]\n"
    done = user.strictly("program.py", profile=profile)
    assert (done.stdout, done.stderr.count("GUST-W0101")) == (expected, 3)
    user.gust("build", "program.py", "--record")
    done = user.strictly("program.py", profile=profile)
    assert (done.stdout, done.stderr) == (expected, "")


def test_artifacts_that_read_the_parts_of_complex_constants_run(tmp_path):
    assert (
        User(SETS[0].with_name("complex_parts")).copy(tmp_path).strictly("program.py").stdout
        == "[18.0, 19.5]\n"
    )


@pytest.mark.slow
def test_a_set_of_schema_1_is_fresh_with_advice_that_works(tmp_path):
    user = User(SETS[0]).copy(tmp_path)
    done = user.gust("check", "program.py")
    assert "fresh" in done.stdout
    assert re.search("schema 1.*\n  run: gust build program.py --record", done.stderr)
    user.gust("build", "program.py")  # The recording of the loop is kept, beside the new artifacts.
    assert user.strictly("program.py").stdout == printed(26)
    assert "schema 1" in user.gust("check", "program.py").stderr
    user.gust("build", "program.py", "--record")
    assert "schema 1" not in user.gust("check", "program.py").stderr


@pytest.mark.slow
def test_a_warning_is_listed_by_check_and_comes_once_from_an_artifact(tmp_path):
    user = User(tmp_path)
    text = """
        @gust.kernel
        def k(id: Id, out: Out, v: Vec2):
            v.x += 1
            out[id.x] = v.x
        if __name__ == "__main__":
            for _ in range(2):
                k.dispatch(1, out := np.zeros(1, np.float32), Vec2(1, 2))
            print(out)
    """
    user.write("app.py", text, HEADER)
    user.gust("build", "app.py")
    assert user.gust("check", "app.py").stderr.count("warning[GUST-W0001]") == 1
    done = user.strictly("app.py")
    assert (done.stdout, done.stderr.count("warning[GUST-W0001]")) == ("[2.]\n", 1)


@pytest.mark.slow
def test_artifacts_survive_windows_line_ends_and_byte_order_marks(user):
    for path in user.folder.rglob("*.*"):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert user.strictly("program.py").stdout == printed(26)
    user.gust("check", "program.py")


def test_a_function_may_move_and_its_errors_name_the_new_line(user):
    user.edit("program.py", "SCALE = 3.0\n", "SCALE = 3.0\n\n\n\n")
    (user.folder / "program.py").rename(user.folder / "renamed.py")
    assert user.strictly("renamed.py").stdout == printed(29)


@pytest.mark.parametrize(
    "old, new, kernel",
    [
        ("n // 2\n", "n >> 1\n", "tally"),
        ("SCALE = 3.0", "SCALE = 4.0", "scaled"),
        ("(4, 4)", "(8, 4)", "table"),
    ],
    ids=["helper", "constant", "option"],
)
@pytest.mark.slow
def test_a_changed_input_makes_an_artifact_stale(user, old, new, kernel):
    user.edit("program.py", old, new)
    wanted = rf"`{kernel}`.* is stale.*\n  run: gust build program.py --record\n"
    assert re.search("gust.ArtifactError: " + wanted, user.strictly("program.py", status=1).stderr)
    assert re.search(wanted, user.gust("check", "program.py", status=1).stderr)


@pytest.mark.slow
def test_an_unforeseen_way_of_calling_is_named(user):
    user.edit("program.py", "scaled.map(x) == 3 * x", "scaled.map(x, out=x) >= 0")
    report = user.strictly("program.py", status=1).stderr
    assert "scaled(x: RWStructuredBuffer[f32]) over 1 axis\n  run: gust build program.py --record" in report


@pytest.mark.parametrize("pattern", ["tally-*.wgsl", "tally-*.json", "manifest.json"])
@pytest.mark.slow
def test_a_damaged_file_is_named(user, pattern):
    for path in (user.folder / "gust-artifacts").glob(pattern):
        path.write_bytes(path.read_bytes()[:-20])
    wanted = pattern.replace("*", r"\w+") + r" is damaged.*\n  run: gust build program.py"
    assert re.search("ArtifactError: `tally`.*" + wanted, user.strictly("program.py", status=1).stderr)
    assert re.search(wanted, user.gust("check", "program.py", status=1).stderr)


@pytest.mark.slow
def test_a_newer_schema_is_neither_run_nor_built_over(user):
    user.write(MANIFEST, json.dumps({"schema": 99}))
    assert re.search(
        "ArtifactError: `tally`.*schema 99.*upgrade GUST", user.strictly("program.py", status=1).stderr
    )
    before = user.artifacts()
    assert "schema 99" in user.gust("build", "program.py", status=1).stderr
    assert user.artifacts() == before


@pytest.mark.slow
def test_index_checks_are_refused_and_not_left_out(user):
    assert "GUST_DEBUG=1" in user.strictly("program.py", status=1, GUST_DEBUG="1").stderr


@pytest.mark.parametrize("target", ["gust_wgpu._indirect", "gust_cli.smoke"])
def test_the_artifacts_of_our_own_kernels_are_fresh(user, target):
    assert "fresh" in user.gust("check", "--artifacts", target).stdout
