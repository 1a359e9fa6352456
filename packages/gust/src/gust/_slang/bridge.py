"""The one module that speaks ctypes to Slang, through its flat C API."""

import ctypes
import re
import threading
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

from gust._errors import DeviceError
from gust._slang.gate import Interface, Parameter
from gust._slang.location import NEEDED, OLDEST, library_path
from gust_macros.slang.module import Shape

Target: TypeAlias = Literal["wgsl", "spirv"]

OPTIONS: dict[Target, tuple[str, ...]] = {
    "wgsl": ("-target", "wgsl", "-line-directive-mode", "none"),
    # Later SPIR-V versions use OpCopyLogical, which naga refuses. The optimiser turns `!(a > b)` into an
    # unordered comparison, which naga reads as an ordered one, so that NaN would compare wrongly.
    "spirv": ("-target", "spirv", "-profile", "spirv_1_3", "-fvk-use-entrypoint-name", "-O0"),
}

# Values of the enums in slang.h.
_SLANG_LANGUAGE, _BYTES = 1, 8
_STAGES = {"fragment": 5, "compute": 6}
_STRUCT, _ARRAY, _CONSTANT_BUFFER, _RESOURCE = 1, 2, 6, 7
_STRUCTURED_BUFFER = 6
_ACCESS = {1: "read", 2: "read_write"}
# Slots in the method table of an ISlangBlob.
_RELEASE, _GET_POINTER, _GET_SIZE = 2, 3, 4

_P = c_void_p
# Each function's result, then its parameters.
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "spGetBuildTagString": (c_char_p,),
    "spCreateSession": (_P, c_char_p),
    "spCreateCompileRequest": (_P, _P),
    "spDestroyCompileRequest": (None, _P),
    "spProcessCommandLineArguments": (c_int, _P, _P, c_int),
    "spAddTranslationUnit": (c_int, _P, c_int, c_char_p),
    "spAddTranslationUnitSourceString": (None, _P, c_int, c_char_p, c_char_p),
    "spAddEntryPoint": (c_int, _P, c_int, c_char_p, c_int),
    "spCompile": (c_int, _P),
    "spGetDiagnosticOutput": (c_char_p, _P),
    "spGetEntryPointCode": (_P, _P, c_int, _P),
    "spGetTargetCodeBlob": (c_int, _P, c_int, _P),
    "spGetReflection": (_P, _P),
    "spReflection_GetParameterCount": (c_uint, _P),
    "spReflection_GetParameterByIndex": (_P, _P, c_uint),
    "spReflection_getEntryPointByIndex": (_P, _P, c_size_t),
    "spReflectionEntryPoint_getStage": (c_int, _P),
    "spReflectionEntryPoint_getName": (c_char_p, _P),
    "spReflectionEntryPoint_getComputeThreadGroupSize": (None, _P, c_size_t, _P),
    "spReflectionParameter_GetBindingIndex": (c_uint, _P),
    "spReflectionParameter_GetBindingSpace": (c_uint, _P),
    "spReflectionVariable_GetName": (c_char_p, _P),
    "spReflectionVariableLayout_GetVariable": (_P, _P),
    "spReflectionVariableLayout_GetTypeLayout": (_P, _P),
    "spReflectionVariableLayout_GetOffset": (c_size_t, _P, c_int),
    "spReflectionTypeLayout_GetType": (_P, _P),
    "spReflectionTypeLayout_getKind": (c_int, _P),
    "spReflectionTypeLayout_GetSize": (c_size_t, _P, c_int),
    "spReflectionTypeLayout_GetStride": (c_size_t, _P, c_int),
    "spReflectionTypeLayout_getAlignment": (c_int, _P, c_int),
    "spReflectionTypeLayout_GetFieldCount": (c_uint, _P),
    "spReflectionTypeLayout_GetFieldByIndex": (_P, _P, c_uint),
    "spReflectionTypeLayout_GetElementStride": (c_size_t, _P, c_int),
    "spReflectionTypeLayout_GetElementTypeLayout": (_P, _P),
    "spReflectionType_GetElementCount": (c_size_t, _P),
    "spReflectionType_GetResourceShape": (c_int, _P),
    "spReflectionType_GetResourceAccess": (c_int, _P),
}

_lock = threading.Lock()


class SlangError(Exception):
    """Slang refused a program. The message is its diagnostics."""


@dataclass(frozen=True)
class Compiled:
    code: bytes
    interface: Interface


def compile_slang(source: str, entry_point: str, target: Target = "wgsl", stage: str = "compute") -> Compiled:
    """One entry point as WGSL or SPIR-V, with the reflection of that same compilation."""
    with _lock:
        slang, session = _session()
        request = slang.spCreateCompileRequest(session)
        try:
            options = [option.encode() for option in OPTIONS[target]]
            status = slang.spProcessCommandLineArguments(
                request, (c_char_p * len(options))(*options), len(options)
            )
            unit = slang.spAddTranslationUnit(request, _SLANG_LANGUAGE, b"kernel")
            slang.spAddTranslationUnitSourceString(request, unit, b"kernel.slang", source.encode())
            slang.spAddEntryPoint(request, unit, entry_point.encode(), _STAGES[stage])
            if status < 0 or slang.spCompile(request) < 0 or not (code := _code(slang, request, target)):
                raise SlangError((slang.spGetDiagnosticOutput(request) or b"").decode(errors="replace"))
            return Compiled(code, _interface(slang, slang.spGetReflection(request)))
        finally:
            slang.spDestroyCompileRequest(request)


