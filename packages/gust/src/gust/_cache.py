"""The disk cache of compiled code. It is only ever a shortcut, so nothing that goes wrong here is an error."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

# Each kind is split into 16 shards by its keys' first digit, and a shard holds at most this much, so 64 MiB in
# all. A store then checks the sizes of one shard's files only.
SHARE_BYTES = 4 << 20
# GUST_CACHE_DIR may name a folder that holds other things, so only files with these names are ever removed.
ENTRY = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16}\.tmp)?|\w+-[0-9a-f]{8}\.(slang|ll)")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def key(*parts: str) -> str:
    """A file name that depends on every part, and on where each one ends."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass")
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()


def load(kind: str, key: str) -> bytes | None:
    """What was stored, or None if the entry is missing or damaged."""
    path = _path(kind, key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    checksum, data = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return data if checksum == _checksum(key, data) else None


def store(kind: str, key: str, data: bytes) -> None:
    """Other processes see the whole entry or none of it."""
    path = _path(kind, key)
    draft = path.with_name(f"{key}.{os.urandom(8).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(key, data) + data)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
    _trim(path.parent, key[0])


def dump(name: str, suffix: str, text: str) -> None:
    """Writes `text` to GUST_DUMP_DIR, if that is set. The user asked for it, so a failure is raised."""
    if dumps := os.environ.get("GUST_DUMP_DIR"):
        _write_named(Path(dumps), name, suffix, text)


def keep_for_report(name: str, suffix: str, text: str) -> Path | None:
    """Saves code that a compiler refused, so that it can go with a bug report. None if it cannot be saved."""
    _trim(failed := folder() / "failed", "")
    try:
        return _write_named(Path(os.environ.get("GUST_DUMP_DIR") or failed), name, suffix, text)
    except OSError:
        return None


def _trim(into: Path, prefix: str) -> None:
    """Removes the entries that were used longest ago. Killed writers' temporary files age out too."""
    entries = []
    with suppress(OSError):
        for entry in list(os.scandir(into)):
            if entry.name.startswith(prefix) and ENTRY.fullmatch(entry.name):
                with suppress(OSError):
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    room = SHARE_BYTES
    for _, size, name in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            with suppress(OSError):
                (into / name).unlink()


def _write_named(into: Path, name: str, suffix: str, text: str) -> Path:
    # Kernels from one factory share a name, so a hash keeps them apart.
    stem = re.sub(r"\W", "_", name, flags=re.ASCII)[:80]
    path = into / f"{stem}-{key(text)[:8]}.{suffix.lstrip('.')}"
    into.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def folder() -> Path:
    return Path(os.environ.get("GUST_CACHE_DIR") or user_cache_path("gust", appauthor=False))


def _path(kind: str, key: str) -> Path:
    return folder() / kind / key


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
