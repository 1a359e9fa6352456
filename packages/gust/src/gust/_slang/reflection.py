"""Reads a user's declarations from Slang's reflection, as plain data that the cache can hold."""

import re
from ctypes import CDLL
from typing import Any, NamedTuple, TypeAlias

from gust._slang import blobs

# A type: its `kind` and `name`, and then whichever of `scalar`, `count`, `step`, `item` and `fields` it has.
Described: TypeAlias = dict[str, Any]

# Values of the enums in slang.h.
_KINDS = {1: "struct", 2: "array", 3: "matrix", 4: "vector", 5: "scalar", 6: "constants", 7: "resource"}
_SCALARS = {2: "bool", 3: "i32", 4: "u32", 5: "i64", 6: "u64", 7: "f16", 8: "f32", 9: "f64"}
_NONE, _MIXED, _VARYING, _BYTES, _SLOT = 0, 1, 5, 8, 9
_OTHER_CATEGORIES = {_MIXED: "struct that holds a resource", 10: "specialization constant", 11: "push constant"}
_STRUCTURED_BUFFER, _COLUMN_MAJOR, _OUT, _INOUT = 6, 2, 9, 10
_ACCESS = {1: "read", 2: "read_write"}


class Overload(NamedTuple):
    """Types are spelled as in Slang, after `out` or `inout`."""

    parameters: tuple[str, ...]
    result: str


def parameters(slang: CDLL, program: int) -> list[Described]:
    """The globals, and then the entry point's own, but for those that the GPU fills in."""
    entry = slang.spReflection_getEntryPointByIndex(program, 0)
    count = slang.spReflectionEntryPoint_getParameterCount(entry)
    own = [slang.spReflectionEntryPoint_getParameterByIndex(entry, index) for index in range(count)]
    outer, inner = (
        slang.spReflection_getGlobalParamsVarLayout(program),
        slang.spReflectionEntryPoint_getVarLayout(entry),
    )
    return [
        *(_parameter(slang, variable, outer, is_global=True) for variable in _globals(slang, program)),
        *(
            _parameter(slang, variable, inner, is_global=False)
            for variable in own
            if _category(slang, variable) not in (_NONE, _VARYING)
        ),
    ]


def global_names(slang: CDLL, program: int) -> list[str]:
    return [name_of(slang, variable) for variable in _globals(slang, program)]


def entry_point_names(slang: CDLL, program: int) -> list[str]:
    """The functions that are marked as compute shaders."""
    count = slang.spReflection_getEntryPointCount(program)
    entries = [slang.spReflection_getEntryPointByIndex(program, index) for index in range(count)]
    return [
        slang.spReflectionEntryPoint_getName(entry).decode()
        for entry in entries
        if slang.spReflectionEntryPoint_getStage(entry) == 6
    ]


def overloads(slang: CDLL, program: int, name: str) -> list[Overload]:
    if not (found := slang.spReflection_FindFunctionByName(program, name.encode())):
        return []
    functions = [found]
    if slang.spReflectionFunction_isOverloaded(found):
        count = slang.spReflectionFunction_getOverloadCount(found)
        functions = [slang.spReflectionFunction_getOverload(found, index) for index in range(count)]
    return [_overload(slang, function) for function in functions if function]


def name_of(slang: CDLL, variable: int) -> str:
    name: bytes = slang.spReflectionVariable_GetName(slang.spReflectionVariableLayout_GetVariable(variable))
    return name.decode()


def _globals(slang: CDLL, program: int) -> list[int]:
    count = slang.spReflection_GetParameterCount(program)
    return [slang.spReflection_GetParameterByIndex(program, index) for index in range(count)]


def _category(slang: CDLL, variable: int) -> int:
    layout = slang.spReflectionVariableLayout_GetTypeLayout(variable)
    return int(slang.spReflectionTypeLayout_GetParameterCategory(layout))


