"""For a device that runs shaders: a kernel's code, from Slang or under a strict profile from its artifact."""

from array import array
from contextlib import suppress
from functools import partial

from gust import _cache, _profiles
from gust._artifacts.precompiled import Precompiled, check_atomics, is_of_a_library, wants_checks
from gust._devices import providers
from gust._errors import ArtifactError, DeviceError
from gust._frozen import emitted_once
from gust._slang import compiler_fault, location, older, repairs, spirv_of, spirv_repairs, wgsl_of
from gust._slang.written import WrittenModule
from gust._stacks import on_a_deep_stack
from gust._warnings import warn_at
from gust.devices._backend import Backend
from gust_macros.diagnostics import WarningCode
from gust_macros.errors import GustError
from gust_macros.slang.module import Options, SlangModule
from gust_macros.tree import Kernel

__all__ = [
    "module_of",
    "wants_checks",
    "is_of_a_library",
    "has_compiler",
    "has_spirv",
    "on_a_deep_stack",
    "warn_of_no_checks",
    "warn_of_large_workgroup",
    "code_of",
    "for_naga",
    "refusal",
    "written_in",
    "spirv_instructions",
    "shader_backend",
    "warn_of_relay",
]


def module_of(
    kernel: Kernel, features: frozenset[str], *, spirv: bool, debug: bool, checks: bool = False
) -> tuple[SlangModule, bool]:
    """The module, and whether it goes through SPIR-V. `spirv` asks for that.

    `checks` asks for a fault record. An artifact has one or not as it was built. Besides what the device can
    do, `features` may name what its compiler needs working round: "fast_maths" and "fxc".
    """
    # Slang cannot write f64 in WGSL.
    spirv, profile = spirv or "f64" in kernel.requires, _profiles.current()
    options = Options(
        debug,
        "float_atomics" in features,
        "i64" in features,
        int64_atomics="int64_atomics" in features,
        spirv=spirv,
        checks=checks,
        fast_maths="fast_maths" in features,
        fxc="fxc" in features,
    )
    if profile.is_strict:
        from gust._artifacts.lookup import find

        formats = ["spirv"] if spirv else ["wgsl", "spirv"]
        if profile.name == "web":
            formats, features = ["wgsl"], features - {"float_atomics", "int64_atomics"}
        try:
            artifact = find(kernel, features, formats, checks)
        except ArtifactError:
            check_atomics(kernel, options)  # Then no build would help.
            raise
        return artifact, isinstance(artifact.code, bytes)
    check_atomics(kernel, options)
    return emitted_once(kernel, partial(_emitted, kernel, options), ["gust_macros"], repr(options)), spirv


def _emitted(kernel: Kernel, options: Options) -> SlangModule:
    from gust_macros.slang.emitter import emit

    return emit(kernel, options)


def has_compiler() -> bool:
    """False under a strict profile, where a kernel's code comes from its artifact."""
    return not _profiles.current().is_strict


def has_spirv() -> bool:
    """False if kernels would be compiled by a release of Slang that is too old for that route."""
    with suppress(DeviceError):  # With no compiler, the first kernel says so.
        if not _profiles.current().is_strict:
            return (location.apparent_release() or older.SOUND) >= older.SOUND_SPIRV
    return True


def code_of(module: SlangModule, name: str, *, spirv: bool) -> str | bytes:
    """Standard WGSL, or SPIR-V. An artifact gives whichever it holds."""
    if isinstance(module, Precompiled):
        return module.code
    return spirv_of(module, name) if spirv else wgsl_of(module, name)


def for_naga(
    code: str | bytes, name: str, *, immediates: bool, swaps_are_weak: bool, fxc: bool = False
) -> str | bytes:
    """The code with the repairs that wgpu's compiler needs, and if asked with its scalars as immediates."""
    if isinstance(code, bytes):
        return spirv_repairs.for_naga(code, name)
    if fxc:
        from gust._slang import lifetimes

        code = lifetimes.separate(code)
    code = repairs.for_naga(code, immediates=immediates)
    if swaps_are_weak:
        code = repairs.with_strong_swaps(code)
    _cache.dump(name, "wgsl", code)
    return code


def refusal(module: SlangModule, name: str, compiler: str, message: str) -> GustError:
    """The error to raise when a device's own compiler refuses the module's code."""
    if isinstance(module, Precompiled):
        return ArtifactError(f"{compiler} refused the artifact of `{name}`; run `gust build` again:\n{message}")
    return compiler_fault(module, name, compiler, message)


def written_in(module: SlangModule) -> str | None:
    """The file of a hand-written module, or None for one that GUST emitted."""
    return module.path if isinstance(module, WrittenModule) else None


def spirv_instructions(code: bytes) -> list[list[int]]:
    """The words of each instruction after the header."""
    return list(spirv_repairs.instructions(array("I", code)))


def shader_backend(card: str) -> Backend | None:
    """For a device that runs no Slang itself: a backend that does, if possible on the card of this name."""
    for provider in providers.installed(scan=False):
        for adapter in (card, 0) if provider.runs_artifacts else ():
            with suppress(DeviceError):
                if not _profiles.current().is_strict:
                    location.library_path()
                return provider.open({"adapter": adapter})
    return None


def warn_of_no_checks(kernel: Kernel, most_buffers: int) -> None:
    warn_at(
        WarningCode.UNCHECKED_INDICES,
        f"`{kernel.name}` takes all {most_buffers} of this adapter's buffers, "
        "so it cannot report an index out of range",
        "give it one buffer fewer, or test it on the CPU and set GUST_CHECKS=0",
        kernel.entry.location.filename,
        kernel.entry.location.lineno,
    )


def warn_of_large_workgroup(kernel: Kernel, size: int, sure: int) -> None:
    warn_at(
        WarningCode.LARGE_WORKGROUP,
        f"`{kernel.name}` has workgroups of {size:,}, and Metal may skip such a dispatch with no error "
        "if the kernel takes many registers",
        f"give it a workgroup_size of at most {sure} in all",
        kernel.entry.location.filename,
        kernel.entry.location.lineno,
    )


def warn_of_relay(name: str, backend: Backend, filename: str, lineno: int) -> None:
    warn_at(
        WarningCode.RELAYED_SLANG,
        f"`{name}` has hand-written Slang, so it runs on {backend.name}, and its buffers pass through the host",
        f"to keep them on the GPU, set GUST_DEVICE={backend.backend}, or write the Slang in Python",
        filename,
        lineno,
    )
