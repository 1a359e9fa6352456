"""What `kernel.descriptor` gives."""

from dataclasses import dataclass

from gust._calls.options import Size
from gust._calls.program import Program
from gust_macros.analysis.shapes import compatible_shapes
from gust_macros.interface import BufferParameter, ValueParameter
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options


@dataclass(frozen=True)
class ParameterDescriptor:
    """`type` is spelled as in an annotation. `access` is "value", "read" or "read_write"."""

    name: str
    type: str
    access: str
    independent: bool


@dataclass(frozen=True)
class Descriptor:
    """A kernel's interface and its Slang text. `parameters` leaves out the id."""

    name: str
    entry_point: str
    workgroup_size: Size
    parameters: tuple[ParameterDescriptor, ...]
    slang_source: str
    requires: frozenset[str]
    shape: str
    compatible_shapes: tuple[str, ...]
    variants: tuple["Descriptor", ...]


def descriptor_of(program: Program, *variants: Program) -> Descriptor:
    interface, tree = program.interface, program.tree
    module = emit(tree, Options())
    return Descriptor(
        program.title,
        module.entry_point,
        interface.workgroup_size,
        tuple(map(_parameter, interface.parameters)),
        module.source,
        program.requires,
        interface.shape,
        compatible_shapes(tree),
        tuple(map(descriptor_of, variants)),
    )


def _parameter(parameter: ValueParameter | BufferParameter) -> ParameterDescriptor:
    if isinstance(parameter, ValueParameter):
        return ParameterDescriptor(parameter.name, str(parameter.type), "value", False)
    access = "read_write" if parameter.type.writable else "read"
    return ParameterDescriptor(parameter.name, str(parameter.type), access, parameter.independent)
