"""gust_algo on the arrays of other libraries."""

import numpy as np
import pandas as pd
import pytest
import torch

import gust
import gust_algo
from gust import GpuVec

pytestmark = pytest.mark.only_on("gpu", "cpu")
KEYS = torch.randperm(50, generator=torch.Generator().manual_seed(0), dtype=torch.int32)


def test_tensors_and_series_are_data(device):
    series = pd.Series(KEYS.numpy(), dtype="Int32")
    assert gust_algo.sum(series) == KEYS.sum()
    assert gust_algo.inclusive_scan(KEYS).tolist() == KEYS.cumsum(0).tolist()
    assert gust_algo.compact(series, KEYS > 20).tolist() == KEYS[KEYS > 20].tolist()
    assert gust_algo.gather(KEYS, series).tolist() == KEYS[KEYS].tolist()


@pytest.mark.parametrize("step", [1, 2])
def test_a_tensor_is_sorted_in_place_and_returned(device, step):
    whole, expected = KEYS.clone(), KEYS.clone()
    view, expected[::step] = whole[::step], KEYS[::step].sort().values
    assert gust_algo.sort(view, out=view) is view
    assert torch.equal(whole, expected)


def test_a_result_is_never_written_to_a_copy(device):
    with pytest.raises(gust.ArgumentError, match="'out' of sort is written, but this Series does not let"):
        gust_algo.sort(KEYS, out=pd.Series(KEYS.numpy()))


def test_a_result_may_overlap_a_view_of_its_buffer(device):
    vec = GpuVec.from_numpy(KEYS)
    gust_algo.gather(np.asarray(vec), KEYS, out=vec)
    assert vec.to_numpy().tolist() == KEYS[KEYS].tolist()
