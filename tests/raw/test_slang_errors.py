"""A fault in hand-written Slang is reported at the user's file and line."""

import numpy as np
import pytest

import gust
from gust import RawKernel

pytestmark = pytest.mark.slangc

MAIN = "[numthreads(1, 1, 1)] void main(RWStructuredBuffer<float> y) {{ y[0] = {}; }}"


def refusal(kernel):
    with pytest.raises(gust.CompileError) as caught:
        _ = kernel.parameters
    assert "bug in GUST" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("declaration", "use", "message"),
    [
        ("Texture2D<float> p;", "p.Load(int3(0))", "`p`, which has the type"),
        ("ByteAddressBuffer p;", "p.Load(0)", "`p`, which has the type ByteAddressBuffer"),
        ("StructuredBuffer<float3> p;", "p[0].x", "`p`, which holds float3, which Slang lays out in 16 bytes"),
        (
            "struct S { float a; bool on; }; StructuredBuffer<S> p;",
            "p[0].a",
            r"`p\.on`, which has the type bool",
        ),
        ("uniform half2 p;", "p.x", "`p`, which has the type half2"),
        (
            "struct S { column_major float2x2 m; }; uniform S p;",
            "p.m[0][1]",
            r"`p\.m`, which is a column_major",
        ),
        (
            "struct S { StructuredBuffer<float> b; float k; }; S p;",
            "p.b[0] * p.k",
            "`p`, which is a struct that",
        ),
        ("struct S { StructuredBuffer<float> b; }; S p;", "p.b[0]", "`p`, which is a struct that"),
        ("struct S { float k; }; ParameterBlock<S> p;", "p.k", "`p`, which is a ParameterBlock"),
        ("[SpecializationConstant] const int p = 1;", "p", "`p`, which is a specialization constant"),
        ("struct S { float a[9999999]; }; StructuredBuffer<S> p;", "p[0].a[1]", "larger than 65,536 bytes"),
        (
            "cbuffer C { float p : packoffset(c1); float q : packoffset(c0); }",
            "p + q",
            "`p`, which does not lie",
        ),
        ("cbuffer C { float q : packoffset(c0.y); float p : packoffset(c0); }", "p + q", "`p`, which does not"),
        ("uniform float y;", "::y", "`y`, which shares its name"),
    ],
)
def test_a_parameter_that_cannot_be_passed_is_refused_by_name(write, declaration, use, message):
    path = write("k.slang", f"// p\n{declaration}\n{MAIN.format(use)}")
    with pytest.raises(gust.CompileError, match=message) as caught:
        _ = RawKernel(path).parameters
    assert (caught.value.code, caught.value.filename, caught.value.lineno) == ("GUST-E0902", str(path), 2)


def test_an_error_in_an_import_names_that_file_and_line(write):
    inner = write("lib/inner.slang", "// one\n// two\nfloat f() { return missing; }")
    error = refusal(
        RawKernel(write("k.slang", "import inner;\n" + MAIN.format("f()")), search_paths=[inner.parent])
    )
    assert (error.code, error.filename, error.lineno) == ("GUST-E0901", str(inner), 3)
    assert "undefined identifier 'missing'" in str(error)


def test_a_missing_import_is_found_once_it_is_written(write):
    kernel = RawKernel(write("k.slang", "import later;\n" + MAIN.format("f()")))
    assert "search_paths" in str(refusal(kernel))
    write("later.slang", "float f() { return 1; }")
    assert list(kernel.parameters) == ["y"]


def test_a_missing_entry_point_lists_those_that_there_are(write):
    error = refusal(RawKernel(write("k.slang", '[shader("compute")] ' + MAIN.format(1)), "mian"))
    assert "no entry point `mian`" in str(error)
    assert "it has main" in str(error)


def test_double_is_refused_with_a_remedy(write):
    error = refusal(RawKernel(write("k.slang", "\n// 2\n" + MAIN.format("float(double(y[1]) * double(y[2]))"))))
    assert error.lineno == 2
    assert "use float" in str(error)


def test_a_file_that_cannot_be_watched_is_refused(write):
    write("hidden.h", "float f() { return 1; }")
    error = refusal(RawKernel(write("k.slang", '#inc\\\nlude "hidden.h"\n' + MAIN.format("f()"))))
    assert "cannot watch for edits" in str(error)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["absent.slang"], {}, "absent.slang cannot be read"),
        (["k.wgsl"], {}, "is not a .slang file"),
        ([3], {}, "expected the path"),
        (["k.slang", "main()"], {}, "must be a Slang identifier"),
        (["k.slang"], {"search_paths": "lib"}, "a list of folders"),
        (["k.slang"], {"search_paths": ["absent"]}, "not a folder"),
    ],
)
def test_wrong_options_are_refused_at_once(arguments, options, message):
    with pytest.raises(gust.ArgumentError, match=message):
        RawKernel(*arguments, **options)


def test_a_strict_profile_refuses_a_raw_kernel(write, monkeypatch):
    kernel = RawKernel(write("k.slang", MAIN.format(1)))
    monkeypatch.setenv("GUST_PROFILE", "native")
    with pytest.raises(gust.GustError, match="the RawKernel main needs the Slang compiler"):
        _ = kernel.parameters


@pytest.mark.gpu
@pytest.mark.only_on("gpu")
def test_what_wgpu_refuses_is_not_called_a_bug_in_gust(device, write):
    source = """
        float f() { __intrinsic_asm "nonsense()"; }
        [numthreads(1, 1, 1)] void main(RWStructuredBuffer<float> y) { y[0] = f(); }
    """
    path = write("k.slang", source)
    with pytest.raises(gust.CompileError, match="wgpu refused") as caught:
        RawKernel(path).dispatch(1, np.zeros(1, np.float32))
    assert caught.value.filename == str(path)
    assert "bug in GUST" not in str(caught.value)
