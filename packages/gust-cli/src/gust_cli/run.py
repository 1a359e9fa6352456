"""`gust run` and `gust test`."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gust import _profiles
from gust._routing.choices import locate
from gust_cli import routes


def _command(function: Callable[..., None]) -> click.Command:
    parameters: list[Any] = [
        click.Option(["--profile"], metavar="NAME", help="dev, native, web or cpu, with any +capability."),
        click.Option(
            ["--config"],
            type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
            help="The gust.toml to use, in place of the nearest.",
        ),
        click.Argument(["arguments"], metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED),
    ]
    settings = {
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
        "help_option_names": ["--help"],
    }
    return click.command(params=parameters, context_settings=settings)(function)


@_command
def run(profile: str | None, config: Path | None, arguments: tuple[str, ...]) -> None:
    """Run `python ARGS` under a profile and routes."""
    if not arguments:
        raise click.UsageError("name a script, or write -m MODULE")
    script = Path(arguments[0])
    _python(arguments, profile, config or locate(script.resolve().parent if script.is_file() else Path.cwd()))


@_command
def test(profile: str | None, config: Path | None, arguments: tuple[str, ...]) -> None:
    """Run `pytest ARGS` under a profile and routes."""
    _python(("-m", "pytest", *arguments), profile, config or locate(Path.cwd()))


def _python(arguments: tuple[str, ...], name: str | None, config: Path | None) -> None:
    """The routes are checked first, so that a mistake in one does not wait for its kernel's first call."""
    profile = _profiles.current() if name is None else _profiles.parse(name)
    environment = os.environ | {"GUST_PROFILE": str(profile)}
    if config:
        environment["GUST_CONFIG"] = str(config)
        for line in routes.summary(config, profile.name):
            click.echo(f"route {line}", err=True)
    with subprocess.Popen([sys.executable, *arguments], env=environment) as child:
        # Ctrl-C reaches the child too, which may be a debugger that carries on.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    raise SystemExit(child.returncode if child.returncode >= 0 else 128 - child.returncode)
