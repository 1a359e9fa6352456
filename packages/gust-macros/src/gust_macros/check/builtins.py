"""Calls of the library's builtins: chooses a body, and runs it on each component of a vector."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

from gust_macros.annotations import namespace_of
from gust_macros.check import complex_numbers
from gust_macros.check.conversions import coerce, common_scalar, is_unchecked, parts_of, retyped, unchecked
from gust_macros.check.frame import Frame
from gust_macros.check.helpers import bind, call_helper, library_source
from gust_macros.check.inference import concrete
from gust_macros.check.routines import as_vectors, call_routine
from gust_macros.check.small import is_packed, narrowed_for, packed
from gust_macros.check.values import Ref, Static, Value, describe, is_number
from gust_macros.check.views.elementwise import is_array, pointwise
from gust_macros.declarations import Builtin, declaration_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import Primitive
from gust_macros.tree import Constant, Construct, Expr
from gust_macros.tree.build import apply, constant, convert, plain, scalar
from gust_macros.types import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    VECTOR_ELEMENTS,
    WEAK_I64,
    Array,
    Matrix,
    Scalar,
    Vector,
    stated,
)

Body = Primitive | Callable[..., Any]


def vector_size(values: Sequence[Value]) -> int | None:
    """The size of the vectors among the values, if there is just one and the rest are numbers."""
    sizes = {
        v.type.count if isinstance(v, Expr) and isinstance(v.type, Vector) else None
        for v in values
        if not is_number(v)
    }
    return sizes.pop() if len(sizes) == 1 else None


def componentwise(frame: Frame, count: int, values: Sequence[Value], function: Callable[..., Expr]) -> Expr:
    columns: list[Sequence[Value]] = []
    for value in values:
        shared = frame.share(value) if isinstance(value, Expr) else value
        columns.append(
            parts_of(frame, shared) if isinstance(shared, Expr) and not is_number(shared) else [shared] * count
        )
    results = tuple(function(*row) for row in zip(*columns, strict=True))
    if results[0].type == BOOL:
        return Construct(Array(BOOL, count, "numpy"), results)
    if results[0].type not in VECTOR_ELEMENTS:
        raise Refusal(Code.OPERAND, f"there is no vector of `{results[0].type}`", "work on each component")
    return Construct(Vector(scalar(results[0]), count), results)


def call_alias(frame: Frame, foreign: object, arguments: Sequence[Value]) -> Expr:
    """Calls the builtin that stands for a function or an operator of Python's."""
    meaning = frame.program.library.aliases[foreign]
    builtin = declaration_of(meaning) or meaning
    assert isinstance(builtin, Builtin)
    return call_builtin(frame, builtin, arguments, {})


