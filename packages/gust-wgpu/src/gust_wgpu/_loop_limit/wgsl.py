"""Adds the probe to WGSL."""

import re

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LOOP = re.compile(r"\b(?:loop|for|while)\b")
_ATTRIBUTE = re.compile(r"@\w+\s*(?:\((?:[^()]|\([^()]*\))*\))?")
_PARAMETER = re.compile(r"(\w+)\s*:")
# The last test differs from the loop's own, or Mesa would take its answer from the `break`.
_PROBE = """
@binding({slot}) @group(0) var<storage, read_write> gust_cut_short : u32;

fn gust_probe()
{{
    let gust_wanted = gust_cut_short + {rounds}u;
    var gust_done = 0u;
    loop
    {{
        gust_done += 1u;
        if (gust_done >= gust_wanted) {{ break; }}
    }}
    if (gust_done != gust_wanted) {{ gust_cut_short = 1u; }}
}}
"""


def has_loop(wgsl: str) -> bool:
    return _LOOP.search(_COMMENT.sub("", wgsl)) is not None


def with_probe(wgsl: str, entry_point: str, slot: int, rounds: int) -> str:
    """The entry point's body becomes a function, so that the probe follows every `return`."""
    blanked = _COMMENT.sub(lambda comment: " " * len(comment[0]), wgsl)
    heading = re.search(rf"\bfn\s+{re.escape(entry_point)}\b([^{{]*)", blanked)
    if heading is None:  # wgpu says what is wrong with it.
        return wgsl
    signature = " ".join(_ATTRIBUTE.sub("", heading[1]).split())
    call = f"gust_unprobed({', '.join(_PARAMETER.findall(signature))});"
    if "->" in signature:
        body = f"let gust_result = {call} gust_probe(); return gust_result;"
    else:
        body = f"{call} gust_probe();"
    before, after = wgsl[: heading.end()], wgsl[heading.end() :]
    return f"{before}{{ {body} }} fn gust_unprobed{signature} {after}{_PROBE.format(slot=slot, rounds=rounds)}"
