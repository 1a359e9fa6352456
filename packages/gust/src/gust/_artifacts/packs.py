"""The many artifacts that one of GUST's own packages carries, in an archive for each name of a kernel.

The forms of one kernel differ little, so they compress well together. A pack is only ever read by the
release that it is part of. It is no manifest of the user's, and no error tells anybody to build it.
"""

import io
import json
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gust._artifacts.manifest import FOLDER, Entry, Json, Manifest, encoded
from gust._errors import ArtifactError
from gust_macros.tree import Kernel

SUFFIX, _ENTRIES = ".tar.xz", "entries.json"


@dataclass(frozen=True)
class Pack(Manifest):
    """The archive's own checksum vouches for its `files`."""

    files: dict[str, bytes]

    def read(self, entry: Entry, name: str) -> bytes:
        return self.files[name]


def packed(kernel: Kernel, key: str) -> Iterator[tuple[Pack, Entry]]:
    """The kernel's entry in the pack beside its file, if there is one."""
    path = Path(kernel.entry.location.filename).parent / FOLDER / (kernel.name + SUFFIX)
    if path.is_file():
        pack = read_pack(path)
        yield from ((pack, entry) for _, entry in pack.entries.get(key, ()))


# An algorithm takes a few kernels by turns, and an open pack takes megabytes.
@lru_cache(4)
def read_pack(path: Path) -> Pack:
    import lzma  # Not every build of Python has it.

    try:
        with tarfile.open(fileobj=io.BytesIO(lzma.decompress(path.read_bytes()))) as archive:
            files = {member.name: data.read() for member in archive if (data := archive.extractfile(member))}
    except (OSError, lzma.LZMAError) as error:
        raise ArtifactError(f"{path} cannot be read ({error}); install its package again") from None
    entries = {key: [("", Entry(**fields))] for key, fields in json.loads(files[_ENTRIES]).items()}
    return Pack(path, {}, entries, files)


def pack_of(entries: Mapping[str, Json], folder: Path) -> bytes:
    """`entries`, by key, are from `export` into `folder`. The same ones give the same bytes."""
    import lzma

    alike = sorted(entries.items(), key=lambda item: (item[1]["signature"], item[0]))
    names = sorted(
        dict.fromkeys(name for _, entry in alike for name in entry["files"]), key=lambda name: Path(name).suffix
    )
    files = {_ENTRIES: encoded(dict(entries))} | {name: (folder / name).read_bytes() for name in names}
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return lzma.compress(whole.getvalue())
