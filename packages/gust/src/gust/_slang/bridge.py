"""Loads Slang with ctypes, declares its flat C API, and compiles."""

import ctypes
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

from gust._errors import DeviceError
from gust._profiles import refuse_slang
from gust._slang import blobs, older
from gust._slang.gate import Interface, Parameter
from gust._slang.location import NEEDED, OLDEST, library_path
from gust._slang.reflection import name_of
from gust._stacks import on_a_deep_stack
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
    # The rest serve hand-written Slang.
    "spAddSearchPath": (None, _P, c_char_p),
    "spGetDependencyFileCount": (c_int, _P),
    "spGetDependencyFilePath": (c_char_p, _P, c_int),
    "spReflection_FindFunctionByName": (_P, _P, c_char_p),
    "spReflection_getEntryPointCount": (c_size_t, _P),
    "spReflection_getGlobalParamsVarLayout": (_P, _P),
    "spReflectionEntryPoint_getParameterByIndex": (_P, _P, c_uint),
    "spReflectionEntryPoint_getParameterCount": (c_uint, _P),
    "spReflectionEntryPoint_getVarLayout": (_P, _P),
    "spReflectionFunction_GetParameter": (_P, _P, c_uint),
    "spReflectionFunction_GetParameterCount": (c_uint, _P),
    "spReflectionFunction_GetResultType": (_P, _P),
    "spReflectionFunction_getOverload": (_P, _P, c_uint),
    "spReflectionFunction_getOverloadCount": (c_uint, _P),
    "spReflectionFunction_isOverloaded": (c_bool, _P),
    "spReflectionType_GetColumnCount": (c_uint, _P),
    "spReflectionType_GetFullName": (c_int, _P, _P),
    "spReflectionType_GetName": (c_char_p, _P),
    "spReflectionType_GetRowCount": (c_uint, _P),
    "spReflectionType_GetScalarType": (c_int, _P),
    "spReflectionTypeLayout_GetMatrixLayoutMode": (c_int, _P),
    "spReflectionTypeLayout_GetParameterCategory": (c_int, _P),
    "spReflectionVariable_FindModifier": (_P, _P, c_int),
    "spReflectionVariable_GetType": (_P, _P),
    "spReflectionVariableLayout_GetSpace": (c_size_t, _P, c_int),
}

_lock = threading.Lock()


class SlangError(Exception):
    """Slang refused a program. The message is its diagnostics."""


@dataclass(frozen=True)
class Compiled:
    code: bytes
    interface: Interface


@dataclass(frozen=True)
class Compilation:
    """A program that compiled. It is valid until its `with` block ends."""

    slang: ctypes.CDLL
    request: int
    target: Target

    @property
    def reflection(self) -> int:
        return int(self.slang.spGetReflection(self.request))

    def code(self) -> bytes:
        if self.target == "spirv" and _release(self.slang) < older.SOUND_SPIRV:
            raise DeviceError(older.NO_SPIRV)
        if not (code := _code(self.slang, self.request, self.target)):
            raise _failure(self.slang, self.request)
        if self.target == "wgsl" and _release(self.slang) < older.SOUND:
            return older.repaired(code.decode()).encode()
        return code

    def files(self) -> list[str]:
        count = self.slang.spGetDependencyFileCount(self.request)
        return [os.fsdecode(self.slang.spGetDependencyFilePath(self.request, index)) for index in range(count)]


def compile_slang(
    source: str,
    entry_point: str,
    target: Target = "wgsl",
    stage: str = "compute",
    search_paths: Iterable[str] = (),
) -> Compiled:
    """One entry point as WGSL or SPIR-V, with the reflection of that same compilation."""
    with compilation(source, entry_point, target, stage, search_paths=search_paths) as done:
        return Compiled(done.code(), _interface(done.slang, done.reflection))


@contextmanager
def compilation(
    source: str,
    entry_point: str | None,
    target: Target = "wgsl",
    stage: str = "compute",
    *,
    path: str = "gust-kernel.slang",
    search_paths: Iterable[str] = (),
) -> Iterator[Compilation]:
    """With no entry point, the source is checked and no code is made. `path` is where it came from."""
    refuse_slang("compiling a kernel")
    with _lock:
        slang, session = _session()
        request = slang.spCreateCompileRequest(session)
        try:
            options = [
                option.encode() for option in (*OPTIONS[target], *([] if entry_point else ["-no-codegen"]))
            ]
            status = slang.spProcessCommandLineArguments(
                request, (c_char_p * len(options))(*options), len(options)
            )
            for folder in search_paths:
                slang.spAddSearchPath(request, os.fsencode(folder))
            unit = slang.spAddTranslationUnit(request, _SLANG_LANGUAGE, b"gust_kernel")
            text = older.prepared(source, _release(slang)).encode("utf-8", "surrogateescape")
            slang.spAddTranslationUnitSourceString(request, unit, os.fsencode(path), text)
            if entry_point:
                slang.spAddEntryPoint(request, unit, entry_point.encode(), _STAGES[stage])
            if status < 0 or on_a_deep_stack(lambda: slang.spCompile(request)) < 0:
                raise _failure(slang, request)
            yield Compilation(slang, request, target)
        finally:
            slang.spDestroyCompileRequest(request)


def version() -> str:
    """The release, such as "2026.12". This loads the library."""
    with _lock:
        tag: bytes = _session()[0].spGetBuildTagString()
    return tag.decode()


def _after_fork() -> None:
    """A thread that was compiling is gone, and has left its session half changed."""
    global _lock
    if _lock.locked():
        _lock = threading.Lock()
        _session.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _failure(slang: ctypes.CDLL, request: int) -> SlangError:
    return SlangError((slang.spGetDiagnosticOutput(request) or b"").decode(errors="replace"))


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
    if _release(slang) < OLDEST:
        raise DeviceError(f"{path} is Slang {slang.spGetBuildTagString().decode()}; {NEEDED}")
    if sys.platform == "win32":
        # Slang loads slang-glslang by its name, and Python has taken Slang's folder off the search path.
        os.add_dll_directory(str(path.parent.absolute()))
    return slang, slang.spCreateSession(None)


def _release(slang: ctypes.CDLL) -> tuple[int, ...]:
    return tuple(map(int, re.findall(rb"\d+", slang.spGetBuildTagString())))


def _code(slang: ctypes.CDLL, request: int, target: Target) -> bytes:
    if target == "wgsl":
        size = c_size_t()
        start = slang.spGetEntryPointCode(request, 0, byref(size))
        return ctypes.string_at(start, size.value).rstrip(b"\0") if start else b""
    # SPIR-V is made for the whole program, so its entry point has no code of its own.
    return blobs.fetch(slang.spGetTargetCodeBlob, request, 0)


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
        {name_of(slang, variable): _parameter(slang, variable) for variable in variables},
    )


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
        fields.append((name_of(slang, field), slang.spReflectionVariableLayout_GetOffset(field, _BYTES), shape))
    return Shape(size, alignment, stride, tuple(fields))
