"""Imports point only down the dependency list, and heavy libraries load only for the device that needs them."""

import ast
import graphlib
import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

from xtask.workspace import ROOT, sources


def manifest(source):
    return tomllib.loads((source.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))


def importable(source):
    """What a package and those below it declare."""
    declared = manifest(source)["tool"]["hatch"]["metadata"]["hooks"]["custom"]
    extras = manifest(source)["project"].get("optional-dependencies", {}).values()
    names = {source.name, *(re.match(r"\w+", each)[0] for each in sum(extras, declared.get("requires", [])))}
    below = [other for other in sources() if manifest(other)["project"]["name"] in declared["siblings"]]
    return names.union(*map(importable, below))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("source", sources(), ids=lambda source: source.name)
def test_a_package_imports_only_what_it_declares(source):
    # `gust show` says what to install for a card's target.
    allowed = importable(source) | sys.stdlib_module_names | {"gust_cli": {"gust_llvm"}}.get(source.name, set())
    assert [(p.name, name) for p in source.rglob("*.py") for name in imported(p) if name not in allowed] == []


def private_imports(path, package):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if (
                    name.startswith("gust")
                    and name.partition(".")[0] != package
                    and re.search(r"\._(?!_)", name)
                ):
                    yield name


@pytest.mark.parametrize("package", ["gust_cpu", "gust_wgpu", "gust_cuda", "gust_hip", "gust_llvm"])
def test_a_device_package_imports_nothing_private(package):
    (source,) = (source for source in sources() if source.name == package)
    assert [name for path in source.rglob("*.py") for name in private_imports(path, package)] == []


def test_the_translator_depends_on_nothing():
    assert importable(ROOT / "packages/gust-macros/src/gust_macros") == {"gust_macros"}


WATCH = """
import json, sys
opened = []
sys.addaudithook(lambda event, args: event == "ctypes.dlopen" and opened.append(str(args[0])))
{code}
libraries = {{"wgpu": "wgpu" in sys.modules, "llvm": "llvmlite" in sys.modules}}
libraries["slang"] = "slangpy" in sys.modules or any("slang-compiler" in path for path in opened)
print(json.dumps(sorted(name for name, loaded in libraries.items() if loaded)))
"""
EXAMPLE = "import runpy; runpy.run_path('examples/vector_add.py')['main'](n=64)"


def libraries_loaded_by(code, **environment):
    command = [sys.executable, "-c", WATCH.format(code=code)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_importing_gust_loads_neither_slang_wgpu_nor_llvm():
    assert libraries_loaded_by("import gust") == []


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("twin", []),
        pytest.param("cpu", ["llvm"], marks=pytest.mark.cpu),
        pytest.param("gpu", ["slang", "wgpu"], marks=[pytest.mark.gpu, pytest.mark.wgpu]),
    ],
)
def test_a_device_loads_only_its_own_libraries(kind, expected, tmp_path):
    assert libraries_loaded_by(EXAMPLE, GUST_DEVICE=kind, GUST_CACHE_DIR=str(tmp_path)) == expected


def modules_imported(node, known):
    """Those inside functions count too, and those for type checkers alone do not."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (
            name if (name := f"{node.module}.{each.name}") in known else node.module for each in node.names
        )
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from modules_imported(child, known)


def test_no_modules_import_each_other():
    paths = {
        ".".join(path.relative_to(source.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for source in sources()
        for path in source.rglob("*.py")
    }
    graph = {name: set(modules_imported(ast.parse(path.read_bytes()), paths)) for name, path in paths.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(paths)
