"""What LLVM cannot be asked to say in PTX."""

import re
from collections import Counter

_PRODUCT = re.compile(r"\bmul(?=\.f(16|32|64))")
_ATOMIC = re.compile(r"\batom((?:\.\w+)*\.(?:add|min|max|and|or|xor)\.\w+\s+)(%\w+), ")
_REGISTER = re.compile(r"%\w+")


def with_rounded_products(ptx: str) -> str:
    """For `keep`: the driver may fuse any product that names no rounding. LLVM has fused what it may."""
    return _PRODUCT.sub("mul.rn", ptx)


def with_reductions(ptx: str) -> str:
    """An atomic operation whose result is unused need not send it back.

    The driver sees that for itself only in a kernel with no fence, and the report of a bad index has one.
    """
    if not _ATOMIC.search(ptx):
        return ptx
    mentions = Counter(_REGISTER.findall(ptx))
    return _ATOMIC.sub(lambda found: f"red{found[1]}" if mentions[found[2]] == 1 else found[0], ptx)
