"""Code objects for AMD's cards, as LLVM's own linker makes them and as its tools read them."""

import json
import re
import subprocess

import pytest
from tests.tree.corpus import corpus

import gust
from gust import f32
from gust_cli.forms import plainest
from gust_llvm import compiler
from gust_llvm.compiled import MAX_SHARED_BYTES, Options, amd_target
from gust_llvm.compiler import compile_kernel
from gust_llvm.emit import functions
from gust_llvm.link import link
from gust_llvm.pipeline import optimised
from gust_macros.convention import block_of

from .card import TARGETS

CARDS = ["gfx90a", "gfx942", "gfx1100"]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def inspect(path):
    (found,) = json.loads(run("llvm-readelf", "--elf-output-style=JSON", "--all", "--dyn-symbols", path))
    return found


def sections(path):
    """By name: the address and the bytes."""
    found, data = (each["Section"] for each in inspect(path)["Sections"]), path.read_bytes()
    return {s["Name"]["Name"]: (s["Address"], data[s["Offset"] : s["Offset"] + s["Size"]]) for s in found}


def exports(path):
    symbols = (each["Symbol"] for each in inspect(path)["DynamicSymbols"])
    return {s["Name"]["Name"]: (s["Value"], s["Size"], s["Type"], s["Binding"], s["Other"]) for s in symbols}


@gust.gpu
def with_a_table(x: f32) -> f32:
    return gust.sin(x) + gust.tan(x)


@pytest.mark.parametrize("card", CARDS)
def test_the_code_object_holds_what_lld_makes_at_the_same_addresses(card, tmp_path, monkeypatch):
    monkeypatch.setattr(functions, "_MOST_INLINED", 0)  # So that it has calls to relocate, too.
    text, _ = compiler.to_ir(plainest(with_a_table), TARGETS[card], Options())
    machine = compiler.target_machine(TARGETS[card])
    with optimised("with_a_table", text, machine, compiler.LEVEL) as module:
        relocatable = machine.emit_object(module)
    source, ours, theirs = (tmp_path / name for name in ("kernel.o", "ours", "theirs"))
    source.write_bytes(relocatable)
    ours.write_bytes(link(relocatable))
    mine = sections(ours)
    held = [name for name in mine if name.startswith((".rodata", ".text"))]
    script = " ".join(f"{name} {mine[name][0]} : {{ *({name}) }}" for name in held)
    (tmp_path / "script").write_text(f"SECTIONS {{ {script} }}")
    run("ld.lld", "-shared", "-O0", "-T", tmp_path / "script", source, "-o", theirs)

    assert "R_AMDGPU_REL32_HI" in run("llvm-readelf", "--relocations", source)
    assert {name: mine[name] for name in held} == {name: sections(theirs)[name] for name in held}
    assert mine[".note"][1] == sections(theirs)[".note"][1]
    assert exports(ours) == exports(theirs)
    for field in ("Ident", "Type", "Machine", "Flags"):
        assert inspect(ours)["ElfHeader"][field] == inspect(theirs)["ElfHeader"][field]


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("name", [name for name in corpus() if name not in ("seed 2", "seed 3", "seed 4")])
def test_the_code_object_describes_the_launch_that_the_record_does(name, card, tmp_path):
    kernel = corpus()[name]
    compiled = compile_kernel(kernel, TARGETS[card], Options())
    (path := tmp_path / "kernel").write_bytes(compiled.code)
    listing = run("llvm-readelf", "--notes", "--program-headers", "--dynamic", "--hash-symbols", path)
    notes = dict(re.findall(r"\.(\w+): +(\S+)", listing))

    assert f"amdgcn-amd-amdhsa--{card}" in listing and "hidden_" not in listing
    assert re.search(r"OBJECT +GLOBAL .* gust_main\.kd", listing) and notes["symbol"] == "gust_main.kd"
    assert int(notes["kernarg_segment_size"]) == compiled.addresses.size + block_of(kernel).size
    assert int(notes["wavefront_size"]) == (32 if card == "gfx1100" else 64)
    assert int(notes["group_segment_fixed_size"]) <= MAX_SHARED_BYTES["amdgcn"]  # Locals may lie there.
    assert int(notes["max_flat_workgroup_size"]) == compiled.block[0] * compiled.block[1] * compiled.block[2]
    assert notes["uses_dynamic_stack"] == "false"


@pytest.mark.parametrize("processor", compiler.AMD_PROCESSORS)
def test_every_listed_processor_compiles(processor):
    assert (
        compile_kernel(corpus()["together"], amd_target(f"{processor}:xnack-"), Options()).code[:4]
        == b"\x7fELF"
    )


def test_another_processor_is_refused():
    with pytest.raises(gust.DeviceLimitError, match="gfx942.*not for gfx803"):
        compile_kernel(corpus()["saxpy"], amd_target("gfx803"), Options())
