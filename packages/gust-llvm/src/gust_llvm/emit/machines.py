"""All that NVIDIA's and AMD's IR spell differently."""

import math
from abc import ABC, abstractmethod
from typing import Literal

from gust_llvm.compiled import Target, Triple
from gust_llvm.emit.writer import Value, Writer, constant
from gust_llvm.spelling import INTRINSICS, register_type
from gust_macros import primitives
from gust_macros.types import F32, U32, Scalar

GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
# "from" names the lane to read, "xor" the bits in which it differs, and "up" how far below it lies.
Shuffle = Literal["from", "xor", "up"]


class Machine(ABC):
    # The type of a pointer to a local variable, and how `alloca` asks for one.
    local: str
    alloca: str
    # LLVM's names for the scopes of atomics.
    device_scope: str
    group_scope: str
    atomic_notes = ""
    epilogue = ""

    def __init__(self, target: Target) -> None:
        self.target, self.lanes = target, target.lanes

    @abstractmethod
    def heading(self, signature: str, block: Triple) -> str:
        """Of the entry point."""

    @abstractmethod
    def register(self, which: Literal["local", "group"], axis: str) -> str:
        """The intrinsic that gives a place."""

    @abstractmethod
    def barrier(self, code: Writer, is_of_subgroup: bool) -> None: ...

    @abstractmethod
    def shuffle(self, code: Writer, how: Shuffle, word: Value, operand: Value, lane: Value) -> Value:
        """Another lane's word. Any word may come from a lane that does not exist."""

    @abstractmethod
    def ballot(self, code: Writer, condition: Value) -> Value:
        """An unsigned integer with a bit for each lane."""

    @abstractmethod
    def approximate(self, code: Writer, name: str, *operands: Value) -> Value:
        """The instruction for f32 that is called sin, cos, exp2, log2, divide, sqrt or rsqrt."""

    def reduce(self, code: Writer, operation: str, value: Value) -> Value | None:
        """Over the subgroup, if one instruction does it."""
        return None

    def truncate(self, code: Writer, value: Value, to: Scalar) -> Value:
        """A float as an integer. It saturates, and NaN gives 0."""
        return code.intrinsic("fptosi.sat" if to.kind == "int" else "fptoui.sat", to, value)

    def keep(self, code: Writer, value: Value) -> Value:
        """The float as it was rounded, which nothing later may fuse with."""
        return code.intrinsic(INTRINSICS[primitives.keep], value.type, value)


class Nvptx(Machine):
    local, alloca, device_scope, group_scope = "ptr", "", "device", "block"

    def heading(self, signature: str, block: Triple) -> str:
        return f'ptx_kernel {signature} "nvvm.reqntid"="{",".join(map(str, block))}"'

    def register(self, which: Literal["local", "group"], axis: str) -> str:
        return f"nvvm.read.ptx.sreg.{'tid' if which == 'local' else 'ctaid'}.{axis}"

    def barrier(self, code: Writer, is_of_subgroup: bool) -> None:
        name = "bar.warp.sync(i32 -1)" if is_of_subgroup else "barrier.cta.sync.aligned.all(i32 0)"
        code.do(f"call void @llvm.nvvm.{name}")

    # Whole workgroups reach a subgroup operation, and they hold whole warps. So each mask names every lane.

    def shuffle(self, code: Writer, how: Shuffle, word: Value, operand: Value, lane: Value) -> Value:
        mode, bound = {"from": ("idx", 31), "xor": ("bfly", 31), "up": ("up", 0)}[how]
        return code.intrinsic(f"nvvm.shfl.sync.{mode}.i32", U32, "i32 -1", word, operand, f"i32 {bound}")

    def ballot(self, code: Writer, condition: Value) -> Value:
        return code.intrinsic("nvvm.vote.ballot.sync", U32, "i32 -1", condition)

    def reduce(self, code: Writer, operation: str, value: Value) -> Value | None:
        if self.target.processor == "sm_70" or value.type.kind == "float" or operation == "mul":
            return None
        sign = "u" if value.type.kind == "uint" and operation in ("min", "max") else ""
        return code.intrinsic(f"nvvm.redux.sync.{sign}{operation}", value.type, value, "i32 -1")

    def approximate(self, code: Writer, name: str, *operands: Value) -> Value:
        return code.intrinsic(f"nvvm.{_NVIDIA_INSTRUCTIONS[name]}", F32, *operands)

    def truncate(self, code: Writer, value: Value, to: Scalar) -> Value:
        # At other widths the instruction does not give 0 for NaN.
        if value.type == F32 and to.bits == 32:
            return code.intrinsic("nvvm.f2i.rz" if to.kind == "int" else "nvvm.f2ui.rz", to, value)
        return super().truncate(code, value, to)


