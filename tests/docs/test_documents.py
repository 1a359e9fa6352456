"""The documents' links lead somewhere, their code runs, and the site builds."""

import inspect
import re
import subprocess
import sys

import pytest

from xtask import documents
from xtask.workspace import ROOT

# A page may leave out the usual imports. The kernels that it only defines are checked too.
SCRIPT = """\
import numpy as np, gust
from gust import *
{program}
[kernel.descriptor for kernel in list(globals().values()) if isinstance(kernel, gust.Kernel)]
"""


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", documents.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def public_names(module):
    names = {}
    exec(f"from {module} import *", names)
    return [name for name, value in names.items() if not name.startswith("_") and not inspect.ismodule(value)]


@each(documents.pages())
def test_links_resolve(page):
    links = documents.links(page)
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path.name, heading) for path, heading in links if heading and heading not in anchors(path)] == []


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in documents.links(ROOT / "README.md")}
    assert set(documents.pages()) - linked == {ROOT / "README.md"}


@each(filter(documents.programs, documents.pages()))
def test_the_code_runs_and_prints_what_its_comments_say(page, tmp_path):
    program = "\n".join(documents.programs(page))
    (tmp_path / "page.py").write_text(SCRIPT.format(program=program), encoding="utf-8")

    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, input="", capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    printed = iter(done.stdout.splitlines())
    assert [line for line in documents.promised_output(program) if line not in printed] == [], done.stdout


def test_the_site_builds_with_every_public_name_in_its_reference(output):
    documents.build_site(output)

    assert (output / "index.html").is_file()
    for module in documents.PUBLIC_MODULES:
        html = (output / "reference" / f"{module}.html").read_text(encoding="utf-8")
        assert [name for name in public_names(module) if f'id="{module}.{name}"' not in html] == []
