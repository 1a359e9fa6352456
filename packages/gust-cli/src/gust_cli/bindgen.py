"""`gust bindgen`: a typed Python module for the entry points of a Slang file."""

import keyword
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from gust import ArgumentError, RawKernel
from gust._raw.compiled import entry_points
from gust._raw.interface import Parameter
from gust._raw.paths import watch
from gust._raw.types import python_name, structs_of
from gust_macros.types import Array, BufferType, Scalar, Struct, Type, Vector

_MARK = '"""Written by `gust bindgen`. Edit the Slang file, and run that again."""'
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(short_help="Write a typed Python module for a Slang file.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: FILE_slang.py]"
)
@click.option("-e", "--entry", "entries", multiple=True, help="An entry point.  [default: all that are marked]")
@click.option("-I", "--search-path", "folders", multiple=True, type=_FOLDER, help="A folder of Slang modules.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if the module is out of date.")
def bindgen(
    file: Path, output: Path | None, entries: Sequence[str], folders: Sequence[Path], check: bool
) -> None:
    """Writes a typed Python module for a Slang file."""
    output = output or file.with_name(f"{file.stem.replace('-', '_')}_slang.py")
    text = module_text(file, entries, folders, output.parent)
    old = output.read_text("utf-8", "replace") if output.exists() else ""
    if check and old != text:
        raise ArgumentError(f"{output} is out of date; run this command without --check")
    if old and not old.startswith(_MARK):
        raise ArgumentError(f"{output} was not written by gust bindgen; remove it, or choose another --output")
    if old != text:
        output.write_text(text, "utf-8", newline="\n")
    click.echo(f"{output} is up to date" if old == text else f"wrote {output}")


def module_text(file: Path, entries: Sequence[str], folders: Sequence[Path], home: Path) -> str:
    """The module finds the file and the folders from `home`, which is its own folder."""
    names = list(dict.fromkeys(entries or entry_points(watch(file, folders)())))
    if not names:
        raise ArgumentError(f'{file} has no function marked [shader("compute")]; mark one, or use --entry')
    kernels = {
        name: RawKernel(file, name, search_paths=folders)._program().reflected.parameters for name in names
    }
    structs = list(dict.fromkeys(structs_of(each.type for found in kernels.values() for each in found)))
    exported = [*(struct.name for struct in structs), *map(python_name, names)]
    _check_names(["_gust", "_typing", "_Path", "_HERE", *exported, *(f"_{name}_signature" for name in names)])

    def located(path: Path) -> str:
        return f"_HERE / {Path(os.path.relpath(path, home)).as_posix()!a}"

    search = f"    search_paths=[{', '.join(map(located, folders))}],\n" if folders else ""
    blocks = [*map(_class, structs)]
    for name, parameters in kernels.items():
        arguments = f"    {located(file)},\n    {name!a},\n{search}    signature=_{name}_signature,\n"
        blocks += [_signature(name, parameters), f"{python_name(name)} = _gust.RawKernel(\n{arguments})"]
    typing = "import typing as _typing\n" * any("_typing." in block for block in blocks)
    head = (
        f"{_MARK}\n\n{typing}from pathlib import Path as _Path\n\nimport gust as _gust\n\n"
        f"__all__ = {exported!r}\n\n_HERE = _Path(__file__).parent"
    )
    return "\n\n\n".join([head, *blocks]) + "\n"


def _class(struct: Struct) -> str:
    # In a class, a field would hide a type of its name from the annotations after it.
    used = {inner.name for inner in structs_of(field.type for field in struct.fields)}
    _check_names(["_gust", "_typing", *used, *(field.name for field in struct.fields)])
    fields = "".join(f"\n    {field.name}: {_annotation(field.type)}" for field in struct.fields)
    return f"@_gust.struct\nclass {struct.name}:{fields}"


def _signature(name: str, parameters: Sequence[Parameter]) -> str:
    _check_names(each.name for each in parameters)
    lines = "".join(f"    {each.name}: {_annotation(each.type)},\n" for each in parameters)
    return f"def _{name}_signature(\n{lines}) -> None: ..."


def _annotation(of: Type | BufferType) -> str:
    match of:
        case BufferType():
            return f"_gust.{'RW' if of.writable else ''}StructuredBuffer[{_annotation(of.element)}]"
        case Scalar() | Vector():
            return f"_gust.{of}"
        case Array():
            return f"_gust.Array[{_annotation(of.element)}, _typing.Literal[{of.count}]]"
        case Struct():
            return of.name


def _check_names(names: Iterable[str]) -> None:
    """These share a Python scope, and only an identifier may become code."""
    seen = set()
    for name in names:
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name) or name.startswith("__"):
            raise ArgumentError(f"{name!r} cannot be a name in the Python module; rename it in the Slang file")
        if name in seen:
            raise ArgumentError(f"{name!r} would name two things in the Python module; rename one of them")
        seen.add(name)
