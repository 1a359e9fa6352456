"""What a kernel prints and asserts reads as it does in Python."""

import numpy as np
import pytest

FLOAT_SPECS = [".2f", ".0f", "+010.3f", ",.1f", "012,.1f", ".1%", "z.1f"]
FLOAT_SPECS += ["e", ".0e", "#.0E", "g", ".3g", "#G", ".3"]
INTEGER_SPECS = ["", "d", "+6d", "<6", "*^9", "06", " d", ",", "09,d", "_"]
INTEGER_SPECS += ["#x", "#010b", "X", "_b", "o", ".2f", "e"]
FLOATS = [0.0, -0.0, 0.5, 2.5, -0.125, 0.1, 999.96, 100.0, 123456.7]
FLOATS += [1e-5, -1e-30, 3e38, 1e16, 2.0**-96, np.inf, np.nan]
INTEGERS = [0, 7, -255, 1234567, -(2**31)]


def test_numbers_are_formatted_as_python_formats_them(build, tmp_path):
    def line(specs):
        return "|".join(f"{{x[id.x]:{spec}}}" for spec in specs)

    (path := tmp_path / "formats.py").write_text(f"""
from gust import *

@kernel(independent=True)
def floats(id: SV_DispatchThreadID, x: StructuredBuffer[f32]) -> None:
    print(f"{line(["", *FLOAT_SPECS])}")

@kernel(independent=True)
def integers(id: SV_DispatchThreadID, x: StructuredBuffer[i32]) -> None:
    print(f"{line(INTEGER_SPECS)}")
""")
    floats, script = np.array(FLOATS, "f4"), "await gpu.kernels[name](x.length, {x}); return printed[0]"
    assert build(path)(script, name="floats", x=floats).splitlines() == [
        "|".join([repr(float(str(x))), *(format(float(x), spec) for spec in FLOAT_SPECS)]) for x in floats
    ]
    assert build(path)(script, name="integers", x=INTEGERS).splitlines() == [
        "|".join(format(x, spec) for spec in INTEGER_SPECS) for x in INTEGERS
    ]


def test_aggregates_print_as_their_reprs(run):
    inner = {"flag": True, "corners": [[1, 2, 3], [4, 5, 6]]}
    body = {"mass": 0.1, "position": [1, 2, 3], "mood": 5, "inner": inner, "serial": 2**64 - 1}
    args = {"body": body, "outcome": {"ok": False, "error": 1}, "pair": [None, [[1, 2], [3, 4]]]}
    assert run("await gpu.kernels.show(1, args); return printed", args=args) == [
        "Body(mass=0.1, position=Vec3(1.0, 2.0, 3.0), mood=<Mood.WILD: 5>, "
        "inner=Inner(flag=True, corners=[Vec3(1.0, 2.0, 3.0), Vec3(4.0, 5.0, 6.0)]), "
        "serial=18446744073709551615) "
        "Err(<Mood.CALM: 1>) (None, Mat2([1.0, 2.0], [3.0, 4.0])) 5 <Mood.WILD: 5> 1      Vec3(1.0, 2.0, 3.0)\n"
    ]


@pytest.mark.parametrize(("n", "shown"), [(700, 700), (60_000, (2**18 - 128) // 5)])
def test_prints_come_in_the_order_of_invocations_as_far_as_they_fit(run, n, shown):
    text = run("await gpu.kernels.positive(x.length, {x}); return printed[0]", x=np.ones(n, "i4"))
    numbers = [int(line.removeprefix("at ")) for line in text.splitlines()]
    assert numbers == sorted(set(numbers))
    assert len(numbers) == shown


def test_a_failed_assertion_names_its_line_and_leaves_the_array(run):
    script = """
    const error = await gpu.kernels.positive(3, {x}).catch((error) => error);
    return [error instanceof gust.KernelError, error.message, error.filename, error.lineno, x];
    """
    is_kernel_error, message, filename, lineno, x = run(script, x=[1, -4, 1])
    assert (is_kernel_error, filename, x) == (True, "web_kernels.py", [1, -4, 1])
    assert message.splitlines() == [
        "assertion failed: found -4",
        f"  at web_kernels.py:{lineno}, in invocation (1, 0, 0)",
        '    assert x[id.x] > 0, f"found {x[id.x]}"',
    ]


WARNINGS = """
const warned = [], warn = console.warn;
console.warn = (text) => warned.push(text);
try { %s } finally { console.warn = warn; }
return warned;
"""


@pytest.mark.parametrize("wait", ["gpu.synchronize()", "out.read()"])
def test_a_bad_index_is_logged_once_by_the_next_wait(run, wait):
    script = f"""
    const grid = gpu.zeros("i32", [2, 3]), out = gpu.zeros("i32", [3, 2]);
    await gpu.kernels.transpose([3, 2], {{grid, out}});
    await {wait};
    warned.push("good");
    for (let round = 0; round < 2; round++) {{
      await gpu.kernels.transpose([3, 3], {{grid, out}});
      await {wait};
    }}"""
    good, bad = run(WARNINGS % script)
    assert good == "good"
    assert "GUST-W0901" in bad and "index 2 is out of range" in bad and "web_kernels.py:" in bad


def test_a_kernel_with_no_buffer_to_spare_runs_and_says_that_it_is_unchecked(build, tmp_path):
    inputs = "".join(f"{name}: StructuredBuffer[i32], " for name in "abcdefg")
    (path := tmp_path / "crowded.py").write_text(f"""
from gust import *

@kernel(independent=True)
def add(id: SV_DispatchThreadID, {inputs}out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = a[0] + b[0] + c[0] + d[0] + e[0] + f[0] + g[0]
""")
    script = "await gpu.kernels.add(1, {...args, out}); warned.push(out[0]);"
    args = dict.fromkeys("abcdefg", np.int32([3]))
    notice, total = build(path)(WARNINGS % script, args=args, out=np.int32([0]))
    assert "GUST-W0941" in notice and total == 21
