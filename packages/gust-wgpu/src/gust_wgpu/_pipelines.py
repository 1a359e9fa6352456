"""From an emitted module to a pipeline, once it is known to fit the device."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from gust import DeviceLimitError, DeviceLostError
from gust.devices.shaders import code_of, for_naga, on_a_deep_stack, refusal
from gust_macros.slang.module import SlangModule
from gust_macros.tree import Kernel
from gust_wgpu import _loop_limit
from gust_wgpu._bindings import GroupLayout, layout_for
from gust_wgpu._native import Handle
from gust_wgpu._native.answers import ValidationError
from gust_wgpu._native.connection import Connection
from gust_wgpu._native.drawing import pixel_pipeline

# No driver states its limit. NVIDIA's refuses a kernel with 15 KiB, and wgpu then loses the device.
_MAX_STACK_BYTES = 8 * 1024


@dataclass(frozen=True)
class Pipeline:
    """`block_group` binds the uniform buffer that holds the scalars, or is None if they are immediates.

    With `is_probed`, the first buffer of `layout` is the flag that says a loop was cut short.
    """

    handle: Handle
    layout: GroupLayout
    block_group: Handle
    is_probed: bool


def check_stack(kernel: Kernel) -> None:
    from gust_macros.analysis.stack import stack_bytes

    if (need := stack_bytes(kernel)) > _MAX_STACK_BYTES:
        raise DeviceLimitError(
            f"`{kernel.name}` needs {need:,} bytes of local arrays, and a GPU gives an invocation "
            f"{_MAX_STACK_BYTES:,}; keep them in a buffer, with a part for each invocation"
        )


def check_limits(name: str, module: SlangModule, limits: Mapping[str, int]) -> None:
    x, y, z = module.workgroup_size
    buffers = "buffers, one of them for `print` and `assert`" if module.sites else "buffers"
    needs = {
        "max_buffers": (len(module.bindings) - bool(module.fault_sites), buffers),
        "max_workgroup_size_x": (x, "invocations along x in a workgroup"),
        "max_workgroup_size_y": (y, "invocations along y in a workgroup"),
        "max_workgroup_size_z": (z, "invocations along z in a workgroup"),
        "max_workgroup_invocations": (math.prod(module.workgroup_size), "invocations in a workgroup"),
        "max_workgroup_bytes": (module.workgroup_bytes, "bytes of workgroup memory"),
        "max_uniform_bytes": (module.block.size, "bytes of arguments passed by value"),
    }
    for limit, (need, what) in needs.items():
        if need > limits[limit]:
            raise DeviceLimitError(
                f"`{name}` needs {need:,} {what}, and this device's {limit} is {limits[limit]:,}"
            )


def build(
    connection: Connection, immediate_bytes: int, uniforms: Handle, name: str, module: SlangModule, spirv: bool
) -> Pipeline:
    """`immediate_bytes` is the size of the largest block that may travel as immediates."""
    size = module.block.size
    # Vulkan lets no invocation choose its own index into immediates.
    has_array = any(shape.item for _, _, shape in module.block.fields)
    immediates = size <= immediate_bytes and not spirv and not has_array
    code = code_of(module, name, spirv=spirv)
    is_weak, fxc = connection.swaps_are_weak, "fxc" in connection.compiler_traits
    code = for_naga(code, name, immediates=immediates, swaps_are_weak=is_weak, fxc=fxc)
    bindings, is_probed = module.bindings, _needs_probe(connection, name, module, code)
    if is_probed:
        bindings = _loop_limit.flag_for(module), *bindings
        code = _loop_limit.with_probe(code, module.entry_point, bindings[0])
    layout = layout_for(connection, module.stage, bindings)
    layouts, block_group = [layout.handle], None
    if not immediates:
        layouts.append(connection.group_layout(module.stage, [(0, "uniform", size)]))
        block_group = connection.group(layouts[1], [(0, uniforms, 0, size)])
    create = pixel_pipeline if module.stage == "fragment" else Connection.compute_pipeline

    def compiled() -> Handle:
        whole = connection.pipeline_layout(layouts, size if immediates else 0)
        shader = connection.shader(code, indices_checked=module.indices_checked)
        return create(connection, shader, module.entry_point, whole)

    try:
        return Pipeline(on_a_deep_stack(compiled), layout, block_group, is_probed)
    except DeviceLostError as error:
        # wgpu reports a driver's refusal to compile as the loss of the device.
        error.add_note(f"The driver was compiling `{name}`, which may be too large for it.")
        raise
    except ValidationError as error:
        raise refusal(module, name, "wgpu", str(error)) from None


def _needs_probe(connection: Connection, name: str, module: SlangModule, code: str | bytes) -> bool:
    if not (connection.limits_loops and _loop_limit.has_loop(code)):
        return False
    if len(module.bindings) < connection.limits["max_buffers"]:
        return True
    warnings.warn(
        f"`{name}` takes all of this software adapter's buffers, so GUST cannot tell if the adapter ends its "
        f"loops early, as it does after {_loop_limit.ROUNDS:,} rounds in all; give it one buffer fewer",
        RuntimeWarning,
        stacklevel=1,
    )
    return False
