"""Each call, struct and constant of the bindings, against the vendor's header, by way of a C++ compiler.

CUDA_HOME and ROCM_PATH say where the headers lie, if that is not the usual place.
"""

import ctypes
import os
import subprocess
import warnings
from pathlib import Path

import pytest

from gust_cuda import cublas
from gust_cuda import driver as cuda
from gust_hip import driver as hip

# A type's shape is what the calling convention and the callee see of it.
PRELUDE = """
#include <cstddef>
#include <cstdio>
#include <string>
#include <type_traits>
template <class T> std::string shape() {
    if constexpr (std::is_pointer_v<T>) {
        using U = std::remove_cv_t<std::remove_pointer_t<T>>;
        if constexpr (std::is_class_v<U> || std::is_void_v<U>) return "*";
        else return "*" + shape<U>();
    } else return (std::is_floating_point_v<T> ? "f" : "i") + std::to_string(sizeof(T));
}
template <class R, class... A> void show(const char *name, R (**)(A...)) {
    printf("%s %s(%s)\\n", name, shape<R>().c_str(), (std::string() + ... + (shape<A>() + ",")).c_str());
}
#define CALL(name) show(#name, (decltype(&name) *)nullptr);
#define VALUE(text, ...) printf("%s %lld\\n", text, (long long)(__VA_ARGS__));
"""
# In C++, this header adds overloads for an older API. So it is read as C, with its own includes out of the way.
CUBLAS_PRELUDE = """
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <driver_types.h>
#include <library_types.h>
#include <stdint.h>
#pragma push_macro("__cplusplus")
#undef __cplusplus
#include <cublas_v2.h>
#pragma pop_macro("__cplusplus")
"""
STRUCTS = {
    cuda.CudaDriver: {"CUDA_KERNEL_NODE_PARAMS_v1": cuda.KernelNodeParams},
    hip.HipDriver: {"hipKernelNodeParams": hip.KernelNodeParams, "hipDeviceProp_tR0600": hip.DeviceProperties},
}
# Without the first macro, cuda.h gives the old symbols' names to their newest forms.
INCLUDES = {
    cuda.CudaDriver: ("CUDA_HOME", "/usr/local/cuda", "cuda.h", "__CUDA_API_VERSION_INTERNAL"),
    hip.HipDriver: ("ROCM_PATH", "/opt/rocm", "hip/hip_runtime_api.h", "__HIP_PLATFORM_AMD__"),
}


def shape(of):
    if of is ctypes.c_char_p:
        return "*i1"
    if of is ctypes.c_void_p:
        return "*"
    if issubclass(of, ctypes._Pointer):
        return "*" if issubclass(of._type_, ctypes.Structure) else "*" + shape(of._type_)
    return f"{'f' if of is ctypes.c_float else 'i'}{ctypes.sizeof(of)}"


def expectations(kind):
    """By C++ statement, what it must print."""
    for symbol, *types in kind.calls.values():
        result = "*i1" if symbol == "hipGetErrorName" else "i4"
        yield f"CALL({symbol})", f"{symbol} {result}({''.join(shape(of) + ',' for of in types)})"
    values = dict(kind.constants.values())
    for errors in kind.absent_errors, kind.fatal_errors, kind.setup_errors:
        values |= {name: code for code, name in errors.items()}
    for name, struct in STRUCTS[kind].items():
        values[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, of in struct._fields_:
            if not field.startswith("_"):
                values[f"offsetof({name}, {field})"] = getattr(struct, field).offset
                values[f"sizeof({name}::{field})"] = ctypes.sizeof(of)
    for text, value in values.items():
        yield f'VALUE("{text}", {text})', f"{text} {value}"


@pytest.mark.parametrize("kind", list(INCLUDES), ids=lambda kind: kind.backend)
def test_the_binding_matches_the_header(kind, tmp_path):
    variable, usual, header, macro = INCLUDES[kind]
    folder = Path(os.environ.get(variable, usual), "include")
    assert (folder / header).exists(), f"set {variable} to a folder that has include/{header}"
    pairs = list(expectations(kind))
    if kind is hip.HipDriver and "R0600" not in (folder / header).read_text(encoding="utf-8"):
        warnings.warn("these headers are HIP 5's, so hipGetDevicePropertiesR0600 is not checked", stacklevel=1)
        pairs = [pair for pair in pairs if "R0600" not in pair[0]]
    # In C++, HIP's header adds templates to some of its functions.
    compare(
        pairs,
        f"#define {macro}\n#define __HIP_DISABLE_CPP_FUNCTIONS__\n#include <{header}>\n",
        folder,
        tmp_path,
    )


CUDA_HEADERS = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")


@pytest.mark.skipif(not (CUDA_HEADERS / "cublas_v2.h").exists(), reason="CUDA_HOME has no include/cublas_v2.h")
def test_the_binding_of_cublas_matches_its_header(tmp_path):
    pairs = [(f'VALUE("{name}", {name})', f"{name} {value}") for name, value in cublas.CONSTANTS.items()]
    for symbol, types in cublas.CALLS.items():
        pairs.append((f"CALL({symbol})", f"{symbol} i4({''.join(shape(of) + ',' for of in types)})"))
    compare(pairs, CUBLAS_PRELUDE, CUDA_HEADERS, tmp_path)


def compare(pairs, include, folder, tmp_path):
    statements, wanted = zip(*pairs, strict=True)
    (tmp_path / "check.cpp").write_text(include + PRELUDE + "int main() {\n" + "\n".join(statements) + "\n}\n")
    build = ["c++", "-std=c++17", "-w", f"-I{folder}", "check.cpp", "-o", "check"]
    built = subprocess.run(build, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert subprocess.check_output([tmp_path / "check"], text=True).splitlines() == list(wanted)
