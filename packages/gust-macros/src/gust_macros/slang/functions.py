"""Prints a function and its statements."""

import re
from dataclasses import dataclass

from gust_macros import tree
from gust_macros.slang.atomics import atomic
from gust_macros.slang.context import Context
from gust_macros.slang.expressions import Expressions, position_parameters
from gust_macros.slang.names import Names
from gust_macros.slang.reports import recorder
from gust_macros.slang.spellings import template_of
from gust_macros.tree import Block, Function, Stmt, Variable
from gust_macros.types import BOOL, Scalar, leaves

_SUBGROUP = {
    "add": "WaveActiveSum",
    "mul": "WaveActiveProduct",
    "min": "WaveActiveMin",
    "max": "WaveActiveMax",
    "and": "WaveActiveBitAnd",
    "or": "WaveActiveBitOr",
    "xor": "WaveActiveBitXor",
    "exclusive_add": "WavePrefixSum",
    "exclusive_mul": "WavePrefixProduct",
    "ballot": "WaveActiveBallot",
    "shuffle": "gust_shuffle",
}


def _is_uniform_load(block: Block) -> bool:
    return any(isinstance(stmt, tree.Assign) and stmt.uniform for stmt in block)


@dataclass
class _Scope:
    is_open: bool = True


def function_text(context: Context, function: Function) -> str:
    return _Printer(context, function).text()


