"""Forward and reverse mode. Each takes a function of the tree and gives another, so they nest.

A function is lowered to scalars in SSA form (`ssa`, `lowering`), differentiated there (`forward`, `reverse`),
and printed as a tree again (`printing`). `functions` does that for a helper, and `kernels` for a whole launch.
"""
