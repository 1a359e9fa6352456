"""One notebook, run by a real Jupyter kernel. Each test reads the output of some of its cells."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

CELLS = {
    "define": """
import numpy as np
import gust
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f32

GAIN = 2.0

@gust.struct
class Line:
    offset: f32

@gust.gpu
def shape(x: f32) -> f32:
    return x

@gust.gpu
def height(x: f32, line: Line) -> f32:
    return GAIN * shape(x) + line.offset

@gust.kernel(workgroup_size=32)
def fill(id: SV_DispatchThreadID, line: Line, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = height(f32(id.x), line)

def run():
    out = np.zeros(3, np.float32)
    fill.dispatch(3, Line(1), out)
    return out.tolist()

run()""",
    "constant": "GAIN = 3.0\nrun()",
    "helper": "@gust.gpu\ndef shape(x: f32) -> f32:\n    return x * x\n\nrun()",
    "struct": "@gust.struct\nclass Line:\n    offset: f32\n\nrun()",
    "mistake": "# A comment\n@gust.gpu\ndef wrong(x: f32) -> f32:\n    return x + missing",
    "compile error": "wrong.map([1])",
    "mended": "missing = 5\nwrong.map([1]).tolist()",
    "failure": "@gust.gpu\ndef checked(x: f32) -> f32:\n    assert x > 0\n    return x\n\nchecked.map([1, 0])",
    "array": "a = np.ones(3, np.float32)",
    "loop": "@gust.par_for(3)\ndef _(i: int) -> None:\n    a[i] += i\n\na.tolist()",
    "timed": "%%time\n@gust.par_for(3)\ndef _(i: int) -> None:\n    a[i] *= 2\n\nprint(a.tolist())",
    "repeated": "%%timeit -n 2 -r 1\n@gust.par_for(3)\ndef _(i: int) -> None:\n    a[i] += 1",
    "after": "a.tolist()",
    "awaited": "await fill.submit(3, Line(0), a)\na.tolist()",
    "show kernel": "fill",
    "show broken": "@gust.kernel\ndef broken(id: SV_DispatchThreadID) -> None:\n    x = 'text' + 1\n\nbroken",
    "show small": "GpuVec.from_numpy([[1, 2], [3, 4]])",
    "show large": """
vec = GpuVec.from_numpy(np.arange(1_000_000, dtype=np.int32).reshape(2, -1))
backend, sizes = vec.device._backend, []
read = backend.read
backend.read = lambda storage, offset, out: (sizes.append(out.size), read(storage, offset, out))
vec""",
    "bytes read": "del backend.read\nsum(sizes)",
    "show freed": "vec.free()\nvec",
    "spawn": """
import multiprocessing
with multiprocessing.get_context("spawn").Pool(1) as pool:
    mapped = pool.apply_async(height.map, ([1, 2], Line(1))).get(60)
    pool.apply_async(fill.dispatch, (3, Line(1), a)).get(60)
    echoed = pool.apply_async(list, ([Line(4)],)).get(60)
mapped.tolist(), echoed == [Line(4)]""",
    "cluster": """
import dask.array as da
from dask.distributed import Client, LocalCluster
options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
with LocalCluster(**options) as cluster, Client(cluster) as client:
    lazy = height.map(da.arange(4, dtype=np.float32, chunks=1), Line(1))
    results = lazy.compute().tolist(), client.submit(run).result()
results""",
}


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("notebook"))
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(text.strip()) for text in CELLS.values()]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GUST_DEVICE", "cpu")
        for name in "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "DASK_TEMPORARY_DIRECTORY":
            patch.setenv(name, folder)
        NotebookClient(
            notebook, timeout=120, allow_errors=True, resources={"metadata": {"path": folder}}
        ).execute()
    return {name: "".join(map(text_of, cell.outputs)) for name, cell in zip(CELLS, notebook.cells)}


def text_of(output):
    if output.output_type == "error":
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output.traceback))
    if output.output_type == "stream":
        return output.text if output.name == "stdout" else ""
    return output.data["text/plain"]


def test_a_kernel_follows_what_later_cells_define_again(shown):
    assert shown["define"] == "[1.0, 3.0, 5.0]"
    assert shown["constant"] == "[1.0, 4.0, 7.0]"
    assert shown["helper"] == shown["struct"] == "[1.0, 4.0, 13.0]"
    assert shown["mended"] == "[6.0]"


def test_loops_and_jobs_run_at_the_top_of_a_cell(shown):
    assert shown["loop"] == "[1.0, 2.0, 3.0]"
    assert shown["timed"].startswith("[2.0, 4.0, 6.0]")
    assert shown["after"] == "[4.0, 6.0, 8.0]"
    assert shown["awaited"] == "[0.0, 3.0, 12.0]"


def test_errors_name_the_cell_and_quote_its_line(shown):
    assert re.search(r"--> Cell In\[5\]:4\n.*\n4 \|     return x \+ missing", shown["compile error"])
    assert "at Cell In[8]:3, in invocation (1, 0, 0)\n    assert x > 0" in shown["failure"]


def test_a_kernel_shows_its_parameters_or_its_error(shown):
    expected = [
        "<gust.kernel fill>",
        "  line: Line",
        "  out: RWStructuredBuffer[f32]",
        "workgroup size (32, 1, 1)",
    ]
    assert shown["show kernel"].splitlines() == expected
    assert re.match(r"<gust.kernel broken>, which does not compile:\nerror\[GUST-E", shown["show broken"])


def test_a_buffer_shows_a_few_elements_and_reads_no_more(shown):
    assert shown["show small"] == "<GpuVec[i32] of shape (2, 2), on cpu>\n[[1 2]\n [3 4]]"
    assert shown["show large"].splitlines()[1].strip("[]").split() == "0 1 2 ... 999997 999998 999999".split()
    assert shown["bytes read"] == "24"
    assert shown["show freed"] == "<GpuVec[i32] of shape (2, 500000), freed>"


def test_what_cells_define_runs_in_other_processes(shown):
    assert shown["spawn"] == "([4.0, 13.0], True)"
    assert shown["cluster"] == "([1.0, 4.0, 13.0, 28.0], [1.0, 4.0, 13.0])"
