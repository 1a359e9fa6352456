"""A built module's kernels and maps, against NumPy."""

import numpy as np
import pytest

from .browser import PageError

RNG = np.random.default_rng(7)


def body(k):
    inner = {"flag": k % 2 == 0, "corners": [[k, k + 1, k + 2], [k + 3, k + 4, k + 5]]}
    return {"mass": k + 0.5, "position": [k, 2 * k, 3 * k], "mood": 1, "inner": inner, "serial": 2**60 + k}


@pytest.mark.parametrize("n", [0, 1, 5, 1027])
def test_a_typed_array_is_updated_in_place(run, n):
    x, y = RNG.integers(-99, 99, (2, n)).astype(np.float32)
    found = run("await gpu.kernels.saxpy(x.length, {x, y, a: 3}); return y", x=x, y=y)
    np.testing.assert_array_equal(found, 3 * x + y)


def test_a_view_changes_alone(run):
    script = "await gpu.kernels.saxpy(3, {x: all.subarray(1, 4), y: all.subarray(4, 7)}); return all"
    assert run(script, all=np.arange(8, dtype=np.float32)).tolist() == [0, 1, 2, 3, 6, 9, 12, 7]


def test_work_keeps_the_order_of_calls_that_nothing_awaits(run):
    script = """
    const x = gpu.upload("f32", [1, 2]), y = gpu.zeros("f32", 2);
    gpu.kernels.saxpy(2, {x, y, a: 1});
    const first = y.read();
    x.write([10, 20]);
    gpu.kernels.saxpy(2, {x, y, a: 5});
    x.free();
    return Promise.all([first, y.read()]);
    """
    assert [each.tolist() for each in run(script)] == [[1, 2], [51, 102]]


