"""Every change that Slang's WGSL needs before naga takes it. Browsers need none of them."""

import re

_BLOCK = re.compile(r"^@binding\(0\) @group\(1\) var<uniform>", re.MULTILINE)


def for_naga(wgsl: str, *, immediates: bool) -> str:
    """With `immediates`, the block of scalars is no longer a uniform buffer."""
    # naga has subgroup operations, but refuses the directive that asks for them.
    wgsl = wgsl.replace("enable subgroups;", "")
    return _BLOCK.sub("var<immediate>", wgsl) if immediates else wgsl
