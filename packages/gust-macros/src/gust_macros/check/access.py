"""Attributes and subscripts."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from types import FunctionType
from typing import Any, TypeGuard

from gust_macros import primitives, types
from gust_macros.check.complex_numbers import are_complex, part_named
from gust_macros.check.conversions import (
    as_row,
    common_complex,
    construct,
    expand,
    fields_in,
    is_named_tuple,
    is_unchecked,
    known_int,
    lifted,
    narrow,
    parts_of,
    unchecked,
)
from gust_macros.check.frame import Frame, expression
from gust_macros.check.generic_types import subscripted_type
from gust_macros.check.helpers import call_helper
from gust_macros.check.inference import concrete
from gust_macros.check.live import only_element
from gust_macros.check.operators import matrix_from, rows_of
from gust_macros.check.small import is_packed, part_as_value
from gust_macros.check.special_methods import call_special, has_special, on_the_device
from gust_macros.check.storage import read
from gust_macros.check.structs import method_source
from gust_macros.check.tables import as_memory
from gust_macros.check.unsupported import ATTRIBUTE_REMEDIES
from gust_macros.check.values import (
    Bundle,
    Items,
    Ref,
    Slice,
    Static,
    Value,
    View,
    class_of,
    describe,
    is_any_number,
    is_ndarray,
    is_none,
    is_number,
    texture_of,
)
from gust_macros.check.views.elements import length_of, stored_element
from gust_macros.check.views.elementwise import as_view, is_array, part_of_each
from gust_macros.check.views.slicing import makes_view, picked, sliced, transposed
from gust_macros.declarations import StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.plain import is_record_class
from gust_macros.primitives import maximum, minimum, subtract
from gust_macros.tree import (
    Buffer,
    Constant,
    Construct,
    Convert,
    Element,
    Expr,
    Fail,
    If,
    Item,
    Local,
    Position,
    Site,
    Table,
)
from gust_macros.tree.build import apply, bad_index, constant, convert, is_place, negation, part, scalar, zero
from gust_macros.types import BOOL, I32, Array, Complex, Matrix, Option, Result, Scalar, Struct, Tuple, Vector

_SWIZZLES = ("xyzw", "rgba")
_PARTS = ("real", "imag")


@expression(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    return attribute(frame, frame.evaluate(node.value), node.attr)


def attribute(frame: Frame, owner: Value, name: str) -> Value:
    if isinstance(owner, Static) and not (name in _PARTS and _is_complex_table(owner)):
        return on_the_device(frame, owner, name) or lifted(frame, frame.captures.attribute(frame, owner, name))
    if name in _PARTS and (is_any_number(owner) or is_array(owner)):
        take = partial(part_named, name)
        return part_of_each(frame, owner, take) if is_array(owner) else take(frame, owner)
    if isinstance(owner, Bundle) and isinstance(owner.kind, type):
        if name in owner.parts:
            return fields_in(frame, owner)[name]
        if hasattr(owner.kind, name):
            return _class_member(frame, owner, owner.kind, name)
    if isinstance(owner, Ref) and texture_of(owner) and name in ("height", "width"):
        return shape_of(owner)[name == "width"]
    if name in _OF_ARRAYS and _has_axes(owner, name) and (view := as_view(frame, owner)):
        return _OF_ARRAYS[name](view)
    if isinstance(owner, Ref) and name in ("shape", "ndim"):
        return Items(shape_of(owner)) if name == "shape" else Static(owner.rank)
    if isinstance(owner, Ref) and name == "size":
        return size_of(owner)
    known: Sequence[str] = ("shape", "ndim", "size") if isinstance(owner, Ref | View) else ()
    known = list(owner.parts) if isinstance(owner, Bundle) else known
    if isinstance(owner, Expr):
        match owner.type:
            case Vector(count=count):
                known = list(_SWIZZLES[0][:count])
                for letters in _SWIZZLES:
                    if len(name) <= 4 and set(name) <= set(letters[:count]):
                        return _swizzle(frame, owner, [letters.index(letter) for letter in name])
            case Matrix() if name == "T":
                return matrix_from(frame, owner.type, list(zip(*rows_of(frame, owner), strict=True)))
            case Complex():
                known = [*_PARTS, "conjugate"]
            case Tuple(fields=fields) if fields[0].name != "item0":
                if name in (known := [field.name for field in fields]):
                    return parts_of(frame, owner)[known.index(name)]
            case Option(fields=(_, field)) if is_record_class(getattr(field.type, "origin", None)):
                # Plain Python reads a record that it knows to be there with no test, and fails if it is not.
                present, record = parts_of(frame, owner)
                fail = Fail(frame.location, frame.site(f"None has no attribute `{name}`"), (), always=True)
                frame.emit(If(frame.location, negation(present), (fail,), ()))
                return attribute(frame, record, name)
            case Option():
                raise unchecked(owner)
            case Result() if name in ("value", "error"):
                fact = "ok" if name == "value" else "err"
                if not (isinstance(owner, Local) and frame.knows(owner.variable.name, fact)):
                    raise unchecked(owner)
                return part(owner, 1 if name == "value" else 2)
            case Struct(origin=type() as cls, fields=fields):
                known = [*(field.name for field in fields), *dir(cls)]
                if name in known:
                    return _member(frame, owner, cls, name, known.index(name))
            case Struct(fields=fields) if not isinstance(owner.type, Tuple | Result):  # A record of NumPy's
                if name in (known := [field.name for field in fields]):
                    return read(frame, part(owner, known.index(name)))
            case Scalar(enum=type()) if name == "value":
                return owner
    public = [f"`{one}`" for one in known if not one.startswith("_")]
    listed = f"it has {', '.join(public)}" if public else "docs/language.md lists what each type has"
    remedy = nearest(name, known, ATTRIBUTE_REMEDIES.get(name, listed))
    if name == "bit_length" and isinstance(owner, Expr) and isinstance(owner.type, Scalar):
        remedy = f"use `{owner.type.bits} - gust.leading_zeros(abs(x))`"
    raise Refusal(Code.UNKNOWN_ATTRIBUTE, f"{describe(owner)} has no `{name}` in a kernel", remedy)


def _is_complex_table(owner: Static) -> bool:
    """Its parts would be a new array at each look, which no guard could recognise."""
    table: Any = owner.value
    return is_array(owner) and table.ndim > 0 and table.dtype.kind == "c"


def _has_axes(owner: Value, name: str) -> bool:
    """The shape of a buffer of arrays leaves theirs out."""
    if isinstance(owner, Ref):
        return name in ("T", "dtype") or getattr(owner.memory.element, "kind", None) == "local"
    if is_packed(owner):
        return name != "T"
    return isinstance(owner, View) or (isinstance(owner, Expr) and type(owner.type) is Array)


def _swizzle(frame: Frame, vector: Expr, indices: list[int]) -> Expr:
    if len(indices) == 1:
        return part(vector, indices[0])
    base = vector if is_place(vector) else frame.share(vector)
    operands = tuple(part(base, index) for index in indices)
    return Construct(Vector(scalar(operands[0]), len(operands)), operands)


def _member(frame: Frame, owner: Expr, cls: type, name: str, index: int) -> Value:
    assert isinstance(owner.type, Struct)
    if index < len(owner.type.fields):
        return read(frame, part(owner, index))
    return _class_member(frame, owner, cls, name)


def _class_member(frame: Frame, owner: Value, cls: type, name: str) -> Value:
    member = frame.captures.member(frame, cls, name)
    if isinstance(member, property):
        return call_helper(frame, method_source(frame, cls, member.fget), [owner], {})
    if isinstance(member, FunctionType) and not isinstance(declaration_of(cls), StructDeclaration):
        return Bundle(partial, {"function": Static(member), "0": frame.hold(owner)})
    return lifted(frame, frame.captures.class_constant(frame, cls, name))


def shape_of(ref: Ref | View) -> tuple[Value, ...]:
    if isinstance(ref, View):
        return tuple(Static(length.value) if isinstance(length, Constant) else length for length in ref.shape)
    memory = ref.memory
    if isinstance(memory, Buffer):
        return tuple(length_of(memory, axis) for axis in range(len(ref.indices), memory.rank))
    return (Static(memory.count),)


def size_of(ref: Ref | View) -> Value:
    if isinstance(ref, View):
        size = reduce(partial(apply, primitives.multiply), ref.shape)
        return Static(size.value) if isinstance(size, Constant) else size
    count, *others = shape_of(ref)
    for length in others:
        assert isinstance(count, Expr)
        assert isinstance(length, Expr)
        count = apply(primitives.multiply, count, length)
    return count


_OF_ARRAYS: dict[str, Callable[[View], Value]] = {
    "shape": lambda view: Items(shape_of(view)),
    "ndim": lambda view: Static(view.rank),
    "size": size_of,
    "dtype": lambda view: Static(stored_element(view)),
    "T": transposed,
}


@expression(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    if frame.program.loop and (buffer := only_element(frame, frame.program.loop, node)):
        return subscript(frame, lifted(frame, buffer), Static(0))
    base = frame.evaluate(node.value)
    mark = frame.mark()
    index = frame.evaluate(node.slice)
    if (annotation := subscripted_type(frame, base, index)) is not None:
        return annotation
    if isinstance(node.ctx, ast.Store) and has_special(frame, base, "__setitem__"):
        return Bundle(ast.Store, {"owner": base, "index": frame.hold(index)})
    if frame.has_changed(mark):
        with frame.back_at(mark):
            # An array is indexed as it is after the index's effects, like a list.
            base = frame.pin(base) if isinstance(base, Expr) and is_place(base) else frame.hold(base)
    item = subscript(frame, base, index, node.value)
    return part_as_value(frame, item) if is_packed(base) and isinstance(node.ctx, ast.Load) else item


def _is_short(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_short(node.value))


def subscript(frame: Frame, base: Value, index: Value, node: ast.expr | None = None) -> Value:
    """`node` is how the source spells `base`, for messages."""
    if isinstance(base, Static) and issubclass(class_of(base), Mapping):
        return _entry(frame, base, index)
    if item := call_special(frame, base, "__getitem__", index):
        return item
    if isinstance(base, Bundle):
        base = expand(frame, base)
    if texture_of(base):
        raise Refusal(
            Code.TEXTURE, f"{describe(base)} cannot be indexed", "use `load(x, y)` or `store(x, y, texel)`"
        )
    name = ast.unparse(node) if node and _is_short(node) else ""
    indices = [index] if is_array(index) else indices_of(frame, index)
    indices = [each for one in indices for each in _components(frame, base, one)]
    if isinstance(base, View) or any(makes_view(one) or is_array(one) for one in indices):
        return _part_of_array(frame, base, indices, name)
    for one in indices:
        base = _one_index(frame, base, one, name)
    return base


def _components(frame: Frame, base: Value, index: Value) -> Sequence[Value]:
    """An integer vector gives an index for each axis, in order. An id's axes run the other way."""
    if not (isinstance(index, Expr) and isinstance(index.type, Vector)) or isinstance(index, Position):
        return [index]
    if index.type.element.is_integer and (view := as_view(frame, base)) and view.rank < index.type.count:
        cause = f"`{index.type}` is an index for {index.type.count} axes, and {describe(base)} has {view.rank}"
        raise Refusal(Code.INDEX, cause, "index it with one component at a time, as in `a[v.x]`")
    return parts_of(frame, index) if index.type.element.is_integer else [index]


