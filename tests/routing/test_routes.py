"""`gust.from_source` kernels belong to the project in the working directory."""

import codecs
import re

import numpy as np
import pytest
from tests.cli.user import HEADER

import gust

PROJECT = """
[project]
name = "My_App"

[tool.gust.routes]
physics = { default = "gpu" }
"physics.broadphase" = {}
"physics.solver" = { default = "cpu" }
pinned = { targets = ["cpu"] }
free = {}
"""
SOURCE = """
@gust.kernel(route="TAG")
def double(id: Id, x: Out):
    x[id.x] *= 2.0

@gust.gpu(route="TAG")
def half(x: f32) -> f32:
    return x / 2.0
"""


@pytest.fixture
def load(user, monkeypatch):
    def load(tag, routes=None, *, project=PROJECT, profile="dev"):
        user.write("pyproject.toml", project)
        if routes is not None:
            user.write("gust.toml", f"[routes]\n{routes}\n")
            monkeypatch.setenv("GUST_CONFIG", str(user.folder / "gust.toml"))
        monkeypatch.setenv("GUST_PROFILE", profile)
        return gust.from_source(HEADER + SOURCE.replace("TAG", tag))

    monkeypatch.chdir(user.folder)
    # A device that one profile opened must not outlive the test.
    monkeypatch.setattr("gust._devices.choice._routed", {})
    monkeypatch.setattr("gust._devices.choice._default", None)
    return load


@pytest.mark.gpu
@pytest.mark.parametrize(
    "tag, routes, profile, kind",
    [
        ("physics.broadphase", None, "dev", "gpu"),
        ("physics.solver", None, "dev", "cpu"),
        ("pinned", "", "native", "cpu"),
        ("physics.broadphase", 'physics = "cpu"', "dev", "cpu"),
        ("physics.solver", 'physics = "gpu"', "dev", "gpu"),
        ("physics.broadphase", 'physics = "gpu"\n"physics.broadphase" = "cpu"', "dev", "cpu"),
        ("physics.broadphase", 'physics.broadphase = "cpu"', "dev", "cpu"),
        ("physics", '"my-app::physics" = "cpu"', "dev", "cpu"),
        ("physics", 'physics = { native = "gpu", web = "cpu" }', "web", "cpu"),
        ("physics", 'physics = { native = "cpu" }', "dev", "cpu"),
        ("physics", 'physics = { native = "cpu", dev = "gpu" }', "dev", "gpu"),
        ("physics.broadphase", 'physics = "cpu"\n"physics.broadphase" = { web = "gpu" }', "native", "cpu"),
        ("physics", 'physics = "gpu"', "cpu", "cpu"),
    ],
)
def test_the_profile_then_the_nearest_entry_then_the_nearest_default_decides(load, tag, routes, profile, kind):
    module = load(tag, routes, profile=profile)
    assert gust.device_for(module.double).kind == gust.device_for(module.half).kind == kind


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_the_same_calls_run_on_either_device(load, kind):
    module, x = load("physics", f'physics = "{kind}"'), np.ones(4, np.float32)
    for _ in range(3):
        module.double.dispatch(4, x)
    module.double.submit(4, x).wait()
    vec = module.half.map_gpu(x)
    module.double.dispatch(4, vec)
    assert vec.device.kind == module.double.call(4, x).device.kind == kind
    assert vec.to_numpy().tolist() == x.tolist() == [16] * 4


@pytest.mark.cpu
def test_a_route_shares_the_default_device_of_its_kind(load, monkeypatch):
    monkeypatch.setenv("GUST_DEVICE", "cpu")
    assert gust.device_for(load("pinned").double) is gust.default_device()


def test_a_tag_that_nothing_routes_runs_on_the_default_device(load, monkeypatch):
    monkeypatch.setenv("GUST_DEVICE", "twin")
    assert gust.device_for(load("free").double) is gust.default_device()


@pytest.mark.cpu
def test_use_and_resident_buffers_outrank_a_route_and_the_second_is_logged(load, caplog):
    module = load("pinned")
    with gust.open_device("twin") as twin:
        with gust.use(twin):
            vec = module.half.map_gpu([2.0])
        assert vec.device is twin and not caplog.text
        module.double.dispatch(1, vec)
        assert vec.to_numpy() == [2.0] and "routed to the cpu, but runs on the twin" in caplog.text


