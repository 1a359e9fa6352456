"""Random structs against Slang's own layout, and random graphs against NumPy run in order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tests.reliability.rig import add

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust._slang import bridge

SLANG = {"f32": "float", "i32": "int", "u32": "uint", "f16": "half"} | {
    f"{prefix}Vec{count}": f"{scalar}{count}"
    for prefix, scalar in (("", "float"), ("I", "int"), ("U", "uint"))
    for count in (2, 3, 4)
}
# A field is a type with a count, which is 0 unless it is an array. A struct is a list of fields.
COUNTS = st.sampled_from([0, 0, 0, 1, 3])
LEAVES = st.sampled_from(sorted(SLANG))


def structs_of(types):
    return st.lists(st.tuples(types, COUNTS), min_size=1, max_size=4)


STRUCTS = structs_of(LEAVES | structs_of(LEAVES | structs_of(LEAVES)))


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def declare(struct, python, slang):
    """Appends the declarations in both languages, with no help from the emitter, and gives the name."""
    fields = [(declare(of, python, slang) if isinstance(of, list) else of, count) for of, count in struct]
    name = f"S{len(python)}"
    lines = [f"    m{n}: {f'Array[{of}, {count}]' if count else of}\n" for n, (of, count) in enumerate(fields)]
    python.append(f"@struct\nclass {name}:\n{''.join(lines)}")
    lines = [f"{SLANG.get(of, of)} m{n}{f'[{count}]' * bool(count)};" for n, (of, count) in enumerate(fields)]
    slang.append(f"struct {name} {{ {' '.join(lines)} }};\n")
    return name


def assert_same_layout(dtype, shape):
    if shape.item:
        # NumPy has no room for padding between the three-component vectors of an array.
        stride = 12 if dtype.shape[1:] == (3,) else shape.item.stride
        assert (dtype.shape[0], dtype.itemsize) == (shape.count, shape.count * stride)
        assert_same_layout(dtype.base, shape.item)
    for name, offset, field in shape.fields:
        assert dtype.fields[name][1] == offset
        assert_same_layout(dtype[name], field)
    assert not shape.fields or dtype.itemsize == shape.stride


@pytest.mark.reflect
@seeded(40)
@given(STRUCTS)
def test_a_structs_dtype_is_laid_out_as_slang_reflects_it(struct):
    python, slang = [], []
    name = declare(struct, python, slang)
    slang.append(
        f"RWStructuredBuffer<{name}> items;\n[numthreads(1, 1, 1)] void run() {{ items[0] = items[1]; }}"
    )
    reflected = bridge.compile_slang("".join(slang), "run").interface.parameters["items"].element
    module = gust.from_source("from gust import *\n" + "".join(python))
    assert_same_layout(gust.dtype(getattr(module, name)), reflected)


@gust.kernel
def mix(id: SV_DispatchThreadID, source: StructuredBuffer[i32], target: RWStructuredBuffer[i32]) -> None:
    target[id.x] = target[id.x] * 31 + source[len(source) - 1 - id.x]


SIZE = 5
NODES = st.tuples(
    st.sampled_from(["write", "read", "add", "mix", "indirect", "count"]), st.integers(0, 2), st.integers(-1, 6)
)


def test_a_graph_gives_what_its_nodes_give_one_after_another(device):
    @seeded(40)
    @given(st.lists(NODES, min_size=4, max_size=14), st.booleans())
    def check(nodes, as_job):
        vecs, count = [GpuVec.zeros(SIZE, i32) for _ in range(3)], GpuVec.zeros(1, i32)
        graph, tokens = gust.StagedGraph(), []
        for verb, which, k in nodes:
            vec = vecs[which]
            match verb:
                case "write":
                    graph.write(vec, np.arange(SIZE - which, dtype=np.int32) + k, start=which)
                case "read":
                    tokens.append(graph.read(vec, k % SIZE))
                case "add":
                    graph.run(add.call(SIZE, vec, k))
                case "mix":
                    graph.run(mix.call(SIZE, vecs[which - 1], vec))
                case "indirect":
                    graph.run_indirect(add.call(SIZE, vec, 100), count)
                case "count":
                    graph.write(count, [k])
        outputs = [graph.submit() if as_job else graph.execute() for _ in range(2)]

        arrays, limit = np.zeros((3, SIZE), np.int32), 0
        for output in outputs:
            found, reads = output.wait() if as_job else output, iter(tokens)
            for verb, which, k in nodes:
                array = arrays[which]
                match verb:
                    case "write":
                        array[which:] = np.arange(SIZE - which) + k
                    case "read":
                        assert_array_equal(found[next(reads)], array[k % SIZE :])
                    case "add":
                        array += k
                    case "mix":
                        array[:] = array * 31 + arrays[which - 1][::-1]
                    case "indirect":
                        array[: max(limit, 0)] += 100
                    case "count":
                        limit = k
        assert_array_equal([vec.to_numpy() for vec in vecs], arrays)

    check()