def _part_of_array(frame: Frame, base: Value, indices: Sequence[Value], name: str) -> Value:
    only = indices[0] if len(indices) == 1 and not is_array(base) else None
    if isinstance(only, Slice) and (items := _constant_slice(frame, base, only)):
        return items
    if isinstance(base, Static):
        as_memory(frame, base, name or "table")  # It takes the name by which it is first used.
    if (view := as_view(frame, base)) is None:
        raise Refusal(Code.INDEX, f"{describe(base)} cannot be sliced", "slice a buffer or an array")
    for at, index in enumerate(indices):
        if is_array(index) and (chosen := as_view(frame, index)):
            return picked(frame, view, indices, at, chosen, _index)
    return sliced(frame, view, indices, partial(_index, frame))


def _constant_slice(frame: Frame, base: Value, index: Slice) -> Items | None:
    """Part of a tuple, or of a list that is in no variable."""
    bounds = index.start, index.stop, index.step
    if any(known_int(bound) is None and not is_none(bound) for bound in bounds) or known_int(index.step) == 0:
        return None
    base = expand(frame, base)
    if isinstance(base, Expr) and isinstance(base.type, Tuple):
        base = Items(tuple(parts_of(frame, base)))
    return Items(base.values[slice(*map(known_int, bounds))], base.is_list) if isinstance(base, Items) else None


