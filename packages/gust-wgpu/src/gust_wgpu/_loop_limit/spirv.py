"""Adds the probe to SPIR-V. It is the one that `wgsl.py` spells out."""

from array import array
from enum import IntEnum
from itertools import count

from gust.devices.shaders import spirv_instructions

# The words of a module's header, and the one among them that bounds its ids.
HEADER_WORDS, BOUND = 5, 3

# Storage classes, then decorations.
_FUNCTION, _STORAGE_BUFFER = 7, 12
_BLOCK, _BINDING, _DESCRIPTOR_SET, _OFFSET = 2, 33, 34, 35
_TYPES = range(19, 40)


class Op(IntEnum):
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT = 43
    FUNCTION = 54
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    LOAD = 61
    STORE = 62
    ACCESS_CHAIN = 65
    DECORATE = 71
    MEMBER_DECORATE = 72
    ADD = 128
    NOT_EQUAL = 171
    AT_LEAST = 174
    LOOP_MERGE = 246
    SELECTION_MERGE = 247
    LABEL = 248
    BRANCH = 249
    BRANCH_CONDITIONAL = 250
    RETURN = 253


def has_loop(spirv: bytes) -> bool:
    return any(head & 0xFFFF == Op.LOOP_MERGE for head, *_ in spirv_instructions(spirv))


def with_probe(spirv: bytes, slot: int, rounds: int) -> bytes:
    """A new entry point calls the module's only one, and then probes."""
    words = array("I", spirv)
    module = [[head & 0xFFFF, *operands] for head, *operands in spirv_instructions(spirv)]
    ids = count(words[BOUND])
    first_type = next(at for at, each in enumerate(module) if each[0] in _TYPES)
    first_function = next(at for at, each in enumerate(module) if each[0] == Op.FUNCTION)
    preamble, declarations = module[:first_type], module[first_type:first_function]

    def type_of(op: Op, *operands: int) -> int:
        """A scalar type may be declared only once."""
        for each in declarations:
            if each[0] == op and each[2:] == list(operands):
                return each[1]
        declarations.append([op, new := next(ids), *operands])
        return new

    boolean, word = type_of(Op.TYPE_BOOL), type_of(Op.TYPE_INT, 32, 0)
    block, buffer, zero, one, least, main = (next(ids) for _ in range(6))
    declarations.append([Op.TYPE_STRUCT, block, word])
    to_block, to_flag = (type_of(Op.TYPE_POINTER, _STORAGE_BUFFER, each) for each in (block, word))
    to_local = type_of(Op.TYPE_POINTER, _FUNCTION, word)
    declarations += [
        [Op.VARIABLE, to_block, buffer, _STORAGE_BUFFER],
        [Op.CONSTANT, word, zero, 0],
        [Op.CONSTANT, word, one, 1],
        [Op.CONSTANT, word, least, rounds],
    ]
    preamble += [
        [Op.DECORATE, block, _BLOCK],
        [Op.MEMBER_DECORATE, block, 0, _OFFSET, 0],
        [Op.DECORATE, buffer, _DESCRIPTOR_SET, 0],
        [Op.DECORATE, buffer, _BINDING, slot],
    ]

    entry_point = next(each for each in preamble if each[0] == Op.ENTRY_POINT)
    unprobed, entry_point[2] = entry_point[2], main
    for each in preamble:
        if each[0] == Op.EXECUTION_MODE:
            each[1] = main
    _, void, _, _, signature = next(each for each in module if each[0] == Op.FUNCTION and each[2] == unprobed)

    start, header, body, again, after, report, end = (next(ids) for _ in range(7))
    done, flag, flag_again, seen, wanted, old, new, is_last, total, is_short = (next(ids) for _ in range(10))
    probe: list[list[int]] = [
        [Op.FUNCTION, void, main, 0, signature],
        [Op.LABEL, start],
        [Op.VARIABLE, to_local, done, _FUNCTION, zero],
        [Op.FUNCTION_CALL, void, next(ids), unprobed],
        [Op.ACCESS_CHAIN, to_flag, flag, buffer, zero],
        [Op.LOAD, word, seen, flag],
        [Op.ADD, word, wanted, seen, least],
        [Op.BRANCH, header],
        [Op.LABEL, header],
        [Op.LOOP_MERGE, after, again, 0],
        [Op.BRANCH, body],
        [Op.LABEL, body],
        [Op.LOAD, word, old, done],
        [Op.ADD, word, new, old, one],
        [Op.STORE, done, new],
        [Op.AT_LEAST, boolean, is_last, new, wanted],
        [Op.BRANCH_CONDITIONAL, is_last, after, again],
        [Op.LABEL, again],
        [Op.BRANCH, header],
        [Op.LABEL, after],
        [Op.LOAD, word, total, done],
        [Op.NOT_EQUAL, boolean, is_short, total, wanted],
        [Op.SELECTION_MERGE, end, 0],
        [Op.BRANCH_CONDITIONAL, is_short, report, end],
        [Op.LABEL, report],
        [Op.ACCESS_CHAIN, to_flag, flag_again, buffer, zero],
        [Op.STORE, flag_again, one],
        [Op.BRANCH, end],
        [Op.LABEL, end],
        [Op.RETURN],
        [Op.FUNCTION_END],
    ]

    probed = words[:HEADER_WORDS]
    probed[BOUND] = next(ids)
    for op, *operands in (*preamble, *declarations, *module[first_function:], *probe):
        probed.extend([(len(operands) + 1) << 16 | op, *operands])
    return probed.tobytes()
