"""`gust.grad`, `value_and_grad`, `jvp` and `stop_gradient`.

The call of the function is checked as any other is. The statements that it gives become a function of the
variables that they use, and a pass differentiates that.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gust_macros import tree
from gust_macros.analysis.accesses import assigned_in
from gust_macros.annotations import parameters_of
from gust_macros.check.bundles import as_part
from gust_macros.check.calls import Arguments, callable_of, form
from gust_macros.check.conversions import coerce, known_int, retyped
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.operators import OPERATORS, binary
from gust_macros.check.small import constant_shape, converted
from gust_macros.check.values import Bundle, Items, Ref, Static, Value, View, describe, is_none, is_number
from gust_macros.check.views.elements import element_of, fixed_size, worked_out
from gust_macros.check.views.elementwise import as_view, is_array, pointwise
from gust_macros.declarations import Foreign, Form, declaration_of
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.plain import is_plain_function
from gust_macros.source import Source
from gust_macros.tree import Expr, Function, Local, Rule
from gust_macros.tree.build import constant, convert, part, zero
from gust_macros.tree.builder import FunctionBuilder, summarised
from gust_macros.tree.effects import has_effects
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import IVEC3, Scalar, Type, has_floats, leaves, parts, stated

_FIRST = Static(0)


def derivative(*arguments: object) -> None:
    """What `gust.grad(f)` is a partial of, in a kernel."""


derivative.__gust__ = Form("derivative")  # type: ignore[attr-defined]


def _of_function(kind: str, frame: Frame, function: Value, wrt: Value = _FIRST) -> Value:
    callable_of(frame, function)
    given = (Static(kind), as_part(frame, function), wrt if isinstance(wrt, Static) else _constant(wrt))
    return Bundle(partial, {"function": Static(derivative), **{str(n): each for n, each in enumerate(given)}})


for _kind in "grad", "value_and_grad", "jvp":
    form(Form(_kind))(partial(_of_function, _kind))


def _constant(wrt: Value) -> Static:
    if isinstance(wrt, Items):
        return Static(tuple(_constant(each).value for each in wrt.values))
    value = wrt.value if isinstance(wrt, Static) else known_int(wrt)
    if not isinstance(value, int | str | tuple):
        cause = f"`wrt` is a position, a name or a tuple of them, and not {describe(wrt)}"
        raise Refusal(Code.DERIVATIVE_CALL, cause, "write it out, as in `wrt=(0, 1)`")
    return Static(value)


def _names(frame: Frame, function: Value) -> list[str]:
    thing: Any = function.kind if isinstance(function, Bundle) else getattr(function, "value", None)
    source = frame.program.plain_source(thing) if is_plain_function(thing) else declaration_of(thing) or thing
    source = source.source if isinstance(source, Foreign) else source
    return [node.arg for node in parameters_of(source, may_vary=True)] if isinstance(source, Source) else []


def _key(frame: Frame, function: Value, wrt: object, given: Mapping[int | str, Value]) -> int | str:
    """The place of an argument, or its keyword."""
    if wrt in given:
        return wrt  # type: ignore[return-value]
    names, count = _names(frame, function), sum(isinstance(key, int) for key in given)
    number = (
        names.index(wrt) if wrt in names else wrt % count if isinstance(wrt, int) and -count <= wrt < 0 else wrt
    )
    for key in (number, *(names[number : number + 1] if isinstance(number, int) else ())):
        if key in given:
            return key  # type: ignore[return-value]
    remedy = nearest(str(wrt), names, "give `wrt` the position or the name of an argument of this call")
    raise Refusal(Code.DERIVATIVE_CALL, f"`wrt={wrt!r}` names no argument of this call", remedy)


def _held(frame: Frame, value: Value, what: str) -> Local:
    """A copy of its own. Whole numbers become floats, as in `grad(f)(2)`."""
    if (is_number(value) and not has_floats(concrete(frame, value).type)) or (
        isinstance(value, Static) and isinstance(value.value, float)
    ):
        value = coerce(frame, value, frame.unstated_float())
    elif (is_array(value) or isinstance(value, View | Ref)) and (view := as_view(frame, value)):
        constant_shape(view, what)
        if isinstance(element := element_of(view), Scalar) and element.kind != "float":
            view = converted(frame, view, frame.unstated_float())
        if not isinstance(value, Expr) or not has_floats(value.type):
            value = worked_out(frame, view, partial(coerce, frame))
    held = frame.copy(concrete(frame, value))
    frame.constants.discard(held)
    return held


def _has_no_shape(frame: Frame, value: Value) -> bool:
    view = as_view(frame, value) if isinstance(value, View | Ref) and is_array(value) else None
    return view is not None and fixed_size(view) is None


def _moved(frame: Frame, start: Value, direction: Value, distance: Value) -> Value:
    return binary(frame, OPERATORS[ast.Add], start, binary(frame, OPERATORS[ast.Mult], direction, distance))


def _flattened(expr: Expr) -> Iterator[Expr]:
    if isinstance(expr.type, Scalar):
        yield expr
    else:
        for number in range(len(parts(expr.type))):
            yield from _flattened(part(expr, number))


def _shaped(of: Type, floats: Iterator[Expr]) -> Expr:
    """What is no float has the derivative zero."""
    if isinstance(of, Scalar):
        return retyped(convert(next(floats), of), of) if of.kind == "float" else zero(of)
    return tree.Construct(of, tuple(_shaped(each, floats) for each in parts(of)))


def _is_thread(node: object) -> bool:
    return isinstance(node, tree.Position) and node.which == "thread"


class _Placed(Rewriter):
    """Only a kernel's entry knows its position, since a pass may give one thread several."""

    def __init__(self, position: Local) -> None:
        super().__init__()
        self._position = position

    def concerns(self, function: Function) -> bool:
        return False

    def expression(self, expr: Expr) -> Expr:
        return self._position if _is_thread(expr) else self.rebuilt(expr)


