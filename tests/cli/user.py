"""A folder in which commands run as a user would type them."""

import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

HEADER = """\
import numpy as np
import gust
from gust import *

Id, In, Out = SV_DispatchThreadID, StructuredBuffer[f32], RWStructuredBuffer[f32]
"""
# Importing either then fails, as if it were not installed.
_NO_COMPILER = """\
import os, sys
sys.modules["slangpy"] = sys.modules["gust_macros.slang.emitter"] = None
os.environ.pop("GUST_SLANG_HOME", None)
"""


@dataclass
class User:
    folder: Path

    def write(self, name, text, header=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + textwrap.dedent(text), encoding="utf-8")
        return path

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def copy(self, to):
        return User(shutil.copytree(self.folder, to / "copy"))

    def python(self, *arguments, status=0, **variables):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | {k: str(v) for k, v in variables.items()},
            capture_output=True,
            text=True,
            encoding="utf-8",
            timeout=300,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def gust(self, *arguments, **options):
        return self.python("-m", "gust_cli", *arguments, **options)

    def strictly(self, *arguments, profile="native", path=(), **options):
        """Python with no Slang, no emitter and an empty cache, on the GPU even if that is software."""
        options.setdefault("GUST_DEVICE", "gpu")
        site = self.write(".bare/sitecustomize.py", _NO_COMPILER).parent
        search = os.pathsep.join(map(str, [site, *path, *filter(None, [os.environ.get("PYTHONPATH")])]))
        return self.python(*arguments, GUST_PROFILE=profile, PYTHONPATH=search, GUST_CACHE_DIR=site, **options)

    def artifacts(self, folder="."):
        return {path.name: path.read_bytes() for path in (self.folder / folder / "gust-artifacts").iterdir()}


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
