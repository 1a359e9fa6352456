"""Where a kernel's shader comes from: the emitter, or under a strict profile its artifact."""

from gust import _profiles
from gust._artifacts.precompiled import check_spirv
from gust_macros.slang.module import Options, SlangModule
from gust_macros.tree import Kernel


def module_of(
    kernel: Kernel, features: frozenset[str], *, spirv: bool, debug: bool
) -> tuple[SlangModule, bool]:
    """The module, and whether it goes through SPIR-V. `spirv` asks for that."""
    # Slang cannot write f64 in WGSL.
    spirv, profile = spirv or "f64" in kernel.requires, _profiles.current()
    if profile.is_strict:
        from gust._artifacts.lookup import find

        formats = ["spirv"] if spirv else ["wgsl", "spirv"]
        if profile.name == "web":
            formats, features = ["wgsl"], features - {"float_atomics"}
        artifact = find(kernel, features, formats)
        return artifact, isinstance(artifact.code, bytes)
    from gust_macros.slang.emitter import emit

    if spirv:
        check_spirv(kernel)
    return emit(kernel, Options(debug, "float_atomics" in features, "i64" in features)), spirv
