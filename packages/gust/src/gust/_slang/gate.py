"""The reflection gate: what GUST would bind must be exactly what Slang compiled."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gust._errors import LayoutError
from gust_macros.slang.module import Shape, SlangModule


@dataclass(frozen=True)
class Parameter:
    """A global of a shader. `access` is `read`, `read_write`, `uniform` or `other`."""

    group: int
    slot: int
    access: str
    element: Shape


@dataclass(frozen=True)
class Interface:
    """A fragment shader has no `workgroup_size`."""

    entry_point: str
    workgroup_size: tuple[int, int, int] | None
    parameters: Mapping[str, Parameter]


def interface_of(module: SlangModule) -> Interface:
    """The interface that the runtime relies on."""
    parameters = {
        binding.name: Parameter(0, binding.slot, "read_write" if binding.writable else "read", binding.element)
        for binding in module.bindings
    }
    parameters[module.block_name] = Parameter(1, 0, "uniform", module.block)
    return Interface(
        module.entry_point, module.workgroup_size if module.stage == "compute" else None, parameters
    )


def confirm(expected: Interface, reflected: Interface) -> None:
    ours, theirs = dict(_facts(expected)), dict(_facts(reflected))
    # A fact that one side lacks follows from a list of names that differs, which is reported itself.
    differences = [
        f"  {subject}: GUST expects {value}, Slang reports {theirs[subject]}"
        for subject, value in ours.items()
        if theirs.get(subject, value) != value
    ]
    if differences:
        headline = f"the interface of `{expected.entry_point}` is not the one that Slang compiled"
        raise LayoutError("\n".join([headline, *differences]))


def _facts(interface: Interface) -> Iterator[tuple[str, object]]:
    yield "entry point", interface.entry_point
    yield "workgroup size", interface.workgroup_size
    yield "parameter names", sorted(interface.parameters)
    for name, parameter in interface.parameters.items():
        yield f"group of {name}", parameter.group
        yield f"binding of {name}", parameter.slot
        yield f"access of {name}", parameter.access
        yield from _shape_facts(name, parameter.element)


def _shape_facts(path: str, shape: Shape) -> Iterator[tuple[str, object]]:
    yield f"size of {path}", shape.size
    yield f"alignment of {path}", shape.alignment
    yield f"stride of {path}", shape.stride
    yield f"length of {path}", shape.count if shape.item else "no array"
    yield f"field names of {path}", [name for name, _, _ in shape.fields]
    if shape.item:
        yield from _shape_facts(f"{path}[]", shape.item)
    for name, offset, field in shape.fields:
        yield f"offset of {path}.{name}", offset
        yield from _shape_facts(f"{path}.{name}", field)
