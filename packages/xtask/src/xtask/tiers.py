"""The check tiers. Each is a pytest marker, which `tests/conftest.py` gives to every test."""

TIERS = {
    "unit": "the translator, the host API and the twin",
    "cpu": "the native CPU device",
    "slangc": "compilation by Slang",
    "reflect": "the reflection gate",
    "gpu": "kernels on a GPU adapter",
    "spirv": "the SPIR-V route",
    "ptx": "the code and the runtime for CUDA and HIP, with no card",
    "web": "kernels in a browser",
    "ecosystem": "PyTorch, pandas, Jupyter and Dask",
    "docs": "the documents' links and code, and the site",
    "release": "the sdists and wheels, and installing them",
}
# The others need the network, or more than the `test` extra installs.
ROUTINE_TIERS = ["unit", "cpu", "slangc", "reflect", "gpu"]
# The programs that a tier needs on PATH, and where to get each.
TOOLS = {
    "spirv": {"spirv-val": "conda-forge's spirv-tools has one that is new enough"},
    "ptx": {
        "ptxas": "conda-forge's cuda-nvcc-tools has it",
        "ld.lld": "conda-forge's lld has it",
        "llvm-readelf": "conda-forge's llvm-tools has one that is new enough",
    },
    "web": {"tsc": "npm's typescript has it"},
}
