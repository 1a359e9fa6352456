"""Build metadata that is derived, so that the version and each dependency are written once."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


def _read(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))


class Hook(MetadataHookInterface):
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
            requirements.update(*project.get("optional-dependencies", {}).values())
            for group, entries in project.get("entry-points", {}).items():
                entry_points.setdefault(group, {}).update(entries)
            scripts.update(project.get("scripts", {}))
        metadata.update(
            {"dependencies": sorted(requirements), "entry-points": entry_points, "scripts": scripts}
        )