@cache
def _session() -> tuple[ctypes.CDLL, int]:
    path = library_path()
    try:
        slang = ctypes.CDLL(str(path))
        for name, (result, *parameters) in _SIGNATURES.items():
            function = getattr(slang, name)
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise DeviceError(f"Slang's library {path} cannot be used: {error}") from None
    tag = slang.spGetBuildTagString().decode()
    if tuple(map(int, re.findall(r"\d+", tag))) < OLDEST:
        raise DeviceError(f"{path} is Slang {tag}; {NEEDED}")
    return slang, slang.spCreateSession(None)


def _code(slang: ctypes.CDLL, request: int, target: Target) -> bytes:
    if target == "wgsl":
        size = c_size_t()
        start = slang.spGetEntryPointCode(request, 0, byref(size))
        return ctypes.string_at(start, size.value).rstrip(b"\0") if start else b""
    # SPIR-V is made for the whole program, so its entry point has no code of its own.
    blob = c_void_p()
    if slang.spGetTargetCodeBlob(request, 0, byref(blob)) < 0:
        return b""
    methods = ctypes.cast(blob, POINTER(POINTER(c_void_p)))[0]
    start, length = (CFUNCTYPE(c_size_t, _P)(methods[slot])(blob) for slot in (_GET_POINTER, _GET_SIZE))
    code = ctypes.string_at(start, length)
    CFUNCTYPE(c_uint, _P)(methods[_RELEASE])(blob)
    return code


def _interface(slang: ctypes.CDLL, program: int) -> Interface:
    entry = slang.spReflection_getEntryPointByIndex(program, 0)
    size = (c_size_t * 3)()
    slang.spReflectionEntryPoint_getComputeThreadGroupSize(entry, 3, size)
    count = slang.spReflection_GetParameterCount(program)
    variables = [slang.spReflection_GetParameterByIndex(program, index) for index in range(count)]
    return Interface(
        slang.spReflectionEntryPoint_getName(entry).decode(),
        (size[0], size[1], size[2])
        if slang.spReflectionEntryPoint_getStage(entry) == _STAGES["compute"]
        else None,
        {_name(slang, variable): _parameter(slang, variable) for variable in variables},
    )


def _name(slang: ctypes.CDLL, variable: int) -> str:
    name: bytes = slang.spReflectionVariable_GetName(slang.spReflectionVariableLayout_GetVariable(variable))
    return name.decode()


def _parameter(slang: ctypes.CDLL, variable: int) -> Parameter:
    layout = slang.spReflectionVariableLayout_GetTypeLayout(variable)
    kind, of = slang.spReflectionTypeLayout_getKind(layout), slang.spReflectionTypeLayout_GetType(layout)
    access = "other"
    if kind == _CONSTANT_BUFFER:
        access = "uniform"
    elif kind == _RESOURCE and slang.spReflectionType_GetResourceShape(of) == _STRUCTURED_BUFFER:
        access = _ACCESS.get(slang.spReflectionType_GetResourceAccess(of), access)
    return Parameter(
        slang.spReflectionParameter_GetBindingSpace(variable),
        slang.spReflectionParameter_GetBindingIndex(variable),
        access,
        _shape(slang, slang.spReflectionTypeLayout_GetElementTypeLayout(layout) or layout),
    )


def _shape(slang: ctypes.CDLL, layout: int) -> Shape:
    kind = slang.spReflectionTypeLayout_getKind(layout)
    size = slang.spReflectionTypeLayout_GetSize(layout, _BYTES)
    alignment = slang.spReflectionTypeLayout_getAlignment(layout, _BYTES)
    stride = slang.spReflectionTypeLayout_GetStride(layout, _BYTES)
    if kind == _ARRAY:
        item = _shape(slang, slang.spReflectionTypeLayout_GetElementTypeLayout(layout))
        step = slang.spReflectionTypeLayout_GetElementStride(layout, _BYTES)
        count = slang.spReflectionType_GetElementCount(slang.spReflectionTypeLayout_GetType(layout))
        return Shape(size, alignment, stride, item=replace(item, stride=step), count=count)
    fields = []
    for index in range(slang.spReflectionTypeLayout_GetFieldCount(layout) if kind == _STRUCT else 0):
        field = slang.spReflectionTypeLayout_GetFieldByIndex(layout, index)
        shape = _shape(slang, slang.spReflectionVariableLayout_GetTypeLayout(field))
        fields.append((_name(slang, field), slang.spReflectionVariableLayout_GetOffset(field, _BYTES), shape))
    return Shape(size, alignment, stride, tuple(fields))
