"""Notes the indices that may be out of range, and writes the fault record of `convention.py` at the end.

A guard never branches, because loads wait for each other across a branch. In most kernels each keeps the
greatest index that it has seen, as a u32, which takes one instruction and one register. Where there are too
many for that, they share two registers, and each takes a comparison and two selects.
"""

from typing import NamedTuple

from gust_macros import convention
from gust_macros.tree import Site

FAULTS, FLUSH = "gust_faults", "gust_flush"
_MOST_WITH_REGISTERS = 16


class Guard(NamedTuple):
    """`length` is text that holds anywhere in the shader, or None if each call passes its own.

    With `is_quad`, an index numbers a run of four elements.
    """

    site: Site
    length: str | None
    is_quad: bool = False

    @property
    def limit(self) -> str:
        return f"(uint({self.length}) >> 2u)" if self.is_quad else f"uint({self.length or 'length'})"


class Guards:
    def __init__(self) -> None:
        self._numbers: dict[Guard, int] = {}

    def __bool__(self) -> bool:
        return bool(self._numbers)

    @property
    def sites(self) -> tuple[Site, ...]:
        return tuple(guard.site for guard in self._numbers)

    def function(self, guard: Guard) -> str:
        """The name of a function that notes an index, and returns it."""
        return f"gust_guard{self._numbers.setdefault(guard, len(self._numbers) + 1)}"

    def text(self, geometry: list[str]) -> str:
        """The functions with their variables, and `FLUSH`, which takes the invocation to name."""
        lines = [f"static uint gust_bad_{name} = 0u;" for name in ("site", "index", "length")]
        tests, choices = [], []
        for guard, number in self._numbers.items():
            if guard.length is not None and len(self._numbers) <= _MOST_WITH_REGISTERS:
                # The flag tells an index of 0 into an empty buffer from no index at all.
                index, used = f"gust_most{number}", f"gust_used{number}"
                lines += [f"static uint {index} = 0u;", f"static bool {used} = false;"]
                body = [f"{index} = max({index}, index);", f"{used} = true;"]
                tests.append(test := f"gust_both({used}, {index} >= {guard.limit})")
            else:
                index, test = "gust_bad_index", f"gust_bad_site == {number}u"
                noted = {"site": f"{number}u", "index": "index"}
                if guard.length is None:
                    noted["length"] = "uint(length)"
                body = [f"bool bad = index >= {guard.limit};"]
                body += [
                    f"gust_bad_{name} = select(bad, {new}, gust_bad_{name});" for name, new in noted.items()
                ]
                tests.append("uint(gust_bad_site != 0u)")
            parameters = "uint index" if guard.length is not None else "uint index, int length"
            lines += _function(f"uint gust_guard{number}({parameters})", [*body, "return index;"])
            if guard.is_quad:
                index = f"select({index} < 0x20000000u, {index} * 4u + 3u, {index})"
            length = "gust_bad_length" if guard.length is None else f"uint({guard.length})"
            choices.append(f"if (bool({test})) fault = uint3({number}u, {index}, {length});")
        words = ["fault.x", *(f"asuint(invocation.{axis})" for axis in "xyz"), "fault.y", "fault.z"]
        words += [f"asuint({size})" for size in geometry]
        claim = f"{FAULTS}[{convention.REPORT_FAILED}]"
        flush = [
            f"if (({' | '.join(dict.fromkeys(tests))}) == 0u) return;",
            # Half of a dispatch may come here, and a load costs less than their queue for one atomic.
            f"if ({claim}.load() != 0u) return;",
            f"if ({claim}.max(1u) != 0u) return;",
            "uint3 fault = uint3(0u);",
            *reversed(choices),
            *(f"{FAULTS}[{at}].store({word});" for at, word in enumerate(words, convention.REPORT_FAILURE)),
        ]
        lines.append("uint gust_both(bool a, bool b) { return uint(a) & uint(b); }")
        return "\n".join(lines + _function(f"void {FLUSH}(int3 invocation)", flush))


def _function(heading: str, body: list[str]) -> list[str]:
    return [heading, "{", *(f"    {line}" for line in body), "}"]
