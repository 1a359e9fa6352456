"""Checks routes before they are used, and says where they lead."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gust import GustError
from gust._artifacts.manifest import Json
from gust._routing.choices import decide, locate, read_choices
from gust._routing.declarations import project_of
from gust._routing.files import upwards


def mistakes(folder: Path, functions: Iterable[Any]) -> Iterator[GustError]:
    routes = [function.__gust_route__ for function in functions if hasattr(function, "__gust_route__")]
    try:
        project_of(folder)
        choices = read_choices(path) if (path := locate(folder)) else None
    except GustError as error:
        if routes or _has_toml(folder):
            yield error
        return
    for route in routes:
        try:
            project = route.project
            if choices:
                choices.check(project)
        except GustError as error:
            yield error


def _has_toml(folder: Path) -> bool:
    """With none, what failed was a manifest, which is not a mistake in the routes."""
    return locate(folder) is not None or any((each / "pyproject.toml").is_file() for each in upwards(folder))


def declarations(folder: Path) -> Json | None:
    """The copy that a manifest holds."""
    project = project_of(folder) if _has_toml(folder) else None
    return {"name": project.name, "routes": project.routes} if project and project.routes else None


def summary(config: Path, profile: str) -> Iterator[str]:
    choices = read_choices(config)
    for tag in choices.application.routes if choices.application else ():
        assert choices.application is not None
        if profile != "cpu" or "cpu" in choices.application.targets(tag):
            kind, why = decide(choices.application, tag, profile, choices)
            yield f"{tag}: {kind or 'the default device'} ({why})"
