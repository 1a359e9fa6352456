"""What Slang's SPIR-V needs before naga takes it."""

from array import array
from collections.abc import Iterator

from gust._errors import DeviceError

HEADER_WORDS, BOUND = 5, 3
_CALL, _LOAD, _STORE, _ACCESS_CHAIN, _ATOMIC_STORE, _COMPARE_EXCHANGE, _LABEL = 57, 61, 62, 65, 228, 230, 248
_EXTENDED, _FUNCTION_END = 12, 56
_ATOMICS = (*range(227, 243), 6035)
# The words of each instruction that may hold a pointer.
_POINTERS = dict.fromkeys((_LOAD, _ACCESS_CHAIN, *_ATOMICS), slice(3, 4)) | {
    _STORE: slice(1, 2),
    _ATOMIC_STORE: slice(1, 2),
    _CALL: slice(4, None),
}


def for_naga(spirv: bytes, name: str) -> bytes:
    """Repeats each access chain in every block that uses it.

    naga carries a value out of a loop or a branch in a variable, and no variable can hold a pointer.
    """
    words = array("I", spirv)
    repaired, chains = words[:HEADER_WORDS], dict[int, list[int]]()
    in_block: dict[int, int] = {}

    def add(instruction: list[int]) -> None:
        operands = _POINTERS.get(instruction[0] & 0xFFFF, slice(0))
        instruction[operands] = [local(pointer) for pointer in instruction[operands]]
        repaired.extend(instruction)

    def local(pointer: int) -> int:
        if pointer in chains and pointer not in in_block:
            head, of, _, *operands = chains[pointer]
            in_block[pointer] = repaired[BOUND]
            repaired[BOUND] += 1
            add([head, of, in_block[pointer], *operands])
        return in_block.get(pointer, pointer)

    swaps: set[int] = set()
    for instruction in instructions(words):
        opcode = instruction[0] & 0xFFFF
        # The number of an extended instruction is no id.
        if not swaps.isdisjoint(instruction[5 if opcode == _EXTENDED else 1 :]):
            # naga's reader drops the old value, and may abort the process when that is used.
            raise DeviceError(
                f"`{name}` runs through SPIR-V, as f64 requires, where a compare-and-swap cannot give its old "
                "value. Move it to a kernel with no f64, on a device that was not opened with `spirv=True`"
            )
        if opcode == _COMPARE_EXCHANGE:
            swaps.add(instruction[2])
        elif opcode == _FUNCTION_END:
            swaps.clear()
        elif opcode == _LABEL:
            in_block.clear()
        elif opcode == _ACCESS_CHAIN:
            chains[instruction[2]], in_block[instruction[2]] = list(instruction), instruction[2]
        add(instruction)
    return repaired.tobytes()


def instructions(words: "array[int]") -> Iterator[list[int]]:
    at = HEADER_WORDS
    while at < len(words):
        yield words[at : (at := at + (words[at] >> 16))].tolist()
