"""The documents, their links and code, and the site that is built from them."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from xtask.workspace import ROOT

PUBLIC_MODULES = (
    "gust",
    "gust.arguments",
    "gust.devices",
    "gust.devices.conformance",
    "gust.devices.shaders",
    "gust.devices.support",
    "gust.fast",
    "gust.formats",
    "gust.random",
    "gust.ring",
    "gust.space",
    "gust.view",
    "gust_algo",
    "gust_array",
    "gust_array.linalg",
    "gust_array.random",
)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the heading, if any, of each link that stays within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, heading) for path, heading in found]


def programs(page: Path) -> list[str]:
    """The blocks that are meant to run. A fragment is fenced as `py`."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def promised_output(program: str) -> list[str]:
    """The comments after a program's top-level prints, which say what they print."""
    return re.findall(r"^print\(.*\) +# (.*)$", program, re.MULTILINE)


def navigation() -> list[object]:
    """The site's menu, which follows the README's lists of pages."""
    text = prose(ROOT / "README.md").partition("## Documentation")[2].partition("\n## ")[0]
    parts = zip(("Start", "Guides", "Reference"), re.split(r"\| (?:Guide|Reference) \|", text), strict=True)
    groups = [{name: list(dict.fromkeys(re.findall(r"\]\(([^)#]+\.md)", part)))} for name, part in parts]
    return ["README.md", *groups, {"API": [f"reference/{module}.md" for module in PUBLIC_MODULES]}]


def build_site(folder: Path) -> None:
    """MkDocs wants one folder of sources, so the pages and the files that they link to are copied to one."""
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "docs")
        for path in {*pages(), *(target for page in pages() for target, _ in links(page) if target.is_file())}:
            copy = staged / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        (staged / "reference").mkdir()
        for module in PUBLIC_MODULES:
            (staged / "reference" / f"{module}.md").write_text(
                f"# {module}\n\n::: {module}\n", encoding="utf-8"
            )
        settings = Path(scratch, "mkdocs.yml")
        common = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
        settings.write_text(f"{common}nav: {json.dumps(navigation())}\n", encoding="utf-8")
        command = ["mkdocs", "build", "--strict", "--config-file", str(settings), "--site-dir", str(folder)]
        subprocess.run([sys.executable, "-m", *command], check=True)