def name_of(frame: Frame, value: Value) -> str:
    """What this function calls a buffer, which in a helper is not the buffer's own name."""
    memory = value.memory if isinstance(value, Ref) else None
    names = (
        name for name, bound in frame.bindings.items() if isinstance(bound, Ref) and bound.memory is memory
    )
    return next(names, "a")


def indices_of(frame: Frame, index: Value) -> Sequence[Value]:
    index = expand(frame, index)
    if isinstance(index, Items) and not index.is_list:
        return index.values
    return parts_of(frame, index) if isinstance(index, Expr) and isinstance(index.type, Tuple) else [index]


def _entry(frame: Frame, mapping: Static, key: Value) -> Value:
    if not isinstance(key, Static) or not isinstance(key.value, str | int):
        raise Refusal(Code.NOT_CONSTANT, "a dict's key must be a constant", "use a tuple, or `match`")
    return lifted(frame, frame.captures.entry(frame, mapping, key.value))


def _one_index(frame: Frame, base: Value, index: Value, name: str) -> Value:
    number = known_int(index)
    if isinstance(base, Static) and number is not None:
        thing: Any = base.value
        if isinstance(thing, tuple | list | range | bytes) or is_ndarray(thing):
            _in_range(number, len(thing))
            # A negative number stays so, and follows the end of a list that grows.
            return lifted(frame, frame.captures.item(frame, base, number))
    if is_named_tuple(base) and not isinstance(base, Static):
        base = Items(tuple(fields_in(frame, base).values()))
    base = as_memory(frame, base, name or "table")
    if isinstance(base, Items):
        if number is not None:
            return base.values[_in_range(number, len(base.values))]
        base = concrete(frame, Items(base.values, is_list=True))
    if isinstance(base, Ref):
        return index_memory(frame, base, index)
    if isinstance(base, Expr) and isinstance(base.type, Struct) and _is_text(index):
        return attribute(frame, base, str(index.value))  # As for a record of NumPy's.
    if isinstance(base, Expr) and isinstance(base.type, Vector | Array | Tuple):
        item = _item(frame, base, index, name)
        return as_row(frame, item) if isinstance(base.type, Matrix) else read(frame, item)
    if isinstance(base, Expr) and is_unchecked(base):
        raise unchecked(base)
    if isinstance(base, Static) and hasattr(class_of(base), "shape"):
        raise Refusal(Code.CAPTURE, f"{describe(base)} cannot be captured", "pass it as a buffer parameter")
    remedy = "give one index an axis; `a[y, x]` needs `Buffer2D[T]`"
    raise Refusal(Code.INDEX, f"{describe(base)} cannot be indexed", remedy)