def _as_function(
    frame: Frame, function: Value, given: Mapping[int | str, Value], moving: Sequence[Local]
) -> Function:
    """The call, as a function of `moving` and then of the other variables that it uses."""
    before, own = set(frame.variables.values()), {each.variable for each in moving}
    with frame.nested() as block:
        # The function may change its parameters.
        copies = {
            k: frame.copy(v) if isinstance(v, Local) and v.variable in own else v for k, v in given.items()
        }
        positional = [each for key, each in copies.items() if isinstance(key, int)]
        keywords = {key: each for key, each in copies.items() if isinstance(key, str)}
        value = callable_of(frame, function)(Arguments(positional, keywords))
        if is_none(value):
            raise Refusal(
                Code.DERIVATIVE_CALL, "this function returns nothing", "return the value to differentiate"
            )
        is_whole = is_number(value) and not has_floats(concrete(frame, value).type)
        is_literal = isinstance(value, Static) and isinstance(value.value, int | float)
        if is_whole and not is_literal:
            cause = f"a derivative is of floats, and this function gives {describe(value)}"
            raise Refusal(Code.DERIVATIVE_CALL, cause, "return a float")
        result = _held(frame, value, "a derivative's result")
    body: tree.Block = (*block, tree.Return(frame.location, result))
    if any(map(_is_thread, tree.walk(*body))):
        before.add((position := frame.copy(tree.Position(IVEC3, "thread"))).variable)
        body = _Placed(position).block(body)
    assigned = [each for stmt in block for each in assigned_in(stmt)]
    used = dict.fromkeys([*(n.variable for n in tree.walk(*body) if isinstance(n, Local)), *assigned])
    outer = [each for each in used if each not in own and (each in before or each in frame.parameters)]
    parameters = (*(each.variable for each in moving), *outer)
    name = next(
        (n.function.name for n in tree.walk(*body) if isinstance(n, tree.Call | tree.Invoke)), "function"
    )
    inner = tuple(each for each in used if each not in parameters)
    changed = frozenset(outer).intersection(assigned)
    return summarised(
        Function(name, frame.location, parameters, changed, inner, result.type, body, tree.Effects())
    )


def _called(
    frame: Frame, whole: Function, made: Function, seeds: Sequence[Expr]
) -> tuple[Expr, Iterator[Expr]]:
    """The value, and the scalars of the derivative."""
    assert made.result
    count = len(whole.parameters)
    arguments: list[Expr] = [Local(each.type, each) for each in whole.parameters]
    arguments += [convert(seed, each.type) for seed, each in zip(seeds, made.parameters[count:], strict=True)]  # type: ignore[arg-type]
    # An analysis may point at any of its statements.
    statements = (node for node in tree.walk(*made.body) if isinstance(node, tree.Stmt))
    frame.program.spans.update(dict.fromkeys(statements, frame.span(frame.operation)))
    result = frame.fresh(made.result)
    if has_effects(made):
        frame.emit_located(tree.Invoke(frame.location, result.variable, made, tuple(arguments)))
    else:
        frame.assign(result, tree.Call(made.result, made, tuple(arguments)))
    value, *rest = (part(result, number) for number in range(len(parts(made.result))))  # type: ignore[arg-type]
    return value, iter(rest)


