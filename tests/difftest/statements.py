"""Random statements and control flow. Every loop ends after a few rounds, whatever its body does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .expressions import Scope, Unavailable, weighted
from .grammar import ASSIGNMENTS, RANGES, SCALARS, TUPLE, VECTORS, WIDE_ASSIGNMENTS
from .program import Block, node

LOCAL_TYPES = (*SCALARS, *SCALARS, *VECTORS, "Pair", "Cell", TUPLE)


@dataclass(frozen=True)
class Body(Scope):
    """`leave` is the template of a `return`, if one may stand here. `extras` are more statement templates."""

    names: Iterator[int] | None = None
    leave: str | None = None
    extras: tuple[str, ...] = ()
    arrays: tuple[tuple[str, str], ...] = ()
    nesting_left: int = 3
    loops_left: int = 2
    in_loop: bool = False

    def fresh(self, stem):
        return f"{stem}_{next(self.names)}"

    def depth(self):
        return self.rng.choice((0, 1, 1, 2, 2, 3))

    def define(self, type):
        """A statement that makes a new variable, and the scope after it."""
        name = self.fresh(type[0].lower())
        statement = node(f"{name} = «copy(»", self.expression(type, self.depth()), "«)»")
        return statement, self.declare(name, type)

    def define_array(self):
        name, item = self.fresh("array"), self.rng.choice(("i32", "u32", "f32", "UVec2"))
        body = self.declare(name, f"gust.Array[{item}, 3]")
        if item in SCALARS:
            body = replace(body, arrays=(*body.arrays, (name, item)))
        return node(f"{name} = gust.local_array({item}, 3)"), body

    def statements(self, count):
        """Some statements, and the scope after them."""
        made, body = [], self
        while len(made) < count:
            try:
                if self.rng.random() < 0.1:
                    statement, body = body.define(self.rng.choice(LOCAL_TYPES))
                else:
                    statement = body.statement()
            except Unavailable:
                continue
            made.append(statement)
        return made, body

    def statement(self):
        forms = [(10, self.assignment), (0.7, self.swap), (2, self.extra), (1, self.call)]
        if self.nesting_left:
            forms += [
                (3, self.branch),
                (0.8, self.match),
                (0.6, self.unwrap),
                (2.5 if self.in_loop else 0.3, self.jump),
            ]
        if self.nesting_left and self.loops_left:
            forms += [(2.5, self.for_range), (1.3, self.while_loop), (0.6, self.for_items)]
        return weighted(self.rng, forms)[0]()

    def block(self, *last):
        inner = replace(self, nesting_left=self.nesting_left - 1)
        return Block((*inner.statements(self.rng.randint(0 if last else 1, 1 if last else 3))[0], *last))

    def loop_block(self):
        return replace(self, loops_left=self.loops_left - 1, in_loop=True).block()

    def condition(self):
        return self.fill("{bool}" if self.rng.random() < 0.85 else "{number}", self.rng.choice((1, 1, 2)))

    def assignment(self):
        type, template = weighted(self.rng, ASSIGNMENTS)
        if self.wide and self.rng.random() < 0.4:
            type = self.rng.choice(self.wide)
            (template,) = weighted(self.rng, WIDE_ASSIGNMENTS[type])
        return self.fill(template, self.depth(), type)

    def swap(self):
        type = self.rng.choice(LOCAL_TYPES)
        first, second = (self.fill(self.target(type), 0).text() for _ in range(2))
        return node(f"{first}, {second} = «copy(»({second}, {first})«)»")

    def extra(self):
        return self.fill(self._pick(self.extras), self.depth())

    def call(self):
        return self.fill(self._pick([t for h in self.helpers if h.has_effects for t in h.templates]), 1)

    def branch(self):
        parts = ["if ", self.condition(), ":\n", self.block()]
        if self.rng.random() < 0.2:
            parts += ["\nelif ", self.condition(), ":\n", self.block()]
        if self.rng.random() < 0.5:
            parts += ["\nelse:\n", self.block()]
        return node(*parts)

    def jump(self):
        jumps = ["break", "continue"] * 2 * self.in_loop + ([self.leave] if self.leave else [])
        return node("if ", self.fill("{bool}", 2), ":\n", self.block(self.fill(self._pick(jumps), 1)))

    def match(self):
        cases = []
        for pattern in self.rng.sample(["0", "1 | 4", "2", "Mode.HIGH"], self.rng.randint(1, 3)):
            guard = self.fill(" if {bool}" if self.rng.random() < 0.25 else "", 1)
            cases.append(node(f"case {pattern}", guard, ":\n", self.block()))
        if self.rng.random() < 0.6:
            cases.append(node("case _:\n", self.block()))
        return node(self.fill("match {int} % 5:\n", 1), Block(tuple(cases)))

    def unwrap(self):
        name, other = self.fresh("held"), self.fresh("error")
        if self.rng.random() < 0.5:
            header = self.fill(f"if ({name} := halve({{i32}})) is not None:\n", 1)
            return node(header, self.declare(name, "i32", writable=False).block())
        ok = node(f"case Ok({name}):\n", self.declare(name, "u32").block())
        error = node(f"case Err({other}):\n", self.declare(other, "i32").block())
        return node(self.fill("match unsigned({i32}):\n", 1), Block((ok, error)))

    def for_range(self):
        type, arguments = weighted(self.rng, RANGES)
        # An existing variable shows what the loop leaves in it.
        name = self.target(type, plain=True) if self.rng.random() < 0.25 else self.fresh("k")
        header = self.fill(f"for {name} in range({arguments}):\n", 1)
        return node(header, self.declare(name, type).loop_block())

    def for_items(self):
        if not self.arrays:
            raise Unavailable
        (array, type), (other, other_type) = self.rng.choices(self.arrays, k=2)
        item, second = self.fresh("item"), self.fresh("k")
        body = self.declare(item, type)
        header, body = self.rng.choice(
            [
                (f"{item} in {array}", body),
                (f"{second}, {item} in enumerate({array})", body.declare(second, "i32")),
                (f"{item}, {second} in zip({array}, {other})", body.declare(second, other_type)),
            ]
        )
        return node(f"for {header}:\n", body.loop_block())

    def while_loop(self):
        n = self.fresh("n")
        header = self.rng.choice(
            [
                f"while {n} < 4 and {{bool}}:\n    {n} += 1\n",
                f"while {{any}} and {n} < 3:\n    {n} += 1\n",
                f"while ({n} := {n} + 1) < {{i32}} % 6:\n",
                f"while True:\n    {n} += 1\n    if {n} > {{u32}} % 5:\n        break\n",
            ]
        )
        body = self.declare(n, "i32", writable=False)
        return node(f"{n} = «i32»(0)\n", self.fill(header, 1), body.loop_block())
