import llvmlite.binding as llvm
import pytest
from tests.cli.user import HEADER

SOURCE = """
    @gust.kernel
    def add(id: Id, a: In, k: f32, out: Out):
        out[id.x] = a[id.x] + k

    @gust.struct
    class Body:
        place: Vec3
        alive: bool

    @gust.kernel
    def blend(id: Id, a: Buffer2D[f32], by: Vec2, size: StructuredBuffer[Body], out: RWBuffer2D[f32]):
        assert by.x < 5.0
        out[id.y, id.x] = a[id.y, id.x] * by.x + by.y + a.shape[1]

    print("imported")
"""


@pytest.fixture
def user(user):
    user.write("app.py", SOURCE, HEADER)
    return user


def test_slang_is_the_descriptors_and_what_the_target_prints_is_not_in_it(user):
    expected = user.python("-c", "import app; print(app.add.descriptor.slang_source, end='')").stdout
    assert "imported\n" + user.gust("show", "app.py:add").stdout == expected


@pytest.mark.slangc
@pytest.mark.slow
def test_shader_code_is_in_the_language_that_was_asked_for(user):
    assert "@compute" in user.gust("show", "app.py:add", "--target", "wgsl").stdout
    user.gust("show", "app:add", "--target", "spirv", "-o", "add.spv")
    assert (user.folder / "add.spv").read_bytes()[:4] == (0x07230203).to_bytes(4, "little")


def test_the_tree_shows_the_kernels_buffers(user):
    assert "RWStructuredBuffer[f32]" in user.gust("show", "app.py:add", "--target", "tree").stdout


@pytest.mark.cpu
def test_llvm_takes_the_text(user):
    llvm.parse_assembly(user.gust("show", "app.py:add", "--target", "llvm").stdout).verify()


@pytest.mark.gpu
@pytest.mark.wgpu
def test_a_host_script_runs_without_gust(user):
    user.gust("show", "app.py:add", "--target", "host", "-o", "add.py")
    run = "import runpy, sys; sys.modules['gust'] = None; runpy.run_path('add.py', run_name='__main__')"
    assert "out = [1. 2. 3. 4. 5. 6. 7. 8.]" in user.python("-c", run).stdout


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.wgpu
def test_a_host_script_takes_other_arguments(user):
    user.gust("show", "app.py:blend", "--target", "host", "-o", "blend.py")
    user.python("blend.py")
    check = """
        import numpy as np, pytest, wgpu, blend
        device = wgpu.gpu.request_adapter_sync().request_device_sync()
        a, out = np.arange(400, dtype="f4").reshape(10, 40), np.zeros((10, 40), "f4")
        blend.run(device, (40, 10), a, [2, 3], np.zeros((400, 4), "u4"), out)
        assert (out == a * 2 + 3 + 40).all()
        with pytest.raises(RuntimeError, match="assertion"):
            blend.run(device, (40, 10), a, [6, 3], np.zeros((400, 4), "u4"), out)
    """
    user.python(user.write("use.py", check))


def test_an_unknown_kernel_lists_the_known(user):
    assert "it has add, blend" in user.gust("show", "app.py:sub", status=2).stderr
