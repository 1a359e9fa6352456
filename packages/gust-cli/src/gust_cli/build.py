"""`gust build`."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gust import GustError, _profiles
from gust._artifacts.export import ENTRY_SUFFIX, FORMATS_FILE, export
from gust._artifacts.lookup import shown
from gust._artifacts.manifest import FOLDER, Json
from gust._artifacts.record import schema1_key_of
from gust._slang import bridge
from gust_cli import routes
from gust_cli.forms import forms_of
from gust_cli.progress import compiling
from gust_cli.publish import previous, publish
from gust_cli.stamp import source_hash, stamp_of
from gust_cli.targets import Target, load, variables


@click.command(short_help="Precompile kernels into gust-artifacts/.")
@click.argument("given", metavar="TARGET")
@click.option(
    "--format",
    "formats",
    type=click.Choice(["wgsl", "spirv"]),
    multiple=True,
    help="What to compile to; may be given twice. [default: wgsl]",
)
@click.option("--record", is_flag=True, help="Also build all that a run of TARGET, or of `python ARGS`, uses.")
@click.option("--web", is_flag=True, help="Write an ES module for browsers in place of artifacts.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for --web.")
@click.argument("arguments", metavar="[-- ARGS]", nargs=-1)
def build(
    given: str, formats: tuple[str, ...], record: bool, web: bool, out: Path | None, arguments: tuple[str, ...]
) -> None:
    """Precompiles TARGET's kernels into gust-artifacts/ beside it, for GUST_PROFILE=native and web.

    Generic kernels, factories, par_for and algorithms take their form as they run, so they need --record:

    \b
      gust build app.py --record
      gust build mypackage --record -- -m pytest tests
    """
    if arguments and not record:
        raise click.UsageError("there is one TARGET, and arguments after it go with --record")
    if (web and (formats or record)) or (out and not web):
        raise click.UsageError("--web takes neither --format nor --record, and --out goes with --web")
    profile, target = _profiles.current(), load(given)
    with variables(GUST_PROFILE="dev"):
        if web:
            for path in import_module("gust_cli.web").build(target, out):
                click.echo(f"wrote {shown(path.resolve())}")
        else:
            _build(target, sorted(set(formats)) or ["wgsl"], list(arguments) if record else None, profile)


def _build(target: Target, formats: list[str], recording: list[str] | None, profile: _profiles.Profile) -> None:
    forms, folder = forms_of(target), target.folder / FOLDER
    if errors := [*forms.errors.values(), *routes.mistakes(target.folder, forms.functions)]:
        raise GustError("\n\n".join(dict.fromkeys(map(str, errors))))
    before = previous(folder).get(target.name)
    # A recording cannot be made again without running the program, so it is kept until the next one.
    recorded = before["recorded"] if before else None
    if recorded:
        # The older key of a kernel that is built now would stay valid after some changes to it.
        replaced = set(map(schema1_key_of, forms.kernels.values()))
        kept = {key: entry for key, entry in recorded["artifacts"].items() if key not in replaced}
        recorded = recorded | {"artifacts": kept}
    with TemporaryDirectory(prefix="gust-build-") as name:
        stage = Path(name)
        kernels = compiling(forms.kernels.items(), lambda item: item[1].name)
        declared = {key: export(kernel, formats, stage) for key, kernel in kernels}
        if recording is not None:
            found = _record(target, recording, formats, profile, stage)
            recorded = {"arguments": recording, "source": source_hash(target), "artifacts": found}
        count = len(declared.keys() | (recorded["artifacts"] if recorded else ()))
        if not count:
            remedy = "add --record" if forms.unseen and recording is None else "name the module that has them"
            raise GustError(f"{target.given} has no kernels to build; {remedy}")
        part = {
            "path": target.path,
            "compiler": f"Slang {bridge.version()}",
            "stamp": stamp_of(target),
            "formats": formats,
            "declared": declared,
            "recorded": recorded,
        }
        publish(folder, stage, target.name, part, routes.declarations(target.folder))
    click.echo(f"built {count} artifact{'' if count == 1 else 's'} in {shown(folder)}")
    if not __debug__:
        click.echo("warning: Python runs with -O, so these artifacts have no assertions", err=True)
    if recorded and recorded["source"] != source_hash(target):
        click.echo("warning: the source has changed since the recorded run; build with --record", err=True)
    elif forms.unseen and not recorded:
        click.echo(f"warning: only --record covers {'; '.join(sorted(forms.unseen))}", err=True)


def _record(
    target: Target, arguments: list[str], formats: list[str], profile: _profiles.Profile, stage: Path
) -> Json:
    """The run is on the GPU, since algorithms choose their kernels by device."""
    (stage / FORMATS_FILE).write_text(json.dumps(formats))
    environment = os.environ | {
        _profiles.RECORDING: str(stage),
        "GUST_DEVICE": "gpu",
        "GUST_PROFILE": "dev" if profile.name == "cpu" else str(profile),
    }
    if not arguments and (target.path == "." or "." in target.name):
        root = target.folder.parents[target.name.count(".") - (target.path != ".")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
        arguments = ["-m", target.name]
    arguments = arguments or [str(target.folder / target.path)]
    if status := subprocess.run([sys.executable, *arguments], env=environment, check=False).returncode:
        raise GustError(f"`python {' '.join(arguments)}` ended with status {status}, so nothing was built")
    return {path.stem: json.loads(path.read_bytes()) for path in stage.glob(f"*{ENTRY_SUFFIX}")}
