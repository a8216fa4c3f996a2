"""weir record --delay: delays in the running program."""

import pytest
import scenes
from harness import anomalies, rows, value
from recorder import needs_scenes
from scenes import TOY

pytestmark = needs_scenes


def record(recorder, delays, *scene, **more):
    options = " ".join(f"--delay {delay}" for delay in delays.split())
    return recorder.scene(*scene, options=f"--keep-overhead {options}", **more)


def delayed(trace):
    """The kernels that come straight after a delay on their stream."""
    query = """select next from (
        select kind, call_id, lead(grid_x) over (partition by stream order by start_ns) as next
        from op) where kind = 'delay' order by call_id"""
    return [number for (number,) in rows(trace, query)]


@pytest.mark.parametrize(
    ("delays", "scene", "expected"),
    [
        ("range:outer=1ms", "edges", [1]),
        ("range:outer&range:inn*=1ms", "edges", [2]),
        ("kernel:*&device:0=1ms@5-6", "edges", [5, 6]),
        ("range:backward=1ms", "helper", [2]),
    ],
)
def test_a_delay_goes_before_each_match(recorder, delays, scene, expected):
    record(recorder, delays, scene)
    assert delayed(recorder.trace) == expected
    query = "select duration_ns >= 999000, call_id is not null from op where kind = 'delay'"
    assert set(rows(recorder.trace, query)) == {(1, 1)}
    assert not anomalies(recorder.trace)


def test_a_stream_is_selected_by_the_id_that_a_recording_shows(recorder):
    record(recorder, "rank:3=1ms", "edges")
    stream = value(recorder.trace, "select stream from op where grid_x = 4")
    record(recorder, f"stream:{stream}=100us", "edges")
    assert delayed(recorder.trace) == [4, 5, 7]


def test_kernels_are_selected_by_their_demangled_name(fake):
    fake.record(TOY, "namesakes", 2, options="--keep-overhead --delay kernel:times(*)=1ms")
    assert len(delayed(fake.trace)) == 4


def test_threads_with_their_own_default_streams(recorder):
    record(recorder, "range:step=50us", "threads", 5)
    assert sorted(delayed(recorder.trace)) == sorted([1, 2, 3, 4, 5] * 4)


def test_a_host_delay_comes_before_the_call(recorder):
    record(recorder, "call:cuStreamWaitEvent=30ms", "edges")
    query = """select w.start_ns - b.end_ns from call w join call b on b.id = w.id - 1
        where w.role = 'stream_wait'"""
    assert [gap >= 30e6 for (gap,) in rows(recorder.trace, query)] == [True, True]
    assert not delayed(recorder.trace)


def test_a_delay_under_capture_becomes_a_node(recorder):
    record(recorder, "kernel:weir_delay=1ms@3", "graph", 2)
    assert value(recorder.trace, "select count(*) from op where kind = 'delay' and node >= 0") == 2
    assert scenes.graph_edges(recorder.trace).count((1, 3)) == 2


@pytest.mark.parametrize(
    ("delay", "held"), [("branch:1=2ms@2", 2), ("branch:2=2ms", 3), ("branch:1=2ms@3", 4)]
)
def test_a_delay_on_a_branch_holds_its_node_in_every_launch(recorder, delay, held):
    """Of the diamond's four nodes, only the third is on the second branch."""
    record(recorder, delay, "graph", 2)
    query = """select min(k.grid_x) from op d join op k on k.call_id = d.call_id
        where d.kind = 'delay' and k.kind = 'kernel' and k.start_ns - d.start_ns >= 1.9e6
        group by d.id"""
    assert rows(recorder.trace, query) == [(held,), (held,)]


def test_a_stream_does_not_count_the_launches_that_it_captures(fake):
    fake.scene("graph", 2)
    stream = value(fake.trace, "select min(stream) from call where role = 'graph_launch'")
    record(fake, f"stream:{stream}=1ms@1", "graph", 2)
    assert rows(fake.trace, "select node from op where kind = 'delay'") == [(None,)]


def test_copies_and_overlapping_launches_are_delayed(recorder):
    record(recorder, "kernel:Mem*=1ms kernel:weir_delay=1ms", "copies")
    kinds = [kind for (kind,) in rows(recorder.trace, "select kind from op order by call_id")]
    assert kinds[::2] == ["delay"] * 5


def test_a_delay_that_matched_nothing_is_named(fake):
    assert "range:none=1ms matched nothing" in record(fake, "range:none=1ms", "edges").stderr


@pytest.mark.parametrize(
    ("delay", "cause"),
    [
        ("sql:1=1ms", "sql:"),
        ("host", "SEL=TIME"),
        ("host=5", "unit"),
        ("host=1ms@3-2", "N-M"),
        ("branch:0=1ms", "1 to 32"),
        ("branch:1&host=1ms", "no other term"),
    ],
)
def test_a_bad_delay_is_refused(fake, delay, cause):
    assert cause in record(fake, delay, "edges", status=2).stderr
