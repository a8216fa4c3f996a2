"""weir advise."""

import json
import re

import programs
import pytest
from harness import PATH, TRACES, run, weir, weir_json

from profiles import Profile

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
    assert "`branch` ranges" not in done.stdout and "--independent" in done.stdout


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
    assert any("no step repeats" in note for note in result["notes"])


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


def advice_for(program, folder, *options):
    return weir_json("advise", program.save(folder / "in.json"), "--keep-overhead", *options)


def test_a_copy_that_sets_the_pace_is_tried(tmp_path):
    program = programs.Program()
    for _ in program.steps(6):
        program.copy("Memcpy HtoD (Pinned -> Device)", 1900, 96 << 20)
        program.kernel("model", 100)
    first = advice_for(program, tmp_path)["advice"][0]
    assert first["kind"] == "faster_copy" and "HtoD" in first["title"]
    assert first["step_speedup"] == pytest.approx(2000 / 1050, rel=0.02)


def test_one_rank_s_collectives_promise_no_gain(tmp_path):
    program = programs.Program()
    for _ in program.steps(6):
        program.kernel("model", 400)
        program.kernel("ncclDevKernel_AllGather_RING_LL", 800)
        program.kernel("ncclDevKernel_ReduceScatter_Sum_f32_RING_LL", 800)
    answer = advice_for(program, tmp_path)
    assert [each["kind"] for each in answer["advice"]] == ["faster_kernel"]
    assert "--network 0.5" in str(answer)


def loading_program():
    """Steps of 10 ms: 6 in a range that makes no call, 2 after it, and 2 on the GPU."""
    program = programs.Program()
    for number in program.steps(6):
        with program.range(f"load batch {number}"):
            program.work(6000)
        program.work(2000)
        program.kernel("model", 2000, blocks=1056)
        program.sync()
    return program


def test_a_host_range_is_worth_the_time_in_which_it_is_open(tmp_path):
    advice = advice_for(loading_program(), tmp_path)["advice"]
    [idea] = [idea for idea in advice if idea["kind"] == "faster_range"]
    assert idea["changes"] == "--scale 'host&range:load batch *=0.5'"
    assert idea["title"] == "Halve the host's time in `load batch *`"
    assert idea["step_speedup"] == pytest.approx(10 / 7, rel=0.01)


def test_a_graph_does_not_load_the_data(tmp_path):
    tried = advice_for(loading_program(), tmp_path)["tried"]
    [graph] = [idea for idea in tried if idea["kind"] == "graph"]
    assert graph["step_speedup"] == pytest.approx(1, rel=0.01)


def test_numbered_ranges_are_one_place_in_the_code(tmp_path):
    program = programs.Program()
    for step in program.steps(6):
        for number in range(4):
            with program.range(f"c10d_expert_{number}"):
                program.kernel("softmax", 500)
        with program.range(f"log {step}"):
            program.sync()
        program.work(1000)
    changes = [idea["changes"] for idea in advice_for(program, tmp_path)["advice"]]
    assert "--independent 'range:c10d_expert_*' --streams 4" in changes
    assert "--drop-sync 'call:cudaDeviceSynchronize&range:log *'" in changes


def test_the_best_changes_are_tried_together(tmp_path):
    program = programs.Program()
    for _ in program.steps(6):
        for name, us in (("first", 400), ("second", 300), ("third", 200), ("fourth", 100)):
            program.kernel(name, us)
    result = advice_for(program, tmp_path)
    assert [idea["combined"] for idea in result["advice"]] == [True] * 3
    assert result["together"]["step_speedup"] == pytest.approx(1000 / 550, rel=0.02)
    assert shell(result["together"]["command"])["step_speedup"] == pytest.approx(
        result["together"]["step_speedup"]
    )
    assert "Changes 1, 2 and 3 together" in weir("advise", tmp_path / "in.json").stdout


def test_changes_that_gain_the_same_time_are_not_combined(tmp_path):
    profile = programs.launch_bound(tmp_path / "in.json", kernel_us=1)
    result = weir_json("advise", profile)
    assert {"graph", "faster_host"} <= set(kinds(result["advice"]))
    assert "host=" not in (result["together"] or {"changes": ""})["changes"]
    assert advice_for(loading_program(), tmp_path)["together"]["changes"].count("host") == 1


def test_work_that_is_done_once_gets_a_time_and_no_graph(tmp_path):
    program = programs.Program()
    for name in ("fill", "scale", "sum"):
        program.kernel(name, 2)
        program.work(600)
    result = advice_for(program, tmp_path)
    assert "graph" not in kinds(result["advice"] + result["tried"])
    shown = weir("advise", tmp_path / "in.json", "--keep-overhead").stdout
    assert "Saves 600 us" in shown and "Speed-up" not in shown


def test_a_count_of_streams_that_would_deadlock_is_skipped(tmp_path):
    """Two ranks issue three collectives in opposite orders, so each needs a stream of its own."""
    for rank, groups in enumerate(([0, 1, 2], [2, 1, 0])):
        profile = Profile(100 + rank, rank)
        for _ in profile.steps(4):
            for group in groups:
                tags = {"Process Group Name": str(group), "Process Group Ranks": "[0, 1]"}
                with profile.range("reduce"):
                    profile.kernel("ncclDevKernel_AllReduce_Sum", 500, 10 + group, **tags)
            profile.sync()
        profile.save(tmp_path / f"rank{rank}.json")
    result = weir_json("advise", tmp_path, "--independent", "range:reduce")
    assert "more_streams" in kinds(result["advice"] + result["tried"])
    assert "faster_communication" in kinds(result["advice"])
