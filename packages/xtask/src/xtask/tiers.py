"""The check tiers. Each is a pytest marker, which `tests/conftest.py` gives to every test."""

TIERS = {
    "unit": "the translator, the host API and the twin",
    "cpu": "the native CPU device",
    "slangc": "compilation by Slang",
    "reflect": "the reflection gate",
    "gpu": "kernels on a GPU adapter",
    "spirv": "the SPIR-V route",
}
# The spirv tier needs tools that pip cannot install.
ROUTINE_TIERS = [tier for tier in TIERS if tier != "spirv"]
