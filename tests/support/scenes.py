"""What the recordings of tests/programs/scenes.c must hold, wherever they were made."""

from harness import BUILD, anomalies, rows, value

SCENES = BUILD / "tests" / "scenes"
TOY = BUILD / "tests" / "toy"

EDGES = """select a.grid_x, b.grid_x, e.kind from edge e
    join op a on a.id = src join op b on b.id = dst"""
DIAMOND = [(1, 2), (1, 3), (2, 4), (3, 4)]


def numbers(trace):
    return [
        number
        for (number,) in rows(trace, "select grid_x from op order by call_id is null, call_id, id")
    ]


def check_edges(trace):
    assert numbers(trace) == [1, 2, 3, 4, 5, 6, 7, 8]
    assert {edge for edge in rows(trace, EDGES) if edge[2] != "host"} == {
        (1, 3, "event"),
        (5, 6, "legacy"),
        (6, 7, "legacy"),
    }
    assert (3, 4, "host") in rows(trace, EDGES)
    assert rows(trace, "select grid_x, priority from op where priority != 0") == [(3, -1)]
    assert value(trace, "select count(*) from call where role = 'event_query'") == 1
    assert rows(
        trace,
        """select a.name, count(*), min(grid_x) from annotation a
           join annotation_op on annotation_id = a.id join op on op.id = op_id group by 1""",
    ) == [("innér", 1, 2), ("outer", 3, 1)]
    assert not anomalies(trace)


def check_copies(trace):
    assert rows(
        trace,
        """select op.name, bytes, blocking from op join call on call.id = call_id
           where kind != 'kernel' order by op.id""",
    ) == [
        ("Memcpy HtoD (Pinned -> Device)", 1 << 20, 0),
        ("Memset (Device)", 1 << 19, 0),
        ("Memcpy DtoH (Device -> Pageable)", 1 << 18, 1),
    ]
    assert rows(trace, "select grid_x, block_x, shared_bytes from op where programmatic") == [
        (2, 64, 1024)
    ]
    assert value(trace, "select role from call where name = 'cudaFree'") == "device_sync"


def graph_edges(trace):
    return sorted(edge[:2] for edge in rows(trace, EDGES + " where a.call_id = b.call_id"))


def check_graph(trace, launches):
    assert sorted(numbers(trace)) == sorted([1, 2, 3, 4] * launches)
    assert graph_edges(trace) == sorted(DIAMOND * launches)
    assert not rows(trace, "select 1 from call where role in ('launch', 'record', 'stream_wait')")
    assert set(anomalies(trace)) <= {"unfinished_range"}


def check_nested(trace):
    """The edges inside child graphs are inferred from the times, and said to be."""
    assert sorted(numbers(trace)) == sorted([1, 2, 3, 4] * 2)
    assert {kind for *_, kind in rows(trace, EDGES)} == {"inferred"}
    assert graph_edges(trace).count((1, 3)) == 2
    assert any("inferred" in kind for kind in anomalies(trace))


def check_busy(trace):
    """Each thread's launches count up to 16 before each of its waits."""
    pairs = rows(
        trace,
        """select * from (
               select grid_x, lead(role) over thread, lead(grid_x) over thread as following
               from call left join op on call_id = call.id
               window thread as (partition by tid order by call.start_ns))
           where grid_x is not null""",
    )
    wanted = {(number, "launch", number + 1) for number in range(1, 16)}
    assert {pair for pair in pairs if pair[1]} == wanted | {(16, "stream_sync", None)}


def check_workers(trace, steps):
    assert [count for (count,) in rows(trace, "select count(*) from op group by pid")] == [
        3 * steps
    ] * 2
    assert rows(trace, "select count(*), count(distinct gpu) from device") == [(2, 1)]
    assert rows(trace, "select distinct name from annotation") == [("step",)]
    assert not anomalies(trace)
