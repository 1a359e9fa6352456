import pytest

import gust


@pytest.fixture(autouse=True)
def twin():
    device = gust.open_device("twin")
    with gust.use(device):
        yield device
