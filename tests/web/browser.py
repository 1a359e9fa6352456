"""A page that holds a built module, and NumPy's arrays on their way to and from it."""

import base64
import json
import math
import sys
from unittest import mock

import numpy as np
from click.testing import CliRunner

from gust_cli.main import main

ARRAYS = {
    "float32": "Float32Array",
    "int32": "Int32Array",
    "uint32": "Uint32Array",
    "int64": "BigInt64Array",
    "uint64": "BigUint64Array",
    "uint8": "Uint8ClampedArray",
    "int8": "Int8Array",
    "uint16": "Uint16Array",
}
DTYPES = {name: dtype for dtype, name in ARRAYS.items()}

# The test's script sees its inputs, the module as `gust`, an open `gpu`, and what kernels `printed`.
RUN = """async ([url, script, text]) => {
  const revive = (key, v) => v?.$array ? new globalThis[v.$array](Uint8Array.fromBase64(v.bytes).buffer)
    : v?.$bigint ? BigInt(v.$bigint) : v?.$number ? Number(v.$number) : v;
  const replace = (key, v) => typeof v === "bigint" ? { $bigint: String(v) }
    : ArrayBuffer.isView(v) ? { $array: v.constructor.name, bytes: new Uint8Array(v.slice().buffer).toBase64() }
    : typeof v === "number" && !Number.isFinite(v) ? { $number: String(v) } : v;
  const gust = await import(url), printed = [];
  const device = (globalThis[url] ??= (await gust.open()).device);
  const gpu = await gust.open({ device, print: (text) => printed.push(text) });
  const scope = { ...JSON.parse(text, revive), gust, gpu, printed };
  const run = new (async () => {}).constructor(...Object.keys(scope), script);
  try {
    return JSON.stringify({ value: await run(...Object.values(scope)) }, replace);
  } catch (error) {
    return JSON.stringify({ error: error instanceof gust.GustError ? String(error) : error.stack });
  }
}"""


class PageError(Exception):
    """What a script threw, as `Name: message`."""


def gust_build(target, out):
    """In this process, for speed, which then forgets the target as a process of its own would."""
    command = ["build", str(target), "--web", "--out", str(out)]
    with mock.patch.object(sys, "path", sys.path.copy()):
        done = CliRunner().invoke(main, command, catch_exceptions=False)
    sys.modules.pop(target.stem, None)
    return done


class Module:
    """Calling it runs the body of an async function."""

    def __init__(self, page, url):
        self.page, self.url = page, url

    def __call__(self, script, /, **inputs):
        text = self.page.evaluate(RUN, [self.url, script, json.dumps(_encode(inputs))])
        outcome = json.loads(text, object_hook=_decode)
        if "error" in outcome:
            raise PageError(outcome["error"])
        return outcome.get("value")


def _encode(value):
    if isinstance(value, np.ndarray):
        return {"$array": ARRAYS[value.dtype.name], "bytes": base64.b64encode(value.tobytes()).decode()}
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encode, value))
    if isinstance(value, np.generic):
        return _encode(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": json.dumps(value)}
    return {"$bigint": str(value)} if isinstance(value, int) and abs(value) >= 2**53 else value


def _decode(value):
    if "$array" in value:
        return np.frombuffer(base64.b64decode(value["bytes"]), DTYPES[value["$array"]])
    if "$number" in value:
        return float(value["$number"])
    return int(value["$bigint"]) if "$bigint" in value else value
