"""`gust explain`."""

import re
from importlib.resources import files

import click

_ROW = re.compile(r"^\| `GUST-([EW]\d{4})` \| (.+?) \| (.+?) \|$", re.MULTILINE)


@click.command(short_help="Give the cause and the remedy of a diagnostic code.")
@click.argument("code")
def explain(code: str) -> None:
    """Gives the cause and the remedy of CODE, such as GUST-E0305 or E0305."""
    table = (files("gust_cli") / "diagnostics.md").read_text(encoding="utf-8")
    short = code.upper().removeprefix("GUST-")
    letter = "W" if short.startswith("W") else "E"
    number = letter + short.removeprefix(letter).zfill(4)
    for found, cause, remedy in _ROW.findall(table):
        if found == number:
            click.echo(f"GUST-{number}\n\ncause:  {_plain(cause)}\nremedy: {_plain(remedy)}")
            return
    raise click.UsageError(f"{code} is not one of GUST's codes, which look like GUST-E0305")


def _plain(markdown: str) -> str:
    return re.sub(r"\[([^\]]+)\]\((\w+\.md[^)]*)\)", r"\1 (docs/\2)", markdown).replace(r"\|", "|")
