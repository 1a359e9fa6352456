"""Graphs: their order, their edges, their replay and their reports."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tests.runtime.kernels import Cell, add, ramp, require_positive, scale

import gust
from gust import ArgumentError, GpuVec, GraphError, RWStructuredBuffer, StagedGraph, SV_DispatchThreadID, f32


def pipeline():
    source, middle, result = (GpuVec.zeros(4, f32) for _ in range(3))
    graph = StagedGraph()
    upload = graph.write(source, ramp(4))
    first = graph.run(add.call(4, source, 1.0, middle))
    second = graph.run(add.call(4, middle, 10.0, result))
    return SimpleNamespace(token=graph.read(result), **locals())


def test_replay_takes_new_data_and_new_scalars(device):
    p = pipeline()
    before = p.graph.execute()
    p.upload.update([4, 3, 2, 1])
    p.second.update(k=100)
    assert_array_equal(p.graph.execute()[p.token], [105, 104, 103, 102])
    assert_array_equal(before[p.token], ramp(4) + 11)


def test_updating_a_node_changes_neither_its_call_nor_other_nodes_nor_a_submitted_job(device):
    data, graph = GpuVec.from_numpy([1.0]), StagedGraph()
    call = scale.call(1, data, 2.0)
    first, _ = graph.run(call), graph.run(call)
    graph.submit()
    first.update(by=3.0)
    graph.execute()
    call.dispatch()
    assert data.to_numpy() == (2 * 2) * (3 * 2) * 2


@pytest.mark.parametrize("run", [StagedGraph.execute, lambda graph: graph.submit().wait()])
def test_writes_and_reads_take_effect_where_they_stand(device, run):
    data, graph, tokens = GpuVec.zeros(3, f32), StagedGraph(), []
    for value in (1, 2):
        graph.write(data, [value] * 3)
        tokens.append(graph.read(data))
        graph.run(scale.call(3, data, 10.0))
        tokens.append(graph.read(data, 1, 2))
    graph.write(data, [7], start=2)
    tokens.append(graph.read(data))
    output = run(graph)
    assert [output[token].tolist() for token in tokens] == [[1, 1, 1], [10], [2, 2, 2], [20], [20, 20, 7]]


def test_write_sends_an_arrays_contents_at_each_execution_or_submission(device):
    data, array, graph = GpuVec.zeros(3, f32), ramp(3), StagedGraph()
    graph.write(data, array)
    token = graph.read(data)
    jobs = []
    for value in range(5):
        array[:] = value
        jobs.append(graph.submit())
    array[:] = 9

    async def gather():
        return await asyncio.gather(*jobs)

    assert graph.execute()[token][0] == 9
    assert [output[token][0] for output in asyncio.run(gather())] == [0, 1, 2, 3, 4]


def test_uniforms_textures_repacked_and_empty_buffers_are_written_and_read(device):
    cells = np.zeros(2, gust.dtype(Cell))
    cells["alive"][1], cells["corners"] = True, ramp(2, 2, 3)
    image = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    pairs = [
        (gust.GpuUniform(gust.Vec2(0, 0)), (1, 2)),
        (gust.GpuTexture.zeros((2, 3), gust.formats.Rgba8Unorm), image),
        (GpuVec.empty(2, Cell), cells),
        (GpuVec.empty(0, f32), []),
    ]
    graph, tokens = StagedGraph(), []
    for target, data in pairs:
        graph.write(target, data)
        tokens.append(graph.read(target))
    output = graph.execute()
    for token, (_, data) in zip(tokens, pairs, strict=True):
        assert_array_equal(output[token], data)


@gust.kernel
def shift(id: SV_DispatchThreadID, by: gust.Uniform[f32], data: RWStructuredBuffer[f32]) -> None:
    data[id.x] += by


def test_inputs_from_the_host_are_uploaded_each_time_and_can_be_updated(device):
    data, array, graph = GpuVec.zeros(2, f32), ramp(2), StagedGraph()
    graph.run(add.call(2, array, 0.0, data))
    node = graph.run(shift.call(2, 1.0, data))
    token = graph.read(data)
    array += 10
    node.update(by=0.5)
    output = graph.execute()
    assert_array_equal(output[token], [10.5, 11.5])
    assert output.report.upload_bytes == 12


def test_anything_with_calls_is_one_node(device):
    data, graph = GpuVec.from_numpy(ramp(3)), StagedGraph()
    node = graph.run(SimpleNamespace(calls=[scale.call(3, data, 2.0), scale.call(3, data, 5.0)]))
    token = graph.read(data)
    output = graph.execute()
    assert_array_equal(output[token], 10 * ramp(3))
    assert (token.after, output.report.dispatches) == ((node,), 2)
    with pytest.raises(GraphError, match="runs 2 calls"):
        node.update(by=1.0)


def test_a_failing_kernel_stops_the_execution(device):
    data, graph = GpuVec.from_numpy([-1.0]), StagedGraph()
    graph.run(require_positive.call(1, data))
    graph.run(scale.call(1, data, 2.0))
    with pytest.raises(gust.KernelError, match="not positive"):
        graph.execute()
    assert data.to_numpy() == -1


def test_report_counts_bytes_dispatches_and_edges(remote):
    report = pipeline().graph.execute().report
    assert report._asdict() == {
        "upload_bytes": 16,
        "readback_bytes": 16,
        "resident_bytes": 16,
        "dispatches": 2,
        "indirect_dispatches": 0,
        "derived_edges": ((0, 1), (1, 2), (2, 3)),
        "declared_edges": (),
    }
    assert "2 dispatches" in str(report)
    assert StagedGraph().execute().report.dispatches == 0


def test_replay_only_transfers_what_its_nodes_say(remote):
    graph = pipeline().graph
    remote.calls.clear()
    graph.execute()
    assert remote.calls == ["write", "read"]


def test_readers_follow_the_writer_and_the_next_writer_follows_them_all(remote):
    shared, a, b = (GpuVec.zeros(2, f32) for _ in range(3))
    graph = StagedGraph()
    first = graph.write(shared, [1, 2])
    readers = [graph.run(add.call(2, shared, 0.0, out)) for out in (a, b)]
    second = graph.write(shared, [3, 4])
    assert [node.after for node in (first, *readers, second)] == [(), (first,), (first,), (first, *readers)]
    assert graph.read(shared).after == (second,)


@pytest.mark.parametrize(
    ("add_node", "message"),
    [
        (lambda p: p.graph.read(p.middle, after=p.upload), "read after write on 'out'.*node 1, `run add`"),
        (lambda p: p.graph.write(p.source, ramp(4), after=p.upload), "write after read on 'a'.*node 1"),
        (lambda p: p.graph.run(scale.call(4, p.result, 2.0), after=()), "write after write.*node 2"),
        (lambda p: p.graph.read(p.result, after=pipeline().second), "earlier nodes of this graph"),
        (lambda p: p.graph.read(p.result, after=[2]), "earlier nodes of this graph"),
        (lambda p: p.graph.run(add.call(4, p.source, 0.0, ramp(4))), "'out' of add is a NumPy array"),
        (lambda p: p.graph.read(GpuVec.zeros(1, f32, device=gust.open_device("twin"))), "the graph is on"),
        (lambda p: p.graph.execute()[pipeline().token], "not among the read nodes"),
    ],
)
def test_graph_errors_leave_the_graph_as_it_was(remote, add_node, message):
    p = pipeline()
    with pytest.raises(GraphError, match=message):
        add_node(p)
    assert len(p.graph.nodes) == 4
    assert_array_equal(p.graph.execute()[p.token], ramp(4) + 11)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.graph.write(p.source, np.ones(4)), "float64"),
        (lambda p: p.graph.write(ramp(4), ramp(4)), "takes a GpuVec"),
        (lambda p: p.graph.read(p.source, 2, 9), "not within"),
        (lambda p: p.graph.run(add), r"kernel.call\(extent"),
        (lambda p: p.graph.run_indirect(add, p.source), "one Call"),
        (lambda p: p.upload.update(ramp(5)), r"shape \(5,\)"),
        (lambda p: p.first.update(k="1"), "'k' of add must be f32"),
        (lambda p: p.first.update(k=1e99), "past the largest f32"),
        (lambda p: p.first.update(k=5.0, gain=1.0), "no parameter 'gain'"),
        (lambda p: p.first.update(out=p.result), "is a buffer"),
    ],
)
def test_bad_arguments_leave_the_graph_as_it_was(remote, change, message):
    p = pipeline()
    with pytest.raises(ArgumentError, match=message):
        change(p)
    assert_array_equal(p.graph.execute()[p.token], ramp(4) + 11)


def test_a_freed_buffer_is_refused_before_any_node_runs(remote):
    p = pipeline()
    p.result.free()
    with pytest.raises(ArgumentError, match="freed"):
        p.graph.execute()
    assert not p.source.to_numpy().any()


def test_edges_by_hand_may_cover_a_hazard_through_other_nodes(remote):
    p = pipeline()
    p.graph.write(p.source, ramp(4), after=[p.token])
    assert p.graph.execute().report.declared_edges == ((3, 4),)


def test_edges_are_accepted_exactly_when_they_order_every_conflicting_pair(remote):
    buffers = [GpuVec.zeros(1, f32) for _ in range(2)]
    nodes = st.tuples(st.integers(0, 1), st.booleans(), st.none() | st.sets(st.integers(0, 9)))

    @settings(max_examples=50, derandomize=True, deadline=None, database=None)
    @given(st.lists(nodes, max_size=10))
    def check(requests):
        graph, model = StagedGraph(), []

        def ancestors(after):
            return {one for node in after for one in (node.index, *model[node.index][2])}

        for which, writes, numbers in requests:
            after = None if numbers is None else [node for node in graph.nodes if node.index in numbers]
            conflicts = {n for n, (other, wrote, _) in enumerate(model) if other == which and (wrote or writes)}
            try:
                buffer = buffers[which]
                node = graph.write(buffer, [0], after=after) if writes else graph.read(buffer, after=after)
            except GraphError:
                assert not conflicts <= ancestors(after)
            else:
                assert conflicts <= ancestors(node.after)
                model.append((which, writes, ancestors(node.after)))

    check()


def test_a_rebound_constant_reaches_the_next_execution(device):
    gain = 2.0

    @gust.kernel
    def amplify(id: SV_DispatchThreadID, data: RWStructuredBuffer[f32]) -> None:
        data[id.x] *= gain

    data, graph = GpuVec.from_numpy([1.0]), StagedGraph()
    graph.run(amplify.call(1, data))
    graph.execute()
    gain = 5.0
    graph.execute()
    assert data.to_numpy() == 10


def test_mermaid_shows_nodes_and_both_kinds_of_edge(remote):
    p = pipeline()
    p.graph.read(GpuVec.zeros(1, f32), after=p.token)
    assert p.graph.to_mermaid().split("\n    ") == [
        "flowchart TD",
        'n0(["write a"])',
        'n1["run add"]',
        'n2["run add"]',
        'n3(["read out"])',
        'n4(["read a buffer"])',
        "n0 --> n1",
        "n1 --> n2",
        "n2 --> n3",
        "n3 -.-> n4\n",
    ]


def test_a_name_cannot_end_its_mermaid_label(remote):
    @gust.kernel
    def plain(id: SV_DispatchThreadID, data: RWStructuredBuffer[f32]) -> None:
        data[id.x] = 1.0

    plain.__name__ = 'a"]\nb'
    graph = StagedGraph()
    graph.run(plain.call(1, GpuVec.zeros(1, f32)))
    assert graph.to_mermaid() == 'flowchart TD\n    n0["run a#34;#93;#10;b"]\n'
