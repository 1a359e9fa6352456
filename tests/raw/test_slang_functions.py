"""A Python kernel calls a Slang function."""

import numpy as np
import pytest

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32, i32, u32

LIBRARY = """
    float scale(float x) { return 3 * x; }
    uint scale(uint x) { return 5 * x; }
    float2 swapped(float2 v, bool really) { return really ? v.yx : v; }
    float changes(inout float x) { x += 1; return x; }
"""


def applying(function):
    @gust.kernel
    def apply(id: SV_DispatchThreadID, y: RWStructuredBuffer[f32]) -> None:
        y[id.x] = function(y[id.x])

    return apply


def run(function):
    y = np.arange(3, dtype=np.float32)
    applying(function).dispatch(3, y)
    return y.tolist()


def bodiless(path, name="scale", **options):
    @gust.slang_function(path, name=name, **options)
    def function(x: f32) -> f32: ...

    return function


def test_a_gpu_runs_the_slang_and_the_others_run_the_python_body(device, write):
    @gust.slang_function(write("lib.slang", LIBRARY))
    def scale(x: f32) -> f32:
        return 4 * x

    assert run(scale) == ([0, 3, 6] if device.kind == "gpu" else [0, 4, 8])
    assert scale(2) == 8


def test_vectors_bools_and_overloads_pass(device, write):
    path = write("lib.slang", LIBRARY)

    @gust.slang_function(path)
    def swapped(v: Vec2, really: bool) -> Vec2:
        return v.yx if really else v

    @gust.slang_function(path, name="scale")
    def five_times(x: u32) -> u32:
        return 5 * x

    @gust.gpu
    def both(x: f32) -> f32:
        return swapped(Vec2(x, 10), x > 0).x + f32(five_times(u32(x)))

    assert run(both) == [0, 15, 20]
    assert both.map(np.arange(3, dtype=np.float32)).tolist() == [0, 15, 20]


def test_without_a_body_only_a_gpu_runs_it(device, write):
    function = bodiless(write("lib.slang", LIBRARY))
    if device.kind == "gpu":
        assert run(function) == [0, 3, 6]
    else:
        with pytest.raises(gust.MissingCapabilityError, match="Slang function that has no Python body"):
            run(function)


def test_without_a_body_the_host_refuses_it(write):
    with pytest.raises(gust.MissingCapabilityError, match="has no Python body"):
        bodiless(write("lib.slang", LIBRARY))(1.0)


@pytest.mark.parametrize(("file", "name"), [("lib.slang", "f(); evil"), ("a;b.slang", "f")])
def test_names_that_would_become_code_are_refused(write, file, name):
    with pytest.raises(gust.ArgumentError, match="must be a Slang identifier"):
        bodiless(write(file, LIBRARY), name)


@pytest.mark.only_on("gpu")
class TestOnAGpu:
    def test_other_types_than_slangs_are_refused_at_the_python_line(self, device, write):
        @gust.slang_function(write("lib.slang", LIBRARY))
        def scale(x: f32) -> i32: ...

        message = r"declares `int scale\(float\)`, but .*lib.slang:1 has .*`uint scale\(uint\)`"
        with pytest.raises(gust.CompileError, match=message) as caught:
            run(scale)
        assert (caught.value.code, caught.value.filename) == ("GUST-E0903", __file__)

    @pytest.mark.parametrize(
        ("name", "message"),
        [("changes", r"has `float changes\(inout float\)`"), ("absent", "no function"), ("sin", "no function")],
    )
    def test_a_function_that_the_file_does_not_offer_is_refused(self, device, write, name, message):
        with pytest.raises(gust.CompileError, match=message):
            run(bodiless(write("lib.slang", LIBRARY), name))

    @pytest.mark.parametrize(
        ("source", "message"),
        [
            ("float f();\nfloat scale(float x) { return oops; }", "undefined identifier 'oops'"),
            ("// 1\nuniform float k; float scale(float x) { return k; }", "`k` is a shader parameter"),
        ],
    )
    def test_a_fault_in_the_file_names_its_line(self, device, write, source, message):
        path = write("lib.slang", source)
        with pytest.raises(gust.CompileError, match=message) as caught:
            run(bodiless(path))
        assert (caught.value.filename, caught.value.lineno) == (str(path), 2)

    def test_a_function_that_is_not_public_is_the_users_fault(self, device, write):
        with pytest.raises(gust.CompileError, match=r"lib\.slang") as caught:
            run(bodiless(write("lib.slang", "module lib; float scale(float x) { return x; }")))
        assert "bug in GUST" not in str(caught.value)

    def test_imports_are_found_on_the_search_path(self, device, write):
        folder = write("shared/maths/factor.slang", "static const float K = 7;").parent.parent
        path = write("app/lib.slang", "import maths.factor; float scale(float x) { return K * x; }")
        assert run(bodiless(path, search_paths=[folder])) == [0, 7, 14]

    @pytest.mark.parametrize("names", [("lib", "lib"), ("one", "two")])
    def test_namesakes_in_two_folders_are_never_confused(self, device, write, names):
        def declared(folder, module):
            write(f"{folder}/inc/factor.slang", f"static const float K = {ord(folder)};")
            path = write(f"{folder}/{module}.slang", f"import factor; float {folder}(float x) {{ return K; }}")
            return bodiless(path, folder, search_paths=[path.parent / "inc"])

        first, second = declared("a", names[0]), declared("b", names[1])

        @gust.gpu
        def both(x: f32) -> f32:
            return first(x) + second(x)

        with pytest.raises(gust.CompileError, match="one kernel calls into"):
            run(both)

    def test_a_for_loop_is_refused_where_it_would_run_wrongly(self, device, write):
        loop = "float scale(float x) { for (int i = 0; i < 2; i++) x *= 2; return x; }"
        function = bodiless(write("lib.slang", loop))
        assert run(function) == [0, 4, 8]
        with gust.open_device("gpu", spirv=True) as other, gust.use(other):
            with pytest.raises(gust.CompileError, match="write the loop with `while`"):
                run(function)

    def test_wide_types_are_refused(self, device, write):
        @gust.slang_function(write("lib.slang", "float f(int64_t x) { return 1; }"))
        def f(x: gust.i64) -> f32: ...

        @gust.gpu
        def outer(x: f32) -> f32:
            return f(gust.i64(x))

        with pytest.raises(gust.CompileError, match="i64 cannot pass"):
            run(outer)
