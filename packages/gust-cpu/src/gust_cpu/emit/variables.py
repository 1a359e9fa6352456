"""Reads and writes of whole variables, which are either SSA values or resident in memory."""

from gust_cpu.emit import addresses, memory
from gust_cpu.emit.frame import Frame
from gust_cpu.emit.ir import Leaves, constant
from gust_macros.tree import Variable
from gust_macros.types import Type, leaves


def zeros(of: Type) -> Leaves:
    return tuple(constant(leaf, 0) for leaf in leaves(of))


def read(frame: Frame, variable: Variable) -> Leaves:
    if variable in frame.survey.resident:
        return memory.load(frame, addresses.of_variable(frame, variable))
    # A variable has no value in code that no lane reaches.
    return frame.flow.state.variables.get(variable) or zeros(variable.type)


def write(frame: Frame, variable: Variable, value: Leaves) -> None:
    if variable in frame.survey.resident:
        memory.store(frame, addresses.of_variable(frame, variable), value)
    else:
        frame.flow.state.variables[variable] = value
