"""What every use of a view needs: its lengths, its elements, and a loop over them."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from gust_macros import primitives as p
from gust_macros.check.frame import Frame
from gust_macros.check.storage import read
from gust_macros.check.values import Axis, Computed, Ref, Value, View, describe
from gust_macros.check.views.staleness import note_use
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import (
    Apply,
    Assign,
    Break,
    Buffer,
    Checked,
    Constant,
    Construct,
    Convert,
    Element,
    Expr,
    For,
    Hole,
    If,
    Item,
    Length,
    Local,
    Memory,
    Part,
    Table,
    Zero,
)
from gust_macros.tree.build import FALSE, apply, bad_index, choose, constant, convert, is_place, part
from gust_macros.types import I32, U32, Array, Matrix, Type, Vector, computed

ZERO, ONE = constant(I32, 0), constant(I32, 1)
# Up to this many elements are written out, which keeps a local array in registers.
_MAX_UNROLLED = 16
# An array of a constant size up to this one may be worked out into a variable.
MAX_HELD = 64
Indices = Sequence[Expr]


def number(expr: Expr) -> int | None:
    return int(expr.value) if isinstance(expr, Constant) else None


def plus(a: Expr, b: Expr) -> Expr:
    return b if number(a) == 0 else a if number(b) == 0 else apply(p.add, a, b)


def minus(a: Expr, b: Expr) -> Expr:
    return a if number(b) == 0 else ZERO if is_equal(a, b) else apply(p.subtract, a, b)


def times(a: Expr, b: Expr) -> Expr:
    if 0 in (number(a), number(b)):
        return ZERO
    return b if number(a) == 1 else a if number(b) == 1 else apply(p.multiply, a, b)


def key(expr: Expr) -> Hashable:
    """Equal for integers that are spelled alike."""
    match expr:
        case Constant():
            return expr.value
        case Length():
            return expr.buffer, expr.axis
        case Local():
            return expr.variable
        case Part():
            return key(expr.base), expr.index
        case Convert():
            return expr.type, key(expr.operand)
        case Apply():
            return expr.primitive, *map(key, expr.operands)
    return expr


def is_equal(a: Expr, b: Expr) -> bool:
    return key(a) == key(b)


def set_to(frame: Frame, temporary: Expr, value: Expr) -> None:
    """Unlike `frame.assign`, this is no effect from which earlier values must be kept safe."""
    frame.block.append(Assign(frame.location, temporary, value))


def _nested(of: Type) -> tuple[list[Expr], Type]:
    """The lengths of an array of arrays, and what it holds."""
    lengths: list[Expr] = []
    while type(of) is Array:
        lengths.append(constant(I32, of.count))
        of = of.element
    return lengths, of


def length_of(buffer: Buffer, axis: int) -> Expr:
    fixed = buffer.lengths[axis] if buffer.lengths else None
    return Length(I32, buffer, axis) if fixed is None else constant(I32, fixed)


def _layout(base: Memory | Expr | Computed) -> tuple[Sequence[Expr], Type]:
    if isinstance(base, Computed):
        return base.shape, base.element
    if isinstance(base, Expr):
        if isinstance(base.type, Matrix):
            return _nested(Array(base.type.element, base.type.count))
        if isinstance(base.type, Vector):
            return [constant(I32, base.type.count)], base.type.element
        return _nested(base.type)
    if not isinstance(base, Buffer):
        return _nested(Array(base.element, base.count))
    inner, element = _nested(base.element)
    return [*(length_of(base, axis) for axis in range(base.rank)), *inner], element


def stored_element(view: View) -> Type:
    return _layout(view.base)[1]


def element_of(view: View) -> Type:
    """The type that an element is read as."""
    return computed(stored_element(view))


def whole(base: Memory | Expr | Computed, name: str = "", leading: Indices = ()) -> View:
    lengths = _layout(base)[0]
    axes = tuple(Axis(along, ONE, lengths[along]) for along in range(len(leading), len(lengths)))
    return View(base, (*(convert(index, I32) for index in leading), *[ZERO] * len(axes)), axes, name)


def spans_base(view: View, axis: Axis) -> bool:
    """Whether an index that is bad for this axis is just as bad for the base, which then reports it."""
    return (
        axis.along is not None
        and not isinstance(view.base, Computed)
        and (number(axis.step), number(view.origin[axis.along])) == (1, 0)
        and is_equal(axis.length, _layout(view.base)[0][axis.along])
    )


def view_of(frame: Frame, value: View | Ref | Expr) -> View:
    if isinstance(value, View):
        return value
    if isinstance(value, Ref):
        is_nameless = isinstance(value.memory, Table) and value.memory.name == "table"
        return whole(value.memory, "" if is_nameless else value.memory.name, value.indices)
    base, leading = value if is_place(value) else frame.copy(value), list[Expr]()
    while type(value.type) is Array and isinstance(base, Part | Item) and type(base.base.type) is Array:
        leading.insert(0, base.index if isinstance(base, Item) else constant(I32, base.index))
        base = base.base
    if isinstance(base, Element) and type(base.type) is Array:
        return whole(base.memory, base.memory.name, [*base.indices, *leading])
    is_named = isinstance(base, Local) and not base.variable.temporary
    view = whole(base, base.variable.name if isinstance(base, Local) and is_named else "", leading)
    return replace(view, is_list=type(value.type) is Array and value.type.kind == "list")


def position(view: View, indices: Indices) -> list[Expr]:
    at = list(view.origin)
    for axis, index in zip(view.axes, indices, strict=True):
        if axis.along is not None:
            at[axis.along] = plus(at[axis.along], times(axis.step, index))
    return at


def element(frame: Frame, view: View, indices: Indices, known: dict[Hashable, Value] | None = None) -> Value:
    """The element at indices that are in range. It is a place unless the view is computed."""
    base, at = view.base, position(view, indices)
    if isinstance(base, Computed):
        return _computed(frame, base, at, known)
    site = frame.site(*bad_index(I32, view.name))
    if isinstance(base, Expr):
        place = base
    else:
        rank = base.rank if isinstance(base, Buffer) else 1
        place, at = Element(base.element, base, tuple(at[:rank]), site), at[rank:]
    for index in at:
        of, fixed = place.type, number(index)
        assert isinstance(of, Array | Vector)
        if fixed is not None and 0 <= fixed < of.count:
            place = part(place, fixed)
        else:
            place = Item(of.element, place, index, site)
    return read(frame, place)


def _computed(frame: Frame, base: Computed, at: Indices, known: dict[Hashable, Value] | None) -> Value:
    """`known` has the values so far, so that `x * x` works out each element of x once."""
    place = base, *map(key, at)
    if known is not None and place in known:
        return known[place]
    inner = {} if known is None else known
    operands = [
        element(frame, each, at, inner) if isinstance(each, View) and base.is_pointwise else each
        for each in base.operands
    ]
    value = base.rule(frame, operands, at)
    if known is not None and isinstance(value, Expr):
        value = known[place] = frame.share(value)
    return value


def fixed_size(view: View) -> int | None:
    lengths = [number(length) for length in view.shape]
    return None if None in lengths else math.prod(length or 0 for length in lengths)


def is_small(view: View) -> bool:
    return 0 < (fixed_size(view) or 0) <= MAX_HELD


def for_each(frame: Frame, shape: Indices, body: Callable[[Indices], None], done: Expr | None = None) -> None:
    """Emits the body for each index, in row-major order. Loops end early once `done` is true."""
    lengths = [number(length) for length in shape]
    if None not in lengths and 0 < math.prod(length or 0 for length in lengths) <= _MAX_UNROLLED:
        for indices in itertools.product(*(range(length or 0) for length in lengths)):
            body([constant(I32, index) for index in indices])
        return

    def nest(indices: list[Expr]) -> None:
        if len(indices) == len(shape):
            body(indices)
        elif lengths[len(indices)] == 1:
            nest([*indices, ZERO])
        else:
            counter = frame.fresh(I32, "k")
            with frame.nested() as block:
                nest([*indices, counter])
                if done:
                    block.append(If(frame.location, done, (Break(frame.location),), ()))
            frame.block.append(For(frame.location, counter.variable, ZERO, shape[len(indices)], tuple(block)))

    nest([])


def report(frame: Frame, is_wrong: Expr, larger: Expr, smaller: Expr, *words: str) -> None:
    """Fails as a bad index does, which costs a GPU no wait. The two numbers stand between the three `words`."""
    if is_wrong is not FALSE:
        site = frame.site(words[0], Hole(I32), words[1], Hole(I32), words[2])
        # A pass may make the check ahead of its loop, where it must pass if nothing is wrong.
        index, length = choose(is_wrong, larger, ZERO), choose(is_wrong, smaller, ONE)
        failure = Assign(frame.location, frame.fresh(U32), Checked(U32, index, length, site))
        frame.block.append(If(frame.location, is_wrong, (failure,), ()))


def common_length(frame: Frame, a: Expr, b: Expr) -> Expr:
    """Two lengths that must be equal, as one."""
    if is_equal(a, b):
        return a
    if isinstance(a, Constant) and isinstance(b, Constant):
        cause = f"the lengths {a.value} and {b.value} are not equal"
        raise Refusal(Code.MISMATCH, cause, "slice the longer one, as in `a[:n]`")
    shorter = apply(p.minimum, a, b)
    words = "the lengths ", " and ", " are not equal"
    report(frame, apply(p.not_equal, a, b), apply(p.maximum, a, b), shorter, *words)
    # A GPU goes on after the report.
    return a if isinstance(a, Constant) else b if isinstance(b, Constant) else frame.hold_index(shorter)


def with_shape(view: View, shape: Indices) -> View:
    """Broadcasts to lengths that have been checked."""
    axes = [*[Axis(None, ONE, ONE)] * (len(shape) - view.rank), *view.axes]
    return replace(
        view,
        axes=tuple(
            Axis(None if number(axis.length) == 1 else axis.along, axis.step, length)
            for axis, length in zip(axes, shape, strict=True)
        ),
    )


def row(view: View, index: Expr) -> View:
    """The view without its first axis, at an index that is in range."""
    return replace(view, origin=tuple(position(view, [index, *[ZERO] * (view.rank - 1)])), axes=view.axes[1:])


def items(frame: Frame, value: View | Ref, count: int) -> list[Value]:
    """The elements or rows of a view that must have this length."""
    view = view_of(frame, value)
    view = frame.hold_view(view) if view.rank > 1 else view
    common_length(frame, view.shape[0], constant(I32, count))
    note_use(frame, view)
    indices = [constant(I32, index) for index in range(count)]
    return [row(view, index) if view.rank > 1 else element(frame, view, [index]) for index in indices]


def array_type(view: View) -> Type:
    of = element_of(view)
    for length in reversed(view.shape):
        if not (count := number(length)):
            cause = f"{describe(view)} has no constant length, so there is nowhere to keep it"
            remedy = "store it to a buffer, or to a local array: `a = np.zeros(3)`, and then `a[:] = ...`"
            raise Refusal(Code.NOT_CONSTANT, cause, remedy)
        of = Array(of, count, "numpy")
    return of


def worked_out(frame: Frame, view: View, convert_to: Callable[[Value, Type], Expr]) -> Expr:
    """The present elements of a view of a constant shape, as an array."""
    of, held = array_type(view), element_of(view)
    note_use(frame, view)

    def built(level: Type, indices: list[Expr]) -> Expr:
        if len(indices) == view.rank:
            return frame.hold_expr(convert_to(element(frame, view, indices), held))
        assert isinstance(level, Array)
        rows = (built(level.element, [*indices, constant(I32, index)]) for index in range(level.count))
        return Construct(level, tuple(rows))

    if (fixed_size(view) or 0) <= _MAX_UNROLLED:
        return built(of, [])
    array = frame.fresh(of)

    def fill(indices: Indices) -> None:
        place = element(frame, whole(array), indices)
        assert isinstance(place, Expr)
        set_to(frame, place, convert_to(element(frame, view, indices), held))

    set_to(frame, array, Zero(of))
    for_each(frame, view.shape, fill)
    return array
