"""Shows a tree as text, for people. Nothing reads the text back, and it may change in any release."""

from collections import Counter
from collections.abc import Iterable, Iterator

from gust_macros import tree
from gust_macros.tree import Block, Expr, Function, Kernel, Memory, Site, Stmt, Variable
from gust_macros.types import BufferType, Struct


def show(kernel: Kernel) -> str:
    return "\n".join(_Printer().kernel(kernel)) + "\n"


def _message(site: Site) -> str:
    return ascii("".join(part if isinstance(part, str) else "{}" for part in site.parts))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Function | Memory, str] = {}
        self._counts: Counter[str] = Counter()

    def name(self, thing: Function | Memory) -> str:
        """A helper has a function for each way in which it is called, and tables may share a name."""
        if thing not in self._names:
            self._counts[thing.name] += 1
            count = self._counts[thing.name]
            self._names[thing] = thing.name if count == 1 else f"{thing.name}#{count}"
        return self._names[thing]

    def kernel(self, kernel: Kernel) -> Iterator[str]:
        yield f"kernel {kernel.name}"
        yield f"    {kernel.shape} of rank {kernel.rank}, in workgroups of {kernel.workgroup_size}"
        if kernel.per_thread != (1, 1):
            yield f"    invocations for each thread: {kernel.per_thread}"
        if kernel.requires:
            yield f"    requires {', '.join(sorted(kernel.requires))}"
        for each in kernel.parameters:
            if isinstance(each, Variable):
                yield f"    value {each.name}: {each.type}"
            else:
                of = BufferType(each.element, each.rank, each.writable, each.texture)
                length = "" if each.independent else ", as long as the extent"
                yield f"    buffer {self.name(each)}: {of}{length}"
        for shared in kernel.shared:
            yield f"    shared {self.name(shared)}: {shared.element} * {shared.count}"
        for table in kernel.tables:
            yield f"    table {self.name(table)}: {table.element} * {table.count} = {list(table.values)}"
        for function in kernel.functions:
            yield ""
            yield from self.function(function)

    def function(self, function: Function) -> Iterator[str]:
        parameters = ", ".join(
            f"{'ref ' if each in function.by_reference else ''}{each.name}: {each.type}"
            for each in function.parameters
        )
        kind = "builtin" if function.builtin else "foreign" if function.foreign else "def"
        yield f"{kind} {self.name(function)}({parameters}) -> {function.result}:"
        for variable in function.locals:
            yield f"    {variable.name}: {variable.type}"
        yield from self.block(function.body)

    def block(self, block: Block) -> Iterator[str]:
        for line in [line for stmt in block for line in self.statement(stmt)] or ["pass"]:
            yield f"    {line}"

    def statement(self, stmt: Stmt) -> Iterator[str]:
        match stmt:
            case tree.If():
                yield f"if {self.expression(stmt.condition)}:"
                yield from self.block(stmt.then)
                if stmt.otherwise:
                    yield "else:"
                    yield from self.block(stmt.otherwise)
            case tree.While():
                yield f"while {self.expression(stmt.condition)}:"
                yield from self.block(stmt.body)
            case tree.For():
                yield f"for {stmt.variable.name} in {self.call('range', (stmt.start, stmt.stop))}:"
                yield from self.block(stmt.body)
            case _:
                target = getattr(stmt, "target", None)
                yield f"{target.name} = {self.action(stmt)}" if target else self.action(stmt)

    def action(self, stmt: Stmt) -> str:
        match stmt:
            case tree.Assign():
                text = f"{self.expression(stmt.place)} = {self.expression(stmt.value)}"
                return f"uniform {text}" if stmt.uniform else text
            case tree.Invoke():
                return f"invoke {self.call(self.name(stmt.function), stmt.arguments)}"
            case tree.Atomic():
                return self.call(f"atomic_{stmt.operation}", (stmt.element, *stmt.operands))
            case tree.Subgroup():
                return self.call(f"subgroup_{stmt.operation}", stmt.operands)
            case tree.Return():
                return f"return {self.expression(stmt.value)}" if stmt.value else "return"
            case tree.Barrier():
                return "barrier" if stmt.atomics else "barrier, but not for atomics"
            case tree.Print():
                return self.call(f"print {_message(stmt.site)}", stmt.values)
            case tree.Fail():
                return self.call(
                    f"{'fail' if stmt.always else 'fail if checking'} {_message(stmt.site)}", stmt.values
                )
            case tree.Pass():
                return "breakpoint" if stmt.breaks else "pass"
            case tree.Break() | tree.Continue():
                return type(stmt).__name__.lower()
        raise tree.UnknownNodeError("the printer", stmt)

    def call(self, name: str, arguments: Iterable[Expr]) -> str:
        return f"{name}({self.listed(arguments)})"

    def listed(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expression, exprs))

    def expression(self, expr: Expr) -> str:
        match expr:
            case tree.Constant():
                return f"{expr.value!r}:{expr.type}"
            case tree.Zero():
                return f"{expr.type}()"
            case tree.Local():
                return expr.variable.name
            case tree.Position():
                return f"@{expr.which}"
            case tree.Lane():
                return f"@subgroup_{expr.which}"
            case tree.Extent():
                return f"@extent[{expr.axis}]"
            case tree.Length():
                return f"{self.name(expr.buffer)}.shape[{expr.axis}]"
            case tree.Element():
                return f"{self.name(expr.memory)}{'.flat' if expr.is_flat else ''}[{self.listed(expr.indices)}]"
            case tree.Quad():
                return f"{self.name(expr.memory)}.quads[{self.listed(expr.indices)}]"
            case tree.Checked():
                return self.call("checked", (expr.index, expr.length))
            case tree.Part(base=Expr(type=Struct(fields=fields))):
                return f"{self.expression(expr.base)}.{fields[expr.index].name}"
            case tree.Part():
                return f"{self.expression(expr.base)}.{expr.index}"
            case tree.Item():
                return f"{self.expression(expr.base)}[{self.expression(expr.index)}]"
            case tree.Construct():
                return self.call(str(expr.type), expr.operands)
            case tree.Splat() | tree.Convert() | tree.Bitcast():
                return self.call(f"{type(expr).__name__.lower()}[{expr.type}]", (expr.operand,))
            case tree.Apply():
                return self.call(expr.primitive.name, expr.operands)
            case tree.Logical():
                return f"({self.expression(expr.left)} {expr.operator} {self.expression(expr.right)})"
            case tree.Conditional():
                then, condition, otherwise = map(self.expression, (expr.then, expr.condition, expr.otherwise))
                return f"({then} if {condition} else {otherwise})"
            case tree.Call():
                return self.call(self.name(expr.function), expr.arguments)
        raise tree.UnknownNodeError("the printer", expr)
