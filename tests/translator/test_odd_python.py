"""Any Python function is refused with a CompileError, or becomes a kernel that every device can compile."""

import ast
import random

import pytest
from tests.translator import odd_grammar
from tests.translator.odd_python import SOURCES, run

each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.__name__)


def test_the_grammar_has_every_kind_of_statement_expression_and_pattern():
    kinds = {kind for base in (ast.stmt, ast.expr, ast.pattern) for kind in base.__subclasses__()}
    for seed in range(3000):
        try:
            kinds -= set(map(type, ast.walk(ast.parse(odd_grammar.statement(random.Random(seed))))))
        except SyntaxError:
            pass
    assert {kind.__name__ for kind in kinds} <= {"TypeAlias", "TemplateStr", "Interpolation"}  # After 3.11.


@pytest.mark.slow
@each_source
def test_odd_python_raises_nothing_but_compile_errors(source):
    tried, accepted = map(sum, zip(*(run(source, seed, []) for seed in range(5))))
    assert 0 < accepted < tried


@pytest.mark.slow
@each_source
def test_what_is_accepted_compiles(device, source):
    assert sum(run(source, seed, [device])[1] for seed in range(5, 8)) > 0