def call_on_anything(
    frame: Frame, builtin: Builtin, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """Runs a builtin on each element, if it is given arrays. Python's `min` and `max` take none."""
    if builtin.shapes:
        return call_routine(frame, builtin, arguments, keywords)
    if builtin.general and not keywords:
        if (vectors := as_vectors(frame, builtin, arguments)) is None:
            return call_routine(frame, builtin.general, arguments, {})
        return call_builtin(frame, builtin, vectors, {})
    if builtin.name == "where" and any(map(is_packed, arguments[1:])) and any(map(is_number, arguments[1:])):
        return pointwise(frame, lambda frame, *items: call_builtin(frame, builtin, items, {}), *arguments)
    arrays = [each for each in (*arguments, *keywords.values()) if is_array(each)]
    if arrays and builtin.elementwise and builtin.name not in ("min", "max"):
        arguments = _positional(frame, builtin, arguments, keywords)
    # A captured array can stand for a vector in `where`.
    elif (
        builtin.name != "where"
        or keywords
        or all(isinstance(a, Static) and a is not arguments[0] for a in arrays)
    ):
        return call_builtin(frame, builtin, arguments, keywords)
    return pointwise(frame, lambda frame, *items: call_builtin(frame, builtin, items, {}), *arguments)


def call_builtin(
    frame: Frame, builtin: Builtin, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Expr:
    if builtin.name == "where" and len(arguments) == 3 and complex_numbers.are_complex(*arguments[1:]):
        return complex_numbers.where(frame, coerce(frame, arguments[0], BOOL), *arguments[1:])
    if not builtin.elementwise:
        if not keywords and (of := _double_for(frame, builtin, arguments)):
            result = _overloaded(frame, builtin, [coerce(frame, each, F64) for each in arguments], {})
            return retyped(result, of) if result.type == of else result
        return _overloaded(frame, builtin, arguments, keywords)
    arguments = _positional(frame, builtin, arguments, keywords)
    if all(map(is_number, arguments)):
        return _on_scalars(frame, builtin, arguments)
    if complex_numbers.are_complex(*arguments):
        return complex_numbers.call(frame, builtin.name, arguments)
    if count := vector_size(arguments):
        return componentwise(
            frame, count, narrowed_for(arguments), lambda *row: _on_scalars(frame, builtin, row)
        )
    sizes = {
        v.type.count if is_packed(v) and isinstance(v.type, Matrix) else None
        for v in arguments
        if not is_number(v)
    }
    if len(sizes) == 1 and None not in sizes and builtin.name not in ("min", "max"):
        items = pointwise(frame, lambda frame, *row: _on_scalars(frame, builtin, row), *narrowed_for(arguments))
        return concrete(frame, packed(frame, items))
    raise _not_taken(builtin, arguments)


def _double_for(frame: Frame, builtin: Builtin, arguments: Sequence[Value]) -> Scalar | None:
    """An integer, or a float of unstated width, would also fit the f32 body of, say, `math.log`."""
    if not (frame.program.rules.is_double and frame.may_widen and all(map(is_number, arguments))):
        return None
    if not any(_takes(body, F64) for body in builtin.bodies) or any(_takes(b, I32) for b in builtin.bodies):
        return None
    of = common_scalar(frame, [*arguments, Static(0.0)])
    return of if of == F64 else None


def _not_taken(builtin: Builtin, arguments: Sequence[Value]) -> Refusal:
    for argument in arguments:
        if isinstance(argument, Expr) and is_unchecked(argument):
            return unchecked(argument)
    remedy = "docs/semantics.md lists what each builtin takes"
    if builtin.name in ("min", "max") and any(map(is_array, arguments)):
        remedy = f"to choose for each element, use `np.{builtin.name}imum`"
    elif any(isinstance(argument, Ref) for argument in arguments):
        remedy = "a kernel works on one element at a time: index it, as in `a[id.x]`"
    return Refusal(
        Code.ARGUMENTS, f"`{builtin.name}` cannot take {' and '.join(map(describe, arguments))}", remedy
    )


def _positional(
    frame: Frame, builtin: Builtin, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Sequence[Value]:
    body = builtin.bodies[0]
    arity = body.arity if isinstance(body, Primitive) else body.__code__.co_argcount
    if len(arguments) == arity and not keywords:
        return arguments
    if isinstance(body, Primitive):
        cause = f"`{builtin.name}` takes {arity} positional argument{'' if arity == 1 else 's'}"
        raise Refusal(Code.ARGUMENTS, cause, "docs/semantics.md lists what each builtin takes")
    assert isinstance(body, FunctionType)
    default = partial(frame.captures.default, frame, body)
    return list(bind(frame, builtin.name, inspect.signature(body), arguments, keywords, default).values())


def _takes(body: Body, of: Scalar) -> bool:
    if isinstance(body, Primitive):
        return of.kind in body.kinds and of != F16
    assert isinstance(body, FunctionType)
    names = namespace_of(library_source(body), {})
    annotation = names.resolve(body.__annotations__[body.__code__.co_varnames[0]])
    options = (annotation.__constraints__ if isinstance(annotation, TypeVar) else (annotation,)) or None
    return options is None or any(names.value_type(option) == of for option in options)


def _candidates(frame: Frame, common: Scalar) -> Iterator[Scalar]:
    """The types to look for a body of, best first."""
    yield common
    if common == BOOL:
        yield I32
    if common != F64:
        yield F32 if common.kind == "float" else frame.unstated_float()


def _on_scalars(frame: Frame, builtin: Builtin, arguments: Sequence[Value]) -> Expr:
    may_wrap_at = frame.operation if builtin.name in ("pow", "square") and frame.may_widen else None
    if may_wrap_at in frame.findings.wide and getattr(arguments[0], "type", None) == I32:
        arguments = [coerce(frame, arguments[0], frame.widened(WEAK_I64)), *arguments[1:]]
    try:
        common = plain(common_scalar(frame, arguments))
    except Refusal:
        if any(_takes(body, I32) for body in builtin.bodies):
            raise
        common = frame.unstated_float()
    for of, body in (
        (of, body) for of in _candidates(frame, common) for body in builtin.bodies if _takes(body, of)
    ):
        if common == F16 and of == F32:
            wide = _on_scalars(frame, builtin, [convert(coerce(frame, a, F16), F32) for a in arguments])
            return convert(wide, F16) if wide.type == F32 else wide
        # An integer builtin with no 64-bit body must not pass for its f32 form.
        if common.words > 1 and of != common and any(_takes(other, I32) for other in builtin.bodies):
            break
        operands = [coerce(frame, argument, of) for argument in arguments]
        if isinstance(body, Primitive):
            frame.counts.derive(result := apply(body, *operands), operands)
            return result
        assert isinstance(body, FunctionType)
        plain_operands = [retyped(operand, stated(of)) for operand in operands]
        result = concrete(frame, call_helper(frame, library_source(body), plain_operands, {}, builtin))
        result = retyped(result, of) if result.type == of else result
        frame.counts.derive(result, operands, may_wrap_at)
        values = [operand.value for operand in operands if isinstance(operand, Constant)]
        # Integer results are exact, so sizes such as `min(TILE, 64)` can be worked out now.
        if builtin.host and len(values) == len(operands) and of.is_integer and result.type == of:
            try:
                return constant(of, builtin.host(*values))
            except (ArithmeticError, ValueError):
                pass
        return result
    raise _not_taken(builtin, arguments)


def _overloaded(
    frame: Frame, builtin: Builtin, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Expr:
    for body in builtin.bodies:
        assert isinstance(body, FunctionType)
        try:
            with frame.nested() as block:
                result = concrete(frame, call_helper(frame, library_source(body), arguments, keywords, builtin))
        except Refusal as refusal:
            if refusal.spans:
                raise
        else:
            frame.block += block
            return result
    raise _not_taken(builtin, [*arguments, *keywords.values()])
