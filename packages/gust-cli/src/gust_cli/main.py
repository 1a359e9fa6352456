"""The table of commands. The exit status is 0 for success, 1 for a failure and 2 for a wrong command line."""

from pkgutil import resolve_name
from typing import Any

import click

from gust import GustError, __version__

# Each is imported when it is used.
COMMANDS = {
    "init": "gust_cli.init:init",
    "run": "gust_cli.run:run",
    "test": "gust_cli.run:test",
    "check": "gust_cli.check:check",
    "build": "gust_cli.build:build",
    "show": "gust_cli.show:show",
    "explain": "gust_cli.explain:explain",
    "bindgen": "gust_cli.bindgen:bindgen",
    "doctor": "gust_cli.doctor:doctor",
    "cache": "gust_cli.tools:cache",
    "slang": "gust_cli.tools:slang",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (GustError, OSError) as error:
            click.echo(str(error) if str(error).startswith("error") else f"error: {error}", err=True)
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gust")
def main() -> None:
    """Checks, inspects and precompiles GUST kernels.

    A TARGET is a Python file, a package's folder, or the name of a module or a package. It is imported, so
    its top-level code runs.
    """
