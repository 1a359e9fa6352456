"""What a pipeline takes, from its annotations and its `shapes`."""

import inspect
from dataclasses import dataclass
from typing import Any, get_args, get_origin

import numpy as np

from gust import GpuVec
from gust._calls.pipelines import Length, Pipeline
from gust_cli.web.recording.runs import Uncarried
from gust_macros import types
from gust_macros.annotations import Namespace
from gust_macros.diagnostics import Refusal
from gust_macros.types import BufferType, TextureFormat, Type

_EXAMPLES = "`GpuVec[f32]`, `NDArray[np.int32]`, `Buffer2D[f32]`, `float` or `Vec2`"


@dataclass(frozen=True)
class Parameter:
    """A value has no `shape`."""

    name: str
    type: Type
    default: object
    is_positional: bool
    shape: tuple[Length, ...] | None = None
    format: TextureFormat | None = None


def parameters_of(pipeline: Pipeline) -> list[Parameter]:
    declared = inspect.signature(pipeline.function).parameters
    if unknown := [name for name in pipeline.shapes if name not in declared]:
        raise Uncarried(
            f"`shapes` names '{unknown[0]}', which is no parameter", f"name one of {', '.join(declared)}"
        )
    names = Namespace(getattr(inspect.unwrap(pipeline.function), "__globals__", {}))
    return [_parameter(each, names, pipeline.shapes.get(each.name)) for each in declared.values()]


def _parameter(declared: inspect.Parameter, names: Namespace, shape: tuple[Length, ...] | None) -> Parameter:
    name, default = declared.name, declared.default
    if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
        raise Uncarried(f"a page cannot fill `*{name}`", "give each argument a parameter of its own")
    annotation = type(default) if declared.annotation is declared.empty else declared.annotation
    try:
        if declared.annotation is declared.empty and default is declared.empty:
            raise Uncarried(f"`{name}` has no annotation", f"give it one such as {_EXAMPLES}")
        of = _type_of(names.resolve(annotation), names, shape)
    except Refusal as refusal:
        raise Uncarried(f"for `{name}`, {refusal.cause}", f"annotate it as, say, {_EXAMPLES}") from None
    is_positional = declared.kind is declared.POSITIONAL_ONLY
    if not isinstance(of, BufferType) or not of.rank:
        if shape is not None:
            raise Uncarried(f"`{name}` is in `shapes`, but is no array", "annotate it as, say, `GpuVec[f32]`")
        return Parameter(
            name, types.stated(of.element if isinstance(of, BufferType) else of), default, is_positional
        )
    element = types.stated(of.element)
    if types.F64 in types.leaves(element):
        raise Uncarried(
            f"`{name}` holds f64, which WebGPU does not have", "annotate it with `f32` or `np.float32`"
        )
    if shape is not None and of.rank not in (1, len(shape)):
        raise Uncarried(f"`{name}` has {of.rank} axes, but its shape has {len(shape)}", "make the two agree")
    shape = (None,) * of.rank if shape is None else shape
    return Parameter(name, element, declared.empty, is_positional, shape, _format_of(of))


def _format_of(of: BufferType) -> TextureFormat | None:
    """A page's images are bytes."""
    if of.texture and of.texture.kind == "sampled" and of.texture.format.name == "rgba32float":
        return types.RGBA8
    return of.texture.format if of.texture else None


def _type_of(annotation: Any, names: Namespace, shape: tuple[Length, ...] | None) -> Type | BufferType:
    origin = get_origin(annotation)
    if hasattr(origin, "__value__"):  # Newer releases of NumPy define NDArray with `type`.
        annotation = origin.__value__[get_args(annotation)]
        origin = get_origin(annotation)
    if annotation in (GpuVec, np.ndarray):
        raise Uncarried(
            f"`{annotation.__name__}` does not say what the array holds, and a page's arrays are typed",
            "write `GpuVec[f32]` or `NDArray[np.float32]`",
        )
    if origin in (GpuVec, np.ndarray):
        element = get_args(annotation)[0] if origin is GpuVec else get_args(get_args(annotation)[1])[0]
        return BufferType(names.value_type(element), 1, True)
    return names.parameter_type(annotation)
