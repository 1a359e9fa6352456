import pytest

import gust


@pytest.fixture
def simulate(monkeypatch):
    """Installs a simulated driver, and fails the test if anything misused it."""
    from tests.cuda.simulation import install

    made = []
    yield lambda *args, **options: made.append(install(monkeypatch, *args, **options)) or made[-1]
    assert [each for simulator in made for each in simulator.violations] == []


@pytest.fixture(params=["cuda", "hip"])
def driver(request, simulate):
    """Each vendor's in turn, with two cards."""
    return simulate(request.param, cards=2)


@pytest.fixture
def card(driver):
    """The first of them, as the default device."""
    with gust.open_device(driver.kind.backend) as device, gust.use(device):
        yield device
