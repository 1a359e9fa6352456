"""Sorts tests into tiers, runs a test on each device, and keeps a run apart from the user's own set-up."""

import functools
import gc
import os
import re
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import gust
from gust_macros import passes
from xtask.tiers import TIERS

TESTS = Path(__file__).parent
DEVICE_TIERS = {"gpu": "gpu", "cpu": "cpu", "twin": "unit"}
# In `--devices`, one of these takes the place of wgpu as the "gpu" device. The variable hides its cards.
CARDS = {"cuda": "CUDA_VISIBLE_DEVICES", "hip": "HIP_VISIBLE_DEVICES"}
# These are about wgpu or Slang alone. With a card they are not even imported, since wgpu may be absent.
WGPU_FOLDERS = ("gpu", "slang", "web", "artifacts", "raw")
FEATURES = ("f16", "f64", "i64", "subgroups", "float_atomics", "int64_atomics")
FOLDER_TIERS = {
    "gpu": "gpu",
    "cpu": "cpu",
    "slang": "slangc",
    "cuda": "ptx",
    "ptx": "ptx",
    "web": "web",
    "docs": "docs",
    "release": "release",
}


def pytest_addoption(parser):
    parser.addoption("--devices", default=",".join(DEVICE_TIERS), help="device kinds, separated by commas")
    parser.addoption("--simulate", action="store_true", help="give cuda or hip in --devices a simulated driver")
    parser.addoption("--every", type=int, default=1, help="run one in this many of a test's cases on a device")
    parser.addoption("--compile-with", metavar="PYTHON", help="under an emulator, runs LLVM natively")
    parser.addoption("--bless", action="store_true", help="rewrite the golden files from today's output")
    parser.addoption("--output", type=Path, help="where the docs or the release tier keeps what it builds")


def _card(config):
    return next((name for name in config.getoption("--devices").split(",") if name in CARDS), None)


def pytest_configure(config):
    names = set(config.getoption("--devices").split(","))
    if unknown := names - {*DEVICE_TIERS, *CARDS}:
        raise pytest.UsageError(f"--devices takes {', '.join([*DEVICE_TIERS, *CARDS])}, not {min(unknown)!r}")
    if len(names & {"gpu", *CARDS}) > 1:
        raise pytest.UsageError(f"--devices takes only one of gpu, {' and '.join(CARDS)}")
    config.addinivalue_line("markers", "wgpu: about wgpu or Slang alone, so left out with cuda or hip")
    config.addinivalue_line("markers", "card: needs a real card and its libraries, so only run with cuda")
    config.addinivalue_line("markers", "only_on(*kinds): the test applies to these devices alone")
    config.addinivalue_line("markers", "needs(*features): does not apply on an adapter that lacks one of these")
    config.addinivalue_line("markers", "slow: left out of check_fast")
    for tier, subject in TIERS.items():
        config.addinivalue_line("markers", f"{tier}: the tier of {subject}")

    passes.verifying = True
    # A shell starts a background job with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder, patch = tempfile.TemporaryDirectory(prefix="gust-tests-"), pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    patch.setenv("GUST_CACHE_DIR", folder.name)
    for name in ("GUST_DEVICE", "GUST_PROFILE", "GUST_CONFIG"):
        patch.delenv(name, raising=False)
    if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
        patch.setenv("XDG_RUNTIME_DIR", folder.name)  # Mesa complains without it.
    if "GALLIVM_PERF" not in os.environ:
        patch.setenv(
            "GALLIVM_PERF", "nopt"
        )  # Kernels are small, so lavapipe's optimiser took most of the time.
    for name, variable in CARDS.items():
        if name != _card(config):
            patch.setenv(variable, "-1")
    if python := config.getoption("--compile-with"):
        from tests.difftest.cross import compile_with

        compile_with(python)
    if _card(config) and config.getoption("--simulate"):
        from tests.cuda.simulation import install

        install(patch, _card(config))


def pytest_ignore_collect(collection_path, config):
    if _card(config) and collection_path in [TESTS / folder for folder in WGPU_FOLDERS]:
        return True
    return None


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_on")
        metafunc.parametrize("device", only.args if only else list(DEVICE_TIERS), indirect=True)


