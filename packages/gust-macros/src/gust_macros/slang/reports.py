"""Functions that write the records of `convention.py`."""

from gust_macros import convention
from gust_macros.slang.context import REPORT, Context

GLOBALS = "static int3 gust_invocation;\nstatic bool gust_failed = false;"
_CAPACITY = convention.REPORT_WORDS - convention.REPORT_PRINTS


def recorder(context: Context, kind: str, count: int) -> str:
    """The function that records a "print" or a "fail", from a site's number and `count` words."""
    name, size = f"gust_{kind}{count}", convention.RECORD_HEADER + count
    words = ["site", *(f"asuint(gust_invocation.{axis})" for axis in "xyz"), *(f"w{i}" for i in range(count))]
    parameters = "".join(f", uint w{index}" for index in range(count))
    if kind == "fail":
        claim = [
            "gust_failed = true;",
            f"if ({REPORT}[{convention.REPORT_FAILED}].max(1u) != 0u) return;",
            f"uint at = {convention.REPORT_FAILURE}u;",
        ]
    else:
        claim = [
            # The cursor counts what did not fit too, and must not wrap round.
            f"if ({REPORT}[{convention.REPORT_CURSOR}].load() > 0x40000000u) return;",
            f"uint at = {REPORT}[{convention.REPORT_CURSOR}].add({size}u);",
            f"if (at > {_CAPACITY - size}u) return;",
            f"at += {convention.REPORT_PRINTS}u;",
        ]
    stores = [f"{REPORT}[at + {index}u].store({word});" for index, word in enumerate(words)]
    body = "".join(f"    {line}\n" for line in claim + stores)
    context.functions[name] = f"void {name}(uint site{parameters})\n{{\n{body}}}"
    return name


def index_check(context: Context) -> str:
    fail = recorder(context, "fail", 2)
    context.functions["gust_check"] = (
        "uint gust_check(uint index, int count, uint site)\n{\n"
        "    if (index < uint(count)) return index;\n"
        f"    {fail}(site, index, uint(count));\n"
        "    return 0u;\n}"
    )
    return "gust_check"
