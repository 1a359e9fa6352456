"""Checks the three kinds of program: a kernel, a map and a `par_for` body."""

import ast
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, TypeVar, cast

from gust_macros import limits, tree
from gust_macros.analysis.uniformity import find_divergence
from gust_macros.annotations import (
    Generic,
    UnboundVariable,
    located,
    parameters_of,
    read_signature,
)
from gust_macros.check import schema1
from gust_macros.check.access import subscript
from gust_macros.check.accumulators import accumulators_of, declare_accumulators
from gust_macros.check.axes import DISPATCH_AXES, Axis, indices_of
from gust_macros.check.conversions import buffer_value, coerce, lifted, parts_of
from gust_macros.check.draws import drawing
from gust_macros.check.facts import storage_text
from gust_macros.check.frame import Changes, Frame, KernelState
from gust_macros.check.helpers import call_helper, check_class, declare, finish
from gust_macros.check.loop_captures import LoopState
from gust_macros.check.lost_stores import changes_mapped
from gust_macros.check.places import store, store_name
from gust_macros.check.races import with_races_settled
from gust_macros.check.values import Ref, Value, is_any_number
from gust_macros.check.widening import fitted
from gust_macros.check.widths import BecomesDouble, Findings
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.fingerprint import Fingerprint, digest
from gust_macros.source import Source
from gust_macros.syntax import syntax_of
from gust_macros.tree import Buffer, Expr, Function, Kernel, Local, Position, Variable
from gust_macros.tree.build import part
from gust_macros.tree.builder import Size, kernel_of
from gust_macros.types import (
    ANY_RANK,
    COMPLEX,
    FLOAT,
    I32,
    I64,
    INT,
    IVEC3,
    BufferType,
    Number,
    Scalar,
    Tuple,
    Type,
    computed,
    has_narrow,
    is_same,
    leaf_count,
    settled,
    stated,
)

# The largest subgroup of common hardware.
_SUBGROUP_MULTIPLE = 64
# The types of the data that parameters are given, where their annotations leave that open.
Given = Mapping[str, Type | BufferType]
_THREAD = Position(IVEC3, "thread")


def _entry_frame(
    program: KernelState,
    source: Source,
    findings: Findings,
    type_arguments: Mapping[TypeVar, Type],
    role: Literal["kernel", "map", "loop"],
) -> Frame:
    captures = program.captures_of(source, takes_objects=True)
    frame = Frame(program, source, captures.namespace(source, type_arguments), captures, findings)
    frame.role = role
    return frame


def _objects(frame: Frame) -> Sequence[str]:
    """The parameters for which the host passes a record, a function or the like."""
    return frame.program.loop.objects if frame.program.loop else ()


def _parts(frame: Frame) -> list[Variable | Buffer]:
    return frame.program.loop.parameters_of(frame) if frame.program.loop else []


def _typed(frame: Frame, given: Given) -> dict[str, tuple[Type | BufferType, Type | None]]:
    """Each parameter's type, and its annotation if it has one and is a value."""
    found: dict[str, tuple[Type | BufferType, Type | None]] = {}
    signature = read_signature(frame.source, frame.names, kernel=frame.role == "kernel")
    for parameter, node in zip(signature.parameters[::-1], parameters_of(frame.source)[::-1], strict=False):
        name, declared = parameter.name, parameter.type
        if name in _objects(frame):
            continue
        if isinstance(declared, Generic):
            raise UnboundVariable(declared.variable)
        if isinstance(declared, BufferType):
            declared = declared._replace(element=stated(declared.element))
        if (of := given.get(name, declared)) is None:
            cause, remedy = (
                f"`{name}` has no type until it is given a value",
                f"annotate it, as in `{name}: f32`",
            )
            if parameter.record:
                remedy = f"call it with a `{parameter.record.__name__}`, or make that class a `@gust.struct`"
            raise Refusal(Code.NO_ANNOTATION, cause, remedy, frame.span(node))
        if isinstance(of, BufferType) and of.rank == ANY_RANK:
            cause = f"`{name}` has no rank until it is given a value"
            raise Refusal(Code.NO_ANNOTATION, cause, "give it one, as in `Buffer2D[f32]`", frame.span(node))
        found[name] = of, None if isinstance(declared, BufferType) else declared
    return dict(reversed(found.items()))


