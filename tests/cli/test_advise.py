"""weir advise."""

import json
import re

import programs
import pytest
from harness import PATH, TRACES, run, weir, weir_json

TEMPLATE = "void at::native::elementwise_kernel<128, 2, at::native::" + "wrapper<float>, " * 40


def kinds(ideas):
    return [idea["kind"] for idea in ideas]


def shell(command, **options):
    return json.loads(run("sh", "-c", command + " --json", env={"PATH": PATH}, **options).stdout)


@pytest.mark.parametrize(
    ("program", "kind", "changes"),
    [
        (programs.launch_bound, "graph", "--graph"),
        (programs.branches, "more_streams", "--independent range:branch --streams 4"),
        (programs.uploads, "pin", "--pin"),
    ],
)
def test_the_first_advice_removes_the_limit(tmp_path, program, kind, changes):
    advice = weir_json("advise", program(tmp_path / "in.json"))["advice"]
    assert advice[0]["kind"] == kind and changes in advice[0]["changes"]
    assert "Unsafe" in advice[0]["risk"] and advice[0]["how"]
    gains = [idea["step_speedup"] for idea in advice]
    assert gains == sorted(gains, reverse=True)
    assert all(idea["step_speedup_low"] > 1 for idea in advice)


def test_a_blocking_call_is_named_with_its_range(tmp_path):
    advice = weir_json("advise", programs.stop_and_go(tmp_path / "in.json"))["advice"]
    [idea] = [idea for idea in advice if idea["kind"] == "drop_sync"]
    assert idea["changes"] == "--drop-sync 'call:cudaDeviceSynchronize&range:log'"
    assert idea["step_speedup"] == pytest.approx(2, rel=0.1)


def test_streams_that_share_queues_get_more(tmp_path):
    result = weir_json("advise", programs.many_streams(tmp_path / "in.json"))
    assert "queues" in kinds(result["advice"])
    assert "fewer_streams" in kinds(result["tried"])


def test_kernels_that_fill_the_gpu_get_no_streams(tmp_path):
    profile = programs.branches(tmp_path / "in.json", blocks=100_000)
    for flags in ([], ["--independent", "range:branch"]):
        result = weir_json("advise", profile, *flags)
        assert kinds(result["advice"]) == ["faster_kernel"]
        assert "more_streams" in kinds(result["tried"])
    assert "No change of schedule that was tried helps" in weir("advise", profile).stdout


def test_independence_is_a_condition_unless_the_user_gave_it(tmp_path):
    profile = programs.branches(tmp_path / "in.json", name="zq")
    assert "1. If the `zq` ranges are independent" in weir("advise", profile).stdout
    given = weir("advise", profile, "--independent", "range:zq").stdout
    assert "1. Spread the independent ranges over 4 streams" in given
    assert "zq" in weir("advise", profile, "--independent", "range:zz", status=2).stderr


def test_ranges_with_work_between_them_are_no_branches(tmp_path):
    program = programs.Program()
    for _ in program.steps(4):
        for _ in range(4):
            with program.range("branch"):
                program.kernel("softmax", 500)
            program.kernel("between", 5)
    done = weir("advise", program.save(tmp_path / "in.json"))
    assert "`branch`" not in done.stdout and "--independent" in done.stdout


def test_it_says_when_nothing_helps(tmp_path):
    program = programs.Program()
    for _ in program.steps(4):
        for number in range(40):
            program.kernel(f"gemm_{number}", 1000, blocks=100_000)
    profile = program.save(tmp_path / "in.json")
    assert not weir_json("advise", profile)["advice"]
    done = weir("advise", profile, "--replay")
    assert "Nothing that was tried clearly helps" in done.stdout
    assert "nothing was replayed" in done.stderr


@pytest.mark.parametrize("name", ["it's $(exit 1) `x` *?\\ a=b,c &host ", "\x1b[2J\n\u202e名前"])
def test_printed_commands_run_and_give_the_same_figures(tmp_path, name):
    programs.branches(tmp_path / "-a b's.json", name=name, kernel=name)
    arguments = ["--keep-overhead", "--step", "range:Profiler*", "--", "-a b's.json"]
    advice = weir_json("advise", *arguments, cwd=tmp_path)["advice"]
    text = weir("advise", *arguments, cwd=tmp_path).stdout
    assert kinds(advice) == ["more_streams", "faster_kernel"]
    assert "\x1b" not in text
    for idea, command in zip(advice, re.findall(r"^   \$ (.*)$", text, re.MULTILINE), strict=True):
        assert command == idea["command"]
        assert shell(command, cwd=tmp_path)["step_speedup"] == idea["step_speedup"]


def test_a_long_name_gets_a_short_selector_that_tells_it_from_its_like(tmp_path):
    program = programs.Program()
    for _ in program.steps(4):
        for functor, us in (("Add", 600), ("Add>(int, Add", 100), ("Mul", 300)):
            program.kernel(f"{TEMPLATE}{functor}>(int)", us)
    advice = weir_json("advise", program.save(tmp_path / "in.json"))["advice"]
    assert [idea["step_speedup"] for idea in advice] == pytest.approx(
        [1000 / 700, 1000 / 850, 1000 / 950], rel=0.02
    )
    assert len(advice[1]["changes"]) < 100


@pytest.mark.gpu
def test_replay_confirms_the_first_advice(tmp_path):
    profile = programs.branches(tmp_path / "in.json")
    first = weir_json("advise", profile, "--replay", "--rounds", "5")["advice"][0]
    assert first["replay"]["verdict"] == "faster"
    assert first["replay"]["step_speedup"] == pytest.approx(first["step_speedup"], rel=0.15)


def test_a_profile_of_kernels_alone_still_gets_advice(tmp_path):
    program = programs.Program()
    program.kernel("model", 1000)
    program.events = [event for event in program.events if event["cat"] == "kernel"]
    result = weir_json("advise", program.save(tmp_path / "in.json"))
    assert kinds(result["advice"]) == ["faster_kernel"]
    assert any("no step repeats" in warning for warning in result["warnings"])


def test_collectives_are_not_guessed_to_be_branches(tmp_path):
    program = programs.Program()
    for _ in program.steps(4):
        for _ in range(4):
            with program.range("nccl:all_reduce"):
                program.kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 500)
    result = weir_json("advise", program.save(tmp_path / "in.json"))
    assert not {"more_streams", "faster_kernel"} & set(kinds(result["advice"] + result["tried"]))


def test_the_gain_of_several_workers_is_in_their_throughput():
    shown = weir("advise", TRACES / "decode-threads.sqlite").stdout
    before = re.search(r"(\d+) steps a second from 2 workers", shown)
    after = re.search(r"Speed-up ([\d.]+) .* to (\d+) steps a second", shown)
    assert int(after[2]) / int(before[1]) == pytest.approx(float(after[1]), rel=0.01)
