"""Build metadata that is derived, so that the version and each dependency are written once."""

import platform
import re
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface


def _read(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))


def has_no_slangpy() -> bool:
    """No marker can name glibc. The bundle is built where it is installed, so it can ask."""
    library, version = platform.libc_ver()
    is_old = library == "glibc" and tuple(map(int, version.split(".")[:2])) < (2, 34)
    return is_old and platform.machine() == "aarch64"


class DerivedMetadata(MetadataHookInterface):
    """A package pins its `siblings` to its own version. The bundle takes on what its members declare."""

    def update(self, metadata: dict[str, Any]) -> None:
        if self.config.get("bundle"):
            self._merge_members(metadata)
        else:
            pins = [f"{name}=={metadata['version']}" for name in self.config["siblings"]]
            metadata["dependencies"] = pins + self.config.get("requires", [])

    def _merge_members(self, metadata: dict[str, Any]) -> None:
        root = Path(self.root)
        requirements: set[str] = set()
        entry_points: dict[str, dict[str, str]] = {}
        scripts: dict[str, str] = {}
        for source in _read(root)["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
            member = _read((root / source).parents[1])
            project = member["project"]
            requirements.update(member["tool"]["hatch"]["metadata"]["hooks"]["custom"].get("requires", []))
            optional = project.get("optional-dependencies", {})
            requirements.update(*(optional.get(extra, []) for extra in self.config["extras"]))
            if has_no_slangpy():
                requirements.difference_update(optional.get("slang", []))
            for group, entries in project.get("entry-points", {}).items():
                entry_points.setdefault(group, {}).update(entries)
            scripts.update(project.get("scripts", {}))
        metadata.update(
            {"dependencies": sorted(requirements), "entry-points": entry_points, "scripts": scripts}
        )


class SelfContainedSdist(BuildHookInterface[Any]):
    """Puts the files that a package shares with the others into its sdist, and points its paths at them."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        manifest, included = Path(self.root, "pyproject.toml"), build_data["force_include"]

        def bring_in(match: re.Match[str]) -> str:
            shared = Path(self.root, match[1]).resolve()
            included[str(shared)] = shared.name
            return f'"{shared.name}"'

        self._folder = tempfile.TemporaryDirectory()
        rewritten = Path(self._folder.name, manifest.name)
        text = re.sub(r'"(\.\./[^"]+)"', bring_in, manifest.read_text(encoding="utf-8"))
        rewritten.write_text(text, encoding="utf-8")
        included[str(rewritten)] = included.pop(str(manifest))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