def _kind(item):
    return item.callspec.params.get("device") if hasattr(item, "callspec") else None


def _tier(item):
    if "spirv" in item.path.stem:
        return "spirv"
    if item.path.is_relative_to(TESTS / "ecosystem"):
        return "ecosystem"
    if _kind(item):
        return DEVICE_TIERS[_kind(item)]
    if item.path.is_relative_to(TESTS / "slang") and ("reflect" in item.path.stem or "gate" in item.path.stem):
        return "reflect"
    return next((tier for name, tier in FOLDER_TIERS.items() if item.path.is_relative_to(TESTS / name)), "unit")


@pytest.hookimpl(tryfirst=True)  # `-m` must see the tiers.
def pytest_collection_modifyitems(config, items):
    card = _card(config)
    kinds = {None, *("gpu" if name == card else name for name in config.getoption("--devices").split(","))}

    seen = Counter()

    def is_sampled(item):
        seen[key := (item.path, item.originalname, _kind(item), bool(item.get_closest_marker("slow")))] += 1
        return (seen[key] - 1) % config.getoption("--every") == 0

    def is_wanted(item):
        if item.get_closest_marker("card") and (card != "cuda" or config.getoption("--simulate")):
            return False
        is_wgpus = item.get_closest_marker("wgpu") and _kind(item) in (None, "gpu")
        return _kind(item) in kinds and not (card and is_wgpus)

    kept = {item: None for item in items if is_wanted(item) and is_sampled(item)}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = kept
    for item in items:
        if not any(mark.name in TIERS for mark in item.iter_markers()):
            item.add_marker(_tier(item))


def _refuse_skip(report):
    report.outcome = "failed"
    report.longrepr = (
        f"{report.longrepr[2]}\nA missing tool is a failure. Only a `skipif` mark may skip a test."
    )


@functools.cache
def _lacking():
    """What lavapipe has and wgpu's default adapter has not."""
    with gust.open_device("gpu", spirv=False) as device:
        return set(FEATURES) - device.capabilities - (device._backend._connection.features - {"f64"})


def _runs_on_wgpu(item):
    return not _card(item.config) and any(
        item.get_closest_marker(tier) for tier in ("gpu", "spirv", "ecosystem")
    )


def _not_applicable(names):
    return f"does not apply: the adapter lacks {', '.join(sorted(names))}"


def pytest_runtest_setup(item):
    needed = {name for mark in item.iter_markers("needs") for name in mark.args}
    if needed and _runs_on_wgpu(item) and (missing := needed & _lacking()):
        item.add_marker(pytest.mark.skipif(True, reason=_not_applicable(missing)))
        pytest.skip(_not_applicable(missing))


def _refused_for(item, error):
    """The capabilities for which GUST rightly refused a test's work, since the adapter lacks them."""
    if not isinstance(error, gust.DeviceError | gust.MissingCapabilityError) or not _runs_on_wgpu(item):
        return set()
    if not isinstance(error, gust.MissingCapabilityError):
        return _lacking() & {"int64_atomics"} if "needs 64-bit atomics" in str(error) else set()
    return _lacking() & set(re.findall(r"\w+", str(error).replace("float64", "f64")))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    declared = report.when == "setup" and item.get_closest_marker("skipif")
    if report.failed and call.excinfo and (missing := _refused_for(item, call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(item.path), 1, _not_applicable(missing))
    elif report.skipped and not declared and not hasattr(report, "wasxfail"):
        _refuse_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped:
        _refuse_skip(report)
    return report


@pytest.fixture(scope="module", autouse=True)
def _small_heap():
    """Earlier files' kernels stay alive, and a collection that visited them all would take a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module")
def output(request, tmp_path_factory):
    """A folder for a site or for distributions."""
    return (request.config.getoption("--output") or tmp_path_factory.mktemp("output")).resolve()


@pytest.fixture(scope="session")
def opened():
    return {}


@pytest.fixture
def device(request, opened):
    """Each device in turn, as the default device."""
    if request.param not in opened:
        name = (request.param == "gpu" and _card(request.config)) or request.param
        opened[request.param] = gust.open_device(name)
    with gust.use(opened[request.param]):
        yield opened[request.param]
