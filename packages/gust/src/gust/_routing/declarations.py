"""The tags that a project declares under [tool.gust.routes]."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gust._artifacts.manifest import FOLDER, MANIFEST, read_manifest
from gust._routing import TAG
from gust._routing.files import File, flattened, read, upwards

KINDS = ("gpu", "cpu")


@dataclass(frozen=True)
class Project:
    """`routes` gives each tag's own `targets` and `default`, if it has them."""

    name: str
    path: Path
    routes: dict[str, dict[str, Any]]

    def inherited(self, tag: str, key: str) -> Any:
        return next((self.routes[t][key] for t in lineage(tag) if key in self.routes.get(t, ())), None)

    def targets(self, tag: str) -> list[str]:
        return self.inherited(tag, "targets") or list(KINDS)


def lineage(tag: str) -> Iterator[str]:
    """A tag, and then each of its parents."""
    while tag:
        yield tag
        tag = tag.rpartition(".")[0]


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def project_of(folder: Path) -> Project | None:
    """A wheel has no pyproject.toml, so `gust build` copies the declarations into the manifest."""
    folders = list(upwards(folder))
    if folders and (path := folders[-1] / "pyproject.toml").is_file():
        return declared_in(read(path))
    for each in folders:
        if (path := each / FOLDER / MANIFEST).is_file() and (
            copy := read_manifest(path.parent).document.get("project")
        ):
            return Project(copy["name"], path, copy["routes"])
    return None


def declared_in(file: File) -> Project:
    settings = file.section(file.section(file.table, "tool"), "gust")
    file.allow_only(settings, ["routes"], "[tool.gust]")
    name = normal_name(str(file.section(file.table, "project").get("name", "")))
    routes = dict(flattened(file.section(settings, "routes"), ("targets", "default")))
    for tag, fields in routes.items():
        if not re.fullmatch(TAG, tag):
            raise file.mistake(tag, f"the tag `{tag}` must be words joined by dots, as in physics.broadphase")
        if not isinstance(fields, dict):
            raise file.mistake(
                tag,
                f'the tag `{tag}` must be a table: {{}}, or {{ targets = ["gpu", "cpu"], default = "gpu" }}',
            )
        targets = fields.get("targets", list(KINDS))
        if not (isinstance(targets, list) and targets and all(kind in KINDS for kind in targets)):
            raise file.mistake(
                tag, f'the targets of `{tag}` must be a list of "gpu" and "cpu", not {targets!r}'
            )
    project = Project(name, file.path, routes)
    for tag, fields in routes.items():
        if "default" in fields and fields["default"] not in (targets := project.targets(tag)):
            raise file.mistake(
                tag, f"the default of `{tag}` must be {' or '.join(targets)}, not {fields['default']!r}"
            )
    return project