@form(Form("derivative"))
def _derivative(
    frame: Frame, kind: Value, function: Value, wrt: Value, /, *rest: Value, **keywords: Value
) -> Value:
    from gust_macros.passes.derivatives.functions import pullback, pushforward

    assert isinstance(kind, Static)
    chosen = _constant(wrt).value
    wanted = chosen if isinstance(chosen, tuple) else (chosen,)
    count = max(0, len(rest) - len(wanted)) if kind.value == "jvp" else len(rest)
    given: dict[int | str, Value] = {**dict(enumerate(rest[:count])), **keywords}  # type: ignore[dict-item]
    keys = [_key(frame, function, each, given) for each in wanted]
    if len(set(keys)) < len(keys) or not keys:
        raise Refusal(
            Code.DERIVATIVE_CALL, f"`wrt={chosen!r}` must name each argument once", "name one or more"
        )
    moving, tangents = list[Local](), list(rest[count:])
    for number, key in enumerate(keys):
        if tangents and _has_no_shape(frame, given[key]):
            # An array of any length moves along its tangent with one number.
            moving.append(_held(frame, Static(0.0), ""))
            given[key], tangents[number] = (
                pointwise(frame, _moved, given[key], tangents[number], moving[-1]),
                Static(1.0),
            )
        else:
            moving.append(held := _held(frame, given[key], "a derivative by an array"))
            given[key] = held
    for each in moving:
        if not has_floats(each.type):
            cause = f"a derivative is by floats, and this argument is {describe(each)}"
            raise Refusal(Code.DERIVATIVE_CALL, cause, "choose another with `wrt=`")
    whole = _as_function(frame, function, given, moving)
    assert whole.result
    inputs = [leaf for each in moving for leaf in leaves(each.type)]
    floats = tuple(number for number, leaf in enumerate(inputs) if leaf.kind == "float")
    if kind.value == "jvp":
        pairs = zip(tangents, moving, strict=True)
        seeds = [
            leaf for each, like in pairs for leaf in _flattened(frame.share(coerce(frame, each, like.type)))
        ]
        value, found = _called(frame, whole, pushforward(whole, floats), [seeds[number] for number in floats])
        of_floats = (
            each for each, leaf in zip(found, leaves(whole.result), strict=True) if leaf.kind == "float"
        )
        return Items((value, _shaped(whole.result, of_floats)))
    if not isinstance(whole.result, Scalar):
        cause = f"`gust.{kind.value}` needs a function that gives one float, and this gives `{whole.result}`"
        remedy = "return one number, such as a sum or a component; or use `gust.jvp`"
        raise Refusal(Code.DERIVATIVE_CALL, cause, remedy)
    # With one input, forward mode does the same work, and needs no checkpoints.
    transform = pushforward if len(floats) == 1 else pullback
    value, found = _called(frame, whole, transform(whole, floats), [constant(whole.result, 1)])
    slopes = tuple(_shaped(each.type, found) for each in moving)
    gradient = Items(slopes) if isinstance(chosen, tuple) else slopes[0]
    return gradient if kind.value == "grad" else Items((value, gradient))


@cache
def _stopping(of: Type) -> Function:
    code = FunctionBuilder("stop_gradient", tree.Location(__file__, 1))
    function = code.finish(code.parameter("value", of))
    return replace(function, rule=Rule("flat", lambda: function))


@form(Form("stop_gradient"))
def _stop_gradient(frame: Frame, value: Value, /) -> Value:
    if isinstance(value, Static):
        return value
    if isinstance(value, Items):
        return replace(value, values=tuple(_stop_gradient(frame, each) for each in value.values))
    if isinstance(value, View | Ref) and is_array(value):
        return pointwise(frame, _stop_gradient, value)
    expr = concrete(frame, value)
    return tree.Call(expr.type, _stopping(stated(expr.type)), (expr,)) if has_floats(expr.type) else expr
