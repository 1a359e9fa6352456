"""Fits a compiled entry point to the way that GUST launches any kernel.

Its buffers are renumbered into group 0, wherever the file put them. Its constant buffers become the members of
one block, so that values cost no upload of their own.
"""

import re
from dataclasses import dataclass
from typing import Any

from gust._raw.types import Unsupported, element_type, offsets, python_name, value_type
from gust._raw.wgsl import Layouts
from gust._slang import written
from gust._slang.reflection import Described
from gust._slang.sources import Sources
from gust_macros.layout import round_up
from gust_macros.slang.module import Binding, Shape
from gust_macros.types import BufferType, Type

_GLOBAL = re.compile(r"^@binding\((\d+)\) @group\((\d+)\) var(?:<[^>]*>)? (\w+) : (.*);$", re.MULTILINE)
_ENTRY = re.compile(r"^@workgroup_size\((\d+), (\d+), (\d+)\)\nfn (\w+)\(", re.MULTILINE)
_CAPABILITIES = {"f16": r"enable f16;", "subgroups": r"enable subgroups;", "i64": r"\b([iu]64|u?int64_t)\b"}
_BLOCK, _ROW = "gust_block", Shape(16, 16, 16)


@dataclass(frozen=True)
class Parameter:
    """`offsets` places a value's scalars in the block, and is empty if the code never reads it.

    `is_measured` says that the code asks for a buffer's length.
    """

    name: str
    type: Type | BufferType
    offsets: tuple[int, ...] = ()
    is_measured: bool = False


@dataclass(frozen=True)
class Interface:
    parameters: tuple[Parameter, ...]
    requires: frozenset[str]
    module: written.WrittenModule


def interface_of(sources: Sources, compiled: dict[str, Any]) -> Interface:
    linker = _Linker(compiled["wgsl"])
    for parameter in compiled["parameters"]:
        try:
            linker.add(parameter)
        except Unsupported as refusal:
            place = written.line_of(sources, refusal.path.rpartition(".")[2])
            cause = f"GUST cannot pass `{refusal.path}`, which {refusal.what}"
            raise written.error(written.UNSUPPORTED, cause, refusal.remedy, *place) from None
    if unbound := linker.unbound():
        cause = f"GUST cannot pass `{unbound.rpartition('_')[0]}`, which is not a parameter of its own"
        raise written.error(written.UNSUPPORTED, cause, "declare each buffer by itself", sources.file.path)
    requires = frozenset(name for name, sign in _CAPABILITIES.items() if re.search(sign, compiled["wgsl"]))
    return Interface(tuple(linker.parameters), requires, linker.module(sources.file.path))


