"""The time from a kernel's source to its Slang text, which must grow no faster than the source."""

import time

import numpy as np

import gust
from benchmarks.harness import Check, Contender, workload

_HEAD = """\
import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32

@gust.kernel
def long(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    v0 = out[id.x]
"""
_STANZA = """\
    v{next} = v{last} * 3 + {next}
    if v{next} > 1000:
        v{next} -= 7
    else:
        v{next} ^= 5
    v{next} &= 4095
"""


def _entries(lines):
    stanzas = max(1, int(lines) // _STANZA.count("\n"))
    body = "".join(_STANZA.format(last=index, next=index + 1) for index in range(stanzas))
    text = f"{_HEAD}{body}    out[id.x] = v{stanzas}\n"
    names = {"v0": 0}
    exec(f"if True:\n{body}", names)
    yield Check([names[f"v{stanzas}"]])

    def answer():
        out = np.zeros(1, np.int32)
        with gust.use(gust.open_device("twin")):
            gust.from_source(text).long.dispatch(1, out)
        return out

    def translate():
        """The comment keeps the tree out of the disk cache."""
        return gust.from_source(f"{text}# {time.time_ns()}").long.descriptor.slang_source

    yield Contender("GUST", translate, answer)


@workload("translation/500-lines", None)
def short_kernel(device, scale):
    return _entries(500 * scale)


@workload("translation/5000-lines", None)
def long_kernel(device, scale):
    return _entries(5000 * scale)
