"""Limits on the size of a kernel. docs/language.md lists them."""

MAX_LINES = 20_000
MAX_EXPRESSION_DEPTH = 200
# WGSL compilers stop at 127 nested braces, and Python, which runs the twin, at 20 nested loops.
MAX_BLOCK_DEPTH = 40
MAX_LOOP_DEPTH = 18
MAX_CALL_DEPTH = 32
MAX_TYPE_DEPTH = 12
# Drivers inline every call, so a short program can be a huge one.
MAX_INLINED_NODES = 2_000_000
MAX_WRITTEN_OUT = 256
MAX_VALUE_SCALARS = 4096
MAX_WORKGROUP_SCALARS = 1 << 16
MAX_ARGUMENT_SCALARS = 256
MAX_MESSAGE_SCALARS = 100