def _parameter(slang: CDLL, variable: int, scope: int, *, is_global: bool) -> Described:
    """`binding` is a group and a slot. A loose uniform `shares` a constant buffer of that many bytes."""
    field, category, shares = _field(slang, variable), _category(slang, variable), 0
    if category == _SLOT and field["type"]["kind"] == "struct":
        category = _MIXED
    slot = slang.spReflectionVariableLayout_GetOffset(scope, _SLOT)
    if category == _BYTES:
        buffer = slang.spReflectionVariableLayout_GetTypeLayout(scope)
        shares = slang.spReflectionTypeLayout_GetSize(
            slang.spReflectionTypeLayout_GetElementTypeLayout(buffer), _BYTES
        )
    else:
        slot = slang.spReflectionVariableLayout_GetOffset(variable, _SLOT) + (0 if is_global else slot)
    group = slang.spReflectionVariableLayout_GetSpace(scope if shares else variable, _SLOT)
    return field | {
        "is_global": is_global,
        "binding": [group, slot] if category in (_BYTES, _SLOT) else None,
        "shares": shares,
        "category": _OTHER_CATEGORIES.get(category, "ParameterBlock, or another kind that has no one binding"),
    }


def _overload(slang: CDLL, function: int) -> Overload:
    parameters = []
    for index in range(slang.spReflectionFunction_GetParameterCount(function)):
        variable = slang.spReflectionFunction_GetParameter(function, index)
        marks = (("inout ", _INOUT), ("out ", _OUT))
        mark = next((word for word, one in marks if slang.spReflectionVariable_FindModifier(variable, one)), "")
        parameters.append(mark + _spelling(slang, slang.spReflectionVariable_GetType(variable)))
    return Overload(tuple(parameters), _spelling(slang, slang.spReflectionFunction_GetResultType(function)))


def _spelling(slang: CDLL, of: int) -> str:
    """From the name alone, since Slang aborts when asked for the size of a generic vector."""
    name = blobs.fetch(slang.spReflectionType_GetFullName, of).decode(errors="replace")
    return re.sub(r"vector<(\w+), ?(\d)>", r"\1\2", name)


def _field(slang: CDLL, variable: int) -> Described:
    return {
        "name": name_of(slang, variable),
        "offset": slang.spReflectionVariableLayout_GetOffset(variable, _BYTES),
        "type": _type(slang, slang.spReflectionVariableLayout_GetTypeLayout(variable)),
    }


def _type(slang: CDLL, layout: int) -> Described:
    of = slang.spReflectionTypeLayout_GetType(layout)
    kind = _KINDS.get(slang.spReflectionTypeLayout_getKind(layout), "other")
    described: Described = {
        "kind": kind,
        "name": _spelling(slang, of),
        "size": slang.spReflectionTypeLayout_GetSize(layout, _BYTES),
        "stride": slang.spReflectionTypeLayout_GetStride(layout, _BYTES),
    }
    if kind == "resource" and slang.spReflectionType_GetResourceShape(of) == _STRUCTURED_BUFFER:
        described["kind"] = kind = _ACCESS.get(slang.spReflectionType_GetResourceAccess(of), "other")
    if kind in ("array", "constants", "read", "read_write"):
        described["item"] = _type(slang, slang.spReflectionTypeLayout_GetElementTypeLayout(layout))
    if kind == "array":
        described["count"] = slang.spReflectionType_GetElementCount(of)
        described["step"] = slang.spReflectionTypeLayout_GetElementStride(layout, _BYTES)
    elif kind == "struct":
        count = slang.spReflectionTypeLayout_GetFieldCount(layout)
        fields = [slang.spReflectionTypeLayout_GetFieldByIndex(layout, index) for index in range(count)]
        # That of a `cbuffer` has no name.
        described["name"] = (slang.spReflectionType_GetName(of) or b"").decode()
        described["fields"] = [_field(slang, field) for field in fields]
    elif kind in ("scalar", "vector", "matrix"):
        described["scalar"] = _SCALARS.get(slang.spReflectionType_GetScalarType(of))
        described["rows"] = slang.spReflectionType_GetRowCount(of)
        described["count"] = slang.spReflectionType_GetColumnCount(of)
        described["by_columns"] = slang.spReflectionTypeLayout_GetMatrixLayoutMode(layout) == _COLUMN_MAJOR
    return described