def _is_text(value: Value) -> TypeGuard[Static]:
    return isinstance(value, Static) and isinstance(value.value, str)


def _in_range(number: int, count: int) -> int:
    """A constant index, counted from the start."""
    cause = f"index {number} is out of range for a length of {count}"
    if number >= count:
        raise Refusal(Code.INDEX, cause, f"use an index from 0 to {count - 1}")
    if number < -count:
        raise Refusal(Code.NEGATIVE_INDEX, cause, f"count from the end with -1 to {-count}")
    return number % count


def _index(frame: Frame, index: Value) -> Expr:
    expr = concrete(frame, index) if is_number(index) else None
    if isinstance(index, Expr) and is_unchecked(index):
        raise unchecked(index)
    if expr is None or scalar(expr).kind == "float":
        remedy = (
            "use `//` to divide, or `int(...)`" if expr else "give one integer an axis, as in `a[id.y, id.x]`"
        )
        if isinstance(index, Expr) and isinstance(index.type, Vector):
            remedy = f"convert it with `IVec{index.type.count}(...)`"
        if isinstance(index, Position):
            remedy = "choose an axis, as in `a[id.x]` or `a[id.y, id.x]`"
        raise Refusal(Code.INDEX, f"an index must be an integer, not {describe(index)}", remedy)
    if expr.type == BOOL:
        return convert(expr, I32)
    if isinstance(expr, Convert) and not scalar(expr).is_word and scalar(expr.operand).kind == "float":
        return narrow(expr, I32)
    if not scalar(expr).is_word:
        # It saturates, so that one that is out of range stays so.
        capped = apply(minimum, expr, I32.bounds[1])
        return convert(apply(maximum, capped, I32.bounds[0]) if scalar(expr).kind == "int" else capped, I32)
    return expr


