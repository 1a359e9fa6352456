"""Checks a function for the types and buffers that it is given, and calls it."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import FunctionType
from typing import TypeVar, get_args, get_origin

from gust_macros import limits
from gust_macros.analysis.effects import has_effects, summarise
from gust_macros.annotations import (
    Namespace,
    annotation_of,
    located,
    namespace_of,
    parameters_of,
    result_type,
)
from gust_macros.check.build import is_place, zero
from gust_macros.check.captures import Captures
from gust_macros.check.conversions import coerce, common_type, concrete, items_of, known_int
from gust_macros.check.frame import UNREACHABLE, Frame, Program
from gust_macros.check.inputs import digest, storage_text, type_text
from gust_macros.check.places import note_write, referenced
from gust_macros.check.tables import as_memory
from gust_macros.check.values import NONE, Ref, Value, describe, is_none, texture_of
from gust_macros.declarations import STENCIL_OFFSET, Builtin, Foreign, SlangFile
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.source import Source, capture, is_library
from gust_macros.syntax import span_of, syntax_of
from gust_macros.tree import (
    Buffer,
    Call,
    Element,
    Expr,
    Fail,
    Function,
    Invoke,
    Item,
    Local,
    Memory,
    Part,
    Return,
    Shared,
    Variable,
    root,
)
from gust_macros.types import Array, BufferType, Option, Scalar, Type, Vector

# A parameter's type, or the memory that it names.
Given = Type | Memory
# GUST's own builtins read nothing of the user's, so one check serves every kernel.
_LIBRARY: dict[object, Function] = {}
library_source: Callable[[FunctionType], Source] = cache(capture)


def bind(
    frame: Frame,
    name: str,
    signature: inspect.Signature,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> dict[str, Value]:
    """Matches arguments to parameters as Python does. The result is in the order of the parameters."""
    try:
        bound = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        remedy = f"it is `{name}({', '.join(signature.parameters)})`"
        unknown = [keyword for keyword in keywords if keyword not in signature.parameters]
        cause = f"`{name}` has no parameter `{unknown[0]}`" if unknown else f"in this call of `{name}`: {error}"
        raise Refusal(
            Code.ARGUMENTS, cause, nearest("".join(unknown[:1]), signature.parameters, remedy)
        ) from None
    return {
        key: bound[key] if key in bound else frame.captures.lift(frame, parameter.default)
        for key, parameter in signature.parameters.items()
    }


def call_helper(
    frame: Frame,
    source: Source,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    builtin: Builtin | Foreign | None = None,
) -> Value:
    function = source.function
    with _Callee():
        nodes, names = parameters_of(source), namespace_of(source, {})
    if keywords or len(arguments) != len(nodes) or function.__code__.co_kwonlyargcount:
        arguments = list(
            bind(frame, function.__name__, inspect.signature(function), arguments, keywords).values()
        )
    annotations: list[object] = []
    with _Callee():
        for node in nodes:
            with located(source, node.annotation):
                # A method's `self` needs no annotation.
                is_self = node is nodes[0] and node.arg == "self" and "self" not in function.__annotations__
                annotations.append(None if is_self else names.resolve(annotation_of(source, node)))
    names = replace(names, type_arguments=_infer(frame, names, annotations, arguments))
    passed: list[Expr | Ref] = []
    for node, annotation, argument in zip(nodes, annotations, arguments, strict=True):
        with _Callee(), located(source, node.annotation):
            wanted = None if annotation is None else names.parameter_type(annotation)
        try:
            passed.append(_pass(frame, argument, wanted))
        except Refusal as refusal:
            refusal.cause = f"in the argument `{node.arg}` of `{function.__name__}`: {refusal.cause}"
            raise
    given = tuple(value.memory if isinstance(value, Ref) else value.type for value in passed)
    with _Callee():
        checked = _specialise(frame.program, source, names, given, builtin)
    if _can_fail(checked) and is_library(function) and not is_library(frame.source.function):
        checked = _specialise(replace(frame.program, blame=frame.location), source, names, given, builtin)
    if not is_library(function):
        frame.note_input(checked.fingerprint)
    if frame.program.halo is not None:
        _check_offsets(frame.program.halo, function, dict(zip((n.arg for n in nodes), arguments, strict=True)))
    result = _call(frame, checked, [value for value in passed if isinstance(value, Expr)])
    if frame.program.returns_changed.get(function) and isinstance(result, Expr):
        frame.aliases.add(result)
    return result


def _can_fail(function: Function) -> bool:
    return function.effects.asserts or any(isinstance(memory, Buffer) for memory in function.effects.reads)


def _check_offsets(halo: int, function: FunctionType, arguments: Mapping[str, Value]) -> None:
    for name, argument in arguments.items():
        is_offset = STENCIL_OFFSET in getattr(function.__annotations__.get(name), "__metadata__", ())
        if is_offset and abs(offset := known_int(argument) or 0) > halo:
            cause = f"an offset of {offset} reaches past the stencil's halo of {halo}"
            raise Refusal(Code.HALO, cause, f"declare the stencil with `halo={abs(offset)}`")


class _Callee:
    """A refusal that passes out of the callee has its place there, and still needs that of the call."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, Refusal):
            error.located = False


