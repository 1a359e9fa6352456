"""The passes that a kernel goes through before it is printed as Slang."""

import linecache
from functools import partial

from gust_macros import passes
from gust_macros.analysis.atomics import obstacle
from gust_macros.analysis.streams import unshared_stores
from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.passes.bfloats import bfloats_as_bits
from gust_macros.passes.coarsen import stack_rows, widen_streams
from gust_macros.passes.flatten import flatten
from gust_macros.passes.pack import pack_words
from gust_macros.passes.quads import split_quads
from gust_macros.slang.module import Options
from gust_macros.tree import Kernel


def hoists(options: Options) -> bool:
    """Whether loops get a copy with no guards. The test that chooses it computes in 64 bits."""
    return options.checks and options.int64 and not options.debug


def lower(kernel: Kernel, options: Options) -> Kernel:
    _check_atomics(kernel, options)
    steps: list[passes.Pass] = [bfloats_as_bits]
    effects = kernel.entry.effects
    if options.debug:
        steps.append(split_quads)
    else:
        atomic = {memory for memory, _ in effects.atomics}
        steps += [partial(split_quads, keep=set(kernel.buffers) - atomic), partial(widen_streams, packs=True)]
        if not options.browser:  # Chromium's software adapter takes minutes over several rows a thread.
            steps.append(stack_rows)
    if not options.int64 or effects.scalars:
        from gust_macros.passes.pairs import floats_by_words, to_pairs

        # If only the low word is used, NVIDIA's driver converts a float to 32 bits instead, which saturates.
        steps.append(floats_by_words if options.int64 else to_pairs)
    steps.append(flatten)
    if hoists(options):
        from gust_macros.passes.hoist import hoist_checks

        steps.append(partial(hoist_checks, loops_only=True))
    if kernel.per_invocation > 1 or kernel.per_thread != (1, 1):
        from gust_macros.passes.unroll import unroll

        steps.append(unroll)
    steps.append(partial(pack_words, unshared=unshared_stores(kernel), blind_swaps=options.spirv))
    if options.fast_maths:
        from gust_macros.passes.fast_maths import resist_fast_maths

        steps.append(resist_fast_maths)
    if options.fxc:
        from gust_macros.passes.fxc import fix_components, single_exits

        steps += [fix_components, single_exits]
    return passes.run(kernel, *steps)


def _check_atomics(kernel: Kernel, options: Options) -> None:
    if found := obstacle(kernel, options):
        at = found.location
        span = Span(at.filename, linecache.getlines(at.filename), at.lineno)
        raise Refusal(Code.ATOMIC, found.cause, found.remedy, span).error()