class _Printer:
    """A variable is declared where it is first assigned, unless it is used outside that block."""

    def __init__(self, context: Context, function: Function) -> None:
        self.context, self.declare, self.function = context, context.declare, function
        self.names = Names(context.declare.names)
        self.show = Expressions(context, function, self.local)
        self.lines: list[tuple[int, str, Variable | None]] = []
        self.scopes = [_Scope()]
        self.homes = dict.fromkeys(function.parameters, self.scopes[0])
        self.hoisted: dict[Variable, None] = {}
        # After a failure an invocation stops, unless others may wait for it at a barrier.
        self.stops = not context.effects.whole_groups

    def text(self) -> str:
        function, declare = self.function, self.declare
        parameters = [f"int3 {name}" for name in position_parameters(function)]
        for parameter in function.parameters:
            mode = "inout " if parameter in function.by_reference else ""
            parameters.append(f"{mode}{declare.type(parameter.type)} {self.local(parameter)}")
        if template := template_of(function):
            self.line(f"return {template.format(*map(self.local, function.parameters))};")
        else:
            self.block(function.body)
            if function.result and not isinstance(function.body[-1], tree.Return):
                self.leave()
        result = declare.type(function.result) if function.result else "void"
        lines = [f"{result} {declare.names.of(function, function.name)}({', '.join(parameters)})", "{"]
        lines += [
            f"    {declare.type(v.type)} {self.local(v)} = {declare.zero(v.type)};" for v in list(self.hoisted)
        ]
        for depth, line, variable in self.lines:
            prefix = f"{declare.type(variable.type)} " if variable and variable not in self.hoisted else ""
            lines.append("    " * depth + prefix + line)
        return "\n".join([*lines, "}"])

    def local(self, variable: Variable) -> str:
        if variable not in self.homes or not self.homes[variable].is_open:
            self.hoisted[variable] = None
        return self.names.of(variable, variable.name)

    def line(self, text: str, declares: Variable | None = None) -> None:
        self.lines.append((len(self.scopes), text, declares))

    def assign(self, variable: Variable | None, value: str) -> None:
        if variable is None:
            self.line(f"{value};")
            return
        is_first = variable not in self.homes and variable not in self.hoisted
        if is_first:
            self.homes[variable] = self.scopes[-1]
        self.line(f"{self.local(variable)} = {value};", variable if is_first else None)

    def braced(self, heading: str, block: Block, first: tuple[Variable, str] | None = None) -> None:
        self.line(heading)
        self.line("{")
        self.scopes.append(_Scope())
        if first:
            self.assign(*first)
            self.line(f"++{first[1]};")
        self.block(block)
        self.scopes.pop().is_open = False
        self.line("}")

    def block(self, block: Block) -> None:
        index = 0
        while index < len(block):
            stmt = block[index]
            if (
                self.context.options.browser
                and isinstance(stmt, tree.Barrier)
                and _is_uniform_load(block[index + 1 : index + 2])
            ):
                self.uniform_load(*block[index : index + 2])
                index += 3
            else:
                self.statement(stmt)
                index += 1

    def uniform_load(self, before: Stmt, load: Stmt) -> None:
        """WGSL's own form has both barriers, which order workgroup memory alone."""
        assert isinstance(load, tree.Assign) and isinstance(load.place, tree.Local)
        assert isinstance(load.value, tree.Element)
        is_atomic = self.context.has_atomics(load.value.memory)
        if is_atomic or (isinstance(before, tree.Barrier) and self.context.orders_buffers(before)):
            self.statement(before)
        of, place = self.declare.stored(load.value.type), self.show.place(load.value)
        if is_atomic:
            # Slang cannot pass an atomic on, so every invocation copies the one value to a plain variable.
            place = "gust_uniform_" + re.sub(r"\W+", "_", of)
            self.declare.functions[place] = f"groupshared {of} {place};"
            self.line(f"{place} = {self.show.bare(load.value)};")
            self.line("GroupMemoryBarrierWithGroupSync();")
        # Slang's `workgroupUniformLoad` would be given a copy.
        text = f'{of} gust_uniform_load({of} x) {{ __intrinsic_asm "workgroupUniformLoad(&$0)"; }}'
        self.declare.functions[text] = text
        value = f"gust_uniform_load({place})"
        self.assign(load.place.variable, f"{value} != 0u" if load.value.type == BOOL else value)

    def statement(self, stmt: Stmt) -> None:
        show = self.show
        match stmt:
            case tree.Assign(place=tree.Local(variable=variable)):
                self.assign(variable, show.bare(stmt.value))
            case tree.Assign():
                self.line(show.store(stmt.place, stmt.value))
            case tree.Invoke():
                self.assign(stmt.target, show.call(stmt.function, stmt.arguments))
                if stmt.function.effects.asserts and self.stops:
                    self.leave("if (gust_failed) ")
            case tree.Atomic(element=element):
                operands = [show.bare(operand) for operand in stmt.operands]
                is_dropped = self.context.options.spirv and not self.context.atomics.gives_old(stmt)
                call = atomic(self.context, show.cell(element), stmt.operation, operands)
                self.assign(None if is_dropped else stmt.target, call)
            case tree.Subgroup():
                if stmt.operation == "shuffle" and isinstance(stmt.target.type, Scalar):
                    self.declare.support("gust_shuffle", stmt.target.type)
                self.assign(
                    stmt.target, f"{_SUBGROUP[stmt.operation]}({', '.join(map(show.bare, stmt.operands))})"
                )
            case tree.If(then=(tree.Fail(always=False),), otherwise=()) if not self.context.options.debug:
                pass
            case tree.If():
                self.branch(stmt, "if")
            case tree.While():
                self.braced(f"while ({show.bare(stmt.condition)})", stmt.body)
            case tree.For():
                self.count(stmt)
            case tree.Break() | tree.Continue():
                self.line("break;" if isinstance(stmt, tree.Break) else "continue;")
            case tree.Return():
                self.line(f"return {show.bare(stmt.value)};" if stmt.value else "return;")
            case tree.Barrier(is_of_subgroup=False):
                self.line(
                    f"{'All' if self.context.orders_buffers(stmt) else 'Group'}MemoryBarrierWithGroupSync();"
                )
            case tree.Print():
                self.record("print", stmt)
            case tree.Fail() if stmt.always or self.context.options.debug:
                self.record("fail", stmt)
                if self.stops:
                    self.leave()
            case tree.Fail() | tree.Pass():
                pass
            case _:
                raise tree.UnknownNodeError("Slang", stmt)

    def leave(self, guard: str = "") -> None:
        result = self.function.result
        self.line(f"{guard}return {self.declare.zero(result)};" if result else f"{guard}return;")

    def branch(self, stmt: tree.If, keyword: str) -> None:
        self.braced(f"{keyword} ({self.show.bare(stmt.condition)})", stmt.then)
        if len(stmt.otherwise) == 1 and isinstance(stmt.otherwise[0], tree.If):
            self.branch(stmt.otherwise[0], "else if")
        elif stmt.otherwise:
            self.braced("else", stmt.otherwise)

    def count(self, loop: tree.For) -> None:
        """Slang's `for` loops run wrongly as SPIR-V through wgpu. The counter moves first, for `continue`."""
        variable = loop.variable
        counter, end = (Variable(f"{variable.name}_{role}", variable.type) for role in ("next", "stop"))
        self.assign(counter, self.show.bare(loop.start))
        stop = self.show.text(loop.stop)
        if not isinstance(loop.stop, tree.Constant | tree.Length):
            self.assign(end, self.show.bare(loop.stop))
            stop = self.local(end)
        self.braced(f"while ({self.local(counter)} < {stop})", loop.body, (variable, self.local(counter)))

    def record(self, kind: str, stmt: tree.Print | tree.Fail) -> None:
        words = [f"{self.context.site_number(stmt.site)}u"]
        for value in stmt.values:
            shown = Variable("shown", value.type)
            self.assign(shown, self.show.bare(value))
            texts = self.declare.leaves(value.type, self.local(shown))
            for leaf, text in zip(leaves(value.type), texts, strict=True):
                words += self.declare.to_words(leaf, text)
        self.line(f"{recorder(self.context, kind, len(words) - 1)}({', '.join(words)});")
