"""Puts a shader together, and states the interface that Slang's reflection must confirm."""

from collections.abc import Iterator
from pathlib import PurePath

from gust_macros.convention import geometry_of, workgroup_bytes
from gust_macros.layout import round_up
from gust_macros.slang import reports
from gust_macros.slang.atomic_memory import bound_type
from gust_macros.slang.context import BLOCK, REPORT, Context
from gust_macros.slang.entry import ENTRY_POINT, entry_text
from gust_macros.slang.functions import function_text
from gust_macros.slang.guards import FAULTS
from gust_macros.slang.lowering import lower
from gust_macros.slang.module import Binding, Options, Shape, SlangModule
from gust_macros.slang.spellings import template_of
from gust_macros.tree import Buffer, Function, Kernel, Memory, Table
from gust_macros.types import BOOL, U32, Array, Scalar, Type, Vector, parts


def emit(kernel: Kernel, options: Options) -> SlangModule:
    kernel = lower(kernel, options)
    context = Context(kernel, options)
    declare, functions = context.declare, list(_needed(kernel.entry, set()))
    # Global names are given out first, so that no local hides one.
    for function in functions:
        declare.names.of(function, function.name)
        for variable in (*function.parameters, *function.locals):
            declare.type(variable.type)
    memory = [_buffer(context, buffer, slot) for slot, buffer in enumerate(kernel.buffers)]
    memory += [f"groupshared {_element(context, s)} {context.name(s)}[{s.count}];" for s in kernel.shared]
    tables = [_table(context, table) for table in kernel.tables]
    bodies = [function_text(context, function) for function in functions]
    entry = entry_text(context)
    bindings = [_binding(context, buffer, slot) for slot, buffer in enumerate(kernel.buffers)]
    if context.sites:
        memory.append(f"[[vk::binding({len(bindings)}, 0)]] RWStructuredBuffer<Atomic<uint>> {REPORT};")
        memory.append(reports.GLOBALS)
        bindings.append(Binding(REPORT, len(bindings), True, declare.shape(U32)))
    if context.guards:
        memory.append(f"[[vk::binding({len(bindings)}, 0)]] RWStructuredBuffer<Atomic<uint>> {FAULTS};")
        context.functions[FAULTS] = context.guards.text([context.field(each) for each in geometry_of(kernel)])
        bindings.append(Binding(FAULTS, len(bindings), True, declare.shape(U32)))
    words = [word for index in range(len(context.fields)) for word in context.words(index)]
    members = "".join(f"    {declare.stored(of)} {name};\n" for name, of in words)
    imports = tuple(function.foreign for function in functions if function.foreign)
    sections = [
        *dict.fromkeys(f"import {PurePath(each.file.path).stem};" for each in imports),
        *declare.types.values(),
        f"struct gust_Block\n{{\n{members}}};",
        "\n".join([f"[[vk::binding(0, 1)]] ConstantBuffer<gust_Block> {BLOCK};", *memory]),
        *declare.functions.values(),
        *tables,
        *context.functions.values(),
        *bodies,
        entry,
    ]
    return SlangModule(
        source="\n\n".join(sections) + "\n",
        entry_point=ENTRY_POINT,
        workgroup_size=kernel.workgroup_size,
        lanes=kernel.per_thread[0],
        rows=kernel.per_thread[1],
        team=kernel.per_invocation,
        bindings=tuple(bindings),
        block_name=BLOCK,
        block=_block_shape(context, words),
        workgroup_bytes=workgroup_bytes(kernel),
        sites=tuple(context.sites),
        fault_sites=context.guards.sites,
        indices_checked=bool(kernel.shared) or any(_has_array(f) for f in functions),
        imports=imports,
        stage="fragment" if kernel.shape == "pixel" else "compute",
    )


def _needed(function: Function, seen: set[Function]) -> Iterator[Function]:
    """Callees first. A function with a Slang template needs none of its own."""
    if function not in seen:
        seen.add(function)
        for callee in () if template_of(function) else function.callees:
            yield from _needed(callee, seen)
        yield function


def _has_array(function: Function) -> bool:
    return any(isinstance(variable.type, Array) for variable in function.locals)


def _bound_type(context: Context, buffer: Buffer) -> Type:
    if context.has_atomics(buffer):
        return bound_type(context, buffer)
    if buffer in context.effects.quads and isinstance(buffer.element, Scalar):
        return Vector(U32 if buffer.element == BOOL else buffer.element, 4)
    return buffer.element


def _element(context: Context, memory: Memory) -> str:
    if context.has_atomics(memory):
        return context.declare.type(bound_type(context, memory))
    if isinstance(memory, Buffer):
        return context.declare.element(_bound_type(context, memory))
    return context.declare.stored(memory.element)


def _buffer(context: Context, buffer: Buffer, slot: int) -> str:
    kind = "RWStructuredBuffer" if buffer in context.effects.writes else "StructuredBuffer"
    return f"[[vk::binding({slot}, 0)]] {kind}<{_element(context, buffer)}> {context.name(buffer)};"


def _binding(context: Context, buffer: Buffer, slot: int) -> Binding:
    shape = context.declare.element_shape(_bound_type(context, buffer))
    return Binding(context.name(buffer), slot, buffer in context.effects.writes, shape)


def _table(context: Context, table: Table) -> str:
    values, declare = iter(table.values), context.declare

    def initialiser(of: Type) -> str:
        if isinstance(of, Scalar):
            return (
                declare.constant(U32, int(next(values))) if of == BOOL else declare.constant(of, next(values))
            )
        return f"{{{', '.join(map(initialiser, parts(of)))}}}"

    of = Array(table.element, table.count)
    text = initialiser(of)
    # A constant that has no literal is made by a call.
    return f"static {'' if 'gust_' in text else 'const '}{declare.type(of)} {context.name(table)} = {text};"


def _block_shape(context: Context, words: list[tuple[str, Scalar]]) -> Shape:
    size = round_up(context.block.size, 16)
    return Shape(
        size, 16, size, tuple((name, 4 * i, context.declare.shape(of)) for i, (name, of) in enumerate(words))
    )
