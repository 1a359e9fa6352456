"""Which values may differ between invocations, and which ops only some of them may reach."""

from gust_macros.passes.derivatives.ssa import Op, Region, Value, carried

_OWN = ("thread", "local", "group", "lane")


def varying_in(top: Region) -> set[Value | Op]:
    found: set[Value | Op] = set()

    def visit(region: Region, is_divergent: bool) -> None:
        for op in region.ops:
            if is_divergent:
                found.add(op)
            differs = not found.isdisjoint(op.inputs)
            if op.kind == "branch":
                for side in op.regions:
                    visit(side, is_divergent or differs)
                rows = zip(op.outputs, *(side.results for side in op.regions), strict=True)
                found.update(output for output, *sides in rows if differs or not found.isdisjoint(sides))
            elif op.kind == "loop":
                (body,) = op.regions
                diverges = not found.isdisjoint((*op.inputs[:2], body.results[0]))
                found.update(body.parameters[:1] if op.inputs[0] in found else ())
                for output, parameter, first, following in carried(op):
                    found.update((output, parameter) if {first, following} & found else (output,) * diverges)
                visit(body, is_divergent or diverges)
            elif (
                differs
                or op.kind in ("load", "atomic", "subgroup")
                or (op.kind == "given" and op.detail.which in _OWN)
            ):
                found.update(op.outputs)

    size = -1
    while size != (size := len(found)):
        visit(top, False)
    return found
