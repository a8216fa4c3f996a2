"""`weir import` on the profiles of a distributed job."""

import gzip
import random

import pytest
from foreign import BASE_NS, PID, START_US, Torch, nsight_sample
from harness import anomalies, rows, value, weir
from jobs import Job, grid

RANKS, STEPS = 8, 12
SKEWS_US = [0, 3700, -52_000, 15, 2_000_000, -999, 40_000, -7_000_000]
SPREADS = """select count(*), max(end_ns) - min(end_ns), count(distinct grid_x)
    from op where collective_id is not null group by collective_id"""


def job_write(folder, named=True, missed=lambda rank: 0):
    """Each step has a collective of all ranks, and one of each pair; their grids tell them apart.

    `missed` is how many steps passed before a rank's profile began."""
    chance = random.Random(1)
    ends = [START_US + 5000 * i + chance.randrange(2000) for i in range(1, 2 * STEPS + 1)]
    folder.mkdir()
    for rank, skew in enumerate(SKEWS_US):
        # Half of the ranks are in the next period of the profiler's base time.
        shift_us = 1_000_000_000 * (rank % 2)
        header = {"baseTimeNanoseconds": BASE_NS + 1000 * shift_us}
        profile = Torch(distributedInfo={"rank": rank}, **header)
        for i in range(2 * missed(rank), 2 * STEPS):
            pair = [rank & ~1, rank | 1]
            group, stream = (pair, 24) if i % 2 else (list(range(RANKS)), 20)
            end = ends[i] + skew - shift_us + (700 * pair[0] if i % 2 else 0) + chance.randrange(3)
            profile.now = end - 100 - chance.randrange(200)
            profile.call("cudaLaunchKernel")
            tags = {"Process Group Name": str(i % 2), "Process Group Ranks": str(group)}
            grid = [100 * (i + 1) + (pair[0] if i % 2 else 0), 1, 1]
            name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
            if named or not i % 2:
                profile.op(
                    name,
                    stream,
                    profile.now,
                    end - profile.now,
                    grid=grid,
                    **(tags if named else {}),
                )
        profile.save(folder / f"rank{rank}.json")
    return folder


def check_collectives(trace, sizes):
    spreads = rows(trace, SPREADS)
    assert sorted(size for size, _, _ in spreads) == sorted(sizes)
    assert all(spread <= 6000 and kinds == 1 for _, spread, kinds in spreads)


def test_eight_skewed_ranks_meet_on_one_clock(tmp_path):
    folder = job_write(tmp_path / "job")
    (folder / "train.log").write_text("epoch 1\n")
    (folder / "config.json").write_text('{"lr": 0.1}')
    (folder / "stderr.log").write_text("[rank0]: a warning\n")
    (folder / "losses.jsonl").write_text('{"loss": 2}\n{"loss": 1}\n')
    done = weir("import", folder, "-o", tmp_path / "t")
    assert done.stderr.count("not a profile") == 4
    check_collectives(tmp_path / "t", [8] * STEPS + [2] * 4 * STEPS)
    assert rows(tmp_path / "t", "select rank, gpu from device") == [(i, i) for i in range(RANKS)]
    assert anomalies(tmp_path / "t") == {"shifted_clock": 7}
    assert value(tmp_path / "t", "select min(start_ns) from call") == 0


def test_a_damaged_profile_in_a_folder_is_not_left_out(tmp_path):
    damaged = job_write(tmp_path / "job") / "rank3.json"
    damaged.write_text(damaged.read_text().replace('"rank": 3', '"rank": @'))
    assert "rank3.json" in weir("import", damaged.parent, "-o", tmp_path / "t", status=2).stderr


@pytest.mark.parametrize("rank", [0, 3])
def test_a_cut_that_takes_the_base_time_with_it(tmp_path, rank):
    """PyTorch has written the base time after the events."""
    cut = job_write(tmp_path / "job") / f"rank{rank}.json"
    cut.write_text(cut.read_text().replace("baseTimeNanoseconds", "other")[:-3])
    weir("import", cut.parent, "-o", tmp_path / "t")
    check_collectives(tmp_path / "t", [8] * STEPS + [2] * 4 * STEPS)
    assert int(value(tmp_path / "t", "select value from meta where key = 'origin_ns'")) > BASE_NS


