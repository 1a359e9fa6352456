"""Whatever a program changes, in its process or in its file, a call gives what a fresh process would."""

import ast
import importlib
import itertools
import json
import random
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from tests.language import changing_inputs
from tests.language.changing_inputs import HEADER, INPUTS, Input, outcome, program

import gust
import gust_macros
from gust import i32, i64


def spelled(text, place, number=0):
    return re.sub(r"\bN\b", str(number), re.sub(r"(?<=[A-Za-z])_\b", f"_{place}", text)) + "\n"


class History:
    """Changes the inputs of one running program, and writes the file that says the same after each change."""

    def __init__(self, folder, names, monkeypatch):
        self.folder, self.inputs, self.numbers = folder, [INPUTS[name] for name in names], [1] * len(names)
        self.module, self.steps, self.count = ModuleType(folder.name), [], itertools.count()
        monkeypatch.setitem(sys.modules, folder.name, self.module)
        self.run(self.text())
        self.look(f"{names}")

    def text(self):
        definitions = [spelled(each.definition, k, self.numbers[k]) for k, each in enumerate(self.inputs)]
        uses = [
            Input("", spelled(each.expression, k).strip(), (), spelled(each.statement, k).strip())
            for k, each in enumerate(self.inputs)
        ]
        return HEADER + "".join(definitions) + program(uses)

    def write(self, text):
        path = self.folder / f"step{next(self.count)}.py"
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, text):
        exec(compile(text, str(self.write(text)), "exec", dont_inherit=True), vars(self.module))

    def look(self, title):
        self.steps.append((title, self.write(self.text()), outcome(vars(self.module))))

    def change(self, place, how):
        self.numbers[place] = 3 - self.numbers[place]
        self.run(spelled(how, place, self.numbers[place]))
        self.look(f"{self.steps[0][0]} after {how!r}")


def assert_all_agree_with_a_fresh_process(histories):
    steps = [step for history in histories for step in history.steps]
    command = [sys.executable, changing_inputs.__file__, *(str(path) for _, path, _ in steps)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    results_by_key = {}
    for (title, _, ours), line in zip(steps, done.stdout.splitlines(), strict=True):
        fresh = json.loads(line)
        assert ours["results"] == fresh["results"], title
        # An artifact with this key may stand in for any other.
        for found in (ours, fresh):
            assert results_by_key.setdefault(found["key"], found["results"]) == found["results"], title


@pytest.mark.slow
def test_each_change_to_each_input_is_seen(tmp_path_factory, monkeypatch):
    histories = []
    for name, each in INPUTS.items():
        for how in (each.definition, *each.changes):
            history = History(tmp_path_factory.mktemp("one"), [name], monkeypatch)
            history.change(0, how)
            before, after = (step[2]["results"] for step in history.steps)
            assert before[0] != after[0] and before[1] != after[1], history.steps[-1][0]
            if "reload" in how:
                history.change(0, how)
            histories.append(history)
    assert_all_agree_with_a_fresh_process(histories)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 60), marks=pytest.mark.slow)])
def test_random_changes_to_random_programs_are_seen(seeds, tmp_path_factory, monkeypatch):
    histories = []
    for seed in seeds:
        choose = random.Random(seed)
        history = History(tmp_path_factory.mktemp("many"), choose.sample(sorted(INPUTS), 4), monkeypatch)
        # Two ways of changing one input need not commute, so each input keeps to one.
        ways = [choose.choice([each.definition, *each.changes]) for each in history.inputs]
        for place in choose.choices(range(4), k=5):
            history.change(place, ways[place])
        histories.append(history)
    assert_all_agree_with_a_fresh_process(histories)


@dataclass
class Body:
    mass: int


