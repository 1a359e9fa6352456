"""Writes a script that runs one kernel with wgpu-py and NumPy alone."""

from dataclasses import replace
from importlib.resources import files
from string import Template

import numpy as np

from gust._data.formats import format_of
from gust._slang import repairs, wgsl_of
from gust_macros import convention
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options
from gust_macros.tree import Buffer, Kernel, Variable
from gust_macros.types import BF16, Scalar, Type, leaf_count, leaves

_FEATURES = {"f16": "shader-f16", "subgroups": "subgroup"}
# The length of each axis in the script's example.
_SIZE = 8


def host_script(kernel: Kernel) -> str:
    # A pixel kernel computes the same as a grid.
    module = emit(replace(kernel, shape="grid"), Options(int64=False))
    wgsl = repairs.with_strong_swaps(repairs.for_naga(wgsl_of(module, kernel.name), immediates=False))
    # The script's own names start with an underscore, which a parameter's therefore may not.
    names = {each: f"p{each.name}" if each.name.startswith("_") else each.name for each in kernel.parameters}
    scalars, example = ["*_size"], []
    for parameter, name in names.items():
        if isinstance(parameter, Variable):
            count = leaf_count(parameter.type)
            scalars.append(name if isinstance(parameter.type, Scalar) else f"*{name}")
            value = 1 if isinstance(parameter.type, Scalar) else f"[1] * {count}"
            example.append(f"{name!r}: {value},  # {parameter.type}")
        else:
            if convention.has_shape(parameter):
                scalars.append(f"*{name}.shape[:{parameter.rank}]")
            example.append(f"{name!r}: {_example(parameter, kernel.rank)},  # {parameter.element}")
    buffers = [f"({names[each]}, {each in kernel.entry.effects.writes})" for each in kernel.buffers]
    text = (files("gust_cli") / "host.py.txt").read_text(encoding="utf-8")
    return Template(text).substitute(
        name=kernel.name,
        wgsl=wgsl.strip().replace("\\", "\\\\").replace('"', '\\"'),
        entry_point=repr(module.entry_point),
        group=module.group_extent,
        block_format=repr(convention.block_of(kernel).format),
        report_words=convention.REPORT_WORDS if module.sites else 0,
        features=sorted(_FEATURES[name] for name in kernel.requires & _FEATURES.keys()),
        parameters=", ".join(["_device", "_extent", "/", *names.values()]),
        scalars=", ".join(scalars),
        buffers=", ".join(buffers),
        extent=(_SIZE,) * kernel.rank,
        example="\n        ".join(example),
    )


def _example(buffer: Buffer, rank: int) -> str:
    shape = (_SIZE**rank,) if buffer.rank == 1 else (_SIZE,) * buffer.rank or (1,)
    dtype = _device_dtype(buffer.element)
    if dtype.shape or dtype.names or buffer.writable:
        return f"np.zeros({shape}, {_dtype_text(dtype)})"
    return f"np.arange({np.prod(shape)}).astype({dtype.name!r})" + (
        f".reshape({shape})" if len(shape) > 1 else ""
    )


def _device_dtype(element: Type) -> np.dtype[np.generic]:
    """An element whose bytes on the device are not NumPy's is given as words."""
    form = format_of(element)
    if form.direct and BF16 in leaves(element):
        return np.dtype(("u2", form.stride // 2) if form.stride > 2 else "u2")
    return form.dtype if form.direct else np.dtype(("u4", form.stride // 4) if form.stride > 4 else "u4")


def _dtype_text(dtype: np.dtype[np.generic]) -> str:
    return f"np.{dtype!r}" if dtype.shape or dtype.names else repr(dtype.name)