def test_groups_with_no_name_are_aligned_only_on_request(tmp_path):
    folder = job_write(tmp_path / "job", named=False)
    assert "--guess-clocks" in weir("import", folder, "-o", tmp_path / "t").stderr
    assert "shifted_clock" not in anomalies(tmp_path / "t")
    weir("import", folder, "--guess-clocks", "-o", tmp_path / "t")
    check_collectives(tmp_path / "t", [8] * STEPS)
    assert anomalies(tmp_path / "t")["guessed_group"] == STEPS


def test_a_profile_that_began_later_is_slid_into_place(tmp_path):
    folder = job_write(tmp_path / "job", missed=lambda rank: 2 * (rank in (0, 5)))
    weir("import", folder, "-o", tmp_path / "t")
    check_collectives(tmp_path / "t", [6] * 2 + [8] * (STEPS - 2) + [1] * 4 + [2] * (4 * STEPS - 4))


def test_weir_traces_merge_as_their_profiles_do(tmp_path):
    traces = []
    for profile in sorted(job_write(tmp_path / "job").iterdir()):
        traces.append(tmp_path / f"{profile.stem}.weir")
        weir("import", profile, "-o", traces[-1])
    weir("import", *traces, "-o", tmp_path / "t")
    check_collectives(tmp_path / "t", [8] * STEPS + [2] * 4 * STEPS)


@pytest.mark.parametrize("uuid, cards", [("u-1", 1), ("u-2", 2)])
def test_a_uuid_tells_cards_apart(tmp_path, uuid, cards):
    second = nsight_sample()
    second.tables["TARGET_INFO_GPU"][1]["uuid"] = uuid
    second.tables["CUPTI_ACTIVITY_KIND_KERNEL"][0]["start"] += 1
    nsight_sample().save(tmp_path / "a.sqlite")
    second.save(tmp_path / "b.sqlite")
    (tmp_path / "b.nsys-rep").write_bytes(b"its export lies beside it")
    weir("import", tmp_path, "-o", tmp_path / "t")
    assert rows(tmp_path / "t", "select count(*), count(distinct gpu) from device") == [(2, cards)]
    assert value(tmp_path / "t", "select count(*) from edge where kind = 'event'") == 2


def test_one_rank_twice_is_refused(tmp_path):
    folder = job_write(tmp_path / "job")
    rank = folder / "rank3.json"
    assert "named twice" in weir("import", rank, rank, "-o", tmp_path / "t", status=2).stderr
    (folder / "other_run.json").write_text(rank.read_text().replace(f": {PID},", ": 77,"))
    assert "both of rank 3" in weir("import", folder, "-o", tmp_path / "t", status=2).stderr
    assert not (tmp_path / "t").exists()


def test_a_profile_beside_its_own_copy_counts_once(tmp_path):
    folder = job_write(tmp_path / "job")
    (folder / "rank3.json.gz").write_bytes(gzip.compress((folder / "rank3.json").read_bytes()))
    assert (
        "rank3.json.gz repeats" in weir("import", folder, "--verbose", "-o", tmp_path / "t").stderr
    )
    check_collectives(tmp_path / "t", [8] * STEPS + [2] * 4 * STEPS)


def test_successive_profiles_of_a_process_are_one_process(tmp_path):
    for cycle in range(2):
        job = grid(Job(4, named=True, seed=cycle), 2, steps=2)
        for rank in range(4):
            job.skew(rank, 60_000_000 * cycle)
        job.save(tmp_path / f"cycle{cycle}")
    weir("import", tmp_path / "cycle1", tmp_path / "cycle0", "-o", tmp_path / "t")
    for table in "process", "thread", "device", "stream":
        assert rows(tmp_path / "t", f"select rank from {table}") == [(0,), (1,), (2,), (3,)]
    assert rows(tmp_path / "t", "select count(*), count(wait_ns) from op") == [(160, 80)]


def test_subfolders_are_read_where_a_folder_has_no_profile(tmp_path):
    folder = job_write(tmp_path / "job")
    for profile in list(folder.iterdir()):
        (folder / profile.stem).mkdir()
        profile.rename(folder / profile.stem / "trace.json")
    (folder / "config.json").write_text("{}")
    job_write(folder / "rank0" / "older")
    weir("import", folder, "-o", tmp_path / "t")
    check_collectives(tmp_path / "t", [8] * STEPS + [2] * 4 * STEPS)