def check_kernel(
    program: KernelState,
    findings: Findings,
    source: Source,
    size: Size | None,
    independent: frozenset[str],
    type_arguments: Mapping[TypeVar, Type],
    given: Given,
    locate: Source | None,
) -> Kernel:
    frame = _entry_frame(program, source, findings, type_arguments, "kernel")
    typed = _typed(frame, given)
    buffers = [name for name, (of, _) in typed.items() if isinstance(of, BufferType)]
    for name in sorted(independent - set(typed)):
        remedy = nearest(name, buffers, "name the kernel's buffer parameters")
        raise Refusal(Code.SIGNATURE, f"`independent` names `{name}`, which is no parameter", remedy)
    first = parameters_of(source)[0].arg
    position = frame.names.resolve(source.function.__annotations__[first])
    if hasattr(position, "__gust_position__") != (locate is not None):
        cause = "a stencil's first parameter is a `GridPos`, and a kernel's is an `SV_DispatchThreadID`"
        raise Refusal(Code.SIGNATURE, cause, "make the decorator and the annotation agree")
    if locate:
        store_name(frame, first, call_helper(frame, locate, [_THREAD], {}))
    else:
        declare(frame, first, _THREAD)
    parameters = [_parameter(frame, name, of, name in independent) for name, (of, _) in typed.items()]
    for parameter in parameters:
        meaning = buffer_value(frame, parameter) if isinstance(parameter, Buffer) else parameter
        declare(frame, parameter.name, meaning, typed[parameter.name][1])
    for node in parameters_of(source):
        if node.arg in _objects(frame):
            with frame.at(node):
                _object(frame, node.arg)
    entry = finish(frame, lambda: frame.execute(syntax_of(source).node.body))
    parameters += _parts(frame)
    axes = {
        letter
        for inner in (*syntax_of(source).nodes, *syntax_of(source).nested)
        if isinstance(inner, ast.Attribute) and isinstance(inner.value, ast.Name) and inner.value.id == first
        for letter in inner.attr
    }
    rank = 2 if locate else 3 if "z" in axes else 2 if "y" in axes else 1
    return with_races_settled(_assemble(program, entry, parameters, size, rank), is_loop=False)


def _object(frame: Frame, name: str) -> None:
    value = lifted(frame, frame.captures.given(frame, name))
    with suppress(UnboundVariable):
        check_class(frame.names.resolve(frame.source.function.__annotations__.get(name)), value)
    if frame.stores[name] > 1:
        store_name(frame, name, value)
    else:
        declare(frame, name, value)


def _parameter(frame: Frame, name: str, of: Type | BufferType, independent: bool) -> Variable | Buffer:
    if isinstance(of, BufferType):
        lengths = frame.program.rules.lengths
        return Buffer(
            name,
            stated(settled(of.element, frame.unstated_float)),
            of.rank,
            of.writable,
            independent or of.rank != 1,
            of.texture,
            lengths=lengths.fixed(of, lengths.shapes.get(name)),
        )
    return Variable(name, settled(of, frame.unstated_float))


