"""Runs the code for a card on the host: the same IR, optimised for that card, with its intrinsics simulated.

    compiled = compile_kernel(kernel, target, options)  # In place of `gust_llvm.compiler.compile_kernel`.
    load(compiled.code)(compiled.grid(extent), compiled.block, parameters)

Addresses among the parameters are the host's. It needs x86-64 Linux.
"""

import ctypes
import math
import mmap
import platform
import re
import struct
import sys
import threading
from dataclasses import replace
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from gust_llvm.compiled import ENTRY
from gust_llvm.compiler import LEVEL, target_machine, to_ir
from gust_llvm.pipeline import optimised
from gust_macros.convention import block_of
from gust_macros.recursion import room_to_recurse

_STACK_BYTES = (256 << 10) + 64  # The odd part keeps the stacks out of each other's cache sets.
_LOCK = threading.Lock()


def _intrinsics(lanes):
    """By name: the result's type, the parameters, and lines that give `%r`."""
    table = {}
    for number, axis in enumerate("xyz"):
        for name, which in (("tid", "local"), ("ctaid", "group")):
            table[f"nvvm.read.ptx.sreg.{name}.{axis}"] = (
                "i32",
                "",
                f"%r = call i32 @sim.{which}.place(i32 {number})",
            )
        table[f"amdgcn.workitem.id.{axis}"] = table[f"nvvm.read.ptx.sreg.tid.{axis}"]
        table[f"amdgcn.workgroup.id.{axis}"] = table[f"nvvm.read.ptx.sreg.ctaid.{axis}"]
    table["nvvm.barrier.cta.sync.aligned.all"] = "void", "i32 %n", "call void @sim.barrier()"
    table["amdgcn.s.barrier"] = "void", "", "call void @sim.barrier()"
    table["nvvm.bar.warp.sync"] = "void", "i32 %mask", "%at = call ptr @sim.exchange(i32 0)"
    table["amdgcn.wave.barrier"] = "void", "", "%at = call ptr @sim.exchange(i32 0)"

    shuffle = "; %r = call i32 @sim.shuffle(i32 %x, i32 %from)"
    sources = {
        "idx": "%from = add i32 %y, 0",
        "bfly": "%from = xor i32 %lane, %y",
        "up": "%d = sub i32 %lane, %y; %none = icmp slt i32 %d, 0; %from = select i1 %none, i32 %lane, i32 %d",
    }
    for mode, source in sources.items():
        body = f"%lane = call i32 @sim.lane(); {source}{shuffle}"
        table[f"nvvm.shfl.sync.{mode}.i32"] = "i32", "i32 %mask, i32 %x, i32 %y, i32 %bound", body
    table["amdgcn.ds.bpermute"] = "i32", "i32 %at, i32 %x", f"%from = lshr i32 %at, 2{shuffle}"
    every = f"%at = call ptr @sim.exchange(i32 %x); %all = load <{lanes} x i32>, ptr %at, align 4"
    ballot = (
        f"%x = zext i1 %vote to i32; {every}; %bits = trunc <{lanes} x i32> %all to <{lanes} x i1>;"
        f"%r = bitcast <{lanes} x i1> %bits to i{lanes}"
    )
    table["nvvm.vote.ballot.sync"] = "i32", "i32 %mask, i1 %vote", ballot
    table[f"amdgcn.ballot.i{lanes}"] = f"i{lanes}", "i1 %vote", ballot
    for name in ("add", "min", "max", "umin", "umax", "and", "or", "xor"):
        reduce = f"llvm.vector.reduce.{'s' if name in ('min', 'max') else ''}{name}"
        body = f"{every}; %r = call i32 @{reduce}(<{lanes} x i32> %all)"
        table[f"nvvm.redux.sync.{name}"] = "i32", "i32 %x, i32 %mask", body

    def of(function, operand="%x"):
        return f"%r = call float @llvm.{function}.f32(float {operand})"

    rsqrt = "%root = call float @llvm.sqrt.f32(float %x); %r = fdiv float 1.0, %root"
    radians = "%angle = fmul float %x, 0x401921FB60000000;"
    unary = {
        "nvvm.sin.approx.ftz.f": of("sin"),
        "nvvm.cos.approx.ftz.f": of("cos"),
        "nvvm.ex2.approx.ftz.f32": of("exp2"),
        "nvvm.lg2.approx.ftz.f": of("log2"),
        "nvvm.sqrt.approx.f": of("sqrt"),
        "nvvm.rsqrt.approx.ftz.f": rsqrt,
        "amdgcn.sin.f32": radians + of("sin", "%angle"),
        "amdgcn.cos.f32": radians + of("cos", "%angle"),
        "amdgcn.fract.f32": "%whole = call float @llvm.floor.f32(float %x); %r = fsub float %x, %whole",
        "amdgcn.exp2.f32": of("exp2"),
        "amdgcn.log.f32": of("log2"),
        "amdgcn.sqrt.f32": of("sqrt"),
        "amdgcn.rsq.f32": rsqrt,
        "amdgcn.rcp.f32": "%r = fdiv float 1.0, %x",
    }
    table |= {name: ("float", "float %x", body) for name, body in unary.items()}
    table["nvvm.div.approx.ftz.f"] = (
        "float",
        "float %x, float %y",
        "%i = fdiv float 1.0, %y; %r = fmul float %x, %i",
    )
    table["nvvm.f2i.rz"] = "i32", "float %x", "%r = call i32 @llvm.fptosi.sat.i32.f32(float %x)"
    table["nvvm.f2ui.rz"] = "i32", "float %x", "%r = call i32 @llvm.fptoui.sat.i32.f32(float %x)"
    return table