def test_independent_lifts_the_length_rule(run):
    script = "await gpu.kernels.saxpy(2, {x: gust.independent([1, 2, 3]), y: gust.independent(y)}); return y"
    assert run(script, y=np.ones(7, np.float32)).tolist() == [3, 5, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("extent", [70_001, [1, 70_001]])
def test_a_folded_dispatch_runs_each_invocation_once(run, extent):
    seen = run(
        "await gpu.kernels.visit(extent, {seen}); return seen", extent=extent, seen=np.zeros(72_000, "u4")
    )
    np.testing.assert_array_equal(seen, np.arange(72_000) < 70_001)


@pytest.mark.parametrize("n", [1, 8191, 8193, 30_000])
def test_a_pixel_kernel_covers_its_extent(run, n):
    script = "await gpu.kernels.ramp(out.length, {x: gust.independent([5, 7, 9]), out}); return out"
    np.testing.assert_array_equal(run(script, out=np.zeros(n, "i4")), np.arange(n) + np.resize([5, 7, 9], n))


def test_buffers_of_two_axes(run):
    grid = RNG.integers(-99, 99, (11, 37), dtype=np.int32)
    script = """
    const out = gpu.zeros("i32", [37, 11]);
    await gpu.kernels.transpose([37, 11], {grid: {data, shape: [11, 37]}, out});
    return out.read();
    """
    np.testing.assert_array_equal(run(script, data=grid), grid.T.ravel())


def test_buffers_of_three_axes(run):
    cube = RNG.random((3, 5, 35), np.float32)
    script = """
    const out = {data: new Float32Array(data.length), shape};
    await gpu.kernels.flip([35, 5, 3], {cube: gpu.upload("f32", {data, shape}), out});
    return out.data;
    """
    np.testing.assert_array_equal(run(script, data=cube, shape=cube.shape), cube[::-1].ravel())


@pytest.mark.parametrize(
    "script",
    [
        "await gpu.kernels.advance(3, {bodies, moves, by}); return bodies",
        """const kept = gpu.upload("Body", bodies), uniform = gpu.upload("Body", [by]);
        await gpu.kernels.advance(3, {bodies: kept, moves: gpu.upload("Vec3", moves), by: uniform});
        return kept.read()""",
    ],
    ids=["arrays", "resident"],
)
def test_structs_lie_at_the_devices_offsets(run, script):
    moves, by, expected = np.arange(9, dtype="f4"), body(10) | {"mood": 5}, [body(k) for k in range(3)]
    found = run(script, bodies=expected, moves=moves, by=by)
    for each, move in zip(expected, moves.reshape(3, 3), strict=True):
        each |= {
            "position": list(each["position"] + 10.5 * move),
            "mood": 5,
            "serial": each["serial"] + by["serial"],
        }
        each["inner"] = {
            "flag": not each["inner"]["flag"],
            "corners": [each["inner"]["corners"][0], [10, 11, 12]],
        }
    assert found == expected


@pytest.mark.parametrize(
    ("given", "rest"), [({}, [-1, -np.inf, 1]), ({"maybe": 4, "far": np.inf, "big": -2}, [4, np.inf, 2])]
)
def test_values_and_defaults_reach_the_kernel(run, given, rest):
    args = {"out": np.zeros(5, "f4"), "body": body(1), "pair": [-3, [[1, 2], [7, 4]]], **given}
    assert run("await gpu.kernels.spread(1, args); return args.out", args=args).tolist() == [
        6 + 2**20,
        -21,
        *rest,
    ]


def test_64_bit_integers(run):
    x, k = RNG.integers(-(2**63), 2**63, 300), -(2**55) - 12345
    script = "await gpu.kernels.widen(x.length, {x, k, total}); return [x, total]"
    found, total = run(script, x=x, k=k, total=np.zeros(1, np.int64))
    np.testing.assert_array_equal(found, x * k // 7)
    assert total[0] == x.sum()


@pytest.mark.parametrize(
    ("sampler", "reds"),
    [
        ({}, [0, 0, 204, 204]),
        ({"filter": "linear"}, [0, 51, 153, 204]),
        ({"filter": "linear", "address": "repeat"}, [51, 51, 153, 153]),
    ],
)
@pytest.mark.parametrize(
    "image",
    [
        "new ImageData(bytes, 2, 1)",
        'gpu.texture("rgba8unorm", new ImageData(bytes, 2, 1))',
        "{data: Float32Array.from(bytes, (byte) => byte / 255), width: 2, height: 1}",
    ],
    ids=["image", "resident", "floats"],
)
def test_a_texture_is_sampled(run, image, sampler, reds):
    script = f"""
    const out = gpu.texture("rgba32float", {{width: 4, height: 1}});
    await gpu.kernels.resize([4, 1], {{image: {image}, sampler, out}});
    return out.read();
    """
    found = run(script, bytes=np.array([0, 0, 0, 255, 204, 0, 0, 255], np.uint8), sampler=sampler)
    assert (found["width"], found["height"]) == (4, 1)
    np.testing.assert_allclose(found["data"].reshape(4, 4) * 255, [[red, 0, 0, 255] for red in reds], atol=1e-3)


@pytest.mark.parametrize("capabilities", [[], ["subgroups"]])
def test_the_devices_features_choose_the_variant(run, capabilities):
    script = """
    const other = await gust.open({capabilities});
    await other.kernels.add_up(x.length, {x, total});
    other.close();
    return total;
    """
    total = run(script, capabilities=capabilities, x=np.arange(1000, dtype="i4"), total=np.zeros(2, "i4"))
    assert total.tolist() == [499_500, len(capabilities)]


def test_an_odd_number_of_halves_survives_a_round_trip(run):
    assert run('return [...await gpu.upload("f16", Float16Array.of(1, 0.5, -3)).read()]') == [1, 0.5, -3]


def test_a_missing_capability_is_named(run):
    script = "await (await gust.open({device: gpu.device, capabilities: []})).kernels.halve(1, {x: [1]})"
    with pytest.raises(PageError, match="MissingCapabilityError: halve needs 'f16'"):
        run(script)


def test_a_limit_past_the_default_is_checked_against_the_device(run):
    script = """
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    await (await gust.open({device})).kernels.crowded(1, {x: [1]});
    """
    with pytest.raises(PageError, match=r"DeviceLimitError: crowded needs 1,024 invocations .* is 256"):
        run(script)


def test_a_generic_kernel_is_built_for_each_constraint(run):
    script = """
    await Promise.all([gpu.kernels["double[f32]"](1, {x: a}), gpu.kernels["double[i32]"](1, {x: b})]);
    return [a[0], b[0]];
    """
    assert run(script, a=np.array([1.25], "f4"), b=np.array([2**30], "i4")) == [2.5, -(2**31)]


def test_enums_are_exported(run):
    assert run("return gust.enums") == {"Mood": {"CALM": 1, "WILD": 5}}


def test_a_helper_is_a_map_unless_it_is_private(run):
    assert run("return Object.keys(gpu.maps)") == ["mix", "split", "root"]


@pytest.mark.parametrize("arrays", ["a", "b", "t", "ab", "at", "abt", ""])
def test_a_map_broadcasts_single_values(run, arrays):
    args = {name: RNG.integers(0, 9, 7).astype("f4") if name in arrays else 3.0 for name in "abt"}
    expected = np.atleast_1d(args["a"] + (args["b"] - args["a"]) * args["t"])
    assert run("return gpu.maps.mix(args)", args=args).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "script",
    [
        "await gpu.maps.mix({a, b: 8}, a); return a",
        'const kept = gpu.upload("f32", a); return (await gpu.maps.mix({a: kept, b: 8}, kept)).read()',
    ],
    ids=["array", "resident"],
)
def test_a_map_may_write_into_its_input(run, script):
    assert run(script, a=np.array([0, 2, 4], "f4")).tolist() == [4, 5, 6]


def test_a_map_takes_whole_buffers_and_gives_tuples(run):
    points, flags = run("return gpu.maps.split({n: [0, 3, -2], table: [[1, 2], [3, 4]]})")
    assert (points.tolist(), flags.tolist()) == ([1, 2, 3, 4, 1, 2], [0, 1, 0])


def test_a_map_gives_results(run):
    assert run("return gpu.maps.root({x: [4, -1]})") == [{"ok": True, "value": 2}, {"ok": False, "error": 5}]
