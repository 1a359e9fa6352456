"""`gust init`."""

import re
import shlex
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from gust import GustError


@click.command(short_help="Start a small project.")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Writes a small working project, with a test, into FOLDER. It never replaces a file."""
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-") or "app"
    texts = {
        folder / each.name.removesuffix(".txt"): Template(each.read_text(encoding="utf-8")).substitute(
            name=name
        )
        for each in (files("gust_cli") / "template").iterdir()
    }
    if taken := sorted(path.name for path in texts if path.exists()):
        raise GustError(f"{folder} already has {', '.join(taken)}; name a new folder, as in `gust init demo`")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    steps = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    steps += ["python app.py", "gust test", "gust build app.py", "gust run --profile native app.py"]
    click.echo(f"wrote {', '.join(sorted(path.name for path in texts))}. Next:\n\n  " + "\n  ".join(steps))
