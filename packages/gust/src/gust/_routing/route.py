"""What `route=` does to a call: it stands in for the default device."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gust import _profiles
from gust._data.argument import resident
from gust._devices.choice import chosen, routed_device
from gust._devices.device import Device
from gust._routing.choices import Choices, decide, locate, read_choices
from gust._routing.declarations import Project, project_of
from gust._routing.files import hint
from gust_macros.errors import GustError
from gust_macros.source import Source


class Route:
    """The files are read at the first call, and hold for the rest of the process."""

    def __init__(self, tag: str, source: Source) -> None:
        self.tag, self._name, self._code = tag, source.function.__name__, source.function.__code__
        self._has_warned = False

    def __getstate__(self) -> dict[str, Any]:
        """Another process makes its own choice of device, but may not have the project's files."""
        return {name: value for name, value in vars(self).items() if name != "_kind"} | {
            "project": self.project
        }

    @functools.cached_property
    def project(self) -> Project:
        file = self._code.co_filename
        project = _project(Path.cwd() if file.startswith("<") else Path(file).resolve().parent)
        where = f"{file}:{self._code.co_firstlineno}: the tag `{self.tag}` of {self._name} is not declared"
        if project is None:
            raise GustError(
                f"{where}; add it under [tool.gust.routes] in a pyproject.toml. A package that will be "
                "installed also needs `gust build`, which copies the declarations into it"
            )
        if self.tag not in project.routes:
            raise GustError(
                f"{where} in {project.path}, under [tool.gust.routes]; {hint(self.tag, project.routes)}"
            )
        return project

    @functools.cached_property
    def _kind(self) -> str | None:
        choices = _choices(path) if (path := locate()) else None
        if choices:
            choices.check(self.project)
        kind, _ = decide(self.project, self.tag, _profiles.current().name, choices)
        # The twin is for debugging, whatever the routes.
        return None if os.environ.get("GUST_DEVICE") == "twin" else kind

    def device(self) -> Device | None:
        """None where the default device holds, as it does inside `gust.use`."""
        return routed_device(self._kind) if self._kind and chosen.get() is None else None

    def applied(self, call: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call)
        def routed(*args: Any, **keywords: Any) -> Any:
            if (device := self.device()) is None:
                return call(*args, **keywords)
            for value in (*args, *keywords.values()):
                if (vec := resident(value)) is not None and vec._device.kind != device.kind:
                    self._overruled(vec._device.kind, device.kind)
            token = chosen.set(device)
            try:
                return call(*args, **keywords)
            finally:
                chosen.reset(token)

        return routed

    def _overruled(self, actual: str, routed: str) -> None:
        import logging

        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("gust").warning(
                "%(name)s is routed to the %(routed)s, but runs on the %(actual)s, where its buffers are; "
                "make them with device=gust.device_for(%(name)s)",
                {"name": self._name, "routed": routed, "actual": actual},
            )


@functools.cache
def _project(folder: Path) -> Project | None:
    return project_of(folder)


@functools.cache
def _choices(path: Path) -> Choices:
    return read_choices(path)
