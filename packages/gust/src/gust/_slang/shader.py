"""From an emitted module to shader code that has passed the reflection gate, through the disk cache."""

from gust import _cache
from gust._errors import DeviceError
from gust._slang import bridge, foreign, gate, location, nesting, repairs, written
from gust_macros.errors import GustError
from gust_macros.slang.module import SlangModule


def wgsl_of(module: SlangModule, name: str = "kernel") -> str:
    """The module as standard WGSL. `name` is the kernel's, for dumps and errors."""
    is_compiled = isinstance(module, written.WrittenModule)
    wgsl = module.source if is_compiled else _code_of(module, name, "wgsl").decode()
    return nesting.shallow(repairs.with_standard_directives(wgsl if is_compiled else nesting.unambiguous(wgsl)))


def spirv_of(module: SlangModule, name: str = "kernel") -> bytes:
    return _code_of(module, name, "spirv")


def compiler_fault(module: SlangModule, name: str, compiler: str, diagnostics: str) -> GustError:
    """The error for a kernel that a compiler refused. Unless the user wrote Slang, it is never their fault."""
    if isinstance(module, written.WrittenModule):
        return written.refusal(compiler, module.path, diagnostics)
    if module.imports:
        files = dict.fromkeys(each.file.path for each in module.imports)
        note = f"\nnote: in the kernel `{name}`, which calls into {' and '.join(files)}"
        return written.refusal(compiler, module.imports[0].file.path, diagnostics.strip() + note)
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
    imported = (repr(each.file) for each in module.imports)
    key = _cache.key(location.version(), *bridge.OPTIONS[target], module.source, repr(expected), *imported)
    code = _cache.load(target, key)
    if code is None:
        read = foreign.checked(module.imports, target)
        folders = foreign.folders(read)
        try:
            compiled = bridge.compile_slang(module.source, module.entry_point, target, module.stage, folders)
        except bridge.SlangError as error:
            raise compiler_fault(module, name, "Slang", str(error)) from None
        gate.confirm(expected, compiled.interface)
        code = compiled.code
        # A file may have been edited since the kernel was checked.
        if all(each.is_current() and each.file in {one.file for one in module.imports} for each in read):
            _cache.store(target, key, code)
    return code