def _infer(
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
    for option in options:
        try:
            return coerce(frame, zero(of), option).type
        except Refusal:
            continue
    cause = f"the type variable `{variable.__name__}` cannot be `{of}`"
    raise Refusal(Code.MISMATCH, cause, f"give one of {', '.join(map(str, options))}")


def _is_position(of: Type | BufferType) -> bool:
    return hasattr(getattr(of, "origin", None), "__gust_position__")


def _pass(frame: Frame, value: Value, wanted: Type | BufferType | None) -> Expr | Ref:
    # Each kind of stencil boundary has its own subclass of `GridPos`.
    if wanted is None or (_is_position(wanted) and isinstance(value, Expr) and _is_position(value.type)):
        return concrete(frame, value)
    if not isinstance(wanted, BufferType):
        shared = value.memory if isinstance(value, Ref) else None
        if isinstance(shared, Shared) and Array(shared.element, shared.count) == wanted:
            return Ref(shared)
        return coerce(frame, value, wanted)
    if wanted.texture or texture_of(value):
        return _pass_texture(value, wanted)
    if wanted.rank == 0:
        return coerce(frame, value, wanted.element)
    value = as_memory(frame, value)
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


def _pass_texture(value: Value, wanted: BufferType) -> Ref:
    texture = texture_of(value)
    if not isinstance(value, Ref) or str(texture) != str(wanted):
        found = f"`{texture}`" if texture else describe(value)
        raise Refusal(Code.TEXTURE, f"expected `{wanted}`, found {found}", "give both the same annotation")
    return value


def _specialise(
    program: Program,
    source: Source,
    names: Namespace,
    given: tuple[Given, ...],
    builtin: Builtin | Foreign | None,
) -> Function:
    key = (source.function, builtin, given, tuple(names.type_arguments.items()), program.blame)
    is_shared = not (program.blame or source.function.__closure__ or any(isinstance(g, Memory) for g in given))
    known = _LIBRARY if is_library(source.function) and is_shared else program.functions
    if key in known:
        return known[key]
    name = source.function.__name__
    if any(active.function is source.function for active in program.active):
        raise Refusal(Code.RECURSION, f"`{name}` calls itself, and a GPU has no stack", "rewrite it as a loop")
    if len(program.active) > limits.MAX_CALL_DEPTH and not is_library(source.function):
        cause = f"calls are nested more than {limits.MAX_CALL_DEPTH} deep"
        raise Refusal(Code.TOO_LARGE, cause, "call the helpers one after another")
    frame = Frame(program, source, names, Captures(program, source))
    frame.result = result_type(source, names)
    for node, of in zip(parameters_of(source), given, strict=True):
        declare(frame, node.arg, Ref(of) if isinstance(of, Memory) else Variable(node.arg, of))
    if isinstance(builtin, Foreign):
        known[key] = _foreign(frame, builtin)
        return known[key]
    function = finish(frame, lambda: frame.execute(syntax_of(source).node.body))
    if builtin:
        slang = None if function.effects.scalars else builtin.slang
        function = replace(function, name=builtin.name, host=builtin.host, slang=slang)
    known[key] = function
    return function


def _foreign(frame: Frame, foreign: Foreign) -> Function:
    """A Slang function, with the Python body that other devices run if there is one."""
    node = syntax_of(frame.source).node
    types = [frame.result, *(parameter.type for parameter in frame.parameters)]
    if frame.bindings or not all(isinstance(of, Scalar | Vector) for of in types):
        cause = "a Slang function takes and returns numbers and vectors"
        raise Refusal(Code.SIGNATURE, cause, "pass the parts one by one", span_of(frame.source, node))
    has_body = not all(isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant) for s in node.body)
    if not has_body:
        frame.program.requires |= {"slang"}
        frame.flow = UNREACHABLE
    file = frame.program.guards.watch(foreign, "file", foreign.file)
    assert isinstance(file, SlangFile)
    frame.note_input(f"{foreign.name} {file.digest}")
    function = finish(frame, lambda: frame.execute(node.body))
    if has_effects(function):
        cause = "the Python body of a Slang function cannot have effects, since a GPU does not run it"
        raise Refusal(Code.SIGNATURE, cause, "only compute a result", span_of(frame.source, node))
    template = f"{foreign.name}({', '.join(f'{{{index}}}' for index in range(len(frame.parameters)))})"
    return replace(function, slang=template, slang_file=file)


def declare(frame: Frame, name: str, meaning: Variable | Value) -> None:
    """Gives a parameter its meaning."""
    if isinstance(meaning, Variable):
        frame.variables[name] = meaning
        frame.parameters.append(meaning)
    else:
        frame.bindings[name] = meaning
    frame.flow |= frame.fact(name)


