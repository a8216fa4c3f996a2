"""The replayer's threads, processes and failures, on the fake driver and on a real GPU.

The fake's GPU times are exact, but a busy host can only make a replay slower. So times are checked
tightly from below, and from above by their best step.
"""

import os
import subprocess

import fake_gpu
import programs
import pytest
from fake_gpu import fake, logged, survivors
from harness import BUILD, WEIR, await_true, rows, run, value, weir, weir_json

MS = 1_000_000
STEPS = 6
COLLECTIVES = "from op where name like 'nccl%' group by collective_id"


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")

    def path_of(name):
        path = folder / f"{name}.sqlite"
        if not path.exists():
            run(BUILD / "tests" / "write-trace", name, path)
        return path

    return path_of


@pytest.fixture(
    params=[pytest.param("fake", marks=fake_gpu.needed), pytest.param("gpu", marks=pytest.mark.gpu)]
)
def driver(request):
    return fake() if request.param == "fake" else {}


def replay(trace, *options, env, rounds=1):
    return weir_json("replay", trace, "--rounds", rounds, *options, env=env)


def best_gap(trace, first, last):
    """The shortest time from the start of the nth op named first to the end of the nth last."""
    starts = rows(trace, "select start_ns from op where name = ? order by 1", first)
    ends = rows(trace, "select end_ns from op where name = ? order by 1", last)
    assert len(starts) == STEPS and len(ends) % STEPS == 0
    ends = ends[len(ends) // STEPS - 1 :: len(ends) // STEPS]
    return min(end - start for (start,), (end,) in zip(starts, ends, strict=True))


def check_order(trace):
    """No op starts before what it waits for has ended, or before it was launched."""
    assert not rows(
        trace,
        """select src, dst from edge join op a on a.id = src join op b on b.id = dst
           where b.start_ns < a.end_ns - 2000""",
    )
    assert not rows(
        trace, "select op.id from op join call c on c.id = call_id where op.start_ns < c.start_ns"
    )


def test_set_up_keeps_its_place_in_the_span_and_takes_no_time(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    answer = replay(sketch("chain"), "-o", out, env=driver)
    assert (answer["engine"], answer["kernels"]) == ("replay", "stand-in")
    assert answer["baseline"]["span_ns"] == pytest.approx(answer["recorded"]["span_ns"], abs=1e9)
    assert answer["baseline"]["span_ns"] > 3600e9
    assert best_gap(out, "embed", "layer") == pytest.approx(5 * MS, rel=0.01)
    assert value(out, "select min(end_ns - start_ns) from op where name = 'layer'") > 490_000
    check_order(out)


def test_the_host_keeps_the_recorded_pace(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    assert replay(sketch("hostbound"), "-o", out, env=driver)["baseline"]["step_ns"] > 4.9 * MS
    starts = [start for (start,) in rows(out, "select start_ns from op order by 1")]
    periods = sorted((b - a) / 10 for a, b in zip(starts, starts[10:], strict=False))
    assert periods[len(periods) // 2] == pytest.approx(25_000, rel=0.03)


@pytest.mark.parametrize(
    ("options", "step_ms"),
    [
        ([], 4),
        (["--streams", 1], 16),
        (["--graph"], 4),
        (["--graph", "--streams", 2], 8),
        (["--delay", "kernel:branch=1ms"], 5),
        (["--scale", "kernel:branch=2"], 8),
    ],
)
def test_changes_reach_the_gpu(sketch, driver, tmp_path, options, step_ms):
    out = tmp_path / "out.sqlite"
    replay(sketch("branches"), *options, "-o", out, env=driver)
    assert step_ms * MS * 0.99 < best_gap(out, "fork", "join") < (step_ms + 0.9) * MS
    check_order(out)


def test_kernels_that_slowed_each_other_do_so_again(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    replay(sketch("crowded"), "-o", out, env=driver)
    assert best_gap(out, "fork", "join") == pytest.approx(4 * MS, rel=0.03)
    replay(sketch("crowded"), "--streams", 1, "-o", out, env=driver)
    assert best_gap(out, "fork", "join") < 15 * MS


def test_a_wait_that_nothing_explains_is_kept(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    replay(sketch("stalled"), "-o", out, env=driver)
    assert best_gap(out, "before", "after") == pytest.approx(5 * MS, rel=0.01)


def test_copies_are_real_and_in_order(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    answer = replay(sketch("copies"), "-o", out, env=driver)
    assert any("6 copies or sets" in warning for warning in answer["warnings"])
    assert value(out, "select count(*) from op") == 7 * STEPS
    assert ("transfer_times_inferred", 5 * STEPS) in rows(out, "select kind, count from anomaly")
    times = rows(out, "select start_ns, end_ns from op order by call_id")
    assert all(a[1] <= b[0] for a, b in zip(times, times[1:], strict=False))
    assert value(
        out, "select min(end_ns - start_ns) from op where name = 'HtoD' and bytes > 1e7"
    ) > (MS / 10)


def test_threads_keep_their_streams_order(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    replay(sketch("threads"), "-o", out, env=driver)
    step = ["forward"] * 4 + ["backward"] * 4 + ["update"] * 4
    assert [name for (name,) in rows(out, "select name from op order by start_ns")] == step * STEPS


def test_a_collective_waits_for_its_peer(sketch, driver, tmp_path):
    out = tmp_path / "out.sqlite"
    replay(sketch("neighbours"), "--delay", "kernel:compute&rank:1=5ms", "-o", out, env=driver)
    meetings = rows(out, f"select max(start_ns), min(end_ns) {COLLECTIVES}")
    assert len(meetings) == STEPS
    assert all(end - start > 0.9 * MS for start, end in meetings)


@pytest.mark.gpu
def test_stand_ins_that_fill_the_gpu_gain_nothing_from_streams(sketch):
    assert replay(sketch("wide"), "--streams", 1, env={})["speedup"] == pytest.approx(1, abs=0.05)


@fake_gpu.needed
class TestOnTheFakeDriver:
    def test_ranks_end_together_on_their_own_gpus(self, sketch, tmp_path):
        out, log = tmp_path / "out.sqlite", tmp_path / "log"
        answer = replay(sketch("ranks"), "-o", out, env=fake(gpus=2, log=log))
        assert any("several GPUs" in warning for warning in answer["warnings"])
        spreads = rows(out, f"select max(end_ns) - min(end_ns) {COLLECTIVES}")
        assert len(spreads) == STEPS and max(spreads) < (50_000,)
        assert "gpu=1 priority=0" in [rest for _, _, rest in logged(log, "stream")]

    @pytest.mark.parametrize("seed", range(12))
    def test_random_programs_run_in_order(self, sketch, tmp_path, seed):
        out = tmp_path / "out.sqlite"
        options = [[], ["--streams", 1], ["--graph"]][seed % 3]
        replay(sketch(seed), *options, "-o", out, env=fake(gpus=2))
        count = "select count(*) from op"
        assert value(out, count) == value(sketch(seed), count)
        check_order(out)

    def test_too_few_gpus_offers_one_rank(self, sketch, tmp_path):
        assert "--rank N" in weir("replay", sketch("ranks"), env=fake(), status=3).stderr
        out = tmp_path / "out.sqlite"
        answer = replay(sketch("ranks"), "--rank", 1, "-o", out, env=fake())
        assert answer["recorded"]["steps_per_s"] == pytest.approx(200, rel=0.02)
        assert any("without their peers" in warning for warning in answer["warnings"])
        assert rows(out, "select rank, count(*) from op group by 1") == [(1, 2 * STEPS)]
        done = weir("replay", sketch("ranks"), "--rank", 2, env=fake(), status=2)
        assert "ranks 0 to 1" in done.stderr

    @pytest.mark.parametrize(
        ("kind", "processes", "threads"),
        [("threads", 1, 3), ("gil-threads", 1, 3), ("processes", 3, 3)],
    )
    def test_workers_are_real(self, sketch, tmp_path, kind, processes, threads):
        log = tmp_path / "log"
        answer = replay(sketch("hostbound"), "--workers", 3, "--as", kind, env=fake(log=log))
        # The survey and the baseline start first. Each round has threads of its own.
        ours = {pid for pid, _, _ in logged(log, "start")[1:]}
        launchers = {(pid, tid) for pid, tid, _ in logged(log, "kernel") if pid in ours}
        assert (len(ours), len(launchers)) == (1 + processes, 2 * (1 + threads))
        if kind == "gil-threads":
            assert answer["changed"]["span_ns"] > 3 * STEPS * 200 * 21_000 * 0.98

    def test_each_setting_has_a_fresh_driver_with_its_queues_and_priorities(self, sketch, tmp_path):
        log = tmp_path / "log"
        env = {**fake(log=log), "CUDA_DEVICE_MAX_CONNECTIONS": 5}
        replay(sketch("branches"), "--queues", 2, "--priority", "stream:8=-3", env=env)
        queues = {pid: rest for pid, _, rest in logged(log, "start")[1:]}
        assert sorted(queues.values()) == ["queues=2", "queues=default"]
        streams = [
            rest[6:] for pid, _, rest in logged(log, "stream") if queues.get(pid) == "queues=2"
        ]
        assert streams == [f"priority={priority}" for priority in (0, -3, 0, 0, 0)]

    def test_alike_steps_launch_one_graph(self, sketch, tmp_path):
        log = tmp_path / "log"
        replay(sketch("branches"), "--graph", env=fake(log=log), rounds=2)
        survey = logged(log, "start")[0][0]
        assert sum(pid != survey for pid, _, _ in logged(log, "graph")) == 1
        assert sum(pid != survey for pid, _, _ in logged(log, "graph-launch")) == 3 * STEPS

    def test_a_pageable_copy_is_no_faster_than_the_programs(self, tmp_path):
        """The fake driver stages these bytes in 0.4 ms."""
        program = programs.Program()
        for _ in program.steps(4):
            program.pageable_upload(4 << 20, 20_000)
            program.kernel("model", 100)
        answer = replay(program.save(tmp_path / "profile.json"), env=fake())
        assert answer["baseline"]["step_ns"] > 15_000_000

    def test_pinning_takes_the_pageable_copies_away(self, sketch, tmp_path):
        log = tmp_path / "log"
        replay(sketch("copies"), "--pin", "sql:pageable", env=fake(log=log))
        pageable = {pid: 0 for pid, _, _ in logged(log, "start")[1:]}
        for pid, _, rest in logged(log, "copy"):
            if pid in pageable:
                pageable[pid] += rest == "bytes=10000000 pageable"
        assert sorted(pageable.values()) == [0, 2 * STEPS]

    def test_a_sweep_longer_than_a_batch_keeps_its_order(self, sketch):
        factors = [round(0.1 * i, 1) for i in range(1, 19)]
        scale = "kernel:branch=" + ",".join(map(str, factors))
        table = weir_json(
            "sweep", sketch("branches"), "--replay", "--rounds", 1, "--scale", scale, env=fake()
        )
        settings = [row for row in table["settings"] if row["changes"]]
        assert len(settings) == len(factors)
        for factor, row in zip(factors, settings, strict=True):
            assert row["changed"]["span_ns"] > STEPS * 4 * MS * factor

    def test_a_gpu_that_admits_one_process(self, sketch, tmp_path):
        answer = replay(
            sketch("branches"), "--streams", 1, env=fake(exclusive=tmp_path / "lock"), rounds=2
        )
        assert answer["changed"]["step_ns"] > 16 * MS

    @pytest.mark.parametrize(
        ("fault", "message"),
        [
            ("fail:cuStreamWaitEvent", "cuStreamWaitEvent failed"),
            ("fail:cuMemAlloc_v2", "cuMemAlloc failed"),
            ("crash:cuStreamWaitEvent", "the process for the replay died: Killed"),
            ("hang:cuStreamWaitEvent", "the replay hung"),
            ("hang:cuMemGetInfo_v2", "measuring the GPU hung"),
        ],
    )
    def test_a_fault_is_an_error_and_leaves_nothing(self, sketch, tmp_path, fault, message):
        log = tmp_path / "log"
        env = {**fake(fault=fault, log=log), "WEIR_WATCHDOG": "1s" if "hang" in fault else "1min"}
        options = ["--workers", 2, "--as", "processes", "-o", tmp_path / "out.sqlite"]
        done = weir("replay", sketch("branches"), *options, env=env, status=3)
        assert message in done.stderr and not done.stdout
        assert not survivors(log) and list(tmp_path.iterdir()) == [log]

    def test_killing_weir_ends_its_processes(self, sketch, tmp_path):
        log = tmp_path / "log"
        log.touch()
        env = {
            key: str(text) for key, text in fake(fault="hang:cuStreamWaitEvent", log=log).items()
        }
        with subprocess.Popen([WEIR, "replay", sketch("branches")], env=os.environ | env) as parent:
            try:
                await_true(lambda: len(logged(log, "start")) == 2)
            finally:
                parent.kill()
        await_true(lambda: not survivors(log))


def test_without_a_gpu_mistakes_come_first(sketch):
    env = fake_gpu.NO_GPU
    assert "GPU" in weir("replay", sketch("chain"), env=env, status=3).stderr
    weir("replay", sketch("chain"), "--delay", "kernel:nothing=1ms", env=env, status=2)


@fake_gpu.needed
def test_the_bounds_hold_what_workers_may_do_to_each_other_s_host_time(tmp_path):
    profile = programs.launch_bound(tmp_path / "in.json", kernels=10, host_us=200)
    answer = replay(profile, "--workers", 2, "--as", "threads", env=fake(), rounds=10)
    assert answer["step_speedup"] > 1.65 * answer["step_speedup_low"]


@fake_gpu.needed
def test_the_bounds_hold_a_baseline_that_misses_the_recording(tmp_path):
    program = programs.Program()
    for _ in program.steps(6):  # No GPU copies this fast.
        program.copy("Memcpy HtoD (Pinned -> Device)", 100, 64 << 20)
        program.kernel("model", 100)
    profile = program.save(tmp_path / "in.json")
    answer = replay(profile, "--scale", "kernel:model=0.5", env=fake(), rounds=3)
    miss = answer["baseline"]["step_ns"] / answer["recorded"]["step_ns"]
    assert miss > 2 and answer["step_speedup_high"] >= 0.99 * miss * answer["step_speedup"]
    assert answer["verdict"] == "unclear"