_DECLARATIONS = """
@sim.parameters = external global ptr
declare i32 @sim.local.place(i32)
declare i32 @sim.group.place(i32)
declare i32 @sim.lane()
declare i32 @sim.shuffle(i32, i32)
declare ptr @sim.exchange(i32)
declare void @sim.barrier()
"""


def compile_kernel(kernel, target, options):
    """The record that a card would get, with code for `load`."""
    with room_to_recurse():
        text, compiled = to_ir(kernel, target, options)
        with optimised(kernel.name, text, target_machine(target), LEVEL) as module:
            text = str(module)
    own = r"@llvm\.((?:nvvm|amdgcn)\.[\w.]+)"
    table, lines = _intrinsics(target.lanes), [_DECLARATIONS]
    for name in sorted(set(re.findall(own, text))):
        result, parameters, body = table[name]
        steps = [*body.split(";"), "ret void" if result == "void" else f"ret {result} %r"]
        lines += [f"define internal {result} @sim.{name}({parameters}) {{", *steps, "}"]
    text = re.sub(rf"^(declare .*{own}|target |source_filename).*", "", text, flags=re.MULTILINE)
    text = re.sub(r"\b(ptx|amdgpu)_kernel ", "", re.sub(own, r"@sim.\1", text))
    lines += _thread(len(kernel.buffers) + 2, block_of(kernel).size // 4)
    size = compiled.addresses.size + block_of(kernel).size
    heading = f"; {target.lanes} {int(kernel.entry.effects.whole_groups)} {size}\n"
    return replace(compiled, code="\n".join([heading, text, *lines]).encode())


def _thread(addresses, words):
    kinds = ["ptr addrspace(1)"] * addresses + ["i32"] * words
    offsets = [8 * k for k in range(addresses)] + [8 * addresses + 4 * k for k in range(words)]
    yield "define void @sim.thread() {\n%start = load ptr, ptr @sim.parameters"
    for k, (kind, offset) in enumerate(zip(kinds, offsets, strict=True)):
        yield f"%at{k} = getelementptr i8, ptr %start, i32 {offset}\n%p{k} = load {kind}, ptr %at{k}, align 1"
    yield f"call void @{ENTRY}({', '.join(f'{kind} %p{k}' for k, kind in enumerate(kinds))})\nret void\n}}"


def _host_machine():
    features = llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=1, jit=True
    )


def _object(text):
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = llvm.get_process_triple()
        module.verify()
        return bytes(_host_machine().emit_object(module))


@cache
def _simulation():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise RuntimeError("the simulation of a card switches stacks as x86-64 Linux does")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    llvm.load_library_permanently("libgcc_s.so.1")  # It converts f16 where the processor cannot.
    return _object(Path(__file__).with_name("simulation.ll").read_text())


@cache
def _stacks():
    return mmap.mmap(-1, 1024 * _STACK_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)


def load(code):
    """A function of the grid, the block and the packed parameters, which returns when the kernel has ended."""
    text = code.decode()
    lanes, threads_meet, size = map(int, text[1 : text.index("\n")].split())
    with room_to_recurse():
        objects = _simulation(), _object(text)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _host_machine())
        for each in objects:
            engine.add_object_file(llvm.ObjectFileRef.from_data(each))
        engine.finalize_object()
    kinds = ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64
    launch = ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(engine.get_function_address("sim.launch"))
    stacks = ctypes.addressof(ctypes.c_char.from_buffer(_stacks())) if threads_meet else None

    def run(grid, block, parameters, _keep=engine):
        assert len(parameters) == size, f"the kernel takes {size} bytes of parameters, not {len(parameters)}"
        sizes = struct.pack("<9I", *grid, *block, math.prod(grid), math.prod(block), lanes)
        with _LOCK:
            parted = launch(sizes, bytes(parameters), stacks, _STACK_BYTES)
        assert not parted, "some threads missed a barrier or a subgroup operation, so a card could hang"

    return run