def test_a_loop_tells_one_object_from_two(device):
    def pull(p, q):
        out = np.zeros(2, np.int32)

        @gust.par_for(1)
        def _(i: int) -> None:
            out[0] = 0 if p is q else p.mass * q.mass
            out[1] = p == q

        return out.tolist()

    a, b, c = Body(2), Body(3), Body(2)
    assert [pull(a, a), pull(a, b), pull(a, c), pull(b, b)] == [[0, 1], [6, 0], [4, 1], [0, 1]]


_WIDTHS = """
import gust, numpy as np
def is_positive(T):
    out = np.zeros(1, np.int32)
    @gust.par_for(1)
    def _(i: int) -> None:
        v: T = 2**31 - 1
        out[i] = v + 1 > 0
    return out[0]
"""


@pytest.mark.parametrize("first", ["", "from __future__ import annotations"])
def test_a_loop_follows_a_local_type_that_only_an_annotation_names(device, first):
    is_positive = gust.from_source(first + _WIDTHS).is_positive
    assert [is_positive(of) for of in (i32, i64, i32)] == [0, 1, 0]


def test_a_loop_follows_what_it_prints(device, capsys):
    body = Body(1)
    for body.mass in (1, 2):

        @gust.par_for(1)
        def _(i: int) -> None:
            print(body)

    assert capsys.readouterr().out == "Body(mass=1)\nBody(mass=2)\n"


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a text as a module, and gives that and its file."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "edited.py"

    def load(text):
        path.write_text(text, encoding="utf-8")
        return importlib.import_module("edited"), path

    with gust.use(gust.open_device("twin")):
        yield load
    del sys.modules["edited"]


def test_equal_code_from_another_text_is_translated_again(imported):
    module, path = imported(_WIDTHS.replace("v: T", "v: gust.i32"))
    assert module.is_positive(None) == 0
    path.write_text(_WIDTHS.replace("v: T", "v: gust.i64") + "\n", encoding="utf-8")
    assert importlib.reload(module).is_positive(None) == 1


def test_a_file_that_is_edited_under_a_running_program_is_not_taken_for_it(imported):
    module, path = imported(_WIDTHS)
    path.write_text(_WIDTHS.replace("v + 1 > 0", "v + 1 <= 0"), encoding="utf-8")
    with pytest.raises(gust.CompileError, match="has changed since Python loaded it"):
        module.is_positive(i32)
    assert importlib.reload(module).is_positive(i32) == 1


def test_a_loop_that_has_run_keeps_its_text_when_its_file_is_edited(imported):
    module, path = imported(_WIDTHS)
    assert module.is_positive(i32) == 0
    path.write_text("\n\n" + _WIDTHS.replace("v + 1 > 0", "7"), encoding="utf-8")
    assert module.is_positive(i64) == 1


def test_a_mapped_function_follows_its_own_code_and_defaults(device):
    @gust.gpu
    def shift(x: i32, by: i32 = 1, *, times: i32 = 1) -> i32:
        return (x + by) * times

    def other(x, by, *, times):
        return (x - by) * times

    for change in (
        lambda: None,
        lambda: setattr(shift, "__defaults__", (5,)),
        lambda: shift.__kwdefaults__.update(times=3),
        lambda: setattr(shift, "__code__", other.__code__),
    ):
        change()
        assert shift.map([10])[0] == shift(10)


def test_a_refusal_ends_when_its_remedy_is_followed(device):
    @gust.gpu
    def outer(x: i32) -> i32:
        return later(x)

    with pytest.raises(gust.CompileError, match="`later` is not defined"):
        outer.map([1])

    def later(x):
        return x + 1

    assert outer.map([1])[0] == 2


def test_only_the_door_looks_into_python_objects():
    door = {"captures", "loop_captures", "guards", "facts", "schema1"}
    prying = {"_thing", "unsealed", "__globals__", "__defaults__", "__kwdefaults__", "__dict__", "vars", "eval"}
    for path in (Path(gust_macros.__file__).parent / "check").glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        used = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}
        allowed = prying if path.stem in door else {"_thing", "vars"} if path.stem == "values" else set()
        assert used & prying <= allowed, path.name