@pytest.mark.parametrize(
    "routes, message",
    [
        ('phisics = "cpu"', ":2: the tag `phisics` is not declared in .*did you mean `physics`"),
        ('free = "cpu"\nphysics = "tpu"', ":3: the route of `physics` must be .* not 'tpu'"),
        ('pinned = { web = "gpu" }', ":2: `pinned` sends the tag `pinned` to the gpu"),
        ('physics = { natve = "gpu" }', ":2: the tag `physics.natve` is not declared"),
        ("physics = {}", ":2: the route of `physics` must be"),
        (
            '"no-such-library::free" = "cpu"',
            ":2: the tag `free` is in `no-such-library`, which is not installed",
        ),
        ('free = "cpu"\n"my-app::free" = "gpu"', ":3: the tag `free` is routed twice"),
        ("physics = cpu", " is not valid TOML: .*line 2"),
        ("[rutes]", ":2: gust.toml has no key `rutes`"),
    ],
)
def test_a_mistake_in_gust_toml_names_the_file_and_the_tag(load, routes, message):
    with pytest.raises(gust.GustError, match=r"gust\.toml" + message):
        load("free", routes).half.map([1.0])


@pytest.mark.parametrize(
    "declaration, message",
    [
        ('a = { targets = ["tpu"] }', "the targets of `a`"),
        ('a = { targets = ["cpu"], default = "gpu" }', "the default of `a` must be cpu"),
        ('a = "gpu"', "the tag `a` must be a table"),
        ('a = { defualt = "gpu" }', "the tag `a.defualt` must be a table"),
    ],
)
def test_a_mistake_in_a_declaration_names_the_file_and_the_tag(load, declaration, message):
    with pytest.raises(gust.GustError, match=rf"pyproject\.toml:2: {message}"):
        load("a", project=f"[tool.gust.routes]\n{declaration}").half.map([1.0])


def test_a_kernels_tag_must_be_declared(load):
    with pytest.raises(gust.GustError, match=r"`fre` of double is not declared in .*pyproject.toml.*`free`"):
        load("fre").double.dispatch(1, np.ones(1, np.float32))
    with pytest.raises(gust.ArgumentError, match="words joined by dots"):
        gust.kernel(route="a b")


@pytest.mark.parametrize(("schema", "cause"), [("2", "up to schema 1"), ('"1"', "with no quotes")])
def test_a_later_or_quoted_schema_is_refused(load, user, schema, cause):
    module = load("free", "")
    user.write("gust.toml", f"schema = {schema}\n[future]")
    with pytest.raises(gust.GustError, match=rf"gust\.toml:1: .* {cause}"):
        module.half.map([1.0])


@pytest.mark.cpu
@pytest.mark.parametrize("mark, encoding", [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_files_saved_on_windows_work(load, user, mark, encoding):
    module = load("physics", 'physics = "cpu"  # é')
    for path in user.folder.glob("*.toml"):
        path.write_bytes(mark + path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert gust.device_for(module.double).kind == "cpu"


@pytest.mark.gpu
@pytest.mark.slow
def test_a_script_finds_the_gust_toml_above_it_and_run_can_name_another(user):
    user.write("app/pyproject.toml", PROJECT)
    user.write(
        "app/src/main.py", SOURCE.replace("TAG", "physics") + "print(gust.device_for(half).kind)", HEADER
    )
    user.write("app/gust.toml", '[routes]\nphysics = "cpu"')
    user.write("app/other.toml", '[routes]\nphysics = "gpu"')
    assert user.python("app/src/main.py").stdout == "cpu\n"
    done = user.gust("run", "--config", "app/other.toml", "app/src/main.py")
    assert done.stdout == "gpu\n" and "route physics.solver: gpu (`physics` in other.toml)" in done.stderr


@pytest.mark.parametrize("command", ["run", "check", "build"])
@pytest.mark.slow
def test_commands_refuse_a_wrong_route_before_any_kernel_runs(user, command):
    user.write("pyproject.toml", PROJECT)
    user.write("main.py", SOURCE.replace("TAG", "free"), HEADER)
    user.write("gust.toml", '[routes]\nphisics = "cpu"')
    assert re.search(r"gust\.toml:2: the tag `phisics`", user.gust(command, "main.py", status=1).stderr)
