"""Links LLVM's one relocatable object for an AMD card into a code object, as `ld.lld -shared` would.

The object refers only to itself, and only by distances. So this lays out its sections, fills those distances
in, and adds the tables that a loader reads. A section's address is its offset in the file.
"""

import struct
from dataclasses import astuple, dataclass
from typing import NamedTuple

from gust import DeviceError
from gust_macros.layout import round_up

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_PAGE = 0x1000

_ET_DYN = 3
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_STRTAB, _SHT_RELA, _SHT_HASH, _SHT_DYNAMIC, _SHT_NOTE = range(1, 8)
_SHT_DYNSYM = 11
_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PT_PHDR = 1, 2, 4, 6
_PF_X, _PF_W, _PF_R = 1, 2, 4
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_STB_GLOBAL = 1
# R_AMDGPU_REL32, REL64, REL32_LO and REL32_HI: the bytes that each fills, and the bits that it drops.
_DISTANCES = {4: (4, 0), 5: (8, 0), 10: (4, 0), 11: (4, 32)}
_SEGMENTS = 6


class _Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int


@dataclass
class _Header:
    name: int
    type: int
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


@dataclass(eq=False)
class _Section:
    name: bytes
    header: _Header
    data: bytearray


def link(relocatable: bytes) -> bytes:
    header = _HEADER.unpack_from(relocatable)
    inputs = _read_sections(relocatable, start=header[6], count=header[12], names=header[13])
    table = next(each for each in inputs if each.header.type == _SHT_SYMTAB)
    symbols = [_Symbol(*fields) for fields in _SYMBOL.iter_unpack(table.data)]
    exported = [each for each in symbols if each.info >> 4 == _STB_GLOBAL]
    strings = inputs[table.header.link].data

    loaded = [each for each in inputs if each.header.flags & _SHF_ALLOC]
    if any(each.header.flags & _SHF_WRITE for each in loaded) or not all(each.section for each in exported):
        raise _unlinkable("writable data or an undefined symbol")
    (note,) = (each for each in loaded if each.header.type == _SHT_NOTE)
    code = [each for each in loaded if each.header.flags & _SHF_EXECINSTR]
    constants = [each for each in loaded if each is not note and each not in code]
    count = len(exported) + 1
    dynsym = _new(b".dynsym", _SHT_DYNSYM, _SHF_ALLOC, bytes(count * _SYMBOL.size), _SYMBOL.size)
    # One bucket, whose chain runs from the last symbol to the first.
    chains = struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1))
    hashes = _new(b".hash", _SHT_HASH, _SHF_ALLOC, chains, 4)
    dynstr = _new(b".dynstr", _SHT_STRTAB, _SHF_ALLOC, strings)
    dynamic = _new(b".dynamic", _SHT_DYNAMIC, _SHF_ALLOC | _SHF_WRITE, bytes(6 * 16), 16)
    symtab = _new(b".symtab", _SHT_SYMTAB, 0, dynsym.data, _SYMBOL.size)
    strtab, names = _new(b".strtab", _SHT_STRTAB, 0, strings), _new(b".shstrtab", _SHT_STRTAB, 0, b"")
    groups = [[note, dynsym, hashes, dynstr, *constants], code, [dynamic], [symtab, strtab, names]]
    outputs = [_new(b"", 0, 0, b""), *(each for group in groups for each in group)]
    for each in outputs:
        each.header.name = len(names.data)
        names.data += each.name + b"\0"
    for each, other in ((dynsym, dynstr), (hashes, dynsym), (dynamic, dynstr), (symtab, strtab)):
        each.header.link = outputs.index(other)
    dynsym.header.info = symtab.header.info = 1
    end = _lay_out(groups)

    _relocate(inputs, symbols)
    for number, symbol in enumerate(exported, 1):
        home = inputs[symbol.section]
        moved = symbol._replace(section=outputs.index(home), value=home.header.address + symbol.value)
        for each in (dynsym, symtab):
            _SYMBOL.pack_into(each.data, number * _SYMBOL.size, *moved)
    tags = {_DT_SYMTAB: dynsym, _DT_STRTAB: dynstr, _DT_HASH: hashes}
    entries = {tag: each.header.address for tag, each in tags.items()}
    for number, entry in enumerate((entries | {_DT_STRSZ: len(strings), _DT_SYMENT: _SYMBOL.size}).items()):
        struct.pack_into("<QQ", dynamic.data, 16 * number, *entry)

    image = bytearray(end)
    sizes = _HEADER.size, _SEGMENT.size, _SEGMENTS, _SECTION.size, len(outputs), outputs.index(names)
    _HEADER.pack_into(image, 0, header[0], _ET_DYN, *header[2:4], 0, _HEADER.size, end, header[7], *sizes)
    image[_HEADER.size : _HEADER.size + _SEGMENTS * _SEGMENT.size] = _segments(groups, note, dynamic)
    for each in outputs:
        image[each.header.offset : each.header.offset + len(each.data)] = each.data
    return (
        bytes(image) + bytes(_SECTION.size) + b"".join(_SECTION.pack(*astuple(s.header)) for s in outputs[1:])
    )


