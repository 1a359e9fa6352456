"""The application's gust.toml, and which kind of device it gives a tag."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from gust._routing.declarations import KINDS, Project, lineage, normal_name, project_of
from gust._routing.files import File, flattened, hint, read, upwards
from gust_macros.errors import GustError

SCHEMA = 1
_PROFILES = ("dev", "native", "web")


@dataclass(frozen=True)
class Choice:
    """`key` is as the file spells it, and `kinds` gives the kind of device by profile."""

    key: str
    kinds: dict[str, str]


@dataclass(frozen=True)
class Choices:
    """`routes` is keyed by project and tag. A key that names no project is the `application`'s own."""

    file: File
    application: Project | None
    routes: dict[tuple[str, str], Choice]

    def check(self, project: Project) -> None:
        """Under every profile, so that a mistake does not wait for the day of a release."""
        for (name, tag), choice in self.routes.items():
            known = {each for declared in project.routes for each in lineage(declared)}
            if name == project.name and tag not in known:
                raise self.file.mistake(
                    choice.key, f"the tag `{tag}` is not declared in {project.path}; {hint(tag, known)}"
                )
        for tag in project.routes:
            for profile in _PROFILES:
                if (found := self.nearest(project, tag, profile)) and found[0] not in project.targets(tag):
                    raise self.file.mistake(
                        found[1],
                        f"`{found[1]}` sends the tag `{tag}` to the {found[0]}, but {project.path} gives it "
                        f"only the target {project.targets(tag)[0]}",
                    )

    def nearest(self, project: Project, tag: str, profile: str) -> tuple[str, str] | None:
        """The kind of device, and the key that chose it."""
        for each in lineage(tag):
            if (choice := self.routes.get((project.name, each))) and profile in choice.kinds:
                return choice.kinds[profile], choice.key
        return None


def locate(start: Path | None = None) -> Path | None:
    """GUST_CONFIG, else the nearest gust.toml above the main script, else above the working directory."""
    if named := os.environ.get("GUST_CONFIG"):
        return Path(named).resolve()
    if start is None and (script := getattr(sys.modules.get("__main__"), "__file__", None)):
        start = Path(script).resolve().parent
    folders = [*(upwards(start) if start else ()), *upwards(Path.cwd())]
    return next((path for folder in folders if (path := folder / "gust.toml").is_file()), None)


def read_choices(path: Path) -> Choices:
    file = read(path)
    schema = file.table.get("schema", 1)
    if type(schema) is not int:
        raise file.mistake("schema", f"`schema` must be a whole number, with no quotes, and not {schema!r}")
    if not 1 <= schema <= SCHEMA:
        raise file.mistake("schema", f"this release of GUST reads up to schema {SCHEMA}, and not {schema!r}")
    file.allow_only(file.table, ["schema", "routes"], "gust.toml")
    application, routes = project_of(path.parent), {}
    for key, value in flattened(file.section(file.table, "routes"), _PROFILES):
        name, qualified, tag = key.rpartition("::")
        if not qualified and application is None:
            raise file.mistake(
                key,
                f"no pyproject.toml beside this file declares the tag `{tag}`; for a library's, write "
                f'"library-name::{tag}"',
            )
        kinds = value if isinstance(value, dict) and value else dict.fromkeys(_PROFILES, value)
        for kind in kinds.values():
            if kind not in KINDS:
                raise file.mistake(
                    key,
                    f'the route of `{tag}` must be "gpu", "cpu" or a table of them by profile '
                    f"({', '.join(_PROFILES)}), not {kind!r}",
                )
        place = normal_name(name) if qualified or application is None else application.name, tag
        if place in routes:
            raise file.mistake(key, f"the tag `{tag}` is routed twice")
        # What is developed should run where it will ship.
        routes[place] = Choice(key, ({"dev": kinds["native"]} if "native" in kinds else {}) | kinds)
    choices = Choices(file, application, routes)
    if application:
        choices.check(application)
    _check_projects(choices)
    return choices


def _check_projects(choices: Choices) -> None:
    """A misspelt project's routes would never be looked at again."""
    from importlib.metadata import distributions
    from importlib.util import find_spec

    for (name, tag), choice in choices.routes.items():
        if choices.application and name == choices.application.name:
            continue
        module = name.replace("-", "_")
        if not (name and (module in sys.modules or any(distributions(name=name)) or find_spec(module))):
            raise choices.file.mistake(choice.key, f"the tag `{tag}` is in `{name}`, which is not installed")


def decide(project: Project, tag: str, profile: str, choices: Choices | None) -> tuple[str | None, str]:
    """The kind of device, or None for the default device, and what decided it."""
    targets = project.targets(tag)
    if profile == "cpu":
        if "cpu" not in targets:
            raise GustError(
                f"GUST_PROFILE is cpu, but {project.path} gives the tag `{tag}` only the target gpu"
            )
        return "cpu", "the profile"
    if choices and (found := choices.nearest(project, tag, profile)):
        return found[0], f"`{found[1]}` in {choices.file.path.name}"
    if len(targets) == 1:
        return targets[0], "its only target"
    default = project.inherited(tag, "default")
    return default, "its default" if default else "nothing routes it"
