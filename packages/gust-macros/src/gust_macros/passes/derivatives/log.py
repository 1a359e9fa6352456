"""The log of a kernel that reads back what it has written.

Reverse mode computes values again, and a second load would see a later state of memory. So the kernel is first
run on copies of its buffers, and each invocation writes what those loads gave to its own stretch of a log.
"""

from collections.abc import Collection

from gust_macros import primitives as p
from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.refusals import unrepeatable
from gust_macros.passes.derivatives.ssa import Op, Place, Region, Value, Values, prune, walk
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.tree import Buffer, Kernel, Location, Memory, Site
from gust_macros.tree.build import bad_index
from gust_macros.types import BOOL, F16, F32, I32, U32, U64


def flat_place(memory: Memory, at: Location, operation: str = "") -> Place:
    return Place(memory, 1, (), Site(at, bad_index(I32, memory.name)), operation=operation)


class Log:
    """`starts` has where each invocation's stretch begins. The first run leaves there where it ends."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.words = Buffer("log", U32, 1, writable=True, independent=True)
        self.starts = Buffer("log_starts", I32, 1, writable=True, independent=True)

    def _invocation(self, code: Writer) -> Value:
        number = constant(I32)
        for axis in reversed(range(self._kernel.rank)):
            size = code.given("extent", axis)
            if self._kernel.entry.effects.whole_groups:
                width = self._kernel.workgroup_size[axis]
                groups = code.apply(p.quotient, code.convert(code.add(size, width - 1), U32), width)
                size = code.multiply(code.convert(groups, I32), width)
            number = code.add(code.multiply(number, size), code.given("thread", axis))
        return number

    def start(self, code: Writer) -> Value:
        return code.op("read", [self._invocation(code)], [I32], flat_place(self.starts, code.location))[0]

    def recall(self, code: Writer, load: Op, inputs: Values) -> Value | None:
        if len(inputs) == load.detail.index_count:
            return None
        of, place = load.outputs[0].scalar, flat_place(self.words, load.location)
        words = [code.op("read", [code.add(inputs[-1], at)], [U32], place)[0] for at in range(of.words)]
        if of.words > 1:
            low, high = (code.convert(word, U64) for word in words)
            return code.bitcast(code.apply(p.bit_or, low, code.apply(p.shift_left, high, 32)), of)
        if of == BOOL:
            return code.equal(words[0], 1)
        return code.convert(code.bitcast(words[0], F32 if of == F16 else of), of)

    def note(self, code: Writer, cursor: Value, value: Value) -> None:
        """The log's last word is spare, so a run with a log of one word only measures."""
        of, place = value.scalar, flat_place(self.words, code.location, "store")
        words: Values
        if of.words > 1:
            bits = code.bitcast(value, U64)
            words = code.convert(bits, U32), code.convert(code.apply(p.shift_right, bits, 32), U32)
        elif of == BOOL:
            words = (code.select(value, constant(U32, 1), 0),)
        else:
            words = (code.bitcast(code.convert(value, F32 if of == F16 else of), U32),)
        for at, word in enumerate(words):
            index = code.add(cursor, at)
            fits = code.less(
                code.convert(index, U32), code.convert(code.subtract(code.given(self.words), 1), U32)
            )
            code.branch(fits, lambda index=index, word=word: code.op("store", (index, word), [], place))  # type: ignore[misc]

    def first_run(self, region: Region, finals: Collection[Memory], *, has_loads: bool) -> Region:
        """It writes only the memories that the logged loads and the `finals` depend on."""
        needed, at = set(finals), self._kernel.entry.location
        while True:
            code, values = Writer(at), region.parameters[:-1]
            start = self.start(code) if has_loads else constant(I32)
            end = _FirstRun(code, self, needed).region(region, *values, start)[-1]
            if has_loads:
                code.op("store", (self._invocation(code), end), [], flat_place(self.starts, at, "store"))
            found = prune(code.finish(values, ()))
            loaded = {op.detail.memory for op in walk(found) if op.kind == "load"}
            if loaded <= needed:
                break
            needed |= loaded
        for op in walk(found):
            if op.kind == "unknown":
                raise unrepeatable(op.detail)
        return found


class _FirstRun(Copier):
    def __init__(self, code: Writer, log: Log, needed: Collection[Memory]) -> None:
        super().__init__(code)
        self._log, self._needed = log, needed

    def op(self, op: Op, inputs: Values) -> Values:
        if op.kind == "report" or (op.kind == "store" and op.detail.memory not in self._needed):
            return ()
        if op.kind == "atomic":
            old = super().op(op, inputs) if op.detail.memory in self._needed else None
            # A `par_for` looks for a NaN so, before a `min` or a `max`.
            is_harmless = old and op.detail.operation == "load" and op.outputs[0].is_float
            return old if old and is_harmless else self.code.op("unknown", (), [op.outputs[0].type], op)
        found = super().op(op, inputs)
        if op.kind == "load" and len(inputs) > op.detail.index_count:
            self._log.note(self.code, inputs[-1], found[0])
        return found
