"""Finds out when Mesa's llvmpipe, the compiler behind lavapipe, has cut a loop short.

llvmpipe gives each SIMD group of threads one counter, and takes one from it at the end of every round of every
loop. Once it is spent, each loop ends after its first round, and nothing says so. So on that adapter the entry
point is followed by a probe: a short loop that sets a flag if it does not get its rounds. It is added to the
final WGSL or SPIR-V, which covers artifacts and hand-written Slang too.
"""

import linecache
from collections.abc import Sequence

from gust import KernelError
from gust.devices.shaders import written_in
from gust_macros import tree
from gust_macros.slang.module import Binding, Shape, SlangModule
from gust_wgpu._loop_limit import spirv, wgsl

ROUNDS = 65_535
# Mesa may move a round or two out of a loop, and the probe must still go round in what is left. Its count is
# this plus the flag, so that no compiler knows it and unrolls the loop.
_PROBE_ROUNDS = 4
FLAG_BYTES = 4


def has_loop(code: str | bytes) -> bool:
    return spirv.has_loop(code) if isinstance(code, bytes) else wgsl.has_loop(code)


def flag_for(module: SlangModule) -> Binding:
    slot = max((each.slot for each in module.bindings), default=-1) + 1
    return Binding("gust_cut_short", slot, True, Shape(FLAG_BYTES, FLAG_BYTES, FLAG_BYTES))


def with_probe(code: str | bytes, entry_point: str, flag: Binding) -> str | bytes:
    if isinstance(code, bytes):
        return spirv.with_probe(code, flag.slot, _PROBE_ROUNDS)
    return wgsl.with_probe(code, entry_point, flag.slot, _PROBE_ROUNDS)


def places_of(kernel: tree.Kernel) -> list[tree.Location]:
    """The kernel's loops, then those of its helpers. With none but a builtin's, the kernel itself."""
    loops = [
        node.location
        for function in reversed(kernel.functions)
        if function.builtin is None
        for node in tree.walk(*function.body)
        if isinstance(node, tree.For | tree.While)
    ]
    return list(dict.fromkeys(loops)) or [kernel.entry.location]


def failure(name: str, module: SlangModule, places: Sequence[tree.Location]) -> KernelError:
    """The counter is shared, so no one loop is to blame, and the message lists them all."""
    remedy = "use a hardware GPU, or give each invocation fewer rounds, over more invocations or dispatches"
    if path := written_in(module):
        places = [tree.Location(path, 1)]
        where = [f"  in {path}"]
    else:
        where = [
            f"  at {each.filename}:{each.lineno}: {linecache.getline(each.filename, each.lineno).strip()}"
            for each in places
        ]
        if not module.imports:
            remedy = f'make its buffers and the call inside `with gust.use(gust.open_device("cpu"))`, {remedy}'
    lines = [
        f"the software adapter llvmpipe ended a loop early in `{name}`, so the results are wrong",
        *where,
        f"  It allows {ROUNDS:,} rounds in all to the loops of an invocation and of those that run beside it.",
        f"  help: {remedy}",
    ]
    first = places[0] if places else tree.Location(name, 1)
    return KernelError("\n".join(lines), first.filename, first.lineno)
