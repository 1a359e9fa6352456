import json
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.cli.user import HEADER

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

ADD = """
    @gust.kernel
    def add(id: Id, k: f32, out: Out):
        out[id.x] += k

    if __name__ == "__main__":
        out = np.zeros(3, np.float32)
        add.dispatch(3, 2.0, out)
        print(out)
"""


def test_a_build_covers_the_ways_in_which_the_source_calls_kernels_and_maps(user):
    program = """
        from typing import TypeVar
        T = TypeVar("T", f32, i32)

        @gust.kernel
        def take(id: Id, a: StructuredBuffer[T], out: RWStructuredBuffer[T]):
            out[id.x] = a[len(a) - 1]

        @gust.kernel(workgroup_size=64)
        def body(id: Id, out: Out):
            out[id.x] = 1.0

        @body.variant(requires="subgroups")
        def body(id: Id, out: Out):
            out[id.x] = 2.0

        @gust.gpu
        def times(a: f32, x: f32) -> f32:
            return a * x

        @gust.gpu
        def wide(n: i32) -> i32:
            return i32((i64(n) << 40) >> 38)

        if __name__ == "__main__":
            x, n = np.arange(64, dtype=np.float32), np.zeros(2, np.int32)
            take.dispatch(2, Independent(np.arange(9, dtype=np.int32)), n)
            assert (times.map(2.0, x) == 2 * x).all() and (times.map(x, x) == x * x).all()
            times.map(x, 3.0, out=x)
            assert (x == 3 * np.arange(64)).all()
            body.dispatch((64, 1), x)
            print(wide.map(n), x[0])
    """
    user.write("app.py", program, HEADER)
    assert user.gust("build", "app.py").stderr == ""
    assert user.strictly("app.py").stdout == "[32 32] 1.0\n"
    assert user.strictly("app.py", profile="native+subgroups+i64").stdout == "[32 32] 2.0\n"


def test_a_recording_covers_factories_loops_algorithms_and_indirect_dispatches(user):
    program = """
        import gust_algo

        def make(step):
            @gust.kernel(workgroup_size=64)
            def bump(id: Id, out: Out):
                if id.x < len(out):
                    out[id.x] += step

            @bump.variant(requires="subgroups")
            def bump(id: Id, out: Out):
                if id.x < len(out):
                    out[id.x] += step + 0.0
            return bump

        def main():
            x = np.zeros(200_000, np.float32)

            @gust.par_for(len(x))
            def _(i: int):
                x[i] = 1.0

            vec, count = GpuVec.from_numpy(x), GpuVec.from_numpy(np.array([1000], np.int32))
            make(2.0).call(len(x), vec).indirect(count).dispatch()
            print(gust_algo.sum(vec))

        if __name__ == "__main__":
            main()
    """
    user.write("app.py", program, HEADER)
    assert "add --record" in user.gust("build", "app.py", status=1).stderr
    user.gust("build", "app.py", "--record")
    assert user.strictly("app.py").stdout == "202000.0\n"
    before = user.artifacts()
    user.gust("build", "app.py")
    assert user.artifacts() == before
    user.edit("app.py", "make(2.0)", "make(3.0)")
    assert "gust build app.py --record" in user.gust("check", "app.py", status=1).stderr


def test_doubles_actors_and_slang_functions_run_from_artifacts(user):
    program = """
        @gust.gpu
        def third(x: f64) -> f64:
            return x / 3.0

        @gust.slang_function("twice.slang")
        def twice(x: f32) -> f32: ...

        @gust.kernel
        def double(id: Id, out: Out):
            out[id.x] = twice(out[id.x])

        @gust.struct
        class Note:
            n: i32

        @gust.ring.kernel
        def echo(ctx: gust.ring.Context, note: Note) -> Note:
            return Note(note.n + 1)

        if __name__ == "__main__":
            x = np.ones(2, np.float32)
            double.dispatch(2, x)
            with echo.start():
                print(third.map(np.ones(1)).item(), x)
    """
    user.write("app.py", program, HEADER)
    user.write("twice.slang", "float twice(float x) { return 2 * x; }")
    user.gust("build", "app.py")
    assert user.strictly("app.py", profile="native+f64").stdout == f"{1 / 3} [2. 2.]\n"
    assert "native+f64" in user.strictly("app.py", status=1).stderr
    user.edit("twice.slang", "2 * x", "3 * x")
    assert "`double`" in user.strictly("-m", "gust_cli", "check", "app.py", status=1).stderr


def test_spirv_runs_as_the_native_artifact_but_not_on_the_web(user):
    user.write("app.py", ADD, HEADER)
    user.gust("build", "app.py", "--format", "spirv")
    assert {name.rpartition(".")[2] for name in user.artifacts()} == {"json", "spv"}
    assert user.strictly("app.py").stdout == "[2. 2. 2.]\n"
    assert "gust build app.py --format wgsl" in user.strictly("app.py", profile="web", status=1).stderr


def test_a_build_is_the_same_wherever_and_whenever_it_is_made(user, tmp_path_factory):
    user.write("app.py", ADD, HEADER)
    other = user.copy(tmp_path_factory.mktemp("other"))
    user.gust("build", "app.py", PYTHONHASHSEED=1)
    other.gust("build", "app", PYTHONHASHSEED=2, GUST_CACHE_DIR=other.folder / "cache", GUST_PROFILE="native")
    assert user.artifacts() == other.artifacts()


