"""Imports what a command works on: a file, a module or a package."""

import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import click

from gust import CompileError, GustError


@dataclass(frozen=True)
class Target:
    """`given` is as the user typed it. `folder` holds the file, or is the package's own.

    `modules` starts with the target. A package's modules follow, and the others under `folder` that it imports.
    """

    given: str
    folder: Path
    modules: tuple[ModuleType, ...]

    @property
    def name(self) -> str:
        """The same however the target was spelled."""
        return self.modules[0].__name__

    @property
    def path(self) -> str:
        """From `folder`."""
        module = self.modules[0]
        return "." if hasattr(module, "__path__") else Path(module.__file__ or "").name

    @property
    def files(self) -> list[Path]:
        paths = {Path(module.__file__).resolve() for module in self.modules if module.__file__}
        return sorted(path for path in paths if path.suffix == ".py")


def load(given: str) -> Target:
    """What the target prints goes to standard error, so that a command's output stays its own."""
    name, root = _locate(given)
    sys.path.insert(0, str(root))
    with _importing(given):
        module = _import(name, root)
        modules = {module.__name__: module} | {each.__name__: each for each in _submodules(module)}
    if module.__file__ is None and not hasattr(module, "__path__"):
        raise click.UsageError(f"{given} is built into Python, and has no source")
    folder = (Path(module.__file__).parent if module.__file__ else Path(next(iter(module.__path__)))).resolve()
    for other, each in sorted(sys.modules.items()):
        file = inspect.getattr_static(each, "__file__", None)
        if isinstance(file, str) and other != "__main__" and _is_inside(file, other, folder):
            modules.setdefault(each.__name__, each)
    return Target(given, folder, tuple(modules.values()))


def _locate(given: str) -> tuple[str, Path]:
    """A module's name, and the folder to import it from."""
    path = Path(given)
    is_folder = path.is_dir() and (not given.isidentifier() or (path / "__init__.py").is_file())
    if is_folder or (path.is_file() and path.suffix == ".py"):
        path = path.resolve()
        path = path.parent if path.name == "__init__.py" else path
        if is_folder and not (path / "__init__.py").is_file():
            raise click.UsageError(f"{given} has no __init__.py; name a Python file or a package in it")
        names, root = [path.name.removesuffix(".py")], path.parent
        while (root / "__init__.py").is_file():
            names, root = [root.name, *names], root.parent
        return ".".join(names), root
    if given.endswith(".py") or not all(part.isidentifier() for part in given.split(".")):
        raise click.UsageError(f"there is no Python file or package at {given}")
    return given, Path.cwd()


def _import(name: str, root: Path) -> ModuleType:
    file = root / f"{name}.py"
    if not file.is_file() or (name.isidentifier() and name not in sys.modules):
        return import_module(name)
    # A script may have a name that cannot be imported, or one that is taken, as `signal.py` has.
    spec = spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def _submodules(package: ModuleType) -> Iterator[ModuleType]:
    """A package's `__main__` is its program, and its tests are not shipped."""
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if found.name not in ("__main__", "tests", "conftest") and not found.name.startswith("test_"):
            module = import_module(f"{package.__name__}.{found.name}")
            yield module
            yield from _submodules(module)


def _is_inside(file: str, name: str, folder: Path) -> bool:
    """A virtual environment under `folder` lies deeper than the names of its modules say."""
    path = Path(file).resolve()
    depth = name.count(".") + (path.name == "__init__.py")
    return path.is_relative_to(folder) and len(path.relative_to(folder).parts) <= depth + 1


@contextmanager
def _importing(given: str) -> Iterator[None]:
    """A script may run kernels as it is imported, before they have any artifacts."""
    arguments, sys.argv = sys.argv, [given]
    try:
        with redirect_stdout(sys.stderr), variables(GUST_PROFILE="dev"):
            yield
    except CompileError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{given}.".startswith(f"{error.name}."):
            raise click.UsageError(f"there is no file, module or package called {given}") from None
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if f.filename != __file__ and not _is_machinery(f.filename)]
        text = "".join(traceback.format_list(theirs) + traceback.format_exception_only(error))
        raise GustError(f"importing {given} failed:\n{text.rstrip()}") from None
    finally:
        sys.argv = arguments


@contextmanager
def variables(**values: str) -> Iterator[None]:
    """Sets environment variables inside a `with` block."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def _is_machinery(filename: str) -> bool:
    return "importlib" in filename or filename.endswith("contextlib.py")
