"""What a tape keeps, what it leaves alone, and what it refuses."""

import gc
import math
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.tape.slopes import numbers, resident

import gust
import gust_algo as algo
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID
from gust.arguments import tapes

pytestmark = [pytest.mark.filterwarnings("error::gust.GustWarning"), pytest.mark.only_on("cpu")]
X = numbers(4)
COUNT = 1024


@gust.kernel
def square(id: SV_DispatchThreadID, x: StructuredBuffer[float], out: RWStructuredBuffer[float]) -> None:
    out[id.x] = x[id.x] ** 2


@gust.kernel
def halve(id: SV_DispatchThreadID, x: RWStructuredBuffer[float]) -> None:
    x[id.x] = x[id.x] / 2


@gust.kernel
def swing(id: SV_DispatchThreadID, x: RWStructuredBuffer[float]) -> None:
    x[id.x] += 0.01 * math.sin(x[id.x])


@gust.gpu
def swung(x: float) -> float:
    return x + 0.01 * math.sin(x)


@gust.gpu
def times(a: float, b: float) -> float:
    return a * b


def squares_of(x):
    out = GpuVec.empty(len(x), np.float64)
    with gust.Tape() as tape:
        square.dispatch(len(x), x, out)
        loss = out.sum()
    return tape, loss


def by_a_graph(x):
    graph = gust.StagedGraph()
    graph.write(x, np.zeros(4))
    graph.submit().wait()


def by_another_thread(x):
    (thread := threading.Thread(target=halve.dispatch, args=(4, x))).start()
    thread.join()


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.fill(0.0),
        lambda x: x.write(np.zeros(4)),
        lambda x: x.copy_from(x[::-1]),
        lambda x: x.__setitem__(slice(1, 3), 7),
        lambda x: x.__setitem__([0, 1], 7),
        lambda x: x.__imul__(3),
        lambda x: [halve.dispatch(4, x) for _ in range(3)],
        lambda x: halve.dispatch(2, x[::2]),
        lambda x: halve.submit(4, x),
        lambda x: times.map(x, x, out=x),
        lambda x: algo.sort(x, out=x),
        lambda x: np.from_dlpack(x).fill(0),
        lambda x: x.free(),
        by_a_graph,
        by_another_thread,
    ],
)
def test_a_value_outlasts_any_later_write(device, overwrite):
    for _ in range(2):  # The second time takes the fast paths.
        tape, loss = squares_of(x := resident(X))
        overwrite(x)
        assert_allclose(tape.gradient(loss, x).to_numpy(), 2 * X)


def test_a_gradient_can_be_asked_again_and_changes_no_buffer(device):
    x, seed, out = resident(X), resident([1, 0, 0, 2]), resident(X)
    with gust.Tape() as tape:
        square.dispatch(4, x, out)
        halve.dispatch(4, out)
    for _ in range(2):
        first, second = tape.gradient(out, (x, x), seed)
        first.fill(0.0)
        assert_allclose(second.to_numpy(), X * [1, 0, 0, 2])
    assert (seed.tolist(), x.tolist(), out.tolist()) == ([1, 0, 0, 2], X.tolist(), (X**2 / 2).tolist())


def test_a_source_that_is_made_under_the_tape_counts_from_its_first_use(device):
    with gust.Tape() as tape:
        x = GpuVec.zeros(4, np.float64)
        x[:] = X
        y = x * x
        swing.dispatch(4, y)
        unused = x * 2
        loss = y.sum()
    by_x, by_y, by_unused, by_part = tape.gradient(loss, [x, y, unused, x[1:3]])
    assert_allclose(by_y.to_numpy(), 1 + 0.01 * np.cos(X**2))
    assert_allclose(by_x.to_numpy(), 2 * X * by_y.to_numpy())
    assert (by_unused.tolist(), by_part.tolist()) == ([0] * 4, by_x.tolist()[1:3])


def arrays_kept(device, work, **options):
    """How many arrays of the state's size the tape holds, with the gradient of the state's sum."""
    x = resident(numbers(COUNT))
    before = device.stats()["live_bytes"]
    with gust.Tape(**options) as tape:
        loss = work(x.copy()).sum()
    return (device.stats()["live_bytes"] - before) // x.nbytes, tape.gradient(loss, x).to_numpy()


