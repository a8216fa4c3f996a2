"""--fuse in both engines, against answers worked out by hand."""

import fake_gpu
import programs
import pytest
from fake_gpu import fake, logged
from harness import TRACES, rows, value, weir, weir_json
from recorder import needs_scenes
from scenes import TOY

US = 1000
ELEMENTWISE = "kernel:*elementwise*"


def chain(path):
    """Steps of kernels of 2, 4, 3 and 1 ms, so that the first three fuse into 4 to 9 ms."""
    program = programs.Program()
    for _ in program.steps(6):
        for name, us in (("part_a", 2000), ("part_b", 4000), ("part_c", 3000), ("tail", 1000)):
            program.kernel(name, us)
    return program.save(path)


def bounds(answer):
    return [answer[f"step_speedup{end}"] for end in ("_low", "", "_high")]


def test_the_bounds_span_the_longest_member_and_the_sum(tmp_path):
    answer = weir_json("simulate", chain(tmp_path / "t.json"), "--fuse", "kernel:part*")
    assert bounds(answer) == pytest.approx([10 / 10, 10 / 7, 10 / 5], rel=0.005)
    assert answer["changes"] == "--fuse 'kernel:part*'"


def test_a_host_bound_step_keeps_its_gaps_in_the_lower_bound(tmp_path):
    trace = programs.launch_bound(tmp_path / "t.json", kernels=10, host_us=16, kernel_us=1)
    answer = weir_json("simulate", trace, "--keep-overhead", "--fuse", "kernel:*")
    step_us = answer["baseline"]["step_ns"] / US
    calls, gaps = 9 * programs.CALL_US, 9 * 16
    left_us = [step_us - calls, step_us - calls - gaps, step_us - calls - gaps]
    assert bounds(answer) == pytest.approx([step_us / us for us in left_us], rel=0.01)


def test_a_sweep_bounds_each_setting_by_its_own_extremes(tmp_path):
    changes = ["--fuse", "kernel:part*", "--delay", "kernel:part_c=0,5ms"]
    _, plain, delayed = weir_json("sweep", chain(tmp_path / "t.json"), *changes)["settings"]
    assert bounds(plain) == pytest.approx([10 / 10, 10 / 7, 10 / 5], rel=0.005)
    assert bounds(delayed) == pytest.approx([10 / 15, 10 / 12, 10 / 10], rel=0.005)


def test_a_mistake_in_the_selector_is_reported_once(tmp_path):
    trace = chain(tmp_path / "t.json")
    assert weir("simulate", trace, "--fuse", "kernel:prat", status=2).stderr.count("--fuse") == 1
    assert "work on the GPU" in weir("simulate", trace, "--fuse", "host", status=2).stderr


@pytest.mark.parametrize("more", [[], ["--graph"], ["--workers", 2, "--as", "processes"]])
def test_delays_precede_their_own_kernels_in_a_recorded_program(tmp_path, more):
    trace, out = TRACES / "decode.sqlite", tmp_path / "out.sqlite"
    weir("simulate", trace, "--fuse", ELEMENTWISE, "--delay", "kernel:nvjet*=9us", *more, "-o", out)
    matches = value(trace, "select count(*) from op where name like 'nvjet%'")
    followers = rows(
        out,
        """select next like 'nvjet%', count(*) from (select name, lead(name) over
             (partition by pid, stream order by start_ns) as next from op)
           where name = 'delay' group by 1""",
    )
    assert followers == [(1, matches * (2 if "--workers" in more else 1))]
    assert value(out, "select count(*) from op where name like 'fused::%'")


@fake_gpu.needed
def test_a_replay_runs_the_estimate_and_both_extremes(tmp_path):
    out = tmp_path / "out.sqlite"
    changes = ["--fuse", "kernel:part*", "--rounds", 3, "-o", out]
    answer = weir_json("replay", chain(tmp_path / "t.json"), *changes, env=fake())
    low, _, high = bounds(answer)
    assert low < 1.1 and high > 1.8
    durations = dict(rows(out, "select name, min(duration_ns) from op group by 1"))
    assert durations == pytest.approx({"fused::part_b": 6000 * US, "tail": 1000 * US}, rel=0.01)


@needs_scenes
def test_among_real_kernels_the_fused_op_is_a_stand_in(recorder, tmp_path):
    log, out = tmp_path / "log", tmp_path / "out.sqlite"
    is_fake = recorder.env.keys() >= fake().keys()
    recorder.record(TOY, "serial", 8, options="--capture --keep-overhead")
    changes = ["--fuse", "range:branch", "--rounds", 1, "-o", out]
    answer = weir_json("replay", recorder.trace, *changes, env=fake(log=log) if is_fake else {})
    assert answer["kernels"] == "real"
    assert rows(out, "select distinct stand_in from op where name like 'fused::%'") == [(1,)]
    assert value(out, "select count(*) from op where not stand_in and kind = 'kernel'")
    if is_fake:
        assert "affine" in {rest.split()[0] for _, _, rest in logged(log, "kernel")}


@needs_scenes
def test_ops_are_spread_before_they_are_fused(fake, tmp_path):
    out = tmp_path / "out.sqlite"
    fake.record(TOY, "serial", 8, options="--capture --keep-overhead")
    quick_host = ["--scale", "host=0", "--scale", "call:*=0"]
    changes = ["--fuse", "range:branch", "--streams", 5, *quick_host]
    answer = weir_json("simulate", fake.trace, *changes, "-o", out, env=fake.env)
    assert answer["layout"]["new_streams"] == 3
    assert value(out, "select count(distinct stream) from op where name like 'fused::%'") == 4

    layout = weir_json("replay", fake.trace, *changes, "--rounds", 1, env=fake.env)["layout"]
    assert layout["new_streams"] == 3 and layout["relocations_verified"]
