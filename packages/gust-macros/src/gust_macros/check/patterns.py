"""`match`."""

import ast
from dataclasses import dataclass, field
from functools import partial

from gust_macros.check.branches import Arm, chain
from gust_macros.check.comparisons import compare, equals
from gust_macros.check.conditions import Test, condition, make_test, short_circuit
from gust_macros.check.conversions import is_named_tuple, items_of, known_int, record_class
from gust_macros.check.frame import UNREACHABLE, Frame, statement
from gust_macros.check.inference import concrete
from gust_macros.check.places import store_name
from gust_macros.check.values import NONE, Static, Value, describe
from gust_macros.declarations import Form, declaration_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.syntax import stored_names
from gust_macros.tree import Expr, Fail, Hole
from gust_macros.tree.build import TRUE, logical, negation, part
from gust_macros.types import BOOL, Option, Result, Scalar, Struct, Tuple

_FORMS = "match literals, enum members, None, `Ok(x)`, `Err(e)`, structs, tuples, names or `_`"


@dataclass
class _Found:
    """What one pattern binds, and the cases of the subject that it always matches."""

    bindings: list[tuple[str, Value]] = field(default_factory=list)
    cases: set[object] = field(default_factory=set)


@statement(ast.Match)
def _match(frame: Frame, node: ast.Match) -> None:
    subject = frame.hold(frame.evaluate(node.subject))
    covered: set[object] = set()
    rebound = stored_names(head for case in node.cases for head in (case.pattern, case.guard) if head)

    def test(case: ast.match_case, found: _Found) -> Test:
        # Once None is ruled out, a name captures the value itself.
        narrowed = isinstance(subject, Expr) and isinstance(subject.type, Option) and None in covered
        value = part(subject, 1) if isinstance(subject, Expr) and narrowed else subject
        if (
            narrowed
            and isinstance(node.subject, ast.Name)
            and node.subject.id in frame.variables
            and node.subject.id not in rebound
        ):
            frame.flow |= frame.fact(node.subject.id, "present")
        matched = _pattern(frame, case.pattern, value, found)
        if case.guard is None:
            covered.update(found.cases)
            return make_test(frame, matched)
        return short_circuit(
            frame, "and", [partial(make_test, frame, matched), partial(guard, case.guard, found)]
        )

    def guard(expression: ast.expr, found: _Found) -> Test:
        bind(found)
        return condition(frame, expression)

    def bind(found: _Found) -> None:
        while found.bindings:
            store_name(frame, *found.bindings.pop(0))

    def body(case: ast.match_case, found: _Found) -> None:
        bind(found)
        frame.execute(case.body)

    def unmatched() -> None:
        if isinstance(subject, Expr) and (cases := _cases(subject)) and cases <= covered:
            if isinstance(subject.type, Scalar) and subject.type.enum:
                site = frame.site(Hole(subject.type), f" is not a member of {subject.type}")
                frame.emit(Fail(frame.location, site, (subject,), always=False))
            frame.flow = UNREACHABLE

    pairs = [(case, _Found()) for case in node.cases]
    chain(frame, [Arm(c.pattern, partial(test, c, f), partial(body, c, f)) for c, f in pairs], unmatched)


def _cases(subject: Expr) -> set[object]:
    if isinstance(subject.type, Scalar) and subject.type.enum:
        return {int(member) for member in subject.type.enum}
    return (
        {"Ok", "Err"} if isinstance(subject.type, Result) else {True, False} if subject.type == BOOL else set()
    )


def _pattern(frame: Frame, node: ast.pattern, value: Value, found: _Found) -> Expr:
    match node:
        case ast.MatchValue():
            wanted = frame.evaluate(node.value)
            if (number := known_int(wanted)) is not None:
                found.cases.add(number)
            return equals(frame, value, wanted)
        case ast.MatchSingleton(value=None):
            found.cases.add(None)
            return compare(frame, ast.Is(), value, NONE)
        case ast.MatchSingleton() if isinstance(value, Expr) and value.type == BOOL:
            found.cases.add(node.value)
            return value if node.value else negation(value)
        case ast.MatchAs():
            test = _pattern(frame, node.pattern, value, found) if node.pattern else TRUE
            found.bindings += [(node.name, value)] if node.name else []
            return test
        case ast.MatchOr():
            count = len(found.bindings)
            tests = [_pattern(frame, option, value, found) for option in node.patterns]
            if len(found.bindings) > count:
                raise Refusal(Code.PATTERN, "an `|` pattern cannot bind names", "give each its own `case`")
            return logical("or", *tests)
        case ast.MatchSequence() if (
            not isinstance(value, Expr) or isinstance(value.type, Tuple) or is_named_tuple(value)
        ):
            items = items_of(frame, value)
            if items is not None and len(items) == len(node.patterns):
                return _all(frame, list(zip(node.patterns, items, strict=True)), found)
        case ast.MatchClass() if record_class(value) and not isinstance(value, Expr):
            return _pattern(frame, node, concrete(frame, value), found)
        case ast.MatchClass() if isinstance(value, Expr) and isinstance(value.type, Struct):
            if (matched := _class(frame, node, value, found)) is not None:
                return matched
    raise Refusal(Code.PATTERN, f"this pattern cannot match {describe(value)} in a kernel", _FORMS)


def _all(frame: Frame, pairs: list[tuple[ast.pattern, Value]], found: _Found) -> Expr:
    inner = _Found(found.bindings)
    return logical("and", *(_pattern(frame, node, value, inner) for node, value in pairs))


def _class(frame: Frame, node: ast.MatchClass, value: Expr, found: _Found) -> Expr | None:
    assert isinstance(value.type, Struct)
    cls = frame.evaluate(node.cls)
    declared = declaration_of(cls.value) if isinstance(cls, Static) else None
    names = [member.name for member in value.type.fields]
    if isinstance(value.type, Result) and isinstance(declared, Form) and declared.name in ("Ok", "Err"):
        positional = names[1:2] if declared.name == "Ok" else names[2:]
    elif isinstance(cls, Static) and cls.value is value.type.origin:
        positional = names
    else:
        return None
    if len(node.patterns) > len(positional) or not set(node.kwd_attrs) <= set(positional):
        return None
    named = [
        *zip(positional, node.patterns, strict=False),
        *zip(node.kwd_attrs, node.kwd_patterns, strict=True),
    ]
    inner = _all(frame, [(pattern, part(value, names.index(name))) for name, pattern in named], found)
    if not isinstance(declared, Form):
        return inner
    if inner is TRUE:
        found.cases.add(declared.name)
    return logical("and", part(value, 0) if declared.name == "Ok" else negation(part(value, 0)), inner)
