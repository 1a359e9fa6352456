"""`gust build --web`: a target's kernels, maps and pipelines as one ES module, with its declarations."""

from pathlib import Path

import click

from gust import GustError
from gust._artifacts.export import write_whole
from gust_cli import discovery
from gust_cli.targets import Target
from gust_cli.web.bundle import module_text
from gust_cli.web.calls import calls_of
from gust_cli.web.declarations import declarations_text
from gust_cli.web.omissions import omissions_of
from gust_cli.web.pipelines import pipelines_of, pipelines_record
from gust_cli.web.records import program_record
from gust_cli.web.types import TypeTable

FOLDER = "gust-web"


def build(target: Target, out: Path | None) -> list[Path]:
    """Nothing is written until everything has compiled."""
    calls, omissions = calls_of(discovery.kernels(target), discovery.helpers(target))
    has_pipelines = bool(pipelines_of(target))
    omissions += omissions_of(target, calls, has_pipelines=has_pipelines)
    for omission in omissions:
        click.echo(f"note: {omission}", err=True)
    if not (calls or has_pipelines):
        remedy = "follow the notes above" if omissions else "name the module that has them"
        raise GustError(f"{target.given} has no kernels, maps or pipelines to build; {remedy}")
    table = TypeTable()
    record = pipelines_record(target, table) if has_pipelines else {"pipelines": [], "shaders": [], "state": []}
    record |= program_record(calls, target.folder, table)
    texts = {".js": module_text(record), ".d.ts": declarations_text(record, calls)}
    folder = out or target.folder / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / (target.name.rpartition(".")[2] + suffix) for suffix in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        write_whole(path, text.encode())
    return paths