def check_map(
    program: KernelState,
    findings: Findings,
    source: Source,
    varying: Sequence[bool],
    in_place: Mapping[int, int],
    type_arguments: Mapping[TypeVar, Type],
    given: Given,
    outputs: Sequence[Type | None],
) -> Kernel:
    frame, is_single = _entry_frame(program, source, findings, type_arguments, "map"), program.rules.is_single
    for output in filter(None, outputs):
        frame.meet(output)
    parameters: list[Variable | Buffer] = []
    typed = _typed(frame, given)
    names = [node.arg for node in parameters_of(source)]
    for name, (of, _) in typed.items():
        index = names.index(name)
        if varying[index] and not isinstance(of, BufferType):
            element = stated(settled(of, frame.unstated_float) if name in given else of)
            parameters.append(Buffer(name, element, 1, index in in_place.values(), independent=False))
        else:
            parameters.append(_parameter(frame, name, of, True))
    frame.parameters += [parameter for parameter in parameters if isinstance(parameter, Variable)]
    position = part(_THREAD, 0)

    def argument(parameter: Variable | Buffer) -> Value:
        if isinstance(parameter, Variable):
            return Local(parameter.type, parameter)
        value = buffer_value(frame, parameter)
        if parameter.independent:
            return value
        # The floats of a list have no width of their own.
        of, element = typed[parameter.name][0], subscript(frame, value, position)
        is_list = (
            parameter.name in given and isinstance(of, Number) and any(is_same(of, x) for x in (FLOAT, COMPLEX))
        )
        return coerce(frame, element, settled(cast(Type, of), frame.unstated_float)) if is_list else element

    def body() -> None:
        # Each element gets copies, so the function may change its parameters.
        values = [argument(parameter) for parameter in parameters]
        values = [frame.copy(value) if isinstance(value, Expr) else value for value in values]
        for name in _objects(frame):
            with frame.at(parameters_of(source)[index := names.index(name)]):
                values.insert(index, lifted(frame, frame.captures.given(frame, name)))
        arguments = syntax_of(source).node.args
        count = len(values) - len(arguments.kwonlyargs)
        keywords = {node.arg: value for node, value in zip(arguments.kwonlyargs, values[count:], strict=True)}
        try:
            result = call_helper(frame, source, values[:count], keywords)
        except Refusal as refusal:
            refusal.located = bool(refusal.spans)
            raise
        if not is_single and not isinstance(result, Expr):
            cause = f"`{source.function.__name__}` returns nothing, so it cannot be mapped"
            raise Refusal(Code.SIGNATURE, cause, "return a value and annotate it, as in `-> f32`")
        changes = program.changes.get(source.function, Changes({}, frozenset()))
        one_each = {p.name for p in parameters if isinstance(p, Buffer) and not p.independent}
        for variable, span in changes.spans.items():
            if variable not in changes.returned or variable.name not in one_each:
                changes_mapped(frame, variable, span)
        parameters.extend(_parts(frame))
        if not isinstance(result, Expr):
            return
        program.result = stated(result.type)
        results = parts_of(frame, result) if isinstance(result.type, Tuple) else [result]
        for number, value in enumerate(results):
            if number not in in_place:
                name = "out" if len(results) == 1 else f"out{number}"
                wanted = outputs[number] if number < len(outputs) and isinstance(value.type, Number) else None
                of = wanted or _narrow_result(frame, number) or stated(value.type)
                if is_single and _is_pythons_int(frame, number, value):
                    of = I64  # `run` hands it to Python, so the arithmetic that ends in it must not wrap.
                parameters.append(Buffer(name, of, 1, writable=True, independent=False))
            output = parameters[list(typed).index(names[in_place[number]]) if number in in_place else -1]
            assert isinstance(output, Buffer)
            store(frame, subscript(frame, Ref(output), position), value)

    frame.captures.facts.note("map", str(sorted(in_place.items())))
    frame.captures.schema1.append(f"() map {sorted(in_place.items())}")
    entry = replace(checked := finish(frame, body), origin=None)
    program.warnings[entry] = program.warnings[checked]
    kernel = replace(_assemble(program, entry, parameters, None, 1), is_single=is_single)
    return with_races_settled(kernel, is_loop=False)


def _declared_result(frame: Frame, number: int) -> Type | None:
    result = read_signature(frame.source, frame.names, kernel=False).result
    return result.fields[number].type if isinstance(result, Tuple) else result


def _is_pythons_int(frame: Frame, number: int, value: Expr) -> bool:
    declared = _declared_result(frame, number)
    is_open = declared is None or is_same(declared, INT)
    return is_open and isinstance(value.type, Scalar) and value.type == I32 and not value.type.enum


def _narrow_result(frame: Frame, number: int) -> Type | None:
    """A helper computes its `-> u8` as an i32, and a map stores that as it is declared."""
    declared = _declared_result(frame, number)
    return stated(declared) if declared and has_narrow(declared) else None


def check_loop(program: KernelState, findings: Findings, loop: LoopState, axes: Sequence[Axis]) -> Kernel:
    source = loop.body
    frame, keywords = (
        _entry_frame(program, source, findings, {}, "loop"),
        syntax_of(source).node.args.kwonlyargs,
    )
    nodes = [node for node in parameters_of(source) if node not in keywords]
    axes = axes or ["length"] * len(nodes)
    passed: list[Variable] = []

    def body() -> None:
        updates = declare_accumulators(frame, loop)
        indices, passed[:] = indices_of(frame, [node.arg for node in nodes], axes)
        for node, index in zip(nodes[::-1], indices[::-1], strict=True):
            with located(source, node):
                if frame.names.value_type(source.function.__annotations__.get(node.arg, int)) != I32:
                    raise Refusal(Code.SIGNATURE, f"`{node.arg}` is an index", "annotate it as `int`")
            store_name(frame, node.arg, index)
        for node in keywords:
            with frame.at(node):
                _keyword(frame, node)
        with drawing(frame):
            frame.execute(syntax_of(source).node.body)
        frame.parameters += passed
        program.accumulators = accumulators_of(frame, updates)
        if set(axes) != {"length"}:
            frame.captures.facts.note("axes", str(list(axes)))

    entry = finish(frame, body)
    kernel = _assemble(
        program, entry, [*loop.parameters_of(frame), *passed], None, min(len(nodes), DISPATCH_AXES)
    )
    return with_races_settled(kernel, is_loop=True, is_old=program.rules.are_narrow)


