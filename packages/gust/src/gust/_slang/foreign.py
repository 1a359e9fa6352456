"""Checks the Slang functions that a Python kernel calls, before the kernel is compiled."""

import os
import re
from pathlib import Path

from gust._slang import bridge, reflection, sources, written
from gust._slang.reflection import Overload
from gust._slang.written import MISMATCH, UNSUPPORTED
from gust_macros.declarations import SlangFile
from gust_macros.tree import Import
from gust_macros.types import BOOL, F32, I32, U32, Type, Vector

_SCALARS = {BOOL: "bool", I32: "int", U32: "uint", F32: "float"}
_SPELLINGS: dict[Type | None, str] = {
    **dict(_SCALARS.items()),
    **{Vector(of, count): f"{name}{count}" for of, name in _SCALARS.items() for count in (2, 3, 4)},
}


def checked(imports: tuple[Import, ...], target: bridge.Target) -> list[sources.Sources]:
    """Raises CompileError unless each file compiles, and has its functions as Python declares them."""
    files: dict[SlangFile, list[Import]] = {}
    stems: dict[str, str] = {}
    for each in imports:
        files.setdefault(each.file, []).append(each)
        if (other := stems.setdefault(Path(each.file.path).stem, each.file.path)) != each.file.path:
            cause = f"one kernel calls into both {other} and {each.file.path}, which are one module to Slang"
            raise _error(UNSUPPORTED, cause, "rename one of the files", each)
    return [_check_file(file, functions, target) for file, functions in files.items()]


def folders(files: list[sources.Sources]) -> list[str]:
    """One search path for all of a kernel's files, provided that it leads each import where its own would."""
    merged = tuple(dict.fromkeys(folder for each in files for folder in written.folders_of(each.file)))
    for each in files if len(files) > 1 else ():
        path = Path(each.file.path)
        namesakes = {
            os.path.realpath(found) for folder in merged if (found := Path(folder, path.name)).is_file()
        }
        reached = namesakes | sources.read(str(path), merged).texts.keys()
        if others := sorted(reached - each.texts.keys()):
            cause = f"one kernel calls into several folders, where {others[0]} could hide a module of its name"
            raise written.error(UNSUPPORTED, cause, "give each module a name of its own", str(path))
    return list(merged)


def _check_file(file: SlangFile, functions: list[Import], target: bridge.Target) -> sources.Sources:
    read = sources.read(file.path, file.search_paths)
    with written.compilation(read, None) as done:
        if names := reflection.global_names(done.slang, done.reflection):
            cause = f"`{names[0]}` is a shader parameter, which a Python kernel has no way to bind"
            remedy = "move the functions that Python calls to a file that neither has nor imports one"
            raise written.error(UNSUPPORTED, cause, remedy, *written.line_of(read, names[0]))
        for function in functions:
            _check_signature(function, reflection.overloads(done.slang, done.reflection, function.name), read)
    if target == "spirv" and (place := written.find(read, r"\bfor\s*\(")):
        cause = "Slang's `for` loops run wrongly as SPIR-V through wgpu, and this kernel needs SPIR-V"
        raise written.error(UNSUPPORTED, cause, "write the loop with `while`", *place)
    return read


def _check_signature(function: Import, overloads: list[Overload], read: sources.Sources) -> None:
    for of in (*function.parameters, function.result):
        if of not in _SPELLINGS:
            cause = f"{of} cannot pass between Python and the Slang function `{function.name}`"
            raise _error(UNSUPPORTED, cause, "use bool, i32, u32, f32 or a vector", function)
    # The overloads include Slang's own functions.
    if not overloads or not written.find(read, rf"\b{re.escape(function.name)}\s*[(<]"):
        cause = f"{function.file.path} has no function `{function.name}`"
        raise _error(MISMATCH, cause, "give the Slang function's name as `name`", function)
    declared = Overload(tuple(_SPELLINGS[of] for of in function.parameters), _SPELLINGS[function.result])
    if declared not in overloads:
        shown, *theirs = (
            f"`{each.result} {function.name}({', '.join(each.parameters)})`" for each in (declared, *overloads)
        )
        path, line = written.line_of(read, function.name)
        cause = f"Python declares {shown}, but {path}:{line} has {' and '.join(theirs)}"
        raise _error(MISMATCH, cause, "give both the same types, since none is converted", function)


def _error(code: str, cause: str, remedy: str, function: Import) -> Exception:
    return written.error(code, cause, remedy, function.location.filename, function.location.lineno)
