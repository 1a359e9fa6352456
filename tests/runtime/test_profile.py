"""`gust.profile`."""

import json

import pytest
from tests.runtime.conftest import Remote
from tests.runtime.kernels import add, ramp, saxpy, scale

import gust
from gust import GpuVec, f32, i32


def test_every_way_to_launch_is_timed_inside_the_block_alone(device):
    data, out = GpuVec.from_numpy(ramp(5)), GpuVec.zeros(5, f32)
    call, graph = scale.call(5, data, 2.0), gust.StagedGraph()
    graph.run_indirect(call, gust.GpuUniform(5, i32))

    def work():
        add.dispatch(5, data, 1.0, out)
        saxpy.map_gpu(1.0, data, 1.0, out=out)

        @gust.par_for(5)
        def copy(i: int) -> None:
            out[i] = data[i]

        call.dispatch()
        graph.execute()
        add.submit(5, ramp(5), 1.0, out)

    work()
    with gust.profile() as profile:
        work()
    work()
    timings = profile.timings
    assert [t.kernel.split(" ")[0] for t in timings] == ["add", "saxpy.map", "par_for", "scale", "scale", "add"]
    assert timings[2].kernel.endswith("work.copy")
    assert all(t.device is device and t.extent == (5, 1, 1) and t.duration >= 0 for t in timings)
    assert [t.start for t in timings] == sorted(t.start for t in timings) and timings[-1].start > 0
    assert data.to_numpy().tolist() == (64 * ramp(5)).tolist()


class Clocked(Remote):
    """Its launches take 1, 2, 3... ms, and start 10 ms apart."""

    launches = 0

    def timed(self, launch):
        launch()
        self.launches = number = self.launches + 1
        return lambda: (10_000_000 * number, 11_000_000 * number)


@pytest.fixture
def profile():
    with gust.profile() as profile, gust.Device(Clocked()) as device, gust.use(device):
        add.dispatch(2, ramp(2), 1.0, ramp(2))
        scale.dispatch(2, ramp(2), 1.0)
        scale.dispatch(3, ramp(3), 1.0)
    return profile


def test_the_table_sums_each_kernel_with_the_largest_first(profile):
    assert str(profile).splitlines() == [
        "kernel  device  calls  total ms  mean us  min us  max us  share",
        "scale   twin        2     5.000   2500.0  2000.0  3000.0    83%",
        "add     twin        1     1.000   1000.0  1000.0  1000.0    17%",
    ]


def test_the_trace_has_a_complete_event_in_microseconds_for_each_launch(profile, tmp_path):
    profile.save_trace(tmp_path / "trace.json")
    track, *events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert track["ph"] == "M" and "twin" in track["args"]["name"]
    assert [(e["ph"], e["name"], round(e["ts"]), round(e["dur"])) for e in events] == [
        ("X", "add", 0, 1000),
        ("X", "scale", 10_000, 2000),
        ("X", "scale", 20_000, 3000),
    ]


def test_profiles_nest_and_end_with_an_exception(device):
    data = GpuVec.zeros(1, f32)
    with gust.profile() as outer:
        with pytest.raises(ZeroDivisionError), gust.profile() as inner:
            scale.dispatch(1, data, 1.0)
            raise ZeroDivisionError
        scale.dispatch(1, data, 1.0)
    assert (len(inner.timings), len(outer.timings)) == (1, 2)
