"""What the passes that replace one scalar type with another share."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from gust_macros.tree import Kernel, Memory
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import Array, Scalar, Struct, Type, parts


def holds_any(kernel: Kernel, scalars: Collection[Scalar]) -> bool:
    """For scalars that are not one word."""

    def holds(of: Type) -> bool:
        if isinstance(of, Scalar):
            return of in scalars
        return any(map(holds, parts(of))) if isinstance(of, Struct) else holds(of.element)

    memories: tuple[Memory, ...] = (*kernel.buffers, *kernel.shared, *kernel.tables)
    held = [each.element for each in memories]
    held += [each.type for function in kernel.functions for each in (*function.parameters, *function.locals)]
    held += [function.result for function in kernel.functions if function.result]
    return any(map(holds, (*kernel.entry.effects.scalars, *held)))


class Retyper(Rewriter):
    """Replaces scalars in every type. A subclass mends the expressions that convert them."""

    def __init__(self, replacements: Mapping[Scalar, Scalar]) -> None:
        super().__init__()
        self._replacements = replacements

    def new_type(self, of: Type) -> Type:
        if isinstance(of, Scalar):
            return self._replacements.get(of, of)
        if isinstance(of, Array):
            element = self.new_type(of.element)
            return of if element is of.element else replace(of, element=element)
        if isinstance(of, Struct):
            fields = tuple(field._replace(type=self.new_type(field.type)) for field in of.fields)
            return of if fields == of.fields else replace(of, fields=fields)
        return of
