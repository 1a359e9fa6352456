import pytest

import gust
from gust_cpu.target import available


@pytest.fixture(scope="module", params=list(available()))
def each_simd(request):
    """Runs a test with each instruction set that this processor has, and so at several widths."""
    device = gust.open_device("cpu", simd=request.param, threads=1)
    with gust.use(device):
        yield device
    device.close()


@pytest.fixture(scope="module")
def four_threads():
    device = gust.open_device("cpu", threads=4)
    with gust.use(device):
        yield device
    device.close()
