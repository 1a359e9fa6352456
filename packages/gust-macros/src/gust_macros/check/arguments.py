"""Fits arguments to a helper's annotations, and binds its type variables."""

from collections.abc import Sequence
from typing import TypeVar, get_args, get_origin

from gust_macros.annotations import (
    Namespace,
)
from gust_macros.check.conversions import coerce, items_of
from gust_macros.check.frame import Frame
from gust_macros.check.inference import common_type, concrete
from gust_macros.check.tables import as_memory
from gust_macros.check.values import (
    Computed,
    Ref,
    Static,
    Value,
    View,
    describe,
    is_none,
    is_writable,
    texture_of,
)
from gust_macros.check.views.elements import stored_element, view_of
from gust_macros.check.views.staleness import storage_of
from gust_macros.check.widening import fitted, fitted_buffer, fitted_item
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import (
    Expr,
    Shared,
    Variable,
    Zero,
)
from gust_macros.tree.build import zero
from gust_macros.types import (
    ANY_RANK,
    Array,
    BufferType,
    Option,
    Type,
    computed,
    stated,
)


def infer_types(
    frame: Frame, names: Namespace, annotations: Sequence[object], arguments: Sequence[Value]
) -> dict[TypeVar, Type]:
    seen: dict[TypeVar, list[Value]] = {}
    fixed: dict[TypeVar, Type] = {}

    def visit(annotation: object, value: Value) -> None:
        inner = get_args(annotation)
        if isinstance(annotation, TypeVar):
            seen.setdefault(annotation, []).append(value)
        elif not inner or is_none(value) or not getattr(annotation, "__parameters__", ()):
            return
        elif get_origin(annotation) is tuple:
            for pair in zip(inner, items_of(frame, value) or (), strict=False):
                visit(*pair)
        elif isinstance(value, View):
            if isinstance(inner[0], TypeVar):
                fixed.setdefault(inner[0], stored_element(value))
        elif isinstance(value := as_memory(frame, value), Ref):
            if isinstance(inner[0], TypeVar):
                fixed.setdefault(inner[0], value.memory.element)
        elif isinstance(value, Expr) and isinstance(value.type, Option):
            visit(inner[0], zero(value.type.fields[1].type))
        elif isinstance(value, Expr) and isinstance(value.type, Array) and type(None) not in inner:
            visit(inner[0], zero(value.type.element))
        else:
            visit(inner[0], value)

    for annotation, argument in zip(annotations, arguments, strict=True):
        visit(annotation, argument)
    found = {
        variable: common_type(frame, values) for variable, values in seen.items() if variable not in fixed
    } | fixed
    return {variable: _constrain(frame, names, variable, of) for variable, of in found.items()}


def _constrain(frame: Frame, names: Namespace, variable: TypeVar, of: Type) -> Type:
    options = [names.value_type(option) for option in variable.__constraints__]
    if not options or of in options:
        return of
    options = list(map(stated, options))
    for option in options:
        try:
            return coerce(frame, zero(of), option).type
        except Refusal:
            continue
    cause = f"the type variable `{variable.__name__}` cannot be `{of}`"
    raise Refusal(Code.MISMATCH, cause, f"give one of {', '.join(map(str, options))}")


def _is_position(of: Type | BufferType) -> bool:
    return hasattr(getattr(of, "origin", None), "__gust_position__")


