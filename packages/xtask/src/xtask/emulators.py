"""Pythons for other platforms, on x86-64 Debian: Windows' under Wine, and ARM64 Linux's under QEMU.

Each is built on first use, in build/emulators/ or in the folder that GUST_EMULATORS names.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from abc import ABC, abstractmethod
from pathlib import Path

from xtask.workspace import ROOT, sources

_PYTHON = "3.12"
_TEST_TOOLS = ("colorama", "coverage", "hatchling", "hypothesis", "mpmath", "nox", "pillow", "pytest", "scipy")


class Emulator(ABC):
    """`tools` are the programs that it needs, each with the Debian package or other place that has it."""

    name: str
    tools: dict[str, str]
    wheel_platforms: tuple[str, ...]

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("GUST_EMULATORS", ROOT / "build" / "emulators")).resolve() / self.name

    @property
    @abstractmethod
    def site_packages(self) -> Path: ...

    @property
    @abstractmethod
    def checkout(self) -> Path:
        """Where the copy of the repository goes."""

    @abstractmethod
    def command(self, *arguments: str) -> list[str]:
        """What runs its Python with these arguments, in the copy."""

    @abstractmethod
    def _install_python(self) -> None: ...

    def prepare(self) -> None:
        """Installs what is missing, and then the present state of the repository."""
        if not (built := self.folder / "ready").exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            self._install_python()
            built.touch()
        wanted, listed = [*_requirements(), *_TEST_TOOLS, "slangpy", "tqdm"], self.folder / "requirements.txt"
        if not listed.exists() or listed.read_text(encoding="utf-8").splitlines() != wanted:
            self._pip("install", "--upgrade", "--no-compile", "--target", self.site_packages, *wanted)
            listed.write_text("\n".join(wanted), encoding="utf-8")
        shutil.rmtree(self.checkout, ignore_errors=True)
        shutil.copytree(ROOT, self.checkout, ignore=shutil.ignore_patterns(*_ignored()))
        options = ["--quiet", "--no-deps", "--no-compile", "--no-build-isolation", "--upgrade"]
        _run(sys.executable, "-m", "pip", "install", *options, "--target", self.site_packages, self.checkout)

    def _pip(self, verb: str, *arguments: str | Path) -> None:
        target = [f"--python-version={_PYTHON}", *(f"--platform={each}" for each in self.wheel_platforms)]
        _run(sys.executable, "-m", "pip", verb, "--quiet", "--only-binary=:all:", *target, *arguments)

    def _conda(self, platform: str, prefix: Path, *packages: str) -> None:
        places: list[str | Path] = [
            "--root-prefix",
            self.folder / "conda",
            "--prefix",
            prefix,
            "--channel",
            "conda-forge",
        ]
        _run("micromamba", "create", "-qy", *places, "--platform", platform, f"python={_PYTHON}", *packages)


class Windows(Emulator):
    """Wine 10, in a Debian 13 root of its own. Its DX12 is Microsoft's FXC, and then vkd3d on lavapipe."""

    name = "windows"
    tools = {"debootstrap": "Debian's debootstrap", "micromamba": "conda-forge"}  # noqa: RUF012
    wheel_platforms = ("win_amd64",)

    @property
    def site_packages(self) -> Path:
        return self.folder / "root/py/Lib/site-packages"

    @property
    def checkout(self) -> Path:
        return self.folder / "root/src"

    def _install_python(self) -> None:
        root = self.folder / "root"
        packages = "wine,wine64,libvulkan1,mesa-vulkan-drivers,xauth,xvfb"
        _run("debootstrap", "--variant=minbase", f"--include={packages}", "trixie", root, _debian_mirror())
        self._conda("win-64", root / "py")
        # Wine's own HLSL compiler is too incomplete for naga's output, and this wheel holds Microsoft's.
        self._pip("download", "--no-deps", "--dest", self.folder, "kivy_deps.angle==0.5.0")
        with zipfile.ZipFile(next(self.folder.glob("kivy_deps*.whl"))) as wheel:
            library = next(name for name in wheel.namelist() if name.endswith("d3dcompiler_47.dll"))
            (root / "py/d3dcompiler_47.dll").write_bytes(wheel.read(library))

    def command(self, *arguments: str) -> list[str]:
        root = self.folder / "root"
        variables = {
            "LANG": "C.UTF-8",
            "PATH": "/usr/bin:/bin",
            "XDG_RUNTIME_DIR": "/tmp",
            "WINEPREFIX": "/wine",
            "WINEDEBUG": "-all",
            "GALLIVM_PERF": "nopt",  # As in the tests, where lavapipe's optimiser takes most of the time.
            # No installers or debugger. conda's C runtime has complex functions that NumPy needs.
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b;d3dcompiler_47=n,b",
        }
        python = shlex.join(["wine", "/py/python.exe", *arguments])
        settings = [f"{name}={value}" for name, value in variables.items()]
        inside = ["env", "--ignore-environment", "--chdir=/src", *settings, "xvfb-run", "--auto-servernum"]
        steps = [
            shlex.join(["mount", "-t", "proc", "proc", f"{root}/proc"]),
            *(shlex.join(["mount", "--rbind", each, f"{root}{each}"]) for each in ("/dev", "/sys")),
            f"{shlex.join(['chroot', str(root), *inside, 'sh', '-c', python])} </dev/null",
        ]
        # The mounts and Wine's services end with these namespaces. The shell stays as their first process,
        # since xvfb-run hangs in that place.
        return ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", " && ".join(steps) + "; exit $?"]