def repeated(kernel, steps):
    return lambda x: [kernel.dispatch(COUNT, x) for _ in range(steps)] and x


def test_a_linear_step_saves_nothing(device):
    def work(x):
        for _ in range(20):
            halve.dispatch(COUNT, x)
            x = algo.inclusive_scan(x[::-1] + x)
        return x

    assert arrays_kept(device, work)[0] == 0


def test_a_value_that_is_not_overwritten_is_not_copied(device):
    x, rows = resident(numbers(COUNT)), GpuVec.zeros((20, COUNT), np.float64)
    before = device.stats()["live_bytes"]
    with gust.Tape() as tape:
        rows[0] = x
        for step in range(19):
            swung.map(rows[step], out=rows[step + 1])
    assert device.stats()["live_bytes"] == before
    assert_allclose(tape.gradient(rows[-1], x, 1.0).to_numpy(), arrays_kept(device, repeated(swing, 19))[1])


def by_new_arrays(steps):
    def work(x):
        for _ in range(steps):
            x = swung.map_gpu(x)
        return x

    return work


@pytest.mark.parametrize("work", [lambda steps: repeated(swing, steps), by_new_arrays], ids=["in place", "new"])
def test_checkpoints_take_memory_as_the_square_root_of_the_steps(device, work, monkeypatch):
    kept, slope = arrays_kept(device, work(400))
    assert kept == 400
    peaks, acquire = [], device._pool.acquire
    monkeypatch.setattr(
        device._pool, "acquire", lambda size: peaks.append(len(device._pool._live)) or acquire(size)
    )
    start = device.stats()["live_buffers"]
    kept, same = arrays_kept(device, work(400), checkpoint=True)
    assert kept <= 21 and max(peaks) - start <= 3 * 20 + 8
    assert np.array_equal(slope, same)


def test_a_dropped_tape_leaves_nothing_behind(device):
    gc.collect()
    gc.disable()
    try:
        x = resident(X)
        before = device.stats()["live_bytes"]
        tape, loss = squares_of(x)
        x.fill(0.0)
        tape.gradient(loss, x)
        del tape, loss
        assert not tapes and not device._detours and device.stats()["live_bytes"] == before
    finally:
        gc.enable()


def test_what_is_no_source_or_no_loss_is_refused(device):
    x, unseen, places = resident(X), resident(X), GpuVec.from_numpy(np.int32([0, 1]))
    with gust.Tape() as tape:
        y = x[places]
        loss = y.sum()
    for arguments, message in [
        ((loss, unseen), "the source, of shape .* is not an array that the tape saw"),
        ((loss, [x, X]), "source 1, of shape .* is not an array that the tape saw"),
        ((loss, {"rate": 0.5}), "source 'rate' is float.*GpuVec"),
        ((loss, places), "only floats have gradients"),
        ((y.sum(), x), "the loss, of shape .* inside the `with` block"),
        ((loss.item(), x), "the loss is float"),
        ((y, x), "is not one number.*seed"),
        ((y, x, np.ones(3)), "the seed does not fit the loss"),
        (([y, loss], x, [1.0]), "a list of as many"),
    ]:
        with pytest.raises(gust.ArgumentError, match=message):
            tape.gradient(*arguments)
    with pytest.raises(gust.ArgumentError, match="records once"), tape:
        pass
    with pytest.raises(gust.ArgumentError, match="has recorded nothing"):
        gust.Tape().gradient(loss, x)


@pytest.mark.only_on("cpu", "gpu", "twin")
def test_numpys_arrays_are_followed_through_kernels(device):
    x, rows, target = X.copy(), np.zeros((2, 4)), numbers(4, seed=3)
    with gust.Tape() as tape:
        square.dispatch(4, x, rows[0])
        square.dispatch(4, rows[0][::-1], rows[1])
        halve.dispatch(4, x)
        loss = algo.sum(times.map(rows[1], target)) + algo.dot(x, x)
    assert_allclose(tape.gradient(loss, x).to_numpy(), 4 * X**3 * target[::-1] + X / 2)