def _site(frame: Frame, index: Expr, name: str) -> Site:
    return frame.site(*bad_index(index.type, name))


def index_memory(frame: Frame, ref: Ref, index: Value) -> Value:
    memory, position = ref.memory, _index(frame, index)
    if (number := known_int(position)) is not None:
        if not isinstance(memory, Buffer):
            position = constant(scalar(position), _in_range(number, memory.count))
        elif number < 0:
            position = apply(subtract, length_of(memory, len(ref.indices)), -number)
    indices = (*ref.indices, position)
    if ref.rank > 1:
        return Ref(memory, indices)
    if len({expr.type for expr in indices}) > 1:
        # A report has one type for a bad index, whichever axis it is on.
        indices = tuple(convert(expr, I32) for expr in indices)
    name = "" if isinstance(memory, Table) and memory.name == "table" else memory.name
    element = Element(memory.element, memory, indices, _site(frame, indices[0], name))
    if isinstance(memory, Table) and frame.may_widen:
        frame.counts.add(element)
    return read(frame, element)


def _item(frame: Frame, base: Expr, index: Value, name: str) -> Expr:
    assert not isinstance(base.type, Scalar)
    parts, expr = types.parts(base.type), _index(frame, index)
    if (number := known_int(expr)) is not None:
        return part(base, _in_range(number, len(parts)))
    if isinstance(base.type, Tuple):
        if are_complex(*(samples := list(map(zero, parts)))):
            parts = (common_complex(frame, samples),) * len(parts)
        if len(set(parts)) > 1:
            cause = f"the items of `{base.type}` differ in type, so its index must be a constant"
            raise Refusal(Code.NOT_CONSTANT, cause, "unpack it, or give its items one type")
        base = construct(frame, Array(parts[0], len(parts)), parts_of(frame, base))
    elif isinstance(base, Construct):
        base = frame.origins.get(base, base)
    return Item(parts[0], base if is_place(base) else frame.copy(base), expr, _site(frame, expr, name))
