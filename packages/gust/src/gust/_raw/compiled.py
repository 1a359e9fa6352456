"""A raw kernel's WGSL and reflection, through the disk cache."""

import json
from typing import Any

from gust import _cache
from gust._profiles import refuse_slang
from gust._slang import bridge, location, reflection, written
from gust._slang.sources import Sources
from gust_macros.errors import CompileError
from gust_macros.version import __version__


def compiled(sources: Sources, entry_point: str) -> dict[str, Any]:
    """The `wgsl`, and its `parameters` as reflection gives them."""
    refuse_slang(f"the RawKernel {entry_point}")
    # Two folders may hold the same texts under other names, or find them in another order.
    places = [*sources.texts, *sources.file.search_paths]
    key = _cache.key(
        __version__, location.version(), *bridge.OPTIONS["wgsl"], entry_point, sources.file.digest, *places
    )
    if (data := _cache.load("raw", key)) is None:
        data = json.dumps(_compile(sources, entry_point)).encode()
        if sources.is_current():
            _cache.store("raw", key, data)
    result: dict[str, Any] = json.loads(data)
    return result


def entry_points(sources: Sources) -> list[str]:
    """Those that are marked `[shader("compute")]`."""
    with written.compilation(sources, None) as done:
        return reflection.entry_point_names(done.slang, done.reflection)


def _compile(sources: Sources, entry_point: str) -> dict[str, Any]:
    try:
        with written.compilation(sources, entry_point) as done:
            return {
                "wgsl": done.code().decode(),
                "parameters": reflection.parameters(done.slang, done.reflection),
            }
    except CompileError as error:
        if "no function found matching entry point" not in str(error):
            raise
    names = entry_points(sources)
    remedy = f"it has {', '.join(names)}" if names else 'mark one with [shader("compute")] and [numthreads]'
    if entry_point in names:
        remedy = "rename it, since Slang has a function of its own with this name"
    cause = f"Slang finds no entry point `{entry_point}` in {sources.file.path}"
    raise written.error(written.REFUSED, cause, remedy, *written.line_of(sources, entry_point))
