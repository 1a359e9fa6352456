"""Tensors as buffers and buffers as tensors, with no copy where the device can reach the memory."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from gust._data import foreign
from gust._data.allocation import MADE, Allocation
from gust._data.formats import SCALARS, Format, format_of, format_on
from gust._data.libraries import dtype_named
from gust._data.refusal import RefusalError
from gust._data.rules import MAX_ELEMENTS
from gust._data.shapes import byte_bounds
from gust._data.tensors import borrowed
from gust._data.vec import GpuVec, view_of
from gust._devices.cards import card_device
from gust._devices.choice import device_for_one_thread
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._tape.memory import Vec

torch: Any = import_module("torch")
Tensor: TypeAlias = Any

_WORD = 4
_CUDA, _ROCM = 2, 10
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def is_traced(tensor: Tensor) -> bool:
    """Whether it stands in for a tensor while `torch.compile` makes a graph."""
    return type(tensor) not in _PLAIN and torch._subclasses.fake_tensor.is_fake(tensor)


def place_of_tensors(title: str, tensors: Sequence[Tensor]) -> Any:
    """PyTorch's device. As in its own operations, a number on the CPU goes with tensors anywhere."""
    places = {each.device for each in tensors if each.ndim or each.device.type != "cpu"}
    if len(places) > 1:
        raise ArgumentError(f"the tensors of {title} are on different devices: {sorted(map(str, places))}")
    place = places.pop() if places else torch.device("cpu")
    if place.type not in ("cpu", "cuda"):
        raise ArgumentError(f"{title} takes tensors on the CPU or on CUDA, and not on {place}; pass x.cpu()")
    return place


def device_for(place: Any) -> Device:
    """Tensors on the CPU stay there, unless the user has chosen another device."""
    if place.type == "cpu":
        return device_for_one_thread()
    return card_device((_ROCM if torch.version.hip else _CUDA, place.index))


def format_for(tensor: Tensor, device: Device) -> Format:
    dtype = dtype_named(tensor.dtype)
    if isinstance(dtype, str) or dtype.name not in SCALARS:
        raise RefusalError(f"holds {dtype}, which is not a type of the kernel language")
    if tensor.layout is not torch.strided:
        raise RefusalError(f"is a Tensor with the layout {tensor.layout}; pass x.to_dense()")
    return format_on(format_of(SCALARS[dtype.name]), device.properties)


def repeats_elements(tensor: Tensor) -> bool:
    """As an expanded tensor does. Each of its elements has a gradient of its own."""
    span = 1
    for step, size in () if tensor.is_contiguous() else sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and step < span:
            return True
        span += step * (size - 1)
    return False


def as_vec(tensor: Tensor, device: Device) -> tuple[Vec, bool]:
    """A buffer for a detached tensor, and whether it is the tensor's own memory."""
    form, is_own = format_for(tensor, device), True
    if tensor.is_conj() or tensor.is_neg() or repeats_elements(tensor):
        tensor, is_own = tensor.resolve_conj().resolve_neg().contiguous(), False
    if tensor.is_cuda:
        vec = borrowed(tensor)
        assert vec._allocation.loan
        vec._allocation.loan.move(vec, device) if vec.device is not device else None
        if vec._allocation.loan.is_copied:
            return vec.copy(), False
    elif device._uses_host_memory and form.direct and tensor.numel():
        shape, strides = tuple(tensor.shape), tuple(form.stride * step for step in tensor.stride())
        memory = Allocation.foreign(
            device, tensor.data_ptr(), byte_bounds(shape, strides, form.stride)[1], tensor
        )
        vec = view_of(memory, form, 0, shape, strides, False)
    else:
        vec, is_own = GpuVec(foreign.readable(tensor), device=device), False
    if vec._allocation.address:
        vec._is_whole = vec._strides is None and vec.size <= MAX_ELEMENTS and not vec._nbytes % _WORD
    vec._allocation.origin = MADE
    return vec, is_own


def as_tensor(vec: Vec, place: Any) -> Tensor:
    """The tensor takes over the memory, if it can reach that."""
    if vec._format.base.names:
        raise ArgumentError(f"a tensor cannot hold {vec._format.element}; return a buffer of numbers")
    if place.type == "cuda" and vec.__dlpack_device__()[0] in (_CUDA, _ROCM):
        return torch.from_dlpack(vec)
    return from_array(np.asarray(vec) if vec._can_lend else vec.to_numpy()).to(place)


def from_array(array: Any) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
