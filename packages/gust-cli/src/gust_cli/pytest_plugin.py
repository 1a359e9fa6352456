"""The `gust_device` fixture. pytest loads this for every project, so GUST is imported only when it is used."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import gust

_MODULES = {"gpu": "gust_wgpu", "cpu": "gust_cpu", "twin": "gust"}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gust").addoption(
        "--gust-devices",
        metavar="KINDS",
        help="run gust_device on these alone, such as gpu,cpu, and fail if one is missing",
    )


def pytest_configure(config: pytest.Config) -> None:
    if unknown := set(_required(config)).difference(_MODULES):
        raise pytest.UsageError(f"--gust-devices takes {', '.join(_MODULES)}, not {min(unknown)!r}")


def _required(config: pytest.Config) -> list[str]:
    kinds = config.getoption("--gust-devices")
    return [] if kinds is None else [kind.strip() for kind in kinds.split(",")]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if kinds := _required(config):
        wanted = {None, *kinds}
        config.hook.pytest_deselected(items=[item for item in items if _kind(item) not in wanted])
        items[:] = [item for item in items if _kind(item) in wanted]


def _kind(item: pytest.Item) -> object:
    return item.callspec.params.get("gust_device") if hasattr(item, "callspec") else None


@pytest.fixture(scope="session")
def _gust_devices() -> "Iterator[dict[str, gust.Device]]":
    opened: dict[str, gust.Device] = {}
    yield opened
    for device in opened.values():
        device.close()


@pytest.fixture(params=list(_MODULES))
def gust_device(
    request: pytest.FixtureRequest, _gust_devices: "dict[str, gust.Device]"
) -> "Iterator[gust.Device]":
    """Each device in turn, as the default device. One that this machine lacks is skipped."""
    import gust

    kind, may_skip = request.param, not _required(request.config)
    if kind not in _gust_devices or _gust_devices[kind]._ended:
        if may_skip and kind in _MODULES and not find_spec(_MODULES[kind]):
            pytest.skip(f"the package of the {kind} device is not installed")
        try:
            _gust_devices[kind] = gust.open_device(kind)
        except gust.NoAdapterError as error:
            if may_skip:
                pytest.skip(str(error))
            raise
    with gust.use(_gust_devices[kind]) as device:
        yield device
