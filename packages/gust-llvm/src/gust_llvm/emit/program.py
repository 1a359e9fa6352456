"""The module and its entry point, which finds the thread's place, guards the extent and calls the body."""

import struct

from gust_llvm.compiled import ALIGNMENT, ENTRY, MAX_GROUPS, Compiled, Options, Target, Triple
from gust_llvm.emit import arithmetic, functions, memory, reports, statements
from gust_llvm.emit.frame import Frame, Module, Place, is_large
from gust_llvm.emit.machines import GLOBAL, machine_of
from gust_llvm.emit.writer import TRUE, UNLIKELY, Value, constant
from gust_macros.convention import REPORT_WORDS, has_shape
from gust_macros.tree import Buffer, Kernel
from gust_macros.types import I32, WORD, leaves

_MAX_I32 = (1 << 31) - 1


def emit(kernel: Kernel, target: Target, options: Options) -> tuple[str, Compiled]:
    """The IR of a flattened kernel, and all of its record but the code."""
    module = Module(kernel, machine_of(target), options, statements.write_block)
    size, (lanes, rows) = kernel.workgroup_size, kernel.per_thread
    covers = size[0] * lanes // kernel.per_invocation, size[1] * rows, size[2]
    entry = _entry(module, covers)
    held = [memory.definition(module.names[each], each) for each in module.held]
    if module.spare_bytes:
        spare = f"[{module.spare_bytes} x i8] zeroinitializer"
        held.append(f"@gust_spare = internal addrspace(1) constant {spare}, align {ALIGNMENT}")
    text = "\n".join([*held, *module.definitions.values(), entry, module.machine.epilogue])
    return text, Compiled(
        code=b"",
        entry=ENTRY,
        addresses=struct.Struct(f"<{len(kernel.buffers) + 2}Q"),
        block=size,
        covers=covers,
        shared_bytes=sum(map(memory.size_of, kernel.shared)),
        sites=tuple(module.sites),
        has_faults=module.has_faults,
        report_words=REPORT_WORDS if module.has_report else 0,
    )


def _entry(module: Module, covers: Triple) -> str:
    frame, machine = Frame(module, None), module.machine
    with frame.when(_locate(frame, covers)):
        functions.call(frame, module.kernel.entry, _arguments(frame), None)
        if module.has_faults:
            reports.write_fault(frame)
    frame.do("ret void")
    for needed in frame.needs:
        if (name := needed.split()[-1]).startswith("%state."):
            frame.prologue += [f"{name} = alloca i32{machine.alloca}", f"store i32 0, {needed}"]
    signature = f"void @{ENTRY}({', '.join(_parameters(module))}) nounwind convergent"
    return frame.render(machine.heading(signature, module.kernel.workgroup_size))


def _parameters(module: Module) -> list[str]:
    block, buffers = module.block, module.kernel.buffers
    ranges = dict.fromkeys(range(3), 1)
    for buffer in filter(has_shape, buffers):
        ranges |= {block.offset(block.starts[buffer] + axis) // WORD: 0 for axis in range(buffer.rank)}
    words = [
        f"i32 noundef {f'range(i32 {ranges[k]}, {-1 << 31}) ' if k in ranges else ''}%word{k}"
        for k in range(block.size // WORD)
    ]
    addresses = [f"{GLOBAL} {_promises(module, each)}{module.names[each]}" for each in buffers]
    return [*addresses, f"{GLOBAL} noalias %faults", f"{GLOBAL} noalias %report", *words]


def _promises(module: Module, buffer: Buffer) -> str:
    if buffer not in module.effects.writes:
        return "noalias readonly "
    # LLVM would move accesses to a `noalias` buffer across a barrier or an atomic operation.
    return "" if module.effects.barrier or module.atomic else "noalias "


def _arguments(frame: Frame) -> list[Value | Place]:
    block, operands = frame.module.block, list[Value | Place]()
    for parameter in frame.module.kernel.entry.parameters:
        first = block.offset(block.starts[parameter]) // WORD
        words = (frame.word(f"word{k}") for k in range(first, block.size // WORD))
        values = tuple(arithmetic.from_words(frame, leaf, words) for leaf in leaves(parameter.type))
        if is_large(parameter.type) or parameter in frame.module.kernel.entry.by_reference:
            memory.store(frame, copy := frame.allocate(parameter.type), values)
            operands.append(copy)
        else:
            operands += values
    return operands


def _locate(frame: Frame, covers: Triple) -> Value:
    """Defines the positions, and gives whether the thread runs."""
    kernel, inside, number = frame.module.kernel, TRUE, constant(I32, 0)
    groups = _groups(frame, covers)
    for axis in reversed(range(3)):
        name, size, group = "xyz"[axis], kernel.workgroup_size[axis], groups[axis]
        local = _register(frame, frame.machine.register("local", name), size)
        thread = group
        if kernel.per_invocation == 1:
            thread = frame.binary("add nuw", frame.binary("mul nuw", group, size), local)
        for which, value in (("local", local), ("group", group), ("thread", thread)):
            frame.do(f"%{which}.{name} = add {value}, 0")
        number = frame.binary("add nuw", frame.binary("mul nuw", number, size), local)
        # A thread that stands for several invocations tests them itself.
        if axis < kernel.rank and not frame.module.effects.whole_groups and covers[axis] == size:
            inside = frame.both(inside, frame.binary("icmp ult", thread, frame.word(f"word{axis}")))
    frame.do(f"%lane = and {number}, {frame.machine.lanes - 1}")
    return inside


def _register(frame: Frame, name: str, count: int) -> Value:
    return frame.value(I32, f"call range(i32 0, {count}) i32 @llvm.{name}()") if count > 1 else constant(I32, 0)


def _groups(frame: Frame, covers: Triple) -> list[Value]:
    """The workgroup's place. This undoes `Compiled.grid`."""
    rank, register = frame.module.kernel.rank, frame.machine.register
    most = (
        [_MAX_I32 // covers[0] + 1, 1, 1]
        if rank == 1
        else [_MAX_I32, MAX_GROUPS, MAX_GROUPS if rank > 2 else 1]
    )
    plain = [_register(frame, register("group", name), count) for name, count in zip("xyz", most, strict=True)]
    if rank == 1:
        return plain
    extent, is_folded = [frame.word(f"word{axis}") for axis in range(3)], None
    for axis in range(1, rank):
        is_long = frame.binary("icmp ugt", extent[axis], MAX_GROUPS * covers[axis])
        is_folded = frame.binary("or", is_folded, is_long) if is_folded else is_long
    assert is_folded is not None
    before = frame.block
    with frame.when(is_folded, UNLIKELY):
        rest, unfolded, last = plain[0], [], frame.block
        for axis in range(rank - 1):
            count = frame.binary("udiv", frame.binary("add", extent[axis], covers[axis] - 1), covers[axis])
            unfolded.append(frame.binary("urem", rest, count))
            rest = frame.binary("udiv", rest, count)
        unfolded += [rest, *plain[rank:]]
    groups = [frame.join((a, last), (b, before)) for a, b in zip(unfolded, plain, strict=True)]
    for group, cover in zip(groups[:rank], covers, strict=False):
        frame.do(f"call void @llvm.assume({frame.binary('icmp ule', group, _MAX_I32 // cover)})")
    return groups
