"""Names and text that mean something in JavaScript, TypeScript or HTML."""

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32


@gust.struct
class Promise:
    constructor: i32
    prototype: i32


@gust.kernel
def delete(id: SV_DispatchThreadID, function: RWStructuredBuffer[Promise], toString: i32, größe: i32) -> None:
    """A comment ends with */ and this is still inside one."""
    function[id.x] = Promise(toString, größe)


@gust.kernel
def constructor(id: SV_DispatchThreadID) -> None:
    print("</script><!-- `${x}` \"'\\ \u2028 \U0001f32c\nexport x")
