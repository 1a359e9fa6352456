"""What `gust build --web` writes and refuses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .browser import gust_build

PROGRAMS = Path(__file__).parent / "programs"
KERNEL = """
from gust import *

@kernel({options})
def step(id: SV_DispatchThreadID, x: RWStructuredBuffer[{element}]{more}) -> None:
    {first}
    x[id.x] += 1
"""
MANY_BUFFERS = "".join(f", b{index}: StructuredBuffer[f32]" for index in range(16))


def write(folder, options="", element="f32", more="", first="pass"):
    path = folder / f"app_{folder.name}.py"
    path.write_text(KERNEL.format(options=options, element=element, more=more, first=first))
    return path


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"element": "f64"}, "needs f64"),
        ({"options": "requires='i64'"}, "needs i64"),
        (
            {
                "options": "workgroup_size=64, requires='subgroups'",
                "first": "for _ in range(subgroup_size()): workgroup_barrier()",
            },
            "has a barrier that a browser cannot prove uniform",
        ),
        ({"more": MANY_BUFFERS}, "needs 17 storage buffers"),
        (
            {"options": "workgroup_size=64", "first": "a = workgroup_array(f32, 20_000); a[0] = 1.0"},
            "needs 80,000 bytes of workgroup memory",
        ),
    ],
)
def test_what_webgpu_cannot_run_is_refused_and_the_last_build_stays(tmp_path, parts, cause):
    path = write(tmp_path, **parts)
    path.with_suffix(".js").write_text("the last build")
    done = gust_build(path, tmp_path)
    assert done.exit_code == 1
    assert done.output.startswith(f"error[GUST-E0705]: `step` {cause}")
    assert f"{path.name}:" in done.output
    assert path.with_suffix(".js").read_text() == "the last build"


def test_a_target_with_nothing_to_build_is_an_error(tmp_path):
    (tmp_path / "nothing_here.py").write_text("")
    done = gust_build(tmp_path / "nothing_here.py", tmp_path)
    assert (done.exit_code, "has no kernels, maps or pipelines" in done.output) == (1, True)


def test_the_output_is_the_same_wherever_it_is_built(tmp_path):
    outputs = []
    for seed in "12":
        (folder := tmp_path / seed).mkdir()
        write(folder, first="assert x[id.x] > 0").rename(folder / "app.py")
        command = [sys.executable, "-m", "gust_cli", "build", str(folder / "app.py"), "--web"]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        outputs.append({path.name: path.read_bytes() for path in (folder / "gust-web").iterdir()})
    assert outputs[0] == outputs[1]
    assert sorted(outputs[0]) == ["app.d.ts", "app.js"]


def test_the_users_names_and_text_stay_text(build, site):
    run = build(PROGRAMS / "odd_names.py")
    script = """
    const out = [{constructor: 1, prototype: 2}];
    await gpu.kernels.delete(1, {function: out, toString: 3, größe: 4});
    await gpu.kernels.constructor(1);
    return [out, printed, Object.keys(gpu.kernels)];
    """
    text = "</script><!-- `${x}` \"'\\ \u2028 \U0001f32c\nexport x\n"
    assert run(script) == [[{"constructor": 3, "prototype": 4}], [text], ["delete", "constructor"]]
    assert "</script" not in (site / "odd_names" / "odd_names.js").read_text()


def test_typescript_accepts_good_calls_and_rejects_bad_ones(build, site, run):
    tsc = shutil.which("tsc")
    assert tsc, "this test needs TypeScript's `tsc` on PATH"
    build(PROGRAMS / "odd_names.py")
    build(PROGRAMS / "web_pipelines.py")
    shutil.copy(PROGRAMS / "usage.ts", site)
    options = [
        "--noEmit",
        "--strict",
        "--target",
        "esnext",
        "--module",
        "esnext",
        "--moduleResolution",
        "bundler",
    ]
    done = subprocess.run([tsc, *options, "usage.ts"], cwd=site, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
