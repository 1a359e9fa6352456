"""Variables, and the definitions and calls of functions.

Every variable starts in memory, and LLVM moves it to registers. A parameter comes as its leaves, or as a
pointer if it is large or passed by reference. A result that is not a scalar goes through a pointer too.
"""

from collections.abc import Sequence

from gust_llvm.emit import memory
from gust_llvm.emit.frame import Frame, Module, Place, Routine, identifier, is_large
from gust_llvm.emit.writer import Leaves, Value, constant
from gust_llvm.spelling import register_type
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.layout import layout_of
from gust_macros.tree import Function, Variable
from gust_macros.types import Scalar, Type, leaves

# A kernel that would have more nodes with every call inlined keeps its larger helpers as functions.
_MOST_INLINED, _SMALL = 30_000, 150


def home(frame: Frame, variable: Variable) -> Place:
    if variable not in frame.variables:
        frame.variables[variable] = frame.allocate(variable.type)
    return frame.variables[variable]


def call(frame: Frame, function: Function, operands: Sequence[Value | Place], result: Place | None) -> Leaves:
    module, of = frame.module, function.result
    if function not in module.routines:
        module.routines[function] = _define(module, function)
    name, context = module.routines[function]
    frame.needs.update(dict.fromkeys(context))
    if of is not None and not isinstance(of, Scalar):
        result = result or frame.allocate(of)
        operands = [*operands, result]
    text = f"call {_returned(of)} {name}({', '.join([*context, *map(str, operands)])})"
    if isinstance(of, Scalar):
        return (frame.value(of, text),)
    frame.do(text)
    return memory.load(frame, result) if result and not is_large(result.type) else ()


def leave(frame: Frame) -> None:
    """Returns with no result to give, after a failure or at the end. Any result is zero."""
    assert frame.function is not None
    if frame.result:
        memory.copy(frame, frame.result, None)
    of = frame.function.result
    frame.close(f"ret {constant(of, 0)}" if isinstance(of, Scalar) else "ret void")


def _returned(of: Type | None) -> str:
    return register_type(of) if isinstance(of, Scalar) else "void"


def _define(module: Module, function: Function) -> Routine:
    frame, parameters = Frame(module, function), list[Value | Place]()

    def pointer(of: Type) -> Place:
        parameters.append(place := Place(of, module.machine.local, frame.name(), layout_of(of).alignment))
        return place

    for parameter in function.parameters:
        if parameter in function.by_reference:
            frame.variables[parameter] = pointer(parameter.type)
        elif not is_large(parameter.type):
            parameters += (values := tuple(Value(leaf, frame.name()) for leaf in leaves(parameter.type)))
            memory.store(frame, home(frame, parameter), values)
        elif parameter in assigned(*function.body):
            memory.copy(frame, home(frame, parameter), pointer(parameter.type))
        else:
            frame.variables[parameter] = pointer(parameter.type)
    if function.result is not None and not isinstance(function.result, Scalar):
        frame.result = pointer(function.result)
    # An invocation may go on after a failure, and read what it has not assigned. To LLVM that is `undef`.
    if not function.builtin and any(type(node) is tree.Fail for node in tree.walk(*function.body)):
        for variable in function.locals:
            memory.copy(frame, home(frame, variable), None)
    module.write_block(frame, function.body)
    leave(frame)
    frame.do("unreachable")
    name = f"@{identifier(function.name)}_{len(module.definitions)}"
    is_inlined = (
        module.kernel.entry.size <= _MOST_INLINED or function.size <= _SMALL or function is module.kernel.entry
    )
    attributes = "alwaysinline" if is_inlined else "noinline"
    if function.effects.whole_groups:
        attributes += " convergent"
    listed = ", ".join([*frame.needs, *map(str, parameters)])
    heading = f"internal {_returned(function.result)} {name}({listed}) nounwind {attributes}"
    module.definitions[name] = frame.render(heading)
    return Routine(name, tuple(frame.needs))
