"""What a recording cannot carry is refused at its line, and its paths cover every length."""

import json

import numpy as np
import pytest

import gust

from .browser import gust_build

HEADER = """
import math, time
import numpy as np
import gust, gust_algo
from gust import GpuVec, f32
count, table, state = 0, np.zeros(4, np.float32), GpuVec.zeros(4, f32)

@gust.pipeline
def run(x: GpuVec[f32], k: float, n: int):
    global count, state
"""
# The body, the cause, and a body that follows the remedy.
CASES = {
    "loop on a read": ("while x[0] > 0: x = x - 1", "decides again and again", "return x - 1, x[0] > 0"),
    "loop on a scalar": ("for _ in range(n): x += 1", "`n` as the number of a loop's rounds", "x += n"),
    "loop on a length": ("for i in range(len(x)): x[i] = 0", "the length of `x`", "x[:] = 0"),
    "constant": (
        "gust.gpu(lambda v: v * k).map(x)",
        "`k` would be compiled into a kernel",
        "gust.gpu(lambda v, k: v * k).map(x, k)",
    ),
    "key": ("x *= {0: 1.0}.get(n, 2.0)", "`n` as a key", "x *= 1.0 if n == 0 else 2.0"),
    "foreign function": ("x *= math.erf(k)", "`k` as a Python float", "x *= math.tanh(k)"),
    "list": ("return sum(x.tolist())", "contents in NumPy or in a list", "return x.sum()"),
    "NumPy's function": ("return np.fft.fft(x)", "contents in NumPy", "return x"),
    "host array": ("gust.gpu(lambda v: v).map(state, out=table)", "contents in NumPy", "state[...] = table"),
    "counter": ("count += 1", "changes `count`", "return count + n"),
    "rebinding": ("state = state + k", "changes `state`", "state[...] = state + k"),
    "host store": ("table[0] += 1", "changes `table`", "state[0] += 1"),
    "random": ("x += np.random.rand()", "changes `np.random`", "x += k"),
    "unseeded": ("x += np.random.default_rng().random()", "do different work", "x += k"),
    "time": ("x += int(time.time()) % 2", "another value at each call", "x += k"),
    "doubles": ("return x + np.ones(len(x))", "float64", "return x + np.ones(len(x), dtype=np.float32)"),
    "device": ("return GpuVec.zeros(2, f32, device=gust.open_device('twin'))", "only its own", "return x"),
    "result": ("return math", "returns a module", "return None"),
}


def built(folder, source):
    (path := folder / f"app_{len(source)}_{folder.name}.py").write_text(source)
    return gust_build(path, folder), path


@pytest.mark.parametrize("case", CASES)
def test_what_cannot_be_carried_is_refused(tmp_path, case):
    body, cause, _ = CASES[case]
    done, path = built(tmp_path, f"{HEADER}    {body}\n")
    assert done.exit_code == 1
    assert "the pipeline `run` cannot be recorded" in done.output and cause in done.output
    assert f"{path.name}:" in done.output and "= help: " in done.output
    assert not path.with_suffix(".js").exists()


def test_the_remedies_work(tmp_path):
    start = HEADER.index("@gust.pipeline")
    bodies = dict.fromkeys(mended for _, _, mended in CASES.values())
    functions = [f"{HEADER[start:].replace('run', f'run{at}')}    {body}\n" for at, body in enumerate(bodies)]
    done, _ = built(tmp_path, HEADER[:start] + "\n".join(functions))
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        ("x", "`x` has no annotation"),
        ("x: np.ndarray", "does not say what the array holds"),
        ("x: np.typing.NDArray[np.float64]", "holds f64"),
        ("x: str", "is not a kernel type"),
        ("*x: float", "cannot fill `*x`"),
    ],
)
def test_a_parameter_needs_a_type_that_a_page_has(tmp_path, signature, cause):
    done, _ = built(
        tmp_path, f"import gust, numpy as np, numpy.typing\n@gust.pipeline\ndef run({signature}): pass\n"
    )
    assert done.exit_code == 1 and cause in done.output


def test_in_python_a_pipeline_just_runs():
    assert gust.pipeline(shapes={"x": 3})(lambda x: x + 1)(2) == 3
    with pytest.raises(gust.ArgumentError, match="each axis"):
        gust.pipeline(shapes={"x": 1.5})


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_some_path_holds_at_every_length(tmp_path):
    body = "return gust_algo.sum(x), gust_algo.exclusive_scan(x), gust_algo.sort(x), (x[1:] * k).max(initial=0)"
    done, path = built(tmp_path, f"{HEADER}    {body}\n")
    assert done.exit_code == 0, done.output
    record = path.with_suffix(".js").read_text().partition("const RECORD = ")[2].partition(";\n")[0]
    (pipeline,) = json.loads(record)["pipelines"]
    lengths = np.r_[:300_000, np.random.default_rng(0).integers(0, 2**29, 100_000), 2**29]
    special = {"is_negative": lambda x: x < 0, "is_zero": lambda x: x == 0}
    values = []
    for name, detail, *operands in pipeline["formulas"]:
        if name == "sum":
            terms = (
                int(scale) * np.prod([values[each] for each in factors], axis=0, dtype=int)
                for scale, *factors in detail
            )
            values.append(sum(terms))
        elif name in ("input", "read", "number", "float32"):
            values.append(lengths)
        else:
            values.append((special.get(name) or getattr(np, name))(*(values[each] for each in operands)))
    covered = np.zeros(len(lengths), bool)
    for numbers in pipeline["paths"]:
        guards = [
            pipeline["guards"][each] for stage in numbers[:-1:2] for each in pipeline["guardLists"][stage]
        ]
        if pipeline["outcomes"][numbers[-1]][0] != "error":
            covered |= np.all([values[formula] == answer for formula, answer in guards], axis=0)
    assert covered.all(), lengths[~covered]
