"""Recordings and captures of tests/programs/ranks.c, which runs on the fake NCCL."""

import sqlite3
from contextlib import closing

import pytest
from harness import BUILD, anomalies, rows, run, value, weir, weir_json

RANKS = BUILD / "tests" / "ranks"
pytestmark = pytest.mark.skipif(not RANKS.exists(), reason="needs CUDA 12.9's NVTX")

BUFFER, PART = 8192, 2048
IDENTITIES = """select op.rank, a.name, communicator, kind, c.bytes, ranks, sequence
    from annotation a join annotation_op on annotation_id = a.id
    join (select id, rank, collective_id, call_id from op) op on op.id = op_id
    join collective c on c.id = collective_id
    where a.name != 'step' and a.name not like 'nccl%' order by op.rank, call_id"""


def group(hash_, transfer=""):
    return f"nccl {hash_:016x}{transfer}"


def grid_step(rank, step):
    """What the scene `grid` does in a step, from 0; a sequence of None is weir's own count."""
    row, column = group(0xC010 | rank & 2), group(0xC020 | rank & 1)
    stage, pair = f" {rank % 2}->{rank % 2 + 2}", f" {rank & 2}->{rank | 1}"
    return [
        ("row", row, "all_reduce", BUFFER, 2, 3 * step + 1),
        ("column", column, "all_gather", 2 * PART, 2, 2 * step + 1),
        ("broadcast", group(0xC0), "broadcast", PART, 4, step + 2),
        ("pipeline", group(0xC0, stage), "send_recv", PART, 2, 2 * step + 1),
        ("exchange", group(0xC0, pair), "send_recv", BUFFER, 2, 2 * step + 1),
        ("all-to-all", group(0xC0), "all_to_all", BUFFER, 4, None),
        ("two", row, "all_reduce", 2 * PART, 2, 3 * step + 2),
        ("two", column, "all_reduce", BUFFER, 2, 2 * step + 2),
        ("graph", group(0xC0), "reduce_scatter", BUFFER, 4, None),
    ]


def identities(trace):
    unnumbered = ("all-to-all", "graph")
    return [
        (*row[:-1], None if row[1] in unnumbered else row[-1]) for row in rows(trace, IDENTITIES)
    ]


def test_each_kernel_has_its_communicator_number_and_bytes(fake):
    fake.record(RANKS, "grid", 4, 2)
    assert identities(fake.trace) == [
        (rank, *each) for rank in range(4) for step in range(2) for each in grid_step(rank, step)
    ]
    assert "guessed_group" not in anomalies(fake.trace)


def test_numbers_and_graphs_from_before_the_window_hold(fake):
    fake.record(RANKS, "grid", 1, 6, options="--keep-overhead --skip 3 --steps 1")
    assert identities(fake.trace) == [(0, *each) for each in grid_step(0, 3)]


def test_groups_that_end_at_the_same_time_are_told_apart(fake, tmp_path):
    """The fake kernels do not wait for their peers, so they are stretched. Merging them with
    another recording matches them again."""
    fake.record(BUILD / "tests" / "loop", 1)
    other = fake.trace.rename(tmp_path / "other.sqlite")
    fake.record(RANKS, "grid", 4, 2)
    turns = """select op.id, max(op.end_ns) over (partition by a.name, number) from annotation a
        join annotation_op on annotation_id = a.id join op on op.id = op_id
        join step on step.id = op.step
        where a.name != 'step' and a.name not like 'nccl%' and op.name like 'nccl%'"""
    with closing(sqlite3.connect(fake.trace)) as db, db:
        stretch = "update stored_op set duration_ns = ?2 - start_ns where id = ?1"
        db.executemany(stretch, db.execute(turns).fetchall())
    query = """select distinct a.name, group_concat(op.rank, '') ranks from annotation a
        join annotation_op on annotation_id = a.id join op on op.id = op_id
        where a.name != 'step' and a.name not like 'nccl%' and op.name like 'nccl%'
        group by collective_id"""
    weir("import", fake.trace, other, "-o", tmp_path / "job.sqlite")
    found = rows(tmp_path / "job.sqlite", query)
    rows_, columns, world = ["01", "23"], ["02", "13"], ["0123"]
    expected = {"row": rows_, "column": columns, "two": rows_ + columns, "pipeline": columns}
    expected |= {"exchange": rows_, "broadcast": world, "all-to-all": world, "graph": world}
    assert {(name, "".join(sorted(ranks))) for name, ranks in found} == {
        (name, ranks) for name, groups in expected.items() for ranks in groups
    }


def test_set_up_ranges_end_and_the_recorder_s_questions_leave_none(fake):
    fake.record(RANKS, "needed", 1, 2)
    first_step_ns = value(fake.trace, "select min(start_ns) from annotation where name = 'step'")
    query = """select name, count(*) from annotation
        where name like 'ncclComm%' and end_ns < ? group by 1"""
    assert rows(fake.trace, query, first_step_ns) == [("ncclCommInitRank", 1), ("ncclCommSplit", 2)]
    assert not value(fake.trace, "select count(*) from annotation where name = 'ncclCommCount'")
    assert not anomalies(fake.trace)


