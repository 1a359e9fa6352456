"""What LLVM cannot be asked to say in PTX."""

import re
from collections import Counter

_PRODUCT = re.compile(r"\bmul(?=\.f(16|32|64))")
_ATOMIC = re.compile(r"\batom((?:\.\w+)*\.(?:add|min|max|and|or|xor)\.\w+\s+)(%\w+), ")
_ABSOLUTE = re.compile(r"\babs\.s(16|32|64)\s+(%\w+), ([^;]+);")
_NEGATION = re.compile(r"\bneg\.s(16|32)\s+(%\w+), ([^;]+);")
_EXTREME = re.compile(r"\b(?:min|max)\.s(?:16|32)\b")
_REGISTER = re.compile(r"%\w+")


def with_rounded_products(ptx: str) -> str:
    """For `keep`: the driver may fuse any product that names no rounding. LLVM has fused what it may."""
    return _PRODUCT.sub("mul.rn", ptx)


def with_wrapping_abs(ptx: str) -> str:
    """Driver 580 takes `abs(x) < 0` to be false, though the least integer is its own magnitude."""
    return _ABSOLUTE.sub(r"{ .reg .s\1 negated; neg.s\1 negated, \3; min.u\1 \2, \3, negated; }", ptx)


def with_lasting_negations(ptx: str) -> str:
    """For sm_90 and sm_100, ptxas makes one instruction of `max(a, -b, c)`, and drops the minus."""
    return _NEGATION.sub(r"sub.s\1 \2, \3, 1; not.b\1 \2, \2;", ptx) if _EXTREME.search(ptx) else ptx


def with_reductions(ptx: str) -> str:
    """An atomic operation whose result is unused need not send it back.

    The driver sees that for itself only in a kernel with no fence, and the report of a bad index has one.
    """
    if not _ATOMIC.search(ptx):
        return ptx
    mentions = Counter(_REGISTER.findall(ptx))
    return _ATOMIC.sub(lambda found: f"red{found[1]}" if mentions[found[2]] == 1 else found[0], ptx)
