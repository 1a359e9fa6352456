"""Lays types out as WGSL does, from Slang's output. That is what a GPU goes by, whatever reflection says."""

import re

from gust_macros.layout import Layout, round_up

_STRUCT = re.compile(r"^struct (\w+)\n\{\n(.*?)^\};", re.MULTILINE | re.DOTALL)
_MEMBER = re.compile(r"^\s*(?:@align\((\d+)\) )?\w+ : (.+),$", re.MULTILINE)
_ARRAY = re.compile(r"array<(.+?)(?:, \w*\(?\b(\d+)\w*\)?)?>")
_NUMBERS = re.compile(r"(?:mat(\d)x(\d)<|vec(\d)<|atomic<)?(\w+)>?")
_SHARED = re.compile(r"^var<workgroup> \w+ : (.+);$", re.MULTILINE)


class Layouts:
    def __init__(self, wgsl: str) -> None:
        self._structs = {name: _MEMBER.findall(members) for name, members in _STRUCT.findall(wgsl)}
        self.workgroup_bytes = sum(round_up(self.of(name).size, 16) for name in _SHARED.findall(wgsl))

    def of(self, name: str) -> Layout:
        """An array with no length counts as one element."""
        if name in self._structs:
            offsets, end, alignment = [], 0, 1
            for stated, member in self._structs[name]:
                part = self.of(member)
                own = int(stated or part.alignment)
                offsets.append(round_up(end, own))
                end, alignment = offsets[-1] + part.size, max(alignment, own)
            return Layout(round_up(end, alignment), alignment, tuple(offsets))
        item, count = _items(name)
        if item is None:
            size = 2 if "16" in name else 8 if "64" in name else 4
            return Layout(size, size)
        part = self.of(item)
        alignment = part.alignment * (round_up(count, 2) if name.startswith("vec") else 1)
        return Layout(part.stride * count, alignment, step=part.stride)

    def scalars(self, name: str, start: int = 0) -> list[int]:
        """The offset of each, including those that only pad."""
        layout, (item, count) = self.of(name), _items(name)
        if name in self._structs:
            parts = zip(self._structs[name], layout.offsets, strict=True)
            return [at for (_, member), offset in parts for at in self.scalars(member, start + offset)]
        first = self.scalars(item, start) if item else [start]
        return [at + index * layout.step for index in range(count) for at in first]


def _items(name: str) -> tuple[str | None, int]:
    if array := _ARRAY.fullmatch(name):
        return array[1], int(array[2] or 1)
    numbers = _NUMBERS.fullmatch(name)
    if numbers and numbers[1]:
        return f"vec{numbers[2]}<{numbers[4]}>", int(numbers[1])
    return (numbers[4], int(numbers[3])) if numbers and numbers[3] else (None, 1)
