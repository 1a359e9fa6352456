"""What a build was made from."""

import hashlib
import shutil
import subprocess

from gust._artifacts.manifest import FOLDER, Json, as_built
from gust_cli.targets import Target


def source_hash(target: Target) -> str:
    digest = hashlib.sha256()
    for name, path in sorted((path.relative_to(target.folder).as_posix(), path) for path in target.files):
        digest.update(name.encode() + hashlib.sha256(as_built(name, path.read_bytes())).digest())
    return digest.hexdigest()


def stamp_of(target: Target) -> Json:
    """Outside a repository there is no commit. A build's own output never makes the tree dirty."""
    commit = _git(target, "rev-parse", "--verify", "HEAD")
    ignored = (f":(top,exclude,glob)**/{name}/**" for name in (FOLDER, "gust-web", "__pycache__"))
    changes = commit and _git(target, "status", "--porcelain", "--", ":/", *ignored)
    return {"commit": commit, "dirty": bool(changes) if commit else None, "source": source_hash(target)}


def _git(target: Target, *arguments: str) -> str | None:
    if shutil.which("git") is None:
        return None
    done = subprocess.run(
        ["git", "--no-optional-locks", *arguments], cwd=target.folder, capture_output=True, check=False
    )
    return done.stdout.decode(errors="replace").strip() if done.returncode == 0 else None
