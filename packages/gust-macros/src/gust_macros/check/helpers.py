"""Checks a function for the types and buffers that it is given, and calls it."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest
from types import FunctionType, GeneratorType, MappingProxyType

from gust_macros import limits
from gust_macros.annotations import (
    Namespace,
    UnboundVariable,
    infers_result,
    located,
    parameters_of,
    result_type,
)
from gust_macros.check import schema1
from gust_macros.check.arguments import infer_types, pass_argument
from gust_macros.check.bundles import (
    Known,
    Outline,
    Packed,
    Packer,
    Parts,
    as_bundle,
    as_part,
    is_bundled,
    unpack,
)
from gust_macros.check.conversions import coerce, known_int, lifted, record_class
from gust_macros.check.facts import storage_text, type_text
from gust_macros.check.frame import UNREACHABLE, Changes, Frame, KernelState
from gust_macros.check.inference import concrete
from gust_macros.check.inlining import inline_call
from gust_macros.check.references import emit_call
from gust_macros.check.returning import returned
from gust_macros.check.rules import attach_rule
from gust_macros.check.values import (
    Bundle,
    Captured,
    Cell,
    Generated,
    Items,
    Ref,
    Static,
    Value,
    View,
    class_of,
    describe,
    is_none,
)
from gust_macros.check.variables import declare_parameter, declare_result
from gust_macros.check.views.elements import stored_element, view_of
from gust_macros.check.views.names import name_view, names_variable, needs_meanings
from gust_macros.check.views.staleness import check_views
from gust_macros.check.widths import Findings, until_settled
from gust_macros.declarations import STENCIL_OFFSET, Builtin, Foreign
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.fingerprint import Fingerprint, digest
from gust_macros.plain import is_record_class, names_no_type
from gust_macros.source import Source, capture, is_library, is_library_class, without_captures
from gust_macros.syntax import span_of, syntax_of
from gust_macros.tree import (
    Buffer,
    Construct,
    Element,
    Expr,
    Fail,
    Function,
    Import,
    Local,
    Memory,
    Return,
    Variable,
)
from gust_macros.tree.build import zero
from gust_macros.tree.effects import has_effects, summarise
from gust_macros.types import (
    I32,
    INT,
    WEAK_I64,
    Array,
    BufferType,
    Option,
    Scalar,
    Struct,
    Type,
    Vector,
    is_same,
    stated,
    unstated_parts,
)

# A parameter's type, the memory that it names, or the outline of a view, a function or an object.
Given = Type | Memory | Outline
# GUST's own builtins read nothing of the user's, so one check serves every kernel.
_LIBRARY: dict[object, Function] = {}
_NOTHING: Mapping[str, Value | Cell] = MappingProxyType({})
library_source: Callable[[FunctionType], Source] = cache(capture)


def usage(name: str, parameters: Iterable[inspect.Parameter]) -> str:
    """The remedy for a call whose arguments do not fit."""
    forms: dict[object, str] = {
        inspect.Parameter.KEYWORD_ONLY: "{}=...",
        inspect.Parameter.VAR_POSITIONAL: "*{}",
    }
    shown = (forms.get(one.kind, "{}").format(one.name) for one in parameters if one.name != "self")
    return f"it is `{name}({', '.join(shown)})`"


def bind(
    frame: Frame,
    name: str,
    signature: inspect.Signature,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    default: Callable[[str], Captured] | None = None,
) -> dict[str, Value]:
    """Matches arguments to parameters as Python does. The result is in the order of the parameters."""
    try:
        bound = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        remedy = usage(name, signature.parameters.values())
        unknown = [keyword for keyword in keywords if keyword not in signature.parameters]
        cause = f"`{name}` has no parameter `{unknown[0]}`" if unknown else f"in this call of `{name}`: {error}"
        raise Refusal(
            Code.ARGUMENTS, cause, nearest("".join(unknown[:1]), signature.parameters, remedy)
        ) from None
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound[key] = as_bundle(frame, Items(bound.get(key, ())))
        elif parameter.kind is parameter.VAR_KEYWORD:
            bound[key] = Bundle(dict, {name: as_part(frame, each) for name, each in bound.get(key, {}).items()})
    return {
        key: lifted(frame, default(key)) if default and key not in bound else bound[key]
        for key in signature.parameters
    }


def call_helper(
    frame: Frame,
    source: Source,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    builtin: Builtin | Foreign | None = None,
    enclosed: Mapping[str, Value | Cell] = _NOTHING,
    *,
    are_bound: bool = False,
) -> Value:
    """`enclosed` has the parts of the function's `Bundle`, if it is one.

    Arguments that `are_bound` come one for each parameter.
    """
    function = source.function
    with _Callee():
        nodes, is_generator = parameters_of(source, may_vary=True), syntax_of(source).is_generator
        # In a loop, what a plain function's annotations name is read along the path to it.
        names = (frame.program.captures_of(source) if source.is_plain else frame.captures).namespace(source, {})
    rest = [each for each in (syntax_of(source).node.args.vararg, syntax_of(source).node.args.kwarg) if each]
    is_simple = len(arguments) == len(nodes) and not (keywords or rest or function.__code__.co_kwonlyargcount)
    if not (is_simple or are_bound):
        default = partial(_default, frame, source, enclosed)
        arguments = list(
            bind(
                frame,
                function.__name__,
                inspect.signature(function, follow_wrapped=False),
                arguments,
                keywords,
                default,
            ).values()
        )
    annotations: list[object] = []
    with _Callee():
        for node in nodes:
            with located(source, node.annotation):
                annotations.append(None if node in rest else _annotation(source, names, node.arg))
    names = replace(names, type_arguments=infer_types(frame, names, annotations, arguments))
    passed: list[Expr | Ref | Packed] = []
    packer = Packer(frame, shares_all=is_generator)
    declared: list[Type | None] = []
    for node, annotation, argument in zip(nodes, annotations, arguments, strict=True):
        with _Callee(), located(source, node.annotation):
            wanted = (
                None if annotation is None or names_no_type(annotation) else names.parameter_type(annotation)
            )
            if isinstance(builtin, Foreign) and wanted and not isinstance(wanted, BufferType):
                wanted = stated(wanted)  # Slang's `float` and `int` have 32 bits.
        declared.append(wanted.element if isinstance(wanted, BufferType) else wanted)
        is_plain = wanted is None or (isinstance(wanted, Scalar) and is_same(wanted, INT))
        if is_plain and frame.operation in frame.findings.wide and getattr(argument, "type", None) == I32:
            argument = coerce(frame, argument, frame.widened(WEAK_I64))
        try:
            check_class(annotation, argument)
            # A record of numbers that the callee rebinds must be a variable there.
            is_rebound = bool(record_class(argument)) and syntax_of(source).stores[node.arg] > 1
            if wanted is None and is_bundled(argument) and not is_rebound:
                passed.append(packer.pack(argument))
            else:
                fit = pass_argument(frame, concrete(frame, argument) if is_rebound else argument, wanted)
                passed.append(packer.pack(fit) if isinstance(fit, View) else fit)
        except Refusal as refusal:
            refusal.cause = f"in the argument `{node.arg}` of `{function.__name__}`: {refusal.cause}"
            raise
        if (
            isinstance(argument, Expr)
            and isinstance(passed[-1], Construct)
            and _is_converted(argument, passed[-1])
        ):
            frame.origins[passed[-1]] = frame.origins.get(argument, argument)
        if isinstance(argument, Static) and not is_none(argument) and isinstance(passed[-1], Expr):
            frame.as_constant(passed[-1])
    free = {name: packer.pack(part) for name, part in enclosed.items() if name.isidentifier()}
    given = dict(zip((node.arg for node in nodes), map(_given, passed), strict=True))
    given |= {name: packed.outline for name, packed in free.items()}
    is_inferred = None in declared and not is_library(function)
    with _Callee(partial(_signature, frame, function, nodes, passed, arguments) if is_inferred else None):
        is_wide = frame.operation in frame.findings.wide and not is_library(function)
        checked = _specialise(frame.program, source, names, given, declared, builtin, is_wide=is_wide)
    if _can_fail(checked) and is_library(function) and not is_library(frame.source.function):
        checked = _specialise(
            replace(frame.program, blame=frame.location), source, names, given, declared, builtin
        )
    frame.captures.called(frame, checked, is_ours=is_library(function))
    if frame.program.halo is not None:
        _check_offsets(frame.program.halo, function, dict(zip((n.arg for n in nodes), arguments, strict=True)))
    passed += free.values()
    if loop := frame.program.loop:
        passed += [loop.value_in(frame, key) for key in loop.extras.get(checked, ())]
    values = [value for each in passed for value in _values(each)]
    result: Value
    if is_generator:
        held = tuple(value if value in packer.shared else _held(frame, value) for value in values)
        bound = {node.arg: frame.hold(each) for node, each in zip(nodes, arguments, strict=True)}
        call = Bundle(GeneratorType, {"function.call": Bundle(source, enclosed), **bound})
        result = Generated(checked, held, packer.shared, frame.fresh(checked.result or I32, "item"), call)
    elif packer.shared:
        result = inline_call(frame, checked, values, packer.shared)
    else:
        result = emit_call(frame, checked, values)
    frame.warnings += frame.program.warnings.get(checked, ())
    count = result.item if isinstance(result, Generated) else result
    if isinstance(count, Expr) and checked in frame.program.may_wrap:
        frame.counts.add(count.variable if isinstance(count, Local) else count, frozenset([frame.operation]))
    for name in packer.shared.values() if checked in frame.program.may_wrap else ():
        frame.counts.add(frame.variables[name], frozenset([frame.operation]))
    if (
        function in frame.program.changes
        and frame.program.changes[function].returned
        and isinstance(result, Expr)
    ):
        frame.aliases.add(result)
    result = result if is_generator else returned(frame, checked, result)
    if frame.role == "map" and not (isinstance(result, Expr) or is_none(result)):
        cause = f"`{function.__name__}` gives {describe(result)}, which cannot be returned to Python"
        raise Refusal(Code.SIGNATURE, cause, "store results in an array argument, and return only numbers")
    return result


def _default(frame: Frame, source: Source, enclosed: Mapping[str, Value | Cell], name: str) -> Captured:
    if (found := enclosed.get(f"{name}.default")) is not None and not isinstance(found, Cell):
        return found
    return frame.captures.default(frame, source.function, name)


def _annotation(source: Source, names: Namespace, name: str) -> object:
    """None also for one in undecorated code that is no kernel type, such as `np.ndarray`."""
    # `functools.wraps` lends a function the annotations of another.
    written = None if hasattr(source.function, "__wrapped__") else source.function.__annotations__.get(name)
    with suppress(UnboundVariable):
        if written is not None and source.has_hints and names.hinted_type(written) is None:
            return written if is_record_class(written) else None
    return names.resolve(written)


def check_class(annotation: object, argument: Value) -> None:
    if is_record_class(annotation) and not issubclass(record_class(argument) or object, annotation):
        cause = f"expected `{annotation.__name__}`, found {describe(argument)}"
        raise Refusal(Code.MISMATCH, cause, f"give a `{annotation.__name__}` here")


def _given(value: Expr | Ref | Packed) -> Given:
    return (
        value.outline if isinstance(value, Packed) else value.memory if isinstance(value, Ref) else value.type
    )


def _values(value: Expr | Ref | Packed) -> list[Expr]:
    return value.values if isinstance(value, Packed) else [value] if isinstance(value, Expr) else []


def _held(frame: Frame, value: Expr) -> Expr:
    """A generator sees later changes to an aggregate, as in Python, but not a later value of a number."""
    return value if isinstance(value, Local) and not isinstance(value.type, Scalar) else frame.hold_expr(value)


def _signature(
    frame: Frame,
    function: FunctionType,
    nodes: Sequence[ast.arg],
    passed: Sequence[Expr | Ref | Packed],
    given: Sequence[Value],
) -> str:
    def text(value: Expr | Ref | Packed, argument: Value) -> str:
        if isinstance(value, Ref):
            return str(BufferType(value.memory.element, value.rank, value.writable))
        if isinstance(value, Expr):
            return str(value.type)
        if isinstance(argument, View | Ref | Expr):
            return f"a view of {stored_element(view_of(frame, argument))}"
        if isinstance(argument, Static):
            return getattr(argument.value, "__name__", None) or class_of(argument).__name__
        return getattr(argument.kind, "__name__", "function") if isinstance(argument, Bundle) else ""

    shown = (
        f"{node.arg}: {text(value, argument)}"
        for node, value, argument in zip(nodes, passed, given, strict=True)
    )
    return f"{function.__name__}({', '.join(shown)})"


def _is_converted(argument: Expr, passed: Expr) -> bool:
    """Whether the callee gets a copy of an aggregate, with parts of other types."""
    return passed.type != argument.type and isinstance(passed.type, Option) == isinstance(argument.type, Option)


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

    def __init__(self, signature: Callable[[], str] | None = None) -> None:
        self._signature = signature

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, Refusal):
            error.located = False
            if self._signature:
                error.signatures[len(error.spans)] = self._signature()


def _specialise(
    program: KernelState,
    source: Source,
    names: Namespace,
    given: Mapping[str, Given],
    declared: Sequence[Type | None],
    builtin: Builtin | Foreign | None,
    *,
    is_wide: bool = False,
) -> Function:
    """With `is_wide`, the caller makes 64-bit values of the integers that the function gives it."""
    unstated = tuple(
        (unstated_parts(of), getattr(of, "kind", None))
        for of in (*given.values(), *names.type_arguments.values())
        if isinstance(of, Scalar | Vector | Array | Struct)
    )
    outlines = tuple(given.items()), is_wide
    key = (source.function, builtin, outlines, unstated, tuple(names.type_arguments.items()), program.blame)
    is_shared = not (program.blame or source.function.__closure__ or any(map(_is_users, given.values())))
    known = _LIBRARY if is_library(source.function) and is_shared else program.functions
    if key in known:
        return known[key]
    name = source.function.__name__
    # With other functions as its arguments it is another function, as in `twice(lambda x: twice(f, x), x)`.
    functions = [of for of in given.values() if isinstance(of, Known | Parts)]
    if (source.function, functions) in program.specialising:
        raise Refusal(Code.RECURSION, f"`{name}` calls itself, and a GPU has no stack", "rewrite it as a loop")
    if len(program.active) > limits.MAX_CALL_DEPTH and not is_library(source.function):
        cause = f"calls are nested more than {limits.MAX_CALL_DEPTH} deep"
        raise Refusal(Code.TOO_LARGE, cause, "call the helpers one after another")

    def check(findings: Findings) -> Function:
        captures = program.captures_of(source, takes_objects=bool(functions))
        frame = Frame(program, source, captures.namespace(source, names.type_arguments), captures, findings)
        frame.is_wide = is_wide
        result, is_foreign = result_type(source, frame.names), isinstance(builtin, Foreign)
        is_inferred = infers_result(source, frame.names) and not is_foreign
        declare_result(frame, stated(result) if result and is_foreign else result, is_inferred=is_inferred)
        for (name, of), annotation in zip_longest(given.items(), declared):
            if isinstance(of, Scalar | Vector | Array | Struct):
                declare(frame, name, Variable(name, of), annotation)
            elif isinstance(of, Memory) and name in frame.own_parameters:
                declare(frame, name, Ref(of))
            else:
                unpack(frame, name, of)
        if isinstance(builtin, Foreign):
            return _foreign(frame, builtin)
        function = finish(frame, lambda: frame.execute(syntax_of(source).node.body))
        return replace(function, name=builtin.name, builtin=builtin) if builtin else function

    program.specialising.append((source.function, functions))
    try:
        known[key] = until_settled(check)
        attach_rule(program, source, known[key], given, declared, _specialise)
    finally:
        program.specialising.pop()
    return known[key]


def _is_users(given: Given) -> bool:
    if isinstance(given, Struct):
        is_own = given.origin is not None and not is_library_class(given.origin)
        return is_own or any(_is_users(field.type) for field in given.fields)
    if isinstance(given, Array | Vector):
        return _is_users(given.element)
    return not isinstance(given, Scalar) or given.enum is not None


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
    file = frame.captures.slang_file(frame, foreign)
    function = finish(frame, lambda: frame.execute(node.body))
    # What a loop passes would not reach the Slang, so there the captures stay constants.
    is_live = frame.passed or any(isinstance(memory, Buffer) for memory in function.effects.reads)
    if has_effects(function) or is_live:
        cause = "the Python body of a Slang function cannot have effects, since a GPU does not run it"
        raise Refusal(Code.SIGNATURE, cause, "only compute a result", span_of(frame.source, node))
    taken = tuple(parameter.type for parameter in frame.parameters)
    return replace(function, foreign=Import(file, foreign.name, taken, frame.result, function.location))


def declare(frame: Frame, name: str, meaning: Variable | Value, annotation: Type | None = None) -> None:
    """Gives a parameter its meaning."""
    if isinstance(meaning, Variable):
        frame.meet(meaning.type)
        declare_parameter(frame, meaning, annotation)
        names_variable(frame, name)
    elif isinstance(meaning, Ref) and needs_meanings(frame, name, meaning):
        name_view(frame, name, meaning)
    else:
        frame.bindings[name] = meaning
    frame.flow |= frame.fact(name)


def finish(frame: Frame, check_body: Callable[[], None]) -> Function:
    """Checks a body and makes a function of it."""
    source, node = frame.source, syntax_of(frame.source).node
    entry, depth = frame.role != "helper", len(frame.program.active)
    if not entry:
        frame.program.active.append(source)
    try:
        check_body()
    finally:
        del frame.program.active[depth:]
    check_views(frame)
    for name in frame.borrowed.values():
        shared = Local(frame.variables[name].type, frame.variables[name])
        frame.may_wrap |= bool(frame.counts.operations(shared))
        if frame.is_wide:
            frame.counts.want_wide(shared)
    if frame.result is not None and not syntax_of(source).is_generator:
        if frame.flow != UNREACHABLE and not isinstance(frame.result, Option):
            cause = f"`{node.name}` can reach its end without returning a `{frame.result}`"
            raise Refusal(Code.NO_RETURN, cause, "end every path with `return`", span_of(source, node))
        if not (frame.block and isinstance(frame.block[-1], Return | Fail)):
            frame.emit(Return(frame.location, zero(frame.result)))
    frame.program.changes[source.function] = Changes(frame.changed, frozenset(frame.changed) & frame.returned)
    body = tuple(frame.block)
    effects, callees, size = summarise(body)
    if size > limits.MAX_INLINED_NODES:
        cause = f"with its calls inlined, `{node.name}` has more than {limits.MAX_INLINED_NODES:,} operations"
        raise Refusal(Code.TOO_LARGE, cause, "call helpers from a loop", span_of(source, node))
    parameters = tuple(frame.parameters)
    function = Function(
        node.name,
        frame.location,
        parameters,
        frozenset() if entry else frozenset(frame.changed),
        tuple(variable for variable in frame.variables.values() if variable not in parameters),
        frame.result,
        body,
        effects,
        # A loop's translation outlives the arrays that its plain functions capture.
        origin=without_captures(source.function) if frame.program.loop and source.is_plain else source.function,
        callees=callees,
        size=size,
        memories=tuple(_memories(frame)),
        fingerprint=_fingerprint(frame),
    )
    frame.program.warnings[function] = frame.warnings
    if frame.borrowed or syntax_of(source).is_generator:
        frame.program.views[function] = frame.views
    if frame.outline:
        frame.program.outlines[function] = frame.outline
    frame.program.borrowed[function] = {
        each: frame.variables[name].type for each, name in frame.borrowed.items()
    }
    if frame.program.loop and frame.passed:
        frame.program.loop.extras[function] = list(frame.passed)
    if frame.may_wrap:
        frame.program.may_wrap.add(function)
    return function


def _fingerprint(frame: Frame) -> Fingerprint:
    facts, text = frame.captures.facts, syntax_of(frame.source).text
    if frame.captures.is_library and frame.role == "helper":
        return Fingerprint(facts.digest() if facts else "")
    facts.note("text", text)
    facts.note("result", type_text(frame.result) if frame.result else "")
    for variable, of in frame.names.type_arguments.items():
        facts.note(f"type variable {variable.__name__}", type_text(of))
    memories = dict(_memories(frame))
    given: dict[str, Variable | Memory] = {parameter.name: parameter for parameter in frame.parameters}
    given |= {node: memories[node] for node in frame.own_parameters if node in memories}
    given |= {name: memories[name] for name in frame.unpacked if name in memories}
    for name, storage in given.items():
        facts.note(f"parameter {name}", storage_text(storage))

    named = [(v.name, v) for v in frame.variables.values() if not v.temporary]
    older = [f"{name}: {schema1.storage_text(storage)}" for name, storage in (*named, *memories.items())]
    older.append(f"-> {schema1.type_text(frame.result) if frame.result else None}")
    return Fingerprint(facts.digest(), digest([text, *frame.captures.schema1, *older]))


def _memories(frame: Frame) -> Iterator[tuple[str, Memory]]:
    for name, value in frame.bindings.items():
        if isinstance(value, Ref | Element) and not value.indices:
            yield name, value.memory
