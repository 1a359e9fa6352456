"""wgpu's rules for views, which it would enforce by dropping a whole batch."""

import pytest

import gust
from gust.devices.conformance._rig import Rig

pytestmark = pytest.mark.only_on("gpu")


def test_a_view_is_aligned_and_lies_in_its_storage(device):
    with Rig(device) as rig:
        storage, alignment = rig.holding(range(256)), device.properties.binding_alignment
        with pytest.raises(gust.DeviceError, match=f"multiple of {alignment}"):
            rig.backend.view(storage, alignment // 2, 4)
        with pytest.raises(gust.DeviceError, match="do not lie in"):
            rig.backend.view(storage, alignment, 1024)


def test_reading_one_view_and_writing_another_is_refused_with_no_loss_of_earlier_work(device):
    with Rig(device) as rig:
        storage = rig.holding([0] * 256)
        rig.bump(4, 1)(storage)
        with pytest.raises(gust.DeviceError, match="lie in one allocation"):
            rig.affine(4, 1, 0)(rig.backend.view(storage, 0, 16), rig.backend.view(storage, 256, 16))
        assert rig.read(storage, 5).tolist() == [1, 1, 1, 1, 0]


def test_a_view_that_lacks_its_padding_can_be_read_and_not_written(device):
    with Rig(device) as rig:
        storage, out = rig.holding(range(8)), rig.holding([0] * 4)
        view = rig.backend.view(storage, 0, 12)
        rig.affine(3, 2, 0)(view, out)
        assert rig.read(out, 3).tolist() == [0, 2, 4]
        with pytest.raises(gust.DeviceError, match="would change what follows the view"):
            rig.affine(3, 2, 0)(out, view)


def test_equal_views_share_a_bind_group_which_goes_with_the_allocation(device):
    with Rig(device) as rig:
        storage, bump, before = rig.holding([0] * 256), rig.bump(4, 1), device.stats()["bind_groups"]
        for _ in range(3):
            bump(view := rig.backend.view(storage, 256, 16))
        assert device.stats()["bind_groups"] == before + 1
    assert device.stats()["bind_groups"] == before
    with pytest.raises(gust.DeviceError, match="was released"):
        bump(view)
