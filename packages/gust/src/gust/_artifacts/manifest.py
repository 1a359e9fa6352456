"""A folder of artifacts: its manifest, and the files that the manifest vouches for."""

import codecs
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from gust._errors import ArtifactError

FOLDER, MANIFEST = "gust-artifacts", "manifest.json"
SCHEMA = 2
# A file is named after its contents, so a new build never writes over what the old manifest lists.
FILE_NAME = re.compile(r"\w+-[0-9a-f]{12}\.(json|wgsl|spv)", re.ASCII)

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """One kernel at one rank. `files` gives the hash of the `record` and of each file of code."""

    kernel: str
    signature: str
    record: str
    files: dict[str, str]


@dataclass(frozen=True)
class Manifest:
    """`entries` gives, by key, each target that has that artifact."""

    folder: Path
    document: Json
    entries: dict[str, list[tuple[str, Entry]]]

    def read(self, entry: Entry, name: str) -> bytes:
        path = self.folder / name
        try:
            data = as_built(name, path.read_bytes())
        except OSError as error:
            raise ArtifactError(f"{path} cannot be read ({error.strerror})") from None
        if hashlib.sha256(data).hexdigest() != entry.files.get(name):
            raise ArtifactError(f"{path} is damaged: it does not have the hash that the manifest gives")
        return data


class NewerSchemaError(ArtifactError):
    """Building again would lose what this release cannot read."""


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        document = json.loads(as_built(MANIFEST, path.read_bytes()))
        if document["schema"] > SCHEMA:
            raise NewerSchemaError(
                f"{path} has schema {document['schema']}, and this release of GUST reads up to {SCHEMA}; "
                "upgrade GUST, or delete the folder"
            )
        entries: dict[str, list[tuple[str, Entry]]] = {}
        for target, part in document["targets"].items():
            if not (isinstance(part["path"], str) and isinstance(part["formats"], list)):
                raise ValueError(f"{target} does not say how it was built")
            if part["recorded"] and not part["recorded"].keys() >= {"arguments", "source"}:
                raise ValueError(f"{target} does not say how it was recorded")
            for key, fields in listed(part).items():
                entry = Entry(fields["kernel"], fields["signature"], fields["record"], fields["files"])
                if not all(map(FILE_NAME.fullmatch, [entry.record, *entry.files.keys()])):
                    raise ValueError(f"{entry.kernel} lists a file that is no artifact")
                entries.setdefault(key, []).append((target, entry))
    except OSError as error:
        raise ArtifactError(f"{path} cannot be read ({error.strerror})") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ArtifactError(f"{path} is damaged ({type(error).__name__}: {error})") from None
    return Manifest(folder, document, entries)


def listed(target: Json) -> Json:
    """All the entries in a target's part of a manifest."""
    return {**(target["recorded"] or {"artifacts": {}})["artifacts"], **target["declared"]}


def as_built(name: str, data: bytes) -> bytes:
    """Undoes what git and editors on Windows do to text."""
    return data if name.endswith(".spv") else data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def encoded(document: Json) -> bytes:
    return json.dumps(document, indent=1, sort_keys=True).encode() + b"\n"
