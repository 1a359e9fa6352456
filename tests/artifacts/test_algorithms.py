"""A strict program that an earlier release recorded goes on running when the algorithms change."""

import json
import re
import shutil
import tarfile

import pytest
from tests.cli.user import HEADER, User

from gust._artifacts.packs import SUFFIX
from xtask.precompile import PACKS
from xtask.workspace import ROOT, sources

FIXTURE = ROOT / "fixtures/artifacts/algorithms"
PACKAGES = [source.parent for source in sources()]
gpu, slow = pytest.mark.gpu, pytest.mark.slow


def recorded(folder, profile="native"):
    shutil.copy(FIXTURE / "program.py", folder)
    user = User(folder)
    with tarfile.open(FIXTURE / f"{profile}.tar.xz") as archive:
        for member in archive:
            user.write(member.name, "").write_bytes(archive.extractfile(member).read())
    return user


def without_its_entries(user):
    manifest = json.loads((user.folder / "gust-artifacts/manifest.json").read_bytes())
    manifest["targets"]["program"]["recorded"]["artifacts"] = {}
    user.write("gust-artifacts/manifest.json", json.dumps(manifest))
    return user


def copy_of_the_package(user):
    """With no precompiled kernels. It is beside the program, and so is found first."""
    ignored = shutil.ignore_patterns("__pycache__", PACKS.name)
    shutil.copytree(PACKS.parent, user.folder / "gust_algo", ignore=ignored)


def run(user, *parts, **options):
    printed = user.strictly("program.py", *parts, path=PACKAGES, **options).stdout
    assert printed.splitlines() == [f"{part} is right" for part in parts]


@gpu
def test_a_recorded_compaction_runs_with_none_of_its_own_kernels(tmp_path):
    run(without_its_entries(recorded(tmp_path)), "float32:compaction")


@gpu
@slow
@pytest.mark.parametrize("profile, part", [("native", "float32"), ("web", "int64"), ("native+i64", "uint64")])
def test_a_whole_recording_runs_with_none_of_its_own_kernels(tmp_path, profile, part):
    run(without_its_entries(recorded(tmp_path, profile.partition("+")[0])), part, profile=profile)


@gpu
@slow
@pytest.mark.parametrize("profile", ["native", "web"])
def test_a_recording_runs_as_it_is_with_the_functions_and_structs_of_its_own(tmp_path, profile):
    """Nothing can stand in for those kernels. To keep this passing, add new ones beside them."""
    run(recorded(tmp_path, profile), "uint32:scans,compaction,indexing", "own", profile=profile)


@pytest.mark.spirv
@slow
def test_a_device_that_takes_only_spirv_finds_its_kernels(user):
    program = """
        import gust_algo
        with gust.use(gust.open_device("gpu", spirv=True)):
            data = np.arange(50_000, dtype=np.int32)
            print(gust_algo.sum(data), gust_algo.inclusive_scan(data)[-1], gust_algo.argsort(-data)[0])
    """
    user.write("app.py", program, HEADER)
    total = sum(range(50_000))
    assert user.strictly("app.py", path=PACKAGES).stdout == f"{total} {total} 49999\n"


@gpu
@slow
def test_a_later_release_may_change_the_text_the_tiles_and_the_schedule(tmp_path):
    user = recorded(tmp_path)
    copy_of_the_package(user)
    user.edit("gust_algo/_folding.py", "if gust.local_id().x == 0:", "if gust.local_id().x < 1:")
    user.edit("gust_algo/_tiles.py", '"parallel": Tiling(256, 32)', '"parallel": Tiling(32, 4)')
    user.edit(
        "gust_algo/_scan.py", 'schedule != "looped" and not in_place', 'schedule == "tiny" and not in_place'
    )
    part, search = "float32:reductions,scans", [*PACKAGES, ROOT / "packages/xtask/src"]
    assert "ArtifactError" in user.strictly("program.py", part, path=PACKAGES, status=1).stderr
    precompile = f"""
        import sys
        sys.path[1:1] = {list(map(str, search))}
        import gust
        from xtask import algorithm_kernels as survey, precompile
        collector = survey.Collector(1024, 32, frozenset(["f64"]), False)
        precompile.precompile(survey.kernels_on(collector, [gust.f32], [1, 2**20]), ["wgsl"])
    """
    assert str(tmp_path) in user.python(user.write("rebuild.py", precompile)).stdout
    run(user, part)

    # A kernel with the program's own function in it needs a compiler, and the error says how.
    report = user.strictly("program.py", "own", path=PACKAGES, status=1).stderr
    assert re.search(
        r"ArtifactError: `fold_tiles`.* is stale.*\n  run: gust build program.py --record\n", report
    )
    user.gust("build", "program.py", "--record", "--", "program.py", "own")
    run(user, "own", part)


@gpu
@slow
def test_a_damaged_pack_is_named(tmp_path):
    user = without_its_entries(recorded(tmp_path))
    copy_of_the_package(user)
    name = f"fold_tiles{SUFFIX}"
    user.write(f"gust_algo/{PACKS.name}/{name}", "").write_bytes((PACKS / name).read_bytes()[:-99])
    report = user.strictly("program.py", "int32:reductions", path=PACKAGES, status=1).stderr
    assert re.search(f"ArtifactError: .*{name} cannot be read.*install its package again", report)