def test_the_stamp_has_the_commit_and_ignores_the_builds_own_files(user):
    def git(*words):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output([*command, *words], cwd=user.folder, text=True).strip()

    def stamp():
        user.gust("build", "app.py")
        return json.loads(user.artifacts()["manifest.json"])["targets"]["app"]["stamp"]

    user.write("app.py", ADD, HEADER)
    git("init", "-q"), git("add", "app.py"), git("commit", "-qm", "Start")
    clean = stamp()
    assert (clean["commit"], clean["dirty"]) == (git("rev-parse", "HEAD"), False) and stamp() == clean
    user.edit("app.py", "+= k", "-= k")
    assert (changed := stamp())["dirty"] and changed["source"] != clean["source"]


def test_a_build_that_fails_or_is_killed_leaves_the_old_one_whole(user):
    user.write("app.py", ADD, HEADER)
    user.gust("build", "app.py")
    before = user.artifacts()
    user.edit("app.py", "+= k", "+= kk")
    assert "GUST-E0201" in user.gust("build", "app.py", status=1).stderr
    user.edit("app.py", "+= kk", "-= k")
    assert "status 3" in user.gust("build", "app.py", "--record", "--", "-c", "exit(3)", status=1).stderr
    assert user.artifacts() == before

    dies_at_the_last_step = """
        import os, sys
        from gust_cli.main import main
        sys.addaudithook(lambda name, args: name == "os.rename" and "manifest" in str(args[1]) and os._exit(9))
        main(["build", "app.py"])
    """
    user.python(user.write("die.py", dies_at_the_last_step), status=9)
    user.edit("app.py", "-= k", "+= k")
    assert user.strictly("app.py").stdout == "[2. 2. 2.]\n"
    user.gust("build", "app.py")
    assert user.artifacts() == before


def test_two_targets_share_a_folder_though_built_at_once_with_no_cache(user):
    user.write("one.py", ADD, HEADER)
    user.write("two.py", ADD.replace("+= k", "-= k"), HEADER)
    blocked = user.write("a file", "") / "cache"
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: user.gust("build", name, GUST_CACHE_DIR=blocked), ["one.py", "two.py"]))
    assert user.strictly("one.py").stdout == "[2. 2. 2.]\n"
    assert user.strictly("two.py").stdout == "[-2. -2. -2.]\n"


def test_artifacts_and_tags_travel_in_a_wheel(user):
    project = """
        [project]
        name = "Kernel_Lib"
        version = "1"
        [tool.gust.routes]
        maths = { default = "gpu" }
    """
    user.write("lib/pyproject.toml", project)
    user.write("lib/kernel_lib/__init__.py", "")
    user.write("lib/kernel_lib/deep/__init__.py", ADD.replace("kernel", 'kernel(route="maths")'), HEADER)
    user.gust("build", "lib/kernel_lib")
    type(user)(user.folder / "lib").python("-m", "hatchling", "build", "-t", "wheel")
    site = user.folder / "app/.venv/site-packages"
    zipfile.ZipFile(next(user.folder.glob("lib/dist/*.whl"))).extractall(site)

    program = """
        from kernel_lib.deep import add
        out = np.zeros(3, np.float32)
        add.dispatch(3, 2.0, out)
        print(out, gust.device_for(add).kind)
    """
    user.write("app/main.py", program, HEADER)
    user.write("app/pyproject.toml", '[project]\nname = "app"')
    assert user.strictly("app/main.py", path=[site]).stdout == "[2. 2. 2.] gpu\n"
    user.write("app/gust.toml", '[routes]\n"kernel-lib::maths" = "cpu"')
    assert user.strictly("app/main.py", path=[site]).stdout == "[2. 2. 2.] cpu\n"


def test_an_artifact_reports_a_bad_index_on_its_line(user):
    program = """
        @gust.kernel
        def fill(id: Id, image: gust.RWBuffer2D[f32]):
            image[id.y, id.x] = 1.0

        if __name__ == "__main__":
            image = np.zeros((4, 8), np.float32)
            fill.dispatch(image.shape, image)
    """
    user.write("app.py", program, HEADER)
    user.gust("build", "app.py")
    warned = user.strictly("app.py").stderr
    assert "GUST-W0901" in warned and "image[id.y, id.x] = 1.0" in warned and "image.shape[::-1]" in warned
    assert user.strictly("app.py", GUST_CHECKS="0").stderr == ""


def test_an_artifact_that_takes_every_binding_runs_unchecked(user):
    inputs = "".join(f"a{k}: StructuredBuffer[f32], " for k in range(31))
    program = f"""
        @gust.kernel
        def add(id: Id, {inputs}out: Out):
            out[id.x] = {" + ".join(f"a{k}[0]" for k in range(31))}

        if __name__ == "__main__":
            out = np.zeros(1, np.float32)
            add.dispatch(1, *[np.ones(1, np.float32)] * 31, out)
            print(out, gust.default_device().limits["max_buffers"] == 32)
    """
    user.write("app.py", program, HEADER)
    user.gust("build", "app.py")
    done = user.strictly("app.py")
    assert done.stdout == f"[31.] {'GUST-W0941' in done.stderr}\n"


def test_a_recording_covers_array_expressions(user):
    user.write(
        "app.py",
        """
        import numpy as np
        from gust import GpuVec

        vec = GpuVec(np.arange(6, dtype=np.float32))
        vec[1:] += vec[:-1] * 2
        print(vec.sum().item(), vec in [GpuVec.zeros(6, np.float32)])
        """,
    )
    user.gust("build", "app.py", "--record")
    assert user.strictly("app.py").stdout == "35.0 False\n"
