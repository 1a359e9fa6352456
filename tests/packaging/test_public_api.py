"""Every public name is a promise. `nox -s bless` rewrites the list, whose diff shows what changed."""

import dataclasses
import importlib
import inspect
import re
from pkgutil import resolve_name

import click

from gust_cli.main import COMMANDS, main
from gust_macros.diagnostics import Code
from xtask.documents import PUBLIC_MODULES
from xtask.workspace import ROOT, sources

GOLDEN = ROOT / "fixtures" / "public_api.txt"
# Users are given instances of these, but have no name for the class.
RETURNED = """
gust.devices:Adapter gust._calls.descriptor:Descriptor gust._calls.descriptor:ParameterDescriptor
gust._devices.profile:Profile gust._devices.profile:Timing gust._graph.nodes:Node gust._graph.nodes:WriteNode
gust._graph.nodes:RunNode gust._graph.report:GraphOutput gust._graph.report:GraphReport
""".split()
# GUST alone makes these, so their constructors are no promise.
MADE_BY_GUST = {"Actor", "Call", "Device", "Job", "Kernel", "Plan", "RingKernel"}
# GUST sets this for its own child processes.
INTERNAL_VARIABLES = {"GUST_RECORDING"}


def signature(function):
    """Without annotations, whose text differs between releases of Python and NumPy."""
    whole = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    return re.sub(r" at 0x\w+", "", str(whole.replace(parameters=parameters, return_annotation=whole.empty)))


def is_ours(thing):
    return thing.__module__.startswith("gust")


def members(cls):
    found = (
        dict.fromkeys(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else {}
    )
    for base in filter(is_ours, reversed(cls.__mro__)):
        found |= {name: member for name, member in vars(base).items() if name[0] != "_" or name == "__init__"}
    if cls.__name__ in MADE_BY_GUST or f"{cls.__module__}:{cls.__name__}" in RETURNED:
        found.pop("__init__", None)
    for name, member in sorted(found.items()):
        function = getattr(member, "__func__", member)
        if inspect.isfunction(function):
            if is_ours(function):
                yield f"    {name}{signature(function)}"
        elif name[0] != "_" and not (len(name) > 1 and set(name) <= set("xyzwrgba")):  # Not each swizzle.
            yield f"    {name}"


def described(name, thing):
    if inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__bases__ if issubclass(base, Exception)]
        yield f"class {name}{''.join(f'({base})' for base in bases)}"
        yield from members(thing)
    else:
        yield name + (signature(thing) if inspect.isfunction(thing) else "")


def options(command):
    for parameter in command.params:
        choices = "=" + "|".join(parameter.type.choices) if isinstance(parameter.type, click.Choice) else ""
        is_option = isinstance(parameter, click.Option)
        yield (
            "/".join(parameter.opts + parameter.secondary_opts) if is_option else parameter.name.upper()
        ) + choices


def commands(path, command):
    yield " ".join([path, *options(command)])
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def public_api():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in sorted(
            getattr(module, "__all__", None) or (name for name in dir(module) if name[0].isalpha())
        ):
            if f"{module.__name__}.{name}" not in PUBLIC_MODULES:
                yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for cls in map(resolve_name, RETURNED):
        yield from described(f"<{cls.__name__}>", cls)
    yield from commands("$ gust", main)
    for name, place in sorted(COMMANDS.items()):
        yield from commands(f"$ gust {name}", resolve_name(place))
    text = "".join(path.read_text(encoding="utf-8") for source in sources() for path in source.rglob("*.py"))
    yield from sorted(set(re.findall(r"\bGUST_[A-Z_]+", text)) - INTERNAL_VARIABLES)
    yield from (f"GUST-E{code.value:04} {code.name}" for code in Code)


def test_the_public_api_is_that_of_the_golden_file(request):
    lines = list(public_api())
    if request.config.getoption("--bless"):
        GOLDEN.write_text("\n".join(lines) + "\n", encoding="utf-8")
    assert lines == GOLDEN.read_text(encoding="utf-8").splitlines()
