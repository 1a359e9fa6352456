"""The memories that hold a kernel's gradients, and what the reverse of each access does to them."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from gust_macros import primitives as p
from gust_macros.passes.derivatives.activity import Activity
from gust_macros.passes.derivatives.refusals import CUT, refusal
from gust_macros.passes.derivatives.ssa import Op, Place, Region, Value, Values, derivative_type, walk
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.tree import Buffer, Memory
from gust_macros.types import BF16, F16, F32, I32, Array, Field, Scalar, Struct, Type, leaves

_EXTREMES = ("min", "max")


def gradient_type(of: Type) -> Type:
    """No device adds 16-bit floats atomically."""
    if not {F16, BF16}.intersection(leaves(of)):
        return of
    if isinstance(of, Scalar):
        return F32
    if isinstance(of, Struct):
        return Struct(f"{of.name}Gradient", tuple(Field(f.name, gradient_type(f.type)) for f in of.fields))
    return Array(gradient_type(of.element), of.count)


def _is_of_floats(op: Op) -> bool:
    return op.kind in ("store", "atomic") and len(op.inputs) > op.detail.index_count and op.inputs[-1].is_float


class Gradients:
    """`memories` has the gradient of each memory. Only one that is `kept` must be right at the end."""

    def __init__(
        self,
        code: Writer,
        region: Region,
        active: Activity,
        memories: Mapping[Memory, Memory],
        kept: Collection[Memory],
    ) -> None:
        self._code, self._active, self._memories, self._kept = code, active, memories, kept
        self._writes = [op for op in walk(region) if _is_of_floats(op) and op.detail.memory in active]
        # The contents after the launch, of the buffers in which an atomic keeps the least or the greatest.
        self.finals = {
            memory: replace(memory, name=f"{memory.name}_after", writable=False)
            for op in self._writes
            if op.detail.operation in _EXTREMES and isinstance(memory := op.detail.memory, Buffer)
        }
        self._loaded = {op.detail.memory for op in walk(region) if op.kind == "load"}

    def follows(self, op: Op) -> bool:
        """Whether its reverse does something, even if it has no active result."""
        if op.kind == "barrier":
            return bool(self._writes)
        return _is_of_floats(op) and op.detail.memory in self._active

    def _access(
        self, kind: str, place: Place, inputs: Values, of: Type, operation: str = "", *operands: Value
    ) -> Values:
        memory, indices = self._memories[place.memory], inputs[: place.index_count]
        if not place.axes:
            place, indices = replace(place, axes=1), (constant(I32), *indices)
        place = replace(place, memory=memory, operation=operation, is_first=False, number=-1)
        return self._code.op(kind, indices + operands, [] if kind == "store" else [of], place)  # type: ignore[arg-type]

    def add(self, place: Place, inputs: Values, d: Value, is_in_range: bool) -> None:
        """The reverse of a read. An index that was never used has a zero to add."""
        self._access("atomic", replace(place, is_guarded=not is_in_range), inputs, d.type, "add", d)

    def take(self, op: Op, inputs: Values, is_wanted: bool) -> Value | None:
        """The reverse of a write. Gives the adjoint of what was written."""
        code, place, of = self._code, op.detail, derivative_type(inputs[-1].type)
        if place.memory in self.finals:
            return self._take_extreme(op, inputs, of)
        if place.operation not in ("store", "add", "sub", "exchange"):
            cause = f"an atomic `{place.operation}` on `{place.memory.name}` has no derivative"
            raise refusal(op.location, cause, f"store each value, and reduce them in another step; or {CUT}")
        if op.kind == "atomic" and place.operation in ("store", "exchange"):
            # Only one of those that stored here gets the gradient, and only they know which one won.
            if is_wanted:
                cause = f"the derivative depends on which atomic store to `{place.memory.name}` came last"
                raise refusal(
                    op.location, cause, "store with `=`, to an element that no other invocation writes"
                )
            self._access("atomic", place, inputs, of, "store", constant(of))
            return None
        d = self._access("load", place, inputs, of)[0] if is_wanted else None
        if place.operation == "store" and (place.memory in self._kept or not place.is_first):
            self._access("store", place, inputs, of, "store", constant(of))
        return code.apply(p.negate, d) if d and place.operation == "sub" else d

    def _take_extreme(self, op: Op, inputs: Values, of: Type) -> Value | None:
        """Of the operands that equal the final value, the first to come takes the element's whole gradient."""
        code, place = self._code, op.detail
        own = [
            each
            for each in self._writes
            if each.detail.memory is place.memory and each.detail.steps == place.steps
        ]
        extremes = [each for each in own if each.detail.operation in _EXTREMES]
        # A `par_for` passes a NaN on with these.
        is_for_nan = op.kind == "atomic" and place.operation in ("store", "compare_exchange")
        if is_for_nan and any(each.inputs[-1] is op.inputs[-1] for each in extremes):
            return None
        if {each.detail.operation for each in extremes} != {place.operation} or place.memory in self._loaded:
            cause = (
                f"a derivative cannot follow `{place.memory.name}` through both an atomic `min` or `max` and"
                " other uses"
            )
            raise refusal(op.location, cause, "find the least or the greatest in a kernel of its own")
        final = replace(place, memory=self.finals[place.memory], operation="")
        won = code.equal(code.op("read", inputs[:-1], [inputs[-1].type], final)[0], inputs[-1])
        zero = constant(of)
        return code.branch(
            won, lambda: self._access("atomic", place, inputs, of, "exchange", zero), lambda: (zero,)
        )[0]
