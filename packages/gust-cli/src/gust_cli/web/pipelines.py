"""Finds a target's pipelines, records them, and describes them to the runtime."""

import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from io import StringIO

import gust
from gust._calls.pipelines import Pipeline, pipeline_of
from gust_cli import discovery, targets
from gust_cli.targets import Target
from gust_cli.web.records import compiled, default_of, emitted
from gust_cli.web.types import Json, TypeTable
from gust_macros.tree import Kernel


def pipelines_of(target: Target) -> dict[str, Pipeline]:
    named = discovery._named(target, lambda value: pipeline_of(value) is not None)
    return {name: pipeline for name, value in named.items() if (pipeline := pipeline_of(value))}


def pipelines_record(target: Target, table: TypeTable) -> Json:
    """The target is imported once more, so that the arrays of its top level are on the recording device."""
    from gust_cli.web.recording.device import Notebook, open_notebook
    from gust_cli.web.recording.recorder import record_all
    from gust_cli.web.recording.records import Description, text_of

    shaders: list[Json] = []
    with open_notebook(_numbering(shaders, table, target)) as device:
        for module in target.modules:
            if sys.modules.get(module.__name__) is module:
                del sys.modules[module.__name__]
        with gust.use(device), redirect_stderr(StringIO()):
            target = targets.load(target.given)
        recordings = record_all(pipelines_of(target), target, device)
        assert isinstance(device._backend, Notebook)
        state = [{"size": size, "deflated": text_of(data)} for size, data in device._backend.state]
    pipelines = []
    for each in recordings:
        parameters = [
            {"name": p.name, "type": table.name(p.format.stored if p.format else p.type), "shape": p.shape}
            | {"format": p.format and p.format.name}
            | default_of(each.name, p.name, p.type, p.default)
            for p in each.parameters
        ]
        own = {"name": each.name, "doc": inspect.cleandoc(each.doc), "parameters": parameters}
        pipelines.append(own | Description(each, table).record)
    return {"pipelines": pipelines, "shaders": shaders, "state": state}


def _numbering(shaders: list[Json], table: TypeTable, target: Target) -> Callable[[Kernel], int]:
    numbers: dict[object, int] = {}

    def number_of(kernel: Kernel) -> int:
        module, notice = emitted(kernel)
        key = module.source, module.sites, module.fault_sites
        if key not in numbers:
            numbers[key] = len(shaders)
            shaders.append({"name": kernel.name, **compiled(kernel, module, notice, table, target.folder)})
        return numbers[key]

    return number_of
