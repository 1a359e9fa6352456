"""From an emitted module to shader code that has passed the reflection gate, through the disk cache."""

from gust import _cache
from gust._errors import DeviceError
from gust._slang import bridge, gate, location
from gust_macros.slang.module import SlangModule


def wgsl_of(module: SlangModule, name: str = "kernel") -> str:
    """The module as standard WGSL. `name` is the kernel's, for dumps and errors."""
    return _code_of(module, name, "wgsl").decode()


def spirv_of(module: SlangModule, name: str = "kernel") -> bytes:
    return _code_of(module, name, "spirv")


def compiler_fault(module: SlangModule, name: str, compiler: str, diagnostics: str) -> DeviceError:
    """The error for a checked kernel that a compiler refused, which is never the user's fault."""
    path = _cache.keep_for_report(name, "slang", module.source)
    shader = f"the generated shader, {path}" if path else f"the generated shader:\n{module.source}"
    return DeviceError(
        f"{compiler} refused the code that GUST generated for `{name}`:\n{diagnostics.strip()}\n"
        f"This is a bug in GUST, and not in your kernel. Please report it with {shader}"
    )


def _code_of(module: SlangModule, name: str, target: bridge.Target) -> bytes:
    _cache.dump(name, "slang", module.source)
    expected = gate.interface_of(module)
    # Only confirmed code is stored, and the key covers the interface, so a hit has passed the gate.
    key = _cache.key(location.version(), *bridge.OPTIONS[target], module.source, repr(expected))
    code = _cache.load(target, key)
    if code is None:
        try:
            compiled = bridge.compile_slang(module.source, module.entry_point, target, module.stage)
        except bridge.SlangError as error:
            raise compiler_fault(module, name, "Slang", str(error)) from None
        gate.confirm(expected, compiled.interface)
        code = compiled.code
        _cache.store(target, key, code)
    return code
