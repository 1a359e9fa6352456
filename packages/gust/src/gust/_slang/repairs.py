"""Every change that Slang's WGSL needs before naga takes it, or Metal runs it rightly.

Slang writes one statement a line, and a function's braces alone on their lines, with no indent.
"""

import itertools
import re
from collections.abc import Iterator

_BLOCK = re.compile(r"^@binding\(0\) @group\(1\) var<uniform>", re.MULTILINE)
_FUNCTION = re.compile(r"^fn (\w+)\(", re.MULTILINE)
_RESULT = re.compile(r"^(fn .*\) -> (.+)\n\{\n(?:(?!\}$).*\n)*?)(?=\}$)", re.MULTILINE)
_U64 = re.compile(r"\bu64\((\d+)\)")
_BRACKET = re.compile(r"(\w+|&)?\(|\)")
_WHOLE = re.compile(r"\w+|\(\*\w+\)")
_SWAP = re.compile(r"^( *)var (\w+) : (\w+) = atomicCompareExchangeWeak\((.*)\)\.old_value;$", re.MULTILINE)
_NESTING = re.compile(r"[(\[]|[)\]]|,")


def for_naga(wgsl: str, *, immediates: bool) -> str:
    """With `immediates`, the block of scalars is no longer a uniform buffer."""
    # naga has subgroup operations, but refuses the directive that asks for them.
    wgsl = with_standard_directives(wgsl).replace("enable subgroups;", "")
    # No kernel has a real texture, so this would only be a second fence.
    wgsl = wgsl.replace("textureBarrier();", "")
    # A literal with no suffix must fit in an i64, even inside a conversion.
    wgsl = _U64.sub(r"u64(\1lu)", wgsl)
    # A minus sign is no part of a literal.
    wgsl = wgsl.replace(f"i64({-(2**63)})", f"({1 - 2**63}li - 1li)")
    wgsl = _RESULT.sub(_end_with_return, _copy_member_arguments(wgsl))
    return _BLOCK.sub("var<immediate>", wgsl) if immediates else wgsl


def with_standard_directives(wgsl: str) -> str:
    """Slang still writes one that WGSL has dropped, for subgroups in a shader that has f16."""
    return wgsl.replace("enable subgroups_f16;", "enable subgroups;")


def with_strong_swaps(wgsl: str) -> str:
    """Slang takes a compare-and-swap to have happened if the old value was the expected one.

    WGSL lets it fail even so, and Metal has only that weak kind. This tries again when it does.
    """
    return _SWAP.sub(_retry_swap, wgsl)


def _retry_swap(swap: re.Match[str]) -> str:
    indent, name, of, arguments = swap.groups()
    depth, commas = 0, []
    for mark in _NESTING.finditer(arguments):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if mark[0] == "," and depth == 0:
            commas.append(mark.start())
    if len(commas) != 2:  # Hand-written WGSL, whose author chose the weak kind.
        return swap[0]
    first, second = commas
    lines = [
        f"var {name} : {of};",
        "{",
        f"    let gust_place = {arguments[:first]};",
        f"    let gust_expected : {of} ={arguments[first + 1 : second]};",
        f"    let gust_value : {of} ={arguments[second + 1 :]};",
        "    loop {",
        "        let gust_swap = atomicCompareExchangeWeak(gust_place, gust_expected, gust_value);",
        f"        {name} = gust_swap.old_value;",
        f"        if (gust_swap.exchanged || {name} != gust_expected) {{ break; }}",
        "    }",
        "}",
    ]
    return "\n".join(indent + line for line in lines)


def _end_with_return(function: re.Match[str]) -> str:
    """Slang drops a `return` that follows an endless loop, and naga wants one."""
    text, result = function.groups()
    if text.rstrip().rpartition("\n")[2].startswith("    return "):
        return text
    return f"{text}    var gust_never : {result};\n    return gust_never;\n"


def _copy_member_arguments(wgsl: str) -> str:
    """naga aborts the process on a call that passes a pointer to a part of a variable.

    Slang passes a large value that way only to be read, since the emitter's `inout` arguments are always whole
    variables. So a pointer to a copy does as well.
    """
    functions, numbers, lines = set(_FUNCTION.findall(wgsl)), itertools.count(), []
    for line in wgsl.split("\n"):
        while "&(" in line and (span := next(_member_arguments(line, functions), None)):
            name = f"gust_argument{next(numbers)}"
            lines.append(f"var {name} = {line[span]};")
            line = f"{line[: span.start]}{name}{line[span.stop :]}"
        lines.append(line)
    return "\n".join(lines)


def _member_arguments(line: str, functions: set[str]) -> Iterator[slice]:
    """Where each `x` of `function(&(x))` lies, innermost first, unless it is a whole variable."""
    opened: list[re.Match[str]] = []
    for bracket in _BRACKET.finditer(line):
        if bracket[0] != ")":
            opened.append(bracket)
        elif (start := opened.pop())[1] == "&" and opened and opened[-1][1] in functions:
            span = slice(start.end(), bracket.start())
            if not _WHOLE.fullmatch(line[span]):
                yield span