def finish(frame: Frame, check_body: Callable[[], None], *, entry: bool = False) -> Function:
    """Checks a body and makes a function of it."""
    source, node = frame.source, syntax_of(frame.source).node
    frame.program.active += [] if entry else [source]
    try:
        check_body()
    finally:
        del frame.program.active[len(frame.program.active) - (not entry) :]
    if frame.result is not None:
        if frame.flow != UNREACHABLE and not isinstance(frame.result, Option):
            cause = f"`{node.name}` can reach its end without returning a `{frame.result}`"
            raise Refusal(Code.NO_RETURN, cause, "end every path with `return`", span_of(source, node))
        if not (frame.block and isinstance(frame.block[-1], Return | Fail)):
            frame.emit(Return(frame.location, zero(frame.result)))
    frame.program.returns_changed[source.function] = bool(frame.changed & frame.returned)
    body = tuple(frame.block)
    effects, callees, size = summarise(body)
    if size > limits.MAX_INLINED_NODES:
        cause = f"with its calls inlined, `{node.name}` has more than {limits.MAX_INLINED_NODES:,} operations"
        raise Refusal(Code.TOO_LARGE, cause, "call helpers from a loop", span_of(source, node))
    parameters = tuple(frame.parameters)
    return Function(
        node.name,
        frame.location,
        parameters,
        frozenset() if entry else frozenset(frame.changed),
        tuple(variable for variable in frame.variables.values() if variable not in parameters),
        frame.result,
        body,
        effects,
        origin=source.function,
        callees=callees,
        size=size,
        memories=tuple(_memories(frame)),
        fingerprint="" if frame.captures.is_library and not entry else _fingerprint(frame),
    )


def _fingerprint(frame: Frame) -> str:
    named = [(v.name, v) for v in frame.variables.values() if not v.temporary]
    facts = [f"{name}: {storage_text(storage)}" for name, storage in (*named, *_memories(frame))]
    return digest([*frame.inputs, *facts, f"-> {type_text(frame.result) if frame.result else None}"])


def _memories(frame: Frame) -> Iterator[tuple[str, Memory]]:
    for name, value in frame.bindings.items():
        if isinstance(value, Ref | Element) and not value.indices:
            yield name, value.memory


def _call(frame: Frame, function: Function, arguments: list[Expr]) -> Value:
    if function.result is not None and not has_effects(function):
        return Call(function.result, function, tuple(arguments))
    places = [frame.origins.get(argument, argument) for argument in arguments]
    copies = []
    for index, parameter in enumerate(function.parameters):
        if parameter in function.by_reference:
            place = places[index]
            if _is_variable_or_memory(place) and place.type == parameter.type:
                _check_reference(frame, function, parameter, place, places[:index] + places[index + 1 :])
                if isinstance(place, Local):
                    arguments[index] = place
                    continue
                place = frame.pin(place)
                copies.append((place, local := frame.copy(place)))
            elif referenced(place) or root(place) in frame.aliases:
                cause = (
                    f"`{function.name}` changes its parameter `{parameter.name}`, and this argument is a copy"
                )
                raise Refusal(Code.CHANGED_ARGUMENT, cause, "pass one variable, of the parameter's own type")
            else:
                local = frame.copy(arguments[index])
            arguments[index] = local
    target = None if function.result is None else frame.fresh(function.result)
    frame.emit_located(Invoke(frame.location, target.variable if target else None, function, tuple(arguments)))
    for place, local in copies:
        frame.assign(place, local)
    return target or NONE


def _is_variable_or_memory(place: Expr) -> bool:
    return is_place(place) and bool(referenced(place))


def _storage(place: Expr) -> Variable | Memory | None:
    base = root(place)
    return base.variable if isinstance(base, Local) else base.memory if isinstance(base, Element) else None


def _steps(place: Expr) -> list[int | None]:
    """The way from a variable or an element to a place. A step that is not known is None."""
    if isinstance(place, Part | Item):
        return [*_steps(place.base), place.index if isinstance(place, Part) else None]
    return []


def _may_overlap(one: Expr, other: Expr) -> bool:
    steps = zip(_steps(one), _steps(other), strict=False)
    return _storage(one) is _storage(other) and all(None in pair or pair[0] == pair[1] for pair in steps)


def _check_reference(
    frame: Frame, function: Function, parameter: Variable, place: Expr, others: list[Expr]
) -> None:
    """A changed argument is copied in and out, which equals Python only if nothing else sees it meanwhile."""
    cause = f"`{function.name}` changes its parameter `{parameter.name}`"
    remedy = "assign the argument to a variable first, and pass that"
    try:
        note_write(frame, place)
    except Refusal as refusal:
        raise Refusal(Code.CHANGED_ARGUMENT, f"{cause}, and {refusal.cause}", remedy) from None
    overlaps = any(root(other) in frame.aliases for other in others) or any(
        _may_overlap(place, other) for argument in others for other in referenced(argument)
    )
    if overlaps or _storage(place) in function.effects.reads | function.effects.writes:
        raise Refusal(Code.CHANGED_ARGUMENT, f"{cause}, which another argument may share", remedy)
