"""Reports and what-ifs for jobs of several ranks, whose right answers can be worked out by hand."""

import fake_gpu
import pytest
from harness import rows, weir, weir_json
from jobs import ALL_REDUCE, Job, share_right

RANKS, LATE = 8, 6


def job_save(folder, name=ALL_REDUCE, named=True):
    """Steps of 3 ms: a rank computes for 1 ms, the late one for 2, and all transfer for 1."""
    job = Job(RANKS, named=named, jitter=0)
    for step in range(6):
        starts = [free - 5 for free in job.free]
        for rank in range(RANKS):
            job.compute(rank, 2000 if rank == LATE else 1000)
        job.collective(range(RANKS), 1000, name)
        for profile, start, end in zip(job.profiles, starts, job.free, strict=True):
            profile.add("user_annotation", f"ProfilerStep#{step}", start, end - 6 - start)
    return hosts_hurry(job).save(folder / "job")


def hosts_hurry(job):
    """The hosts keep ahead, so that the GPUs set the pace."""
    for profile in job.profiles:
        host = [each for each in profile.events if each["cat"] != "kernel"]
        first = min(each["ts"] for each in host)
        for each in host:
            each["ts"] = first + (each["ts"] - first) / 100
            each["dur"] /= 100
    return job


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return job_save(tmp_path_factory.mktemp("job"))


def gain(trace, *changes):
    return weir_json("simulate", trace, "--keep-overhead", *changes)


def test_a_report_splits_communication_into_waiting_and_transfer(job):
    report = weir_json("report", job)
    assert report["job_steps_per_s"] == pytest.approx(1000 / 3, rel=0.01)
    assert report["steps_per_s"] == pytest.approx(RANKS * 1000 / 3, rel=0.01)
    for device in report["devices"]:
        wait_ms = 0 if device["rank"] == LATE else 1
        keys = "communication_exposed_ns", "communication_wait_ns"
        step_ms = [device[key] / device["steps"] / 1e6 for key in keys]
        assert step_ms == pytest.approx([1 + wait_ms, wait_ms], abs=0.01)
    (reductions,) = report["collectives"]
    assert (reductions["kind"], reductions["count"]) == ("all_reduce", 5)
    assert reductions["bus_bytes_per_s"] == pytest.approx(2000 * 2 * 7 / 8 / 1e-3, rel=0.01)
    (straggler,) = report["stragglers"]
    assert (straggler["rank"], straggler["reason"]) == (LATE, "compute")
    assert straggler["excess_step_ns"] == pytest.approx(1e6, rel=0.01)


def test_the_text_counts_the_job_s_steps_and_shows_the_straggler_s_rows(job):
    text = " ".join(weir("report", job, "--top", 3).stdout.split())
    assert "333 steps/s for the job" in text
    assert text.count(f", rank {LATE}") == 2 and ", rank 2" not in text
    assert "its GPU computes for" in text
    assert "333" in weir("simulate", job).stdout


def test_ranks_that_start_at_different_times_each_show_a_whole_step(tmp_path):
    job = Job(2, named=True, jitter=0)
    job.free[1] += 4000
    for rank, profile in enumerate(job.profiles):
        profile.add("user_annotation", "ProfilerStep#0", job.free[rank] - 10, 9000)
        job.compute(rank, 1000)
    job.collective([0, 1], 1000)
    for rank in 0, 1:
        job.compute(rank, 500)
    folder = job.save(tmp_path / "job")
    report = weir_json("report", folder)
    assert [device["steps"] for device in report["devices"]] == [1, 1]
    assert report["critical_path"]["by_part_ns"]["unknown"] == pytest.approx(4e6, rel=0.01)
    # Rank 0 still waits for 4 ms of which the trace shows nothing.
    assert gain(folder, "--scale", "host=0")["changed"]["span_ns"] > 6_400_000


@pytest.mark.parametrize(
    ("changes", "step_ms"),
    [
        (["--network", "0.5"], 2.5),
        (["--network", "3"], 5),
        (["--balance"], 2),
        (["--balance", "--network", "0.5"], 1.5),
    ],
)
def test_a_change_to_the_transfers_or_the_balance_is_predicted(job, changes, step_ms):
    answer = gain(job, *changes)
    assert answer["changed"]["step_ns"] == pytest.approx(step_ms * 1e6, rel=0.01)
    assert answer["step_speedup_high"] < 1.05 * answer["step_speedup_low"]


def test_one_rank_alone_cannot_tell_waiting_from_transfer(job):
    answer = gain(job / "rank0.json", "--network", "0.5")
    assert answer["verdict"] == "unclear"
    assert answer["step_speedup_low"] < 3 / 2.5 < answer["step_speedup_high"]
    assert any("all ranks" in warning for warning in answer["warnings"])
    assert "several ranks" in weir("simulate", job / "rank0.json", "--balance", status=2).stderr


def test_advice_tries_both(job):
    advice = {each["kind"]: each["step_speedup"] for each in weir_json("advise", job)["advice"]}
    assert advice["balance"] == pytest.approx(3 / 2, rel=0.01)
    assert advice["faster_communication"] == pytest.approx(3 / 2.5, rel=0.01)


def test_kernels_of_an_unknown_library_can_be_declared(tmp_path):
    job = job_save(tmp_path, "house_exchange", named=False)
    assert "--comm" in weir("simulate", job, "--network", "0.5", status=2).stderr
    assert "no kernel" in weir("report", job, "--comm", "exchange", status=2).stderr
    answer = gain(job, "--comm", "*_exchange", "--network", "0.5")
    assert answer["changed"]["step_ns"] == pytest.approx(2.5e6, rel=0.01)


@pytest.fixture
def buffered(tmp_path):
    """Ten times, rank 0 computes for 1 ms and sends. Rank 1 is slower, and falls behind."""
    job = Job(2, named=True, jitter=0)
    for _ in range(10):
        job.compute(0, 1000)
        job.compute(1, 2130)
        job.send(0, 1, buffered=True)
    weir("import", hosts_hurry(job).save(tmp_path / "job"), "-o", tmp_path / "job.sqlite")
    return tmp_path / "job.sqlite"


def test_a_buffered_send_is_joined_and_waits_for_nobody(buffered):
    assert share_right(buffered) == 1
    waits = "select distinct wait_ns, transfer_ns / 1000 from op where collective_id is not null"
    assert rows(buffered, waits) == [(0, 19)]
    assert not weir_json("report", buffered)["stragglers"]


@pytest.mark.parametrize("engine", ["simulate", pytest.param("replay", marks=fake_gpu.needed)])
@pytest.mark.parametrize("slowed, spans_ms", [(0, [40.2, 40.2]), (1, [10.2, 85.4])])
def test_a_delay_passes_from_a_buffered_send_and_not_to_it(buffered, engine, slowed, spans_ms):
    out = buffered.with_name("out.sqlite")
    change = "--keep-overhead", "--scale", f"kernel:gemm&rank:{slowed}=4"
    weir(engine, buffered, *change, "-o", out, env=fake_gpu.fake(gpus=2))
    spans = rows(out, "select (max(end_ns) - min(start_ns)) / 1e6 from op group by rank")
    assert [ms for (ms,) in spans] == pytest.approx(spans_ms, rel=0.1)
