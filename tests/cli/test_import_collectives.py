"""Which ops are one collective, and when that moves a clock."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest
from foreign import Torch
from harness import ROOT, anomalies, rows, value, weir, weir_json
from jobs import SEND_RECV, Job, grid, pipeline, share_right


@pytest.fixture
def imported(tmp_path):
    def load(job):
        weir("import", job.save(tmp_path / "job"), "-o", tmp_path / "job.sqlite")
        return tmp_path / "job.sqlite"

    return load


def two_hosts(rank):
    return f"node{rank // 2}"


@pytest.mark.parametrize("ranks, tensor", [(4, 2), (8, 4), (8, 2)])
def test_named_groups_on_one_stream(imported, ranks, tensor):
    assert share_right(imported(grid(Job(ranks, named=True, jitter=0), tensor))) == 1


@pytest.mark.parametrize("ranks, tensor", [(4, 2), (8, 4)])
def test_unnamed_groups_are_told_apart_by_their_ends(imported, ranks, tensor):
    """Two groups that happen to end within microseconds of each other cannot be."""
    trace = imported(grid(Job(ranks, host=two_hosts), tensor))
    assert share_right(trace) > 0.75
    assert "shifted_clock" not in anomalies(trace)


@pytest.mark.parametrize("name", [SEND_RECV, "ncclDevKernel_AllGather_RING_LL"])
def test_one_unnamed_group_is_not_split(imported, name):
    job = Job(8)
    for _ in range(40):
        for rank in range(8):
            job.compute(rank, 500)
        job.collective(range(8), name=name)
    trace = imported(job)
    assert share_right(trace) == 1
    assert rows(trace, "select distinct communicator, ranks from collective") == [("unnamed 0", 8)]


@pytest.mark.parametrize("named", [True, False])
def test_sends_meet_their_receives(imported, named):
    trace = imported(pipeline(Job(4, named=named, host=two_hosts)))
    assert share_right(trace) >= (1 if named else 0.95)
    assert "shifted_clock" not in anomalies(trace)


def test_a_collective_has_its_kind_size_and_times(imported):
    job = Job(3, named=True, jitter=0)
    for rank in range(3):
        job.compute(rank, 100 * (rank + 1))
    job.collective(range(3), 50)
    job.send(2, 0)
    trace = imported(job)
    assert rows(trace, "select communicator, sequence, kind, bytes, ranks from collective") == [
        ("0 [0, 1, 2]", 1, "all_reduce", 2000, 3),
        ("0 [0, 1, 2] 2->0", 0, "send_recv", 2000, 2),
    ]
    query = (
        "select wait_ns, duration_ns - transfer_ns from op where collective_id = 0 order by rank"
    )
    assert rows(trace, query) == [(200_000,) * 2, (100_000,) * 2, (0, 0)]
    assert value(trace, "select count(wait_ns) from op where name = 'gemm'") == 0


@pytest.mark.parametrize("named", [True, False])
def test_a_lost_kernel_costs_only_its_own_collective(imported, named):
    job = Job(2, named=named)
    for _ in range(20):
        job.compute(0, 30), job.compute(1, 30), job.collective([0, 1], 5)
    events = job.profiles[1].events
    events.remove(next(event for event in events if event["args"].get("shared memory") == 4))
    trace = imported(job)
    assert share_right(trace) == 1
    assert anomalies(trace)["unmatched_collective"] == 1


def regular(job, steps=30):
    for _ in range(steps):
        job.compute(0, 500), job.compute(1, 500), job.collective([0, 1])
    return job


@pytest.mark.parametrize("number", ["Seq", "Comms Id"])
def test_numbers_align_a_regular_job_whose_profiles_began_apart(imported, number):
    job = regular(Job(2, named=True, jitter=0, host=str))
    for event in job.profiles[0].events + job.profiles[1].events:
        if "Seq" in event["args"]:
            event["args"][number] = event["args"].pop("Seq") + (number != "Seq") * 2**63
    del job.profiles[1].events[:12]
    job.skew(1, 2500)
    trace = imported(job)
    assert share_right(trace) == 1
    assert int(value(trace, "select value from meta where key = 'clock_shift_ns'")) == (
        pytest.approx(2_500_000, abs=3000)
    )


@pytest.mark.parametrize(
    "options",
    [{"named": True}, {"jitter": 0, "host": str}],
    ids=["within one host", "on a guess"],
)
def test_no_clock_moves(imported, options):
    job = regular(Job(2, **options))
    job.skew(1, 100_000)
    trace = imported(job)
    assert anomalies(trace) == {"unmatched_collective": 60}
    assert "ran beside no peer" in weir("report", trace).stderr


def test_ranks_that_share_delays_without_being_peers_move_no_clock(imported):
    """One host's tensor-parallel group always runs 2.5 ms later, after the same irregular pause."""
    job = Job(4, jitter=0, host=two_hosts)
    for _ in range(8):
        pause = job.chance.randrange(100, 9000)
        for rank in range(4):
            job.compute(rank, pause + 2500 * (rank // 2))
        for _ in range(6):
            for rank in range(4):
                job.compute(rank, 100)
            job.collective([0, 1]), job.collective([2, 3])
        job.collective(range(4), 300)
    assert "shifted_clock" not in anomalies(imported(job))


@pytest.mark.parametrize(
    "name, kind",
    [
        ("void vllm::cross_device_reduce_2stage<half, 2>(vllm::RankData*, int)", "all_reduce"),
        ("ncclSymkDevKernel_ReduceScatter_LL_sum_f32(ncclSymkDevWorkArgs4K)", "reduce_scatter"),
        ("void (anonymous namespace)::multimem_all_gather_kernel<16>(char*)", "all_gather"),
        ("void deep_ep::intranode::dispatch<8, 768>(int4*)", "all_to_all"),
        ("mscclKernel_Sum_half_LL(ncclDevComm*)", None),
    ],
)
def test_other_libraries_kernels_are_collectives(imported, name, kind):
    job = Job(2)
    job.compute(0, 100)
    job.collective([0, 1], name=name)
    assert rows(imported(job), "select kind, ranks from collective") == [(kind, 2)]


@pytest.mark.parametrize(
    "name, communicates",
    [
        ("nvshmemi_proxy_rma_entrypoint(void*)", True),
        ("triton_poi_fused_all_reduce_add_3", False),
        ("void block_all_reduce_sum<256>(float*)", False),
        ("void deep_ep::layout::get_dispatch_layout<256>(long const*)", False),
        ("void scale<ncclDataType_t>(vllm::cross_device_reduce_tag)", False),
    ],
)
def test_a_name_alone_makes_communication(tmp_path, name, communicates):
    profile = Torch()
    profile.kernel(name)
    [device] = weir_json("report", profile.save(tmp_path / "p.json"))["devices"]
    assert (device["communication_ns"] > 0) == communicates


@pytest.mark.parametrize("label", ["[TP0{}] ", "[TP0{}-PP00] "])
def test_several_ranks_in_one_file(tmp_path, label):
    job, events = regular(Job(2, named=True)), []
    folder = job.save(tmp_path / "job")
    for rank, profile in enumerate(job.profiles):
        events += [e | {"pid": label.format(rank) + str(e["pid"])} for e in profile.events]
    merged = folder / "merged.json"
    merged.write_text(json.dumps(job.profiles[0].header | {"traceEvents": events}))
    for source in merged, folder:
        weir("import", source, "-o", tmp_path / "t")
        assert rows(tmp_path / "t", "select rank, pid from device") == [(0, 321), (1, 321)]
        assert value(tmp_path / "t", "select count(call_id) from op") == 120
        assert share_right(tmp_path / "t") == 1


def test_an_earlier_recording_of_several_ranks_is_matched_when_read(imported):
    job = Job(2, jitter=0)
    for _ in range(10):
        job.compute(0, 100), job.compute(1, 400), job.collective([0, 1])
    trace = imported(job)
    with closing(sqlite3.connect(trace)) as db:
        db.executescript(
            """update stored_op set collective = null, flags = 0; delete from stored_collective;
            update stored_name set text = 'record' where text = 'pytorch'"""
        )
    assert [row["rank"] for row in weir_json("report", trace)["stragglers"]] == [1]


def test_a_range_tells_an_all_to_all_from_a_pipelines_transfers(imported):
    job = Job(4)
    for _ in range(5):
        pipeline(job, steps=1, microbatches=1)
        job.collective(range(4), name=SEND_RECV)
        for profile in job.profiles:
            profile.range("nccl:all_to_all", profile.now - 6)
    trace = imported(job)
    assert share_right(trace) == 1
    query = "select kind, ranks, count(*) from collective group by 1, 2"
    assert rows(trace, query) == [("all_to_all", 4, 5), ("send_recv", 2, 30)]


def real_job(tmp_path, name):
    """Four NCCL ranks on one H200, over loopback. A range names each op's true collective."""
    with tarfile.open(ROOT / "tests" / "data" / "four-ranks.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    weir("import", *sorted(tmp_path.glob(name)), "-o", tmp_path / "t")
    return rows(
        tmp_path / "t",
        """select count(*), count(distinct a.name) from annotation a
            join annotation_op on annotation_id = a.id join op on op.id = op_id
            where a.name like 'truth%' and collective_id is not null group by collective_id""",
    )


def test_real_profiles_of_four_ranks(tmp_path):
    found = real_job(tmp_path, "rank?.json")
    assert all(names == 1 for _, names in found)
    # Of the 24 sends, 7 were buffered and ended before their receives began.
    assert found.count((4, 1)) == 8 and found.count((2, 1)) == 32 + 16 + 24
    assert "shifted_clock" not in anomalies(tmp_path / "t")


def test_ranks_that_share_a_gpu_are_not_matched_by_chance(tmp_path):
    found = real_job(tmp_path, "recorded.sqlite")
    assert all(names == 1 for _, names in found) and found.count((4, 1)) == 9


def test_sends_between_clocks_that_are_apart_are_not_taken_for_buffered(imported):
    job = pipeline(Job(2, named=True, host=lambda rank: f"node{rank}"))
    job.skew(1, -300)
    shared = "select count(distinct shared_bytes) from op where shared_bytes group by collective_id"
    assert set(rows(imported(job), shared)) == {(1,)}
