"""DLPack's capsules, as dlpack.h lays them out."""

import ctypes
from ctypes import POINTER, Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
VERSION = (1, 0)
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_UNSIGNED, _BFLOAT, _BOOL = 1, 4, 6
# The flags for a tensor that must not be written, and for one that is a copy.
_READ_ONLY, _COPIED = 1, 2

# Prototypes of our own, since other libraries set the types of the shared ones.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    @property
    def dtype_name(self) -> str:
        kind = _KINDS.get(self.code, f"type {self.code} of ")
        name = "bool" if (self.code, self.bits) == (_BOOL, 8) else f"{kind}{self.bits}"
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


class _Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


def opened(capsule: object) -> tuple[Tensor, bool]:
    """Its tensor, and whether a write would be wrong or lost. The capsule goes on owning the memory."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return Tensor.from_address(_pointer_of(capsule, name)), False
    managed = _Versioned.from_address(_pointer_of(capsule, b"dltensor_versioned"))
    if managed.major != VERSION[0]:
        raise BufferError(f"its capsule is of DLPack {managed.major}")
    return managed.tensor, bool(managed.flags & (_READ_ONLY | _COPIED))


def of_array(array: Any, **options: Any) -> Any:
    """`array.__dlpack__(**options)`, which NumPy refuses for bfloat16."""
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view("u2").__dlpack__(**options)
    opened(capsule)[0].code = _BFLOAT
    return capsule


def capsule_of(footprint: Any, place: tuple[int, int], max_version: object) -> Any:
    """For a NumPy array at the card's addresses. NumPy makes the capsule, whose deleter is then safe C."""
    capsule = of_array(footprint, **({"max_version": max_version} if max_version else {}))
    tensor = opened(capsule)[0]
    tensor.device_type, tensor.device_id = place
    if not footprint.size:
        tensor.data = 0
    return capsule


def as_copy(capsule: Any) -> Any:
    """Tells the consumer that it owns the memory alone. The older kind of capsule has no flags."""
    if (name := _name_of(capsule)) == b"dltensor_versioned":
        _Versioned.from_address(_pointer_of(capsule, name)).flags |= _COPIED
    return capsule


class AsBits:
    """Another library's array, which NumPy imports as uint16 if it `was_bfloat`."""

    def __init__(self, array: Any) -> None:
        self._array, self.was_bfloat = array, False

    def __dlpack__(self, **options: Any) -> Any:
        tensor = opened(capsule := self._array.__dlpack__(**options))[0]
        if tensor.dtype_name == "bfloat16":
            tensor.code, self.was_bfloat = _UNSIGNED, True
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def stream_number(handle: int, device_type: int) -> int:
    """Both protocols call CUDA's default stream 1, since 0 would be ambiguous."""
    return handle or int(device_type == CUDA)
