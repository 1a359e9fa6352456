"""The disk cache of compiled code. It is only ever a shortcut, so nothing that goes wrong here is an error."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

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
    try:
        entry = _path(kind, key).read_bytes()
    except OSError:
        return None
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


def dump(name: str, suffix: str, text: str) -> None:
    """Writes `text` to GUST_DUMP_DIR, if that is set. The user asked for it, so a failure is raised."""
    if dumps := os.environ.get("GUST_DUMP_DIR"):
        _write_named(Path(dumps), name, suffix, text)


def keep_for_report(name: str, suffix: str, text: str) -> Path | None:
    """Saves code that a compiler refused, so that it can go with a bug report. None if it cannot be saved."""
    try:
        return _write_named(Path(os.environ.get("GUST_DUMP_DIR") or folder() / "failed"), name, suffix, text)
    except OSError:
        return None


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
