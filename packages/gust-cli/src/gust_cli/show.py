"""`gust show`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import gust
from gust._slang import repairs, spirv_of, wgsl_of
from gust_cli.discovery import find
from gust_cli.forms import plainest
from gust_cli.host import host_script
from gust_cli.targets import variables
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options
from gust_macros.tree import Kernel, printer


def _wgsl(kernel: Kernel) -> str:
    _refuse_f64(kernel)
    return repairs.with_strong_swaps(wgsl_of(emit(kernel, Options(int64=False)), kernel.name))


def _host(kernel: Kernel) -> str:
    _refuse_f64(kernel)
    return host_script(kernel)


def _refuse_f64(kernel: Kernel) -> None:
    if "f64" in kernel.requires:
        raise gust.MissingCapabilityError(f"{kernel.name} uses f64, which WGSL lacks; use --target spirv")


def _llvm(kernel: Kernel) -> str:
    with TemporaryDirectory() as folder, gust.open_device("cpu") as device, variables(GUST_DUMP_DIR=folder):
        device._backend.compile(kernel)
        return next(Path(folder).glob("*.ll")).read_text(encoding="utf-8")


def _for_a_card(family: str, kernel: Kernel) -> str:
    try:
        from gust_llvm import compiled
        from gust_llvm.compiler import to_assembly
    except ImportError as error:
        raise gust.DeviceError(f"this target needs gust-compute-llvm; install that ({error})") from error
    target = compiled.nvidia_target(8, 0) if family == "nvptx" else compiled.amd_target("gfx942")
    return to_assembly(kernel, target, compiled.Options())


_TARGETS: dict[str, Callable[[Kernel], str | bytes]] = {
    "slang": lambda kernel: emit(kernel, Options()).source,
    "wgsl": _wgsl,
    "spirv": lambda kernel: spirv_of(emit(kernel, Options(float_atomics=True, spirv=True)), kernel.name),
    "llvm": _llvm,
    "ptx": partial(_for_a_card, "nvptx"),
    "amdgcn": partial(_for_a_card, "amdgcn"),
    "host": _host,
    "tree": printer.show,
}


@click.command(short_help="Print the code that a kernel becomes.")
@click.argument("given", metavar="TARGET:KERNEL")
@click.option("--target", type=click.Choice(list(_TARGETS)), default="slang", show_default=True)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
def show(given: str, target: str, output: Path | None) -> None:
    """Prints the code that a kernel becomes, or a helper when it is mapped over arrays.

    `host` is a stand-alone wgpu-py script that runs the kernel without GUST. `spirv` is binary. `tree` is the
    checked tree that every device starts from. `ptx` is for NVIDIA's cards from sm_80 on, and `amdgcn` for
    gfx942; neither needs a card.
    """
    if target == "spirv" and output is None and sys.stdout.isatty():
        raise click.UsageError("SPIR-V is binary; add -o FILE, or pipe it to spirv-dis")
    kernel = plainest(find(given))
    with variables(GUST_PROFILE="dev"):
        code = _TARGETS[target](kernel)
    data = code if isinstance(code, bytes) else code.encode()
    if output:
        output.write_bytes(data)
    else:
        click.echo(data, nl=False)