_NVIDIA_INSTRUCTIONS = {
    "sin": "sin.approx.ftz.f",
    "cos": "cos.approx.ftz.f",
    "exp2": "ex2.approx.ftz.f32",
    "log2": "lg2.approx.ftz.f",
    "divide": "div.approx.ftz.f",
    "sqrt": "sqrt.approx.f",
    "rsqrt": "rsqrt.approx.ftz.f",
}


class Amdgcn(Machine):
    local, alloca, device_scope, group_scope = "ptr addrspace(5)", ", addrspace(5)", "agent", "workgroup"
    # Without these, a float atomic is a loop of compare-and-swap. Buffers lie in the card's own memory.
    atomic_notes = ", !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}"
    # Version 5 of the code object loads from ROCm 5.3 on.
    epilogue = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}'

    def heading(self, signature: str, block: Triple) -> str:
        size = math.prod(block)
        unused = " ".join(f'"amdgpu-no-{name}"' for name in _AMD_UNUSED)
        sizes = f'"amdgpu-flat-work-group-size"="{size},{size}" "uniform-work-group-size"="true"'
        return f"protected amdgpu_kernel {signature} {sizes} {unused}"

    def register(self, which: Literal["local", "group"], axis: str) -> str:
        return f"amdgcn.{'workitem' if which == 'local' else 'workgroup'}.id.{axis}"

    def keep(self, code: Writer, value: Value) -> Value:
        # With its own fence on a uniform value, LLVM 22 ends the process: "illegal VGPR to SGPR copy".
        return code.value(value.type, f'call {register_type(value.type)} asm "", "=v,0"({value}) memory(none)')

    def barrier(self, code: Writer, is_of_subgroup: bool) -> None:
        code.do('fence syncscope("workgroup") release')
        code.do(f"call void @llvm.amdgcn.{'wave' if is_of_subgroup else 's'}.barrier()")
        code.do('fence syncscope("workgroup") acquire')

    def shuffle(self, code: Writer, how: Shuffle, word: Value, operand: Value, lane: Value) -> Value:
        source = operand if how == "from" else code.binary("xor" if how == "xor" else "sub", lane, operand)
        return code.intrinsic("amdgcn.ds.bpermute", U32, code.binary("shl", source, 2), word)

    def ballot(self, code: Writer, condition: Value) -> Value:
        return code.intrinsic(f"amdgcn.ballot.i{self.lanes}", Scalar("bits", "uint", self.lanes), condition)

    def approximate(self, code: Writer, name: str, *operands: Value) -> Value:
        def call(instruction: str, operand: Value) -> Value:
            return code.intrinsic(f"amdgcn.{instruction}.f32", F32, operand)

        if name == "divide":
            return code.binary("fmul", operands[0], call("rcp", operands[1]))
        if name in ("sin", "cos"):  # These count in turns.
            return call(name, call("fract", code.binary("fmul", operands[0], constant(F32, _TURNS_A_RADIAN))))
        return call({"log2": "log", "rsqrt": "rsq"}.get(name, name), operands[0])


_TURNS_A_RADIAN = 0.15915493667125702
# What a kernel would otherwise be handed in registers and hidden arguments.
_AMD_UNUSED = (
    *("implicitarg-ptr", "dispatch-ptr", "queue-ptr", "dispatch-id", "hostcall-ptr", "heap-ptr"),
    *("multigrid-sync-arg", "default-queue", "completion-action"),
)


def machine_of(target: Target) -> Machine:
    return Nvptx(target) if target.family == "nvptx" else Amdgcn(target)
