"""One fixture runs a test on each device."""

import pytest

import gust

KINDS = ("gpu", "cpu", "twin")


def pytest_addoption(parser):
    parser.addoption("--devices", default=",".join(KINDS), help="device kinds, separated by commas")
    parser.addoption("--bless", action="store_true", help="rewrite the golden files from today's output")


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(*kinds): the test applies to these devices alone")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_on")
        metafunc.parametrize("device", only.args if only else KINDS, indirect=True)


def pytest_collection_modifyitems(config, items):
    wanted = {None, *config.getoption("--devices").split(",")}
    kept, dropped = [], []
    for item in items:
        kind = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        (kept if kind in wanted else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.fixture(scope="session")
def opened():
    return {}


@pytest.fixture
def device(request, opened):
    if request.param not in opened:
        opened[request.param] = gust.open_device(request.param)
    with gust.use(opened[request.param]):
        yield opened[request.param]