def test_a_split_that_is_only_seen_through_nvtx_does_not_get_its_parent_s_size(fake):
    fake.record(RANKS, "looked-up", 1, 1)
    assert rows(fake.trace, IDENTITIES) == [
        (0, "world", group(0xC0), "all_reduce", BUFFER, 4, 1),
        (0, "row", group(0xC010), "all_reduce", BUFFER, None, 0),
    ]


def capture(fake, scene, processes=1, **more):
    return fake.record(RANKS, scene, processes, options="--keep-overhead --capture", **more)


def answer(fake, command, *options, **more):
    return weir_json(command, fake.trace, *options, env=fake.env, **more)


def verify(fake, *options, **more):
    return answer(fake, "replay", "--rounds", 1, "--verify", *options, **more)


@pytest.mark.parametrize(("scene", "received"), [("overlapped", BUFFER), ("sharded", PART)])
def test_a_rank_verifies_and_has_no_race(fake, scene, received):
    assert capture(fake, scene).stdout == run(RANKS, scene, 1, env=fake.env).stdout
    assert not value(fake.trace, "select count(*) from op where call_id is null")
    found = verify(fake)
    assert not [
        warning for warning in found["warnings"] if "stand-in" in warning or "seen" in warning
    ]
    verification = found["verification"]
    assert verification["checked_bytes"] == verification["written_bytes"] >= 3 * BUFFER
    assert verification["received_bytes"] == received
    assert not answer(fake, "races")["races"]


def test_a_collective_s_footprint_is_its_buffers(fake):
    capture(fake, "sharded")
    answer(fake, "footprints")
    query = """select distinct access, bytes, exact from footprint f join deed d using (op_id)
        where d.kind = 'collective' order by 1, 2"""
    assert rows(fake.trace, query) == [
        ("read", BUFFER, 1),
        ("write", PART, 1),
        ("write", BUFFER, 1),
    ]


def test_one_rank_of_a_recorded_job_verifies(fake):
    capture(fake, "overlapped", 2)
    rank = value(fake.trace, "select distinct rank from op join deed on op_id = op.id")
    for options in (
        [],
        ["--rank", rank],
        ["--rank", rank, "--network", 2],
        ["--rank", rank, "--graph"],
    ):
        found = verify(fake, *options)["verification"]
        assert found["checked_bytes"] == found["written_bytes"] == 3 * BUFFER


def test_a_missing_wait_is_a_certain_race(fake):
    capture(fake, "unawaited")
    [race] = answer(fake, "races", status=1)["races"]
    assert (race["first"]["name"], race["second"]["name"]) == ("ncclDevKernel_AllReduce", "sum")
    assert (race["doubt"], race["bytes"], race["replay"]["result"]) == (None, BUFFER, "changed")


def test_a_collective_that_would_send_the_wrong_bytes_fails_verification(fake):
    capture(fake, "early")
    found = verify(fake, "--delay", "kernel:affine=200ms", status=1)["verification"]
    assert found["op"]["name"] == "ncclDevKernel_AllReduce"


def test_a_collective_whose_buffers_were_not_seen_stays_opaque(fake):
    capture(fake, "looked-up")
    found = verify(fake, status=1)
    assert not found["verification"]["checked_bytes"]
    assert any("collectives run as stand-ins" in warning for warning in found["warnings"])


def overtakers(fake, tmp_path):
    """For each rank, the most ops that run beside a long collective on its own stream."""
    changes = "--own-stream", "comm", "--scale", "comm=100000"
    found = answer(fake, "simulate", *changes, "-o", tmp_path / "moved.sqlite")
    query = """select max(n) from (select c.rank, count(o.id) n from op c left join op o
        on o.rank = c.rank and o.step = c.step and o.start_ns < c.end_ns and o.call_id > c.call_id
        where c.name like 'nccl%' group by c.id) group by rank"""
    return [count for (count,) in rows(tmp_path / "moved.sqlite", query)], found["warnings"]


def test_an_exposed_collective_is_overtaken_by_just_what_does_not_need_it(fake, tmp_path):
    capture(fake, "exposed")
    assert overtakers(fake, tmp_path)[0] == [20]
    for options in [], ["--graph"]:
        found = verify(fake, "--own-stream", "comm", "--scale", "comm=100", *options)
        assert found["verification"]["passed"]
    advice = answer(fake, "advise")
    [idea] = [each for each in advice["advice"] + advice["tried"] if each["kind"] == "own_stream"]
    assert idea["changes"] == "--own-stream comm" and not idea["warnings"]


def test_the_rank_that_was_not_captured_moves_its_collective_too(fake, tmp_path):
    capture(fake, "exposed", 2)
    with closing(sqlite3.connect(fake.trace)) as db, db:  # as if they had waited for each other
        db.execute(
            """update stored_op set collective = (select min(b.id) from collective a
                join collective b using (sequence) where a.id = stored_op.collective)"""
        )
    counts, warnings = overtakers(fake, tmp_path)
    assert counts == [20, 20] and any("not captured" in warning for warning in warnings)


def test_a_collective_that_is_needed_at_once_stays(fake, tmp_path):
    capture(fake, "needed")
    counts, warnings = overtakers(fake, tmp_path)
    assert counts == [0] and any("changes nothing" in warning for warning in warnings)


def test_own_stream_needs_a_capture(fake):
    fake.record(RANKS, "exposed", 1)
    assert "--capture" in weir("simulate", fake.trace, "--own-stream", "comm", status=2).stderr
