"""Puts a finished build in place. Replacing the manifest is the one step that changes what a run sees."""

from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock

from gust import ArtifactError, __version__, _cache
from gust._artifacts.export import write_whole
from gust._artifacts.manifest import (
    FILE_NAME,
    MANIFEST,
    SCHEMA,
    Json,
    NewerSchemaError,
    encoded,
    listed,
    read_manifest,
)


def previous(folder: Path) -> Json:
    """The targets that a folder holds. A damaged manifest is built anew."""
    try:
        targets: Json = read_manifest(folder).document["targets"]
    except NewerSchemaError:
        raise
    except ArtifactError:
        return {}
    return targets


def publish(folder: Path, stage: Path, name: str, part: Json, project: Json | None) -> None:
    """Other targets in the folder stay, unless their files are gone."""
    # Not in the cache, which may be read-only, and need not be the same for two builds.
    with FileLock(Path(gettempdir(), f"gust-{_cache.key(str(folder))}.lock")):
        others = {n: each for n, each in previous(folder).items() if (folder.parent / each["path"]).exists()}
        targets = others | {name: part}
        wanted = {file for each in targets.values() for file in _files(each)}
        folder.mkdir(exist_ok=True)
        for file in wanted:
            if (stage / file).exists():
                write_whole(folder / file, (stage / file).read_bytes())
        document = {"schema": SCHEMA, "gust": __version__, "project": project, "targets": targets}
        write_whole(folder / MANIFEST, encoded(document))
        for path in folder.iterdir():
            if path.suffix == ".draft" or (FILE_NAME.fullmatch(path.name) and path.name not in wanted):
                path.unlink()


def _files(part: Json) -> set[str]:
    return {file for entry in listed(part).values() for file in entry["files"]}
