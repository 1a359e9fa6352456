"""The device for memory that lies on a card, by DLPack's type and index."""

import os
from contextlib import suppress

from gust._devices import choice, providers
from gust._devices.device import Device
from gust._errors import DeviceError

_BACKENDS = {2: "cuda", 10: "hip"}
_opened: dict[tuple[int, int], Device] = {}


def card_device(place: tuple[int, int]) -> Device:
    """The default device if it is on that card, and else one that all such calls share."""
    for device in choice.chosen.get(), choice._default, _opened.get(place):
        if device is not None and device._backend.properties.dlpack_device == place and not device._was_closed:
            return device
    if (backend := _BACKENDS.get(place[0])) is None:
        raise DeviceError("only CUDA's and HIP's memory can be shared")
    provider = providers.find(backend, "its backend")[1][0]
    names = (backend, "auto", "gpu") if backend == "cuda" and place[1] == 0 else (backend,)
    with choice._opening:
        # Buffers cannot pass between two devices, so the default one had better be this one.
        if not choice._live(choice._default) and (os.environ.get("GUST_DEVICE") or "auto") in names:
            with suppress(DeviceError):
                if (default := choice._open_default()).properties.dlpack_device == place:
                    return default
        if not choice._live(_opened.get(place)):
            _opened[place] = Device(provider.open({"adapter": place[1]}))
        return _opened[place]


def some_card_device(device_type: int) -> Device:
    """For memory whose card is not known yet."""
    for device in choice.chosen.get(), choice._default, *_opened.values():
        if device and not device._was_closed and (device.properties.dlpack_device or (0, 0))[0] == device_type:
            return device
    return card_device((device_type, 0))