def _keyword(frame: Frame, node: ast.arg) -> None:
    """A keyword-only parameter of a `par_for` body keeps its default, which is captured as a name is."""
    arguments = syntax_of(frame.source).node.args
    if arguments.kw_defaults[arguments.kwonlyargs.index(node)] is None:
        cause = f"`par_for` passes only indices, so `{node.arg}` gets no value"
        raise Refusal(Code.SIGNATURE, cause, "give it a default, or remove it and capture the value")
    value = lifted(frame, frame.captures.name(frame, node.arg))
    if node.annotation and is_any_number(value):
        annotation = frame.captures.value_type(frame, frame.source.function.__annotations__[node.arg])
        value = coerce(frame, value, fitted(frame, computed(annotation), value))
    if frame.stores[node.arg] > 1:
        store_name(frame, node.arg, value)
    else:
        declare(frame, node.arg, value)


def _assemble(
    program: KernelState, entry: Function, parameters: Sequence[Variable | Buffer], size: Size | None, rank: int
) -> Kernel:
    if program.needs_size and size is None:
        cause = "this depends on the size of a workgroup, and the kernel does not give one"
        raise Refusal(
            Code.WORKGROUP, cause, "use `@gust.kernel(workgroup_size=64)`, or another size", program.needs_size
        )
    if entry.effects.subgroups and size and math.prod(size) % _SUBGROUP_MULTIPLE:
        cause = f"a workgroup of {math.prod(size)} may not be made of whole subgroups"
        remedy = f"make its size a multiple of {_SUBGROUP_MULTIPLE}"
        raise Refusal(Code.SUBGROUPS, cause, remedy, program.needs_size)
    if sum(leaf_count(parameter.type) for parameter in entry.parameters) > limits.MAX_ARGUMENT_SCALARS:
        cause = f"the parameters passed by value hold more than {limits.MAX_ARGUMENT_SCALARS} scalars"
        raise Refusal(Code.TOO_LARGE, cause, "pass the large ones as `Uniform[T]`")
    kernel = kernel_of(entry, parameters, size, rank)
    if "f64" in kernel.requires and not (program.rules.is_double or program.rules.are_narrow):
        raise BecomesDouble
    if entry.effects.whole_groups and (divergence := find_divergence(kernel.functions, entry.effects.writes)):
        what = "subgroup operation" if isinstance(divergence.path[0], tree.Subgroup) else "barrier"
        cause = f"some invocations may not reach this {what} with the rest: that depends on {divergence.reason}"
        remedy = (
            "move it out of the `if`, and give a loop around it the same bounds in every invocation; "
            "in place of an early `return`, put the work under an `if`"
        )
        if isinstance(divergence.path[0], tree.Subgroup):
            remedy = (
                "let every lane reach it, and pass a neutral value in those to leave out: `x if wanted else 0`"
            )
        elif isinstance(divergence.path[0], tree.Assign):
            remedy = "give every invocation the same index, or call `workgroup_barrier()` and index as usual"
        refusal = Refusal(Code.DIVERGENT, cause, remedy, program.spans[divergence.path[0]])
        refusal.spans += [program.spans[call] for call in divergence.path[1:]]
        raise refusal
    options = [f"size {size}", *program.requires]
    fingerprint = Fingerprint(
        *(
            digest([inner, *options, *(f"{index} {text(each)}" for index, each in enumerate(parameters))])
            for inner, text in zip(entry.fingerprint, (storage_text, schema1.storage_text), strict=True)
        )
    )
    warnings = tuple(dict.fromkeys(program.warnings[entry]))
    return replace(
        kernel, requires=kernel.requires | program.requires, fingerprint=fingerprint, warnings=warnings
    )