def _unlinkable(what: str) -> DeviceError:
    return DeviceError(f"the code for an AMD card has {what}, which is a bug in GUST")


def _read_sections(data: bytes, start: int, count: int, names: int) -> list[_Section]:
    headers = [_Header(*_SECTION.unpack_from(data, start + k * _SECTION.size)) for k in range(count)]
    contents = [data[each.offset : each.offset + each.size] for each in headers]
    return [
        _Section(contents[names][each.name :].partition(b"\0")[0], each, bytearray(content))
        for each, content in zip(headers, contents, strict=True)
    ]


def _new(name: bytes, kind: int, flags: int, data: bytes | bytearray, entry_size: int = 0) -> _Section:
    alignment = min(max(entry_size, 1), 8)
    return _Section(name, _Header(0, kind, flags, alignment=alignment, entry_size=entry_size), bytearray(data))


def _lay_out(groups: list[list[_Section]]) -> int:
    """Gives the offset after the last section. Each segment has pages of its own."""
    end = _HEADER.size + _SEGMENTS * _SEGMENT.size
    for group in groups:
        if group is not groups[0] and group[0].header.flags & _SHF_ALLOC:
            end = round_up(end, _PAGE)
        for each in group:
            header = each.header
            header.offset, header.size = round_up(end, max(header.alignment, 1)), len(each.data)
            header.address = header.offset if header.flags & _SHF_ALLOC else 0
            end = header.offset + header.size
    return round_up(end, 8)


def _relocate(inputs: list[_Section], symbols: list[_Symbol]) -> None:
    for table in inputs:
        if (
            table.header.type != _SHT_RELA
            or not (target := inputs[table.header.info]).header.flags & _SHF_ALLOC
        ):
            continue
        for offset, kind, number, addend in _RELOCATION.iter_unpack(table.data):
            if kind not in _DISTANCES:
                raise _unlinkable(f"a relocation of type {kind}")
            symbol, (size, shift) = symbols[number], _DISTANCES[kind]
            distance = (
                inputs[symbol.section].header.address + symbol.value + addend - target.header.address - offset
            )
            target.data[offset : offset + size] = ((distance >> shift) % (1 << 8 * size)).to_bytes(
                size, "little"
            )


def _segments(groups: list[list[_Section]], note: _Section, dynamic: _Section) -> bytes:
    def span(group: list[_Section]) -> tuple[int, int]:
        return group[0].header.offset, group[-1].header.offset + group[-1].header.size

    segments = (
        (_PT_PHDR, _PF_R, _HEADER.size, _HEADER.size + _SEGMENTS * _SEGMENT.size, 8),
        (_PT_LOAD, _PF_R, 0, span(groups[0])[1], _PAGE),
        (_PT_LOAD, _PF_R | _PF_X, *span(groups[1]), _PAGE),
        (_PT_LOAD, _PF_R | _PF_W, *span([dynamic]), _PAGE),
        (_PT_DYNAMIC, _PF_R | _PF_W, *span([dynamic]), 8),
        (_PT_NOTE, _PF_R, *span([note]), 4),
    )
    return b"".join(
        _SEGMENT.pack(kind, flags, start, start, start, end - start, end - start, alignment)
        for kind, flags, start, end, alignment in segments
    )
