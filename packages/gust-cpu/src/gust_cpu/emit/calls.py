"""The bodies of helpers. Most are inlined. Others become functions, one for each pattern of strides."""

from itertools import count

from gust_cpu.emit import reports, variables
from gust_cpu.emit.flow import Bindings
from gust_cpu.emit.frame import CONTEXT, Address, Frame, Routine
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import TRUE, Leaves, Operand, Value, listed
from gust_cpu.emit.survey import is_large
from gust_macros.tree import Function, Variable

# After this many versions of a helper, a call that fits none of them passes varying values only.
_VERSIONS = 3


def inline(
    frame: Frame, function: Function, values: dict[Variable, Leaves], aliases: dict[Variable, Address]
) -> Bindings:
    """Gives the result, under the function, and the final values of the parameters passed by reference."""
    frame.homes.update(aliases)
    for parameter, value in values.items():
        variables.write(frame, parameter, value)
    returned = [parameter for parameter in values if parameter in function.by_reference]
    frame.calls.append(function)
    frame.flow.enclose(
        function, (function, *returned), lambda: frame.module.write_statements(frame, function.body)
    )
    frame.calls.pop()
    results: Bindings = {parameter: variables.read(frame, parameter) for parameter in returned}
    bindings = frame.flow.state.variables
    if function.result and not is_large(function.result):
        results[function] = bindings.pop(function, variables.zeros(function.result))
    for parameter in function.parameters:
        bindings.pop(parameter, ())
        frame.homes.pop(parameter, None)
    return results


def call_library(frame: Frame, function: Function, values: dict[Variable, Leaves]) -> Bindings:
    """Like `inline`, but through a call of a function, which is defined at first need."""
    gang = frame.gang
    frame.flow.require_lanes()
    wanted = set(function.effects.positions)
    if function.effects.prints:
        wanted.add("thread")
    positions = {which: value for which, value in frame.positions.items() if which in wanted}
    inputs: Bindings = {**values, **positions, None: (frame.mask,)}  # type: ignore[dict-item]
    versions = frame.module.routines.setdefault((function, gang.width), {})
    pattern = (frame.mask == TRUE, *(leaf.stride for leaf in _flat(inputs)))
    if pattern not in versions and len(versions) >= _VERSIONS:
        inputs = {k: tuple(Value(v.type, gang.vector(v), None) for v in value) for k, value in inputs.items()}
        pattern = ()
    if pattern not in versions:
        versions[pattern] = _define(frame, function, inputs)
    routine = versions[pattern]
    kind = _struct(gang, routine.results)
    packed = gang.emit(f"call fastcc {kind} {routine.name}({CONTEXT}, {listed(_registers(gang, inputs))})")
    if routine.can_fail:
        good, gang.block = gang.fork(reports.is_unharmed(gang), likely=True)
        reports.propagate(frame)
        gang.block = good
    fields = count()
    return {
        key: tuple(
            gang.assemble(leaf, lambda _: f"extractvalue {kind} {packed}, {next(fields)}") for leaf in value
        )
        for key, value in routine.results.items()
    }


def _define(caller: Frame, function: Function, inputs: Bindings) -> Routine:
    module = caller.module
    gang = Gang(caller.gang.lanes, caller.gang.vectors, module.declarations)
    own = {key: tuple(map(gang.fresh, value)) for key, value in inputs.items()}
    mask = TRUE if inputs[None] == (TRUE,) else own[None][0]
    frame = Frame(module, gang, mask, {key: value for key, value in own.items() if isinstance(key, str)})
    frame.path = (tuple(leaf.stride for leaf in _flat(own)),)
    results = inline(
        frame, function, {key: value for key, value in own.items() if isinstance(key, Variable)}, {}
    )
    kind, packed = _struct(gang, results), "zeroinitializer"
    for k, register in enumerate(_registers(gang, results)):
        packed = gang.emit(f"insertvalue {kind} {packed}, {listed([register])}, {k}")
    gang.close(f"ret {kind} {packed}")
    gang.resume(frame.failed)
    gang.close(f"ret {kind} zeroinitializer")
    name = f"@helper{len(module.definitions)}"
    parameters = listed(_registers(gang, own))
    module.definitions.append(gang.render(f"fastcc {kind} {name}({CONTEXT}, {parameters})"))
    return Routine(name, results, frame.can_fail)


def _flat(bindings: Bindings) -> Leaves:
    return tuple(leaf for value in bindings.values() for leaf in value)


def _registers(gang: Gang, bindings: Bindings) -> list[Operand]:
    return [register for leaf in _flat(bindings) for register in gang.registers(leaf)]


def _struct(gang: Gang, bindings: Bindings) -> str:
    return "{" + ", ".join(kind for kind, _ in _registers(gang, bindings)) + "}"
