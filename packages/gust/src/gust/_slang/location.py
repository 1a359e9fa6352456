"""Finds Slang's library, and identifies its build, without loading it."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from gust._errors import DeviceError

_PATTERNS = ("libslang-compiler.*", "slang-compiler.dll", "libslang.so", "libslang.dylib", "slang.dll")
# The oldest that has been put through the tests.
OLDEST = (2025, 7)
NEEDED = "GUST needs Slang 2025.7 or newer, which comes with slangpy 0.30 or newer"
_DARWIN_OF_MACOS_14 = 23


def library_path() -> Path:
    if home := os.environ.get("GUST_SLANG_HOME"):
        folder, origin = Path(home), "which GUST_SLANG_HOME names"
    elif (spec := find_spec("slangpy")) and spec.origin:
        folder, origin = Path(spec.origin).parent, "where slangpy is installed"
    else:
        raise DeviceError(f"the GPU device needs the Slang compiler: {how_to_install()}")
    for pattern in _PATTERNS:
        if found := sorted(folder.glob(pattern)):
            return found[-1]
    raise DeviceError(f"Slang's library (slang-compiler) is not in {folder}, {origin}; {NEEDED}")


def apparent_release() -> tuple[int, ...] | None:
    """From the library's name alone, which spares loading it. None if that does not tell."""
    name = library_path().name
    if found := re.search(r"(20\d\d)\.(\d+)", name):
        return tuple(map(int, found.groups()))
    # It was renamed late in 2025.
    return None if "compiler" in name else OLDEST


def how_to_install() -> str:
    import platform

    system, machine = platform.system(), platform.machine().lower()
    is_old_mac = system == "Darwin" and int(platform.release().partition(".")[0]) < _DARWIN_OF_MACOS_14
    by_hand = "set GUST_SLANG_HOME to the folder with the libraries of a release of Slang"
    if is_old_mac or (system, machine) in (("Darwin", "x86_64"), ("Windows", "arm64")):
        return f"slangpy has no build for this system, so {by_hand}"
    return f"pip install slangpy and unset GUST_SLANG_HOME, or {by_hand}"


def version() -> str:
    """Changes whenever the compiler does. Only some platforms put the version in the file's name."""
    path = library_path()
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"