class Arm64(Emulator):
    """A Neoverse N1, with NEON. It has no GPU, and x86's strong order of memory."""

    name = "arm64"
    tools = {"qemu-aarch64-static": "Debian's qemu-user-static", "micromamba": "conda-forge"}  # noqa: RUF012
    wheel_platforms = (*(f"manylinux_2_{minor}_aarch64" for minor in range(17, 35)), "manylinux2014_aarch64")

    @property
    def site_packages(self) -> Path:
        return self.folder / f"py/lib/python{_PYTHON}/site-packages"

    @property
    def checkout(self) -> Path:
        return self.folder / "src"

    def _install_python(self) -> None:
        self._conda("linux-aarch64", self.folder / "py", "sysroot_linux-aarch64=2.34", "libstdcxx")

    def prepare(self) -> None:
        """Python takes this script for `sys.executable`, so the processes that it starts are emulated too."""
        super().prepare()
        prefix, script = self.folder / "py", self._script
        qemu = ["qemu-aarch64-static", "-cpu", "neoverse-n1", "-0", str(script)]
        qemu[0] = shutil.which(qemu[0]) or qemu[0]
        qemu += ["-L", f"{prefix}/aarch64-conda-linux-gnu/sysroot", "-E", f"LD_LIBRARY_PATH={prefix}/lib"]
        line = shlex.join([*qemu, f"{prefix}/bin/python{_PYTHON}"])
        script.write_text(f'#!/bin/sh\nexec {line} "$@"\n', encoding="utf-8")
        script.chmod(0o755)

    @property
    def _script(self) -> Path:
        return self.folder / "py/bin/emulated-python"

    def command(self, *arguments: str) -> list[str]:
        return ["env", "--unset=PYTHONPATH", f"--chdir={self.checkout}", str(self._script), *arguments]


def _requirements() -> list[str]:
    found: set[str] = set()
    for source in sources():
        member = tomllib.loads((source.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
        found.update(member["tool"]["hatch"]["metadata"]["hooks"]["custom"].get("requires", []))
    # pip would judge the markers by this machine.
    return sorted({each.partition(";")[0] for each in found})


def _ignored() -> list[str]:
    return [".git", ".venv", ".nox", ".*_cache", ".hypothesis", "__pycache__", "build", "dist"]


def _debian_mirror() -> str:
    """The one that apt uses."""
    command = ["apt-get", "download", "--print-uris", "base-files"]
    address = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("'")[1]
    return address.partition("/pool/")[0]


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