def pass_argument(frame: Frame, value: Value, wanted: Type | BufferType | None) -> Expr | Ref | View:
    if wanted is None or (isinstance(wanted, BufferType) and wanted.rank and not wanted.texture):
        is_nested = (
            wanted is not None and wanted.rank != 1 and isinstance(value, Expr) and _has_rows(value.type)
        )
        if isinstance(value, View | Ref | Expr) and (is_nested or _is_part(value)):
            return _pass_view(frame, view_of(frame, value), wanted)
    if wanted is None:
        # A captured tuple stays a value, and a captured list or array is a table.
        is_table = isinstance(value, Static) and not isinstance(value.value, tuple)
        value = as_memory(frame, value) if is_table else value
        return value if isinstance(value, Ref) and not value.indices else concrete(frame, value)
    # Each kind of stencil boundary has its own subclass of `GridPos`.
    if _is_position(wanted) and isinstance(value, Expr) and _is_position(value.type):
        return concrete(frame, value)
    if not isinstance(wanted, BufferType):
        shared, wanted = value.memory if isinstance(value, Ref) else None, computed(wanted)
        shared = None if _is_part(value) else shared
        wanted = fitted(
            frame, wanted, Zero(Array(shared.element, shared.count)) if isinstance(shared, Shared) else value
        )
        if isinstance(shared, Shared) and Array(shared.element, shared.count) == wanted:
            return Ref(shared)
        return coerce(frame, value, wanted)
    if wanted.texture or texture_of(value):
        return _pass_texture(value, wanted)
    if wanted.rank == 0:
        return coerce(frame, value, fitted(frame, computed(wanted.element), value))
    value = as_memory(frame, value, wanted=wanted.element)
    if wanted.rank == ANY_RANK:
        wanted = wanted._replace(rank=value.rank if isinstance(value, Ref) else 1)
    if isinstance(value, Expr) and type(value.type) is Array:
        wanted = wanted._replace(element=fitted_item(frame, wanted.element, value.type.element))
    else:
        wanted = fitted_buffer(wanted, value)
    if (
        isinstance(value, Expr)
        and type(value.type) is Array
        and (value.type.element, 1) == (wanted.element, wanted.rank)
    ):
        return value
    if (
        not isinstance(value, Ref)
        or value.indices
        or (value.memory.element, value.rank) != (wanted.element, wanted.rank)
    ):
        found = f"{describe(value)} of `{value.memory.element}`" if isinstance(value, Ref) else describe(value)
        remedy = "pass a whole buffer of that element type and rank"
        raise Refusal(Code.MISMATCH, f"expected `{wanted}`, found {found}", remedy)
    if wanted.writable and not value.writable:
        raise Refusal(Code.READ_ONLY, f"{describe(value)} is read-only", f"declare it as `{wanted}`")
    return value


def _has_rows(of: Type) -> bool:
    return type(of) is Array and type(of.element) is Array


def _is_part(value: Value) -> bool:
    return isinstance(value, View) or (isinstance(value, Ref) and bool(value.indices))


def _pass_view(frame: Frame, view: View, wanted: BufferType | None) -> View:
    if view.is_list:
        cause = "in Python a slice of a list is a copy, and the helper would get a view"
        raise Refusal(Code.ARRAY_ALIAS, cause, "make the list an array, with `np.array([...])`")
    if wanted:
        held = stored_element(view)
        if held != fitted_buffer(wanted, Ref(Shared("", held, 1))).element or wanted.rank not in (
            ANY_RANK,
            view.rank,
        ):
            cause = f"expected `{wanted}`, found {describe(view)} of `{held}` with {view.rank} axes"
            raise Refusal(Code.MISMATCH, cause, "pass a view of that element type and rank")
        if wanted.writable and not _can_be_written(view):
            raise Refusal(Code.READ_ONLY, f"{describe(view)} is read-only", "pass part of a writable buffer")
    return frame.hold_view(view)


def _can_be_written(view: View) -> bool:
    if isinstance(view.base, Computed):
        return False
    storage = storage_of(view.base)
    return isinstance(storage, Variable) or is_writable(storage)


def _pass_texture(value: Value, wanted: BufferType) -> Ref:
    texture = texture_of(value)
    if not isinstance(value, Ref) or str(texture) != str(wanted):
        found = f"`{texture}`" if texture else describe(value)
        raise Refusal(Code.TEXTURE, f"expected `{wanted}`, found {found}", "give both the same annotation")
    return value
