"""GUST_PROFILE: whether kernels are compiled on demand, taken from artifacts or kept on the CPU."""

import os
from typing import NamedTuple

from gust._errors import ArtifactError, DeviceError, MissingCapabilityError

# The capabilities that may follow each profile's name.
SUFFIXES = {
    "dev": ("f16", "f64", "i64", "subgroups"),
    "native": ("f16", "f64", "i64", "subgroups"),
    "web": ("f16", "subgroups"),
    "cpu": (),
}
# `gust build --record` sets it to the folder that receives what a run compiles.
RECORDING = "GUST_RECORDING"


class Profile(NamedTuple):
    name: str
    capabilities: frozenset[str]

    def __str__(self) -> str:
        return "+".join([self.name, *sorted(self.capabilities)])

    @property
    def ships(self) -> bool:
        return self.name in ("native", "web")

    @property
    def is_strict(self) -> bool:
        """A recording opens its devices as the profile does, but has no artifacts yet."""
        return self.ships and RECORDING not in os.environ

    def gpu_options(self, given: dict[str, object]) -> dict[str, object]:
        """A shipping profile fixes the capabilities, so that every machine runs the same variants."""
        if self.name == "cpu":
            raise DeviceError("GUST_PROFILE is cpu, which has no GPU device; unset it, or open the cpu device")
        if self.name == "web" and given.get("spirv"):
            raise MissingCapabilityError("GUST_PROFILE is web, and WebGPU takes no SPIR-V")
        options: dict[str, object] = {"limits": "portable"} if self.name == "web" else {}
        if self.ships or self.capabilities:
            options["capabilities"] = self.capabilities
        return options | given


def current() -> Profile:
    return parse(os.environ.get("GUST_PROFILE", "dev"))


def parse(text: str) -> Profile:
    name, *capabilities = text.split("+")
    if name not in SUFFIXES:
        raise DeviceError(
            f"GUST_PROFILE is {text!r}, and must be dev, native, web or cpu, with any capabilities after it, "
            "as in native+subgroups"
        )
    for capability in capabilities:
        if capability not in SUFFIXES[name]:
            allowed = ", ".join(f"+{each}" for each in SUFFIXES[name]) or "no capability"
            raise DeviceError(f"GUST_PROFILE is {text!r}, but {name} takes {allowed}, and not +{capability}")
    return Profile(name, frozenset(capabilities))


def refuse_slang(what: str) -> None:
    if (profile := current()).is_strict:
        raise ArtifactError(
            f"{what} needs the Slang compiler, which GUST_PROFILE={profile} never loads; use GUST_PROFILE=dev"
        )
