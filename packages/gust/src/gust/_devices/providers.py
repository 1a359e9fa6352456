"""The packages that offer devices. Several may offer the same kind, as backends of it."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from gust._errors import ArgumentError, DeviceError
from gust.devices import Adapter, Backend


class Provider(NamedTuple):
    """A module with `open_backend` and, if it offers GPUs, `list_adapters`."""

    kind: str
    # The names that choose it, as `open_device(name)` or as the option `backend`.
    backends: tuple[str, ...]
    package: str
    module: str
    attribute: str = "open_backend"
    # Among those of one kind, the lowest is tried first.
    rank: int = 0
    # Whether it loads what `gust build` made, as the native and web profiles require of a GPU.
    runs_artifacts: bool = False
    # What to warn of when it is chosen without having been named.
    caveat: str = ""

    def takes(self, options: dict[str, object]) -> bool:
        try:
            self._opener(options)
        except ArgumentError:
            return False
        return True

    def open(self, options: dict[str, object]) -> Backend:
        return self._opener(options)(**options)

    def adapters(self) -> list[Adapter]:
        return list(self._call(lambda module: getattr(module, "list_adapters", list)()))

    def _opener(self, options: dict[str, object]) -> Callable[..., Backend]:
        opener: Callable[..., Backend] = self._call(lambda module: getattr(module, self.attribute))
        try:
            inspect.signature(opener).bind(**options)
        except TypeError as error:
            raise ArgumentError(f"open_device({self.kind!r}) {error}") from None
        return opener

    def _call(self, use: Callable[[Any], Any]) -> Any:
        try:
            return use(import_module(self.module))
        except (ImportError, OSError) as error:
            raise DeviceError(f"the {self.kind} device could not be loaded: {error}") from error


# GUST's own, which are found without a scan. Adapters are numbered in this order, so a new row goes last.
OURS = (
    Provider(
        "gpu",
        ("vulkan", "metal", "dx12", "opengl"),
        "gust-compute-wgpu",
        "gust_wgpu",
        rank=1,
        runs_artifacts=True,
    ),
    Provider("gpu", ("cuda",), "gust-compute-cuda", "gust_cuda"),
    Provider(
        "gpu",
        ("hip",),
        "gust-compute-hip",
        "gust_hip",
        rank=2,
        caveat="GUST's HIP backend has not been run on hardware; check its results against GUST_DEVICE=cpu, "
        "and set GUST_DEVICE=hip to choose it without this warning",
    ),
    Provider("cpu", (), "gust-compute-cpu", "gust_cpu"),
    Provider("twin", (), "gust-compute", "gust._twin"),
)
_FOREIGN_RANK = 100


def installed(*, scan: bool) -> list[Provider]:
    """With `scan`, which takes about 40 ms, also those that other packages declare as entry points.

    In the group `gust.devices`, an entry's name is a kind, or a kind and a backend, as in `gpu.metal4`.
    """
    from importlib.util import find_spec

    found = [provider for provider in OURS if find_spec(provider.module)]
    if scan:
        from importlib.metadata import entry_points

        for entry in sorted(entry_points(group="gust.devices"), key=lambda entry: entry.name):
            kind, *backends = entry.name.split(".", 1)
            if not any((ours.kind, ours.module) == (kind, entry.module) for ours in OURS):
                package = entry.dist.name if entry.dist else entry.module
                found.append(Provider(kind, tuple(backends), package, entry.module, entry.attr, _FOREIGN_RANK))
    return found


def find(name: object, what: str) -> tuple[str, list[Provider]]:
    """The kind that a name stands for, and the installed providers that answer to that name."""
    for scan in (False, True):
        known = installed(scan=scan)
        if isinstance(name, str) and (named := [each for each in known if name in (each.kind, *each.backends)]):
            return named[0].kind, named
    for each in OURS:
        if isinstance(name, str) and name in (each.kind, *each.backends):
            raise DeviceError(f"{what} is {name!r}, whose package is not installed; install {each.package}")
    kinds = dict.fromkeys(["auto", *(each.kind for each in (*OURS, *known))])
    backends = ", ".join(repr(backend) for each in known for backend in each.backends)
    raise DeviceError(
        f"{what} must be one of {', '.join(map(repr, kinds))}, not {name!r}"
        + (f"; or it may name a backend: {backends}" if backends else "")
    )


def package_of(kind: str) -> str:
    """The one to install for a kind of GUST's own."""
    return next(each.package for each in OURS if each.kind == kind)