class _Linker:
    def __init__(self, wgsl: str) -> None:
        self._wgsl = wgsl
        # Slang declares only what the entry point uses.
        self._declared = list(_GLOBAL.finditer(wgsl))
        self._types, self._layouts = {found[3]: found[4] for found in self._declared}, Layouts(wgsl)
        self.parameters: list[Parameter] = []
        self._bindings: list[Binding] = []
        # By the names in the WGSL: each buffer's slot, and each constant buffer's start and size in the block.
        self._slots: dict[str, int] = {}
        self._members: dict[str, tuple[int, int]] = {}
        self._reflected: dict[str, list[int]] = {}

    def add(self, parameter: Described) -> None:
        name, of = parameter["name"], parameter["type"]
        if parameter["binding"] is None:
            raise Unsupported(name, f"is a {parameter['category']}")
        declared = next((found[3] for found in self._declared if _holds(found, parameter)), None)
        if declared is None and parameter["is_global"]:
            return
        if of["kind"] in ("read", "read_write"):
            self._add_buffer(name, of, declared)
        elif of["kind"] != "constants":
            self._add_value(name, of, parameter["offset"], declared, parameter["shares"])
        elif not of["item"]["name"]:
            # The members of a `cbuffer` are globals.
            for field in of["item"]["fields"]:
                self._add_value(field["name"], field["type"], field["offset"], declared, of["item"]["stride"])
        else:
            self._add_value(name, of["item"], 0, declared, of["item"]["stride"])

    def unbound(self) -> str | None:
        names = (found[3] for found in self._declared)
        return next((name for name in names if name not in self._slots and name not in self._members), None)

    def module(self, path: str) -> written.WrittenModule:
        entry = _ENTRY.search(self._wgsl)
        assert entry is not None
        # As arrays of rows they stay out of immediates, where Vulkan lets no invocation choose its own index.
        fields = tuple(
            (name, start, Shape(size, 16, size, item=_ROW, count=size // 16))
            for name, (start, size) in self._members.items()
        )
        size = self._block_size() or 16
        return written.WrittenModule(
            source=self._linked(),
            entry_point=entry[4],
            workgroup_size=(int(entry[1]), int(entry[2]), int(entry[3])),
            lanes=1,
            bindings=tuple(self._bindings),
            block_name=_BLOCK,
            block=Shape(size, 16, size, fields),
            workgroup_bytes=self._layouts.workgroup_bytes,
            sites=(),
            path=path,
        )

    def _add_buffer(self, name: str, of: Described, declared: str | None) -> None:
        element, writable = element_type(of["item"], name), of["kind"] == "read_write"
        stride, slot = of["item"]["stride"], len(self._bindings)
        self._bindings.append(Binding(name, slot, writable, Shape(stride, 4, stride)))
        if declared:
            self._confirm(name, declared, list(offsets(of["item"])), stride)
            self._slots[declared] = slot
        is_measured = f"arrayLength(&{declared})" in self._wgsl
        self._append(Parameter(python_name(name), BufferType(element, 1, writable), (), is_measured))

    def _add_value(self, name: str, of: Described, offset: int, declared: str | None, size: int) -> None:
        """`size` is that of the constant buffer that holds it."""
        value, places = value_type(of, name), tuple[int, ...]()
        if declared:
            start, _ = self._members.setdefault(declared, (self._block_size(), round_up(size, 16)))
            self._confirm(name, declared, list(offsets(of, offset)), round_up(size, 16))
            places = tuple(offsets(of, start + offset))
        self._append(Parameter(python_name(name), value, places))

    def _confirm(self, name: str, declared: str, reflected: list[int], size: int) -> None:
        """Slang reflects `packoffset` and `[[vk::offset]]`, and then writes WGSL that ignores them."""
        of, known = self._types[declared], self._reflected.setdefault(declared, [])
        known += reflected
        actual = iter(self._layouts.scalars(of))
        stride = round_up(self._layouts.of(of).size, 16 if declared in self._members else 1)
        # Each test of `in` moves the iterator on, so the order counts too.
        if stride != size or not all(offset in actual for offset in known):
            what = "does not lie in Slang's WGSL where its reflection says"
            raise Unsupported(name, what, "leave out explicit offsets, and order the fields as you need them")

    def _append(self, parameter: Parameter) -> None:
        if any(parameter.name == other.name for other in self.parameters):
            raise Unsupported(parameter.name, "shares its name with another parameter", "rename one of them")
        self.parameters.append(parameter)

    def _block_size(self) -> int:
        return sum(size for _, size in self._members.values())

    def _linked(self) -> str:
        def rebound(found: re.Match[str]) -> str:
            slot = self._slots.get(found[3])
            return "" if slot is None else f"@binding({slot}) @group(0) {found[0][found[0].index('var') :]}"

        wgsl = _GLOBAL.sub(rebound, self._wgsl)
        if not self._members:
            return wgsl
        wgsl = re.sub(rf"(?<![.\w])({'|'.join(self._members)})\b", rf"{_BLOCK}.\1", wgsl)
        members = "".join(f"    @align(16) {name} : {self._types[name]},\n" for name in self._members)
        block = f"@binding(0) @group(1) var<uniform> {_BLOCK} : gust_Block;"
        return f"{wgsl}\nstruct gust_Block\n{{\n{members}}};\n\n{block}\n"


def _holds(declared: re.Match[str], parameter: Described) -> bool:
    """Two entry points may each have a global at one binding, so its name must fit too."""
    stem = declared[3].rpartition("_")[0].replace("_", "")
    is_named = parameter["shares"] or stem.endswith(re.sub(r"[^A-Za-z0-9]", "", parameter["name"]))
    return [int(declared[2]), int(declared[1])] == parameter["binding"] and bool(is_named)