def test_a_host_array_that_changes_before_the_gradient_is_an_error(device):
    tape, loss = squares_of(x := X.copy())
    x[[0, 1]] = x[[1, 0]]
    with pytest.raises(gust.ArgumentError, match="that square read has since been changed"):
        tape.gradient(loss, x)


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("make", [np.zeros_like, resident], ids=["NumPy's", "lent"])
def test_a_result_that_numpy_changes_while_recording_is_an_error(device, make, is_last):
    x, view = resident(X), np.asarray(out := make(X))
    with gust.Tape() as tape:
        square.dispatch(4, x, out)
        view *= -1
        if not is_last:
            halve.dispatch(4, out)
    with pytest.raises(
        gust.ArgumentError, match="changed by other code than GUST's while the tape was recording"
    ):
        tape.gradient(out, x, 1.0)


def test_an_array_for_uploads_may_be_filled_again(device):
    x, staging, loss = resident(X), np.zeros(4), 0
    with gust.Tape() as tape:
        for value in 1, 2:
            staging.fill(value)
            loss += (x * GpuVec.from_numpy(staging)).sum()
    assert tape.gradient(loss, x).tolist() == [3] * 4


@pytest.mark.parametrize("read", [float, GpuVec.item, GpuVec.tolist, math.fabs, np.asarray])
def test_a_value_that_leaves_through_the_host_is_reported(device, read):
    x = resident(X)
    with gust.Tape() as tape:
        scale = float(read(algo.sum(x)))
        loss, lost = (x * scale).sum(), resident(X).sum() * scale
    with pytest.warns(gust.GustWarning, match=r"W0930(.|\n)*scale = float") as caught:
        tape.gradient(loss, x)
    assert caught[0].filename == __file__
    with pytest.raises(gust.ArgumentError, match="no step that the tape saw leads from a source to the loss"):
        tape.gradient(lost, x)


def test_printing_testing_and_stopped_values_are_not_reported(device, capsys):
    x, other = resident(X), resident(X)
    with gust.Tape() as tape:
        total = x.sum()
        print(x, f"{total:.2f}", total > 1 and int(total), other.sum().item())
        loss = (x * gust.stop_gradient(total).item()).sum()
        loss.item()
    assert_allclose(tape.gradient(loss, x).to_numpy(), X.sum())


@pytest.mark.parametrize("made", [lambda out: out * 2, np.sum], ids=["array", "number"])
def test_what_numpy_may_have_made_of_a_kernels_result_is_reported(device, made):
    x, out = resident(X), np.zeros(4)
    with gust.Tape() as tape:
        square.dispatch(4, x, out)
        loss = times.map(out, made(out)).sum()
    with pytest.warns(gust.GustWarning, match="NumPy may have made"):
        tape.gradient(loss, x)


def test_work_on_another_thread_is_refused_if_it_matters(device):
    x, y = resident(X), resident(X)
    with gust.Tape() as tape:
        by_another_thread(x)
        loss = (x * y).sum()
    assert_allclose(tape.gradient(loss, y).to_numpy(), X / 2)
    with pytest.raises(gust.ArgumentError, match="halve.* ran on another thread"):
        tape.gradient(loss, x)


def test_tapes_nest_but_a_gradient_has_no_gradient(device):
    x = resident(X)
    with gust.Tape() as outer:
        inner, loss = squares_of(x)
        penalty = loss + inner.gradient(loss, x).sum()
    assert_allclose(outer.gradient(loss, x).to_numpy(), 2 * X)
    with pytest.raises(gust.ArgumentError, match="has no derivative of its own"):
        outer.gradient(penalty, x)


def test_an_array_that_a_kernel_has_as_a_constant_is_refused(device):
    weights = X.copy()

    @gust.gpu
    def weighed(k: int) -> float:
        return weights[k]

    for is_also_passed in False, True:
        with gust.Tape() as tape:
            loss = weighed.map(np.arange(4)).sum() + (algo.sum(weights) if is_also_passed else 0)
        with pytest.raises(gust.ArgumentError, match="`weights`, at .* is a constant in weighed.map"):
            tape.gradient(loss, weights)


def test_a_host_array_that_is_passed_as_a_value_has_its_gradient(device):
    x, gain = X.copy(), np.array(3.0)
    for _ in range(2):
        with gust.Tape() as tape:
            total = (times.map(x, gain) ** 2).sum()

            @gust.par_for(4)
            def _(i):
                nonlocal total
                total += gain * x[i]

        assert_allclose(tape.gradient(total, gain).item(), 6 * X @ X + X.sum())
