"""`gust check`."""

from collections.abc import Iterator
from contextlib import suppress

import click

from gust import ArtifactError, CompileError, _profiles
from gust._artifacts.lookup import key_in, read_record, rebuild_command, shown
from gust._artifacts.manifest import FOLDER, Manifest, read_manifest
from gust_cli import routes
from gust_cli.forms import Forms, forms_of
from gust_cli.stamp import source_hash
from gust_cli.targets import Target, load


@click.command(short_help="Report compile errors, and stale or missing artifacts.")
@click.argument("given", metavar="TARGET")
@click.option(
    "--artifacts", is_flag=True, help="Fail if there is no gust-artifacts/, as a strict profile does."
)
def check(given: str, artifacts: bool) -> None:
    """Reports TARGET's compile errors and warnings, mistakes in its routes, and stale or missing artifacts.

    It needs no GPU and no Slang.
    """
    required, target = artifacts or _profiles.current().ships, load(given)
    forms = forms_of(target)
    errors = [*forms.errors.values(), *routes.mistakes(target.folder, forms.functions)]
    problems = [str(error) if isinstance(error, CompileError) else f"error: {error}" for error in errors]
    has_artifacts = (target.folder / FOLDER).is_dir()
    if has_artifacts or required:
        problems += _artifact_problems(target, forms)
    for problem in dict.fromkeys(problems):
        click.echo(problem + "\n", err=True)
    for warning in forms.warnings:
        click.echo(warning.text + "\n", err=True)
    if has_artifacts and (command := _schema1_rebuild(target)):
        click.echo(
            "note: these artifacts have schema 1. They run, but some changes to what a kernel captures do not "
            f"make them stale\n  run: {command}",
            err=True,
        )
    if forms.unseen:
        click.echo(f"note: only a run can check {'; '.join(sorted(forms.unseen))}", err=True)
    if count := len(set(problems)):
        click.echo(f"{given}: {count} problem{'' if count == 1 else 's'}", err=True)
        raise SystemExit(1)
    count = len(forms.functions)
    state = "its artifacts are fresh" if has_artifacts else f"it has no {FOLDER}/"
    click.echo(f"{given}: no errors in {count} function{'' if count == 1 else 's'}, and {state}")


def _artifact_problems(target: Target, forms: Forms) -> list[str]:
    command = f"gust build {target.given}"
    try:
        manifest = read_manifest(target.folder / FOLDER)
        found = sorted({*_absences(manifest, target, forms), *_damage(manifest)})
        if target.name in manifest.document["targets"]:
            command = rebuild_command(manifest, target.name)
    except ArtifactError as error:
        found = [
            str(error) if (target.folder / FOLDER).is_dir() else f"{shown(target.folder / FOLDER)} is missing"
        ]
    return [f"error: {each}\n  run: {command}" for each in found]


def _schema1_rebuild(target: Target) -> str | None:
    """Damage is reported elsewhere."""
    with suppress(ArtifactError):
        manifest = read_manifest(target.folder / FOLDER)
        for key, entries in manifest.entries.items():
            for name, entry in entries:
                if name == target.name and read_record(manifest, key, entry)["schema"] == 1:
                    return rebuild_command(manifest, name)
    return None


def _absences(manifest: Manifest, target: Target, forms: Forms) -> Iterator[str]:
    built = {entry.kernel for entries in manifest.entries.values() for _, entry in entries}
    for kernel in forms.kernels.values():
        if key_in(manifest, kernel) not in manifest.entries:
            at, state = kernel.entry.location, "stale" if kernel.name in built else "missing"
            yield f"the artifact of `{kernel.name}` ({at.filename}:{at.lineno}) is {state}"
    part = manifest.document["targets"].get(target.name)
    if part and part["recorded"] and part["recorded"]["source"] != source_hash(target):
        yield "the recorded artifacts may be stale: the source has changed since their run"
    if not any(routes.mistakes(target.folder, ())) and manifest.document.get("project") != routes.declarations(
        target.folder
    ):
        yield "the manifest's copy of [tool.gust.routes] is stale"


def _damage(manifest: Manifest) -> Iterator[str]:
    for key, entries in manifest.entries.items():
        for _, entry in entries:
            try:
                read_record(manifest, key, entry)
                for name in entry.files:
                    manifest.read(entry, name)
            except ArtifactError as error:
                yield f"the artifact of `{entry.kernel}` cannot be used: {error}"
