"""weir shake on a program with a missing wait, and on its repaired twin."""

import json
import os
import shlex
import subprocess

import pytest
from harness import BUILD, WEIR, await_true, lives, run, weir
from recorder import needs_scenes
from scenes import SCENES

pytestmark = needs_scenes

RACY, REPAIRED = f"{SCENES} race 1", f"{SCENES} race 0"
REPORTED = BUILD / "tests" / "reported"
# On the fake GPU it always loses its race, unless it is serialised.
LOSER = f"{REPORTED} cpu_split"


def shake(recorder, script, *options, status):
    done = weir(
        "shake", "--json", *options, "--", "sh", "-c", script, env=recorder.env, status=status
    )
    assert not list(recorder.scratch.iterdir())
    return json.loads(done.stdout)


def test_a_race_is_exposed_and_shrunk_and_its_command_repeats_it(recorder):
    found = shake(recorder, RACY, status=1)
    assert found["verdict"] == "exposed" and found["serial"]["failed"] == 0
    [delay] = found["delays"]
    assert (delay["first"], delay["last"], delay["ranges"]) == (3, 3, ["produce"])
    assert found["symptom"]["printed"].startswith("consumed 0")
    assert found["ignored"] == ["consumed 1 after * ms"]
    again = run(WEIR, *shlex.split(found["command"])[1:], env=recorder.env, status=1)
    assert "expected: consumed 1" in again.stdout and "matter of order" in again.stdout


def test_the_repaired_twin_raises_no_alarm(recorder):
    found = shake(recorder, REPAIRED, status=0)
    assert (found["verdict"], found["shaken"]) == ("steady", {"failed": 0, "runs": 10})


def test_a_timing_without_a_unit_raises_no_alarm(fake):
    script = f"{REPAIRED} | awk '{{ print \"slow:\", ($4 > 4) }}'"
    assert shake(fake, f"{script}; echo sum 1", status=0)["ignored"] == ["slow: *"]


def test_streams_that_share_a_queue_get_all_unless_the_user_chose(fake, tmp_path, monkeypatch):
    """The fake GPU reports one hardware queue for all streams."""

    def queues(program):
        seen.write_text("")
        script = f"echo ${{CUDA_DEVICE_MAX_CONNECTIONS:-unset}} >> {seen}; {program}"
        found = shake(fake, script, "--runs", 1, "--baselines", 2, "--check", "true", status=0)
        return seen.read_text().split(), found["queues"]

    seen = tmp_path / "seen"
    monkeypatch.delenv("CUDA_DEVICE_MAX_CONNECTIONS", raising=False)
    assert queues(f"{SCENES} steps 3") == (["unset"] * 4, 8)
    assert queues(REPAIRED) == (["unset"] * 3 + ["32"] * 2, 32)
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1")
    assert queues(REPAIRED) == (["1"] * 4, 1)


def test_the_status_and_a_check_are_watched(fake):
    assert shake(fake, f"{RACY} | grep -q 'd 1'", status=1)["symptom"]["kind"] == "status"
    assert shake(fake, RACY, "--check", "grep 'd 1'", status=1)["symptom"]["kind"] == "check"
    assert shake(fake, RACY, "--check", "true", "--runs", 2, status=0)["verdict"] == "steady"


def test_a_program_that_fails_anyway_is_told_from_a_race(fake, tmp_path):
    count = tmp_path / "count"
    script = f"{REPAIRED}; echo >> {count}; test $(($(wc -l < {count}) % 3)) != 0"
    found = shake(fake, script, "--runs", 3, status=1)
    assert (found["verdict"], found["undisturbed"]) == ("unsteady", {"failed": 4, "runs": 12})
    assert found["serial"]["failed"] and not found["delays"]


def test_a_race_is_found_in_a_program_that_fails_anyway(fake, tmp_path):
    count = tmp_path / "count"
    script = f"echo >> {count}; {RACY} && test $(($(wc -l < {count}) % 3)) != 0"
    assert [delay["ranges"] for delay in shake(fake, script, status=1)["delays"]] == [["produce"]]


def by_run(tmp_path, cases):
    """A correct program, and then what CASES has for the run's number. The fifth is shaken."""
    count = tmp_path / "count"
    return f"{SCENES} steps 3; echo >> {count}; case $(wc -l < {count}) in {cases} esac"


def test_output_that_differs_only_once_is_reported(fake, tmp_path):
    script = by_run(tmp_path, "5) echo sum 1;; *) echo sum 0;;")
    found = shake(fake, script, "--runs", 2, status=1)
    assert (found["verdict"], found["shaken"]) == ("unsteady", {"failed": 1, "runs": 2})
    assert found["symptom"]["printed"] == "sum 1"


@pytest.mark.parametrize(
    ("rare", "usual"),
    [
        ("== 1 passed in 10.01s ==", "=== 1 passed in 9.98s ==="),
        ("1.01 ms a step", "990 us a step"),
    ],
)
def test_a_timing_that_changes_its_line_once_raises_no_alarm(fake, tmp_path, rare, usual):
    script = by_run(tmp_path, f"5) echo {rare};; *) echo {usual};;")
    shake(fake, f"{script}; echo sum 1", "--runs", 1, status=0)


def test_a_coarse_timing_that_seldom_changes_raises_no_alarm(fake, tmp_path):
    script = by_run(tmp_path, "5|11) echo took 0:01:06;; *) echo took 0:01:05;;")
    found = shake(fake, script, "--runs", 1, status=0)
    assert found["ignored"] == ["took 0:01:*"] and "took 0:01:06" in found["warnings"][0]


def test_output_that_is_steady_only_when_serialised_is_a_finding(fake):
    found = shake(fake, f"{LOSER} > /dev/null && echo sum 0 || echo sum $$", status=1)
    assert (found["verdict"], found["varies_with_order"]) == ("unsteady", True)
    assert found["undisturbed"] == {"failed": 3, "runs": 3} and found["serial"]["failed"] == 0
    assert found["symptom"]["expected"] == "sum 0" and not found["ignored"]


@pytest.mark.parametrize("wrong", ["sum 1", "mismatch"])
def test_a_race_that_is_lost_in_some_runs_is_a_finding(fake, tmp_path, wrong):
    count = tmp_path / "count"
    lucky = f"test $(($(wc -l < {count}) % 3)) = 1"
    script = f"echo >> {count}; echo pid $$; {LOSER} > /dev/null || {lucky} && echo sum 0"
    found = shake(fake, f"{script} || echo {wrong}", "--shrink-time", "0s", status=1)
    assert found["varies_with_order"] and found["undisturbed"] == {"failed": 2, "runs": 3}
    assert found["symptom"]["printed"] == wrong


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_many_numbers_raises_no_alarm(fake, tmp_path, seed):
    """As a loss that is summed with atomics: some of its lines are steady for a while by chance."""
    count = tmp_path / "count"
    lines = 'for (i = 0; i < 40; i++) print "step", i, "loss", (rand() < 0.3)'
    noise = f"awk -v n=$(wc -l < {count}) 'BEGIN {{ srand(n + {seed}000); {lines} }}'"
    script = f"{SCENES} steps 3; echo >> {count}; {noise}"
    assert shake(fake, script, "--runs", 3, status=0)["verdict"] == "steady"


def test_a_race_that_is_always_lost_is_no_pass(fake):
    found = shake(fake, f"{LOSER} | cat", "--runs", 1, status=4)
    assert (found["verdict"], found["doubt"]) == ("unclear", "serial_differs")
    assert found["symptom"]["expected"] == "correct" and "WRONG" in found["symptom"]["printed"]
    shake(fake, f"{LOSER} --repaired | cat", "--runs", 1, status=0)


def test_output_that_is_all_ignored_is_no_pass(fake):
    script = f"{SCENES} steps 3; echo sum $$; echo; echo took 3 ms"
    found = shake(fake, script, "--runs", 1, status=4)
    assert (found["doubt"], found["ignored"]) == ("all_ignored", ["sum *", "took * ms"])
    said = weir("shake", "--runs", 1, "--", "sh", "-c", script, env=fake.env, status=4).stdout
    assert "no result was checked" in said and "No difference" not in said
    shake(fake, script, "--runs", 1, "--check", "true", status=0)


def test_only_the_first_undisturbed_run_may_differ_alone(fake, tmp_path):
    found = shake(fake, by_run(tmp_path, "2) echo sum 1;; *) echo sum 0;;"), "--runs", 1, status=4)
    assert (found["doubt"], found["symptom"]["printed"]) == ("differed_once", "sum 1")
    (tmp_path / "count").unlink()
    script = by_run(tmp_path, "1) echo compiling; echo sum 0;; *) echo sum 0;;")
    assert "only in the first run" in shake(fake, script, "--runs", 1, status=0)["warnings"][0]


def test_the_verdict_comes_first_and_the_search_for_the_cause_is_bounded(fake, tmp_path):
    """From its ninth run on the program would never end, and neither would the timeout."""
    count = tmp_path / "count"
    script = f"echo >> {count}; test $(wc -l < {count}) -lt 9 || sleep 1000; {RACY} | grep -q 'd 1'"
    options = ["--delay", "range:produce=100ms", "--timeout", "1000s", "--shrink-time", "300ms"]
    done = weir("shake", *options, "--", "sh", "-c", script, env=fake.env, status=1)
    assert done.stderr.index("fails under delays") < done.stderr.index("looking for the cause")
    assert "status 1, not 0" in done.stdout and "ran out of time" in done.stdout
    assert "hung" not in done.stdout


def test_a_race_inside_a_graph_is_exposed_and_its_node_named(recorder):
    """The program updates its graph in each step, and only its output shows the race."""
    found = shake(recorder, f"{REPORTED} recycled_tensor | cat", status=1)
    assert found["verdict"] == "exposed" and found["serial"] == {"failed": 0, "runs": 2}
    [delay] = found["delays"]
    assert (delay["op"], delay["first"]) == ("sum", delay["last"]) and "branch" in delay
    run(WEIR, *shlex.split(found["command"])[1:], env=recorder.env, status=1)


@pytest.mark.parametrize("name", ["cpu_split", "next_input", "recycled_tensor"])
def test_the_twins_of_reported_races_raise_no_alarm(recorder, name):
    assert (
        shake(recorder, f"{REPORTED} {name} --repaired", "--runs", 4, status=0)["shaken"]["runs"]
        == 4
    )


def test_an_early_crash_does_not_set_the_timeout(fake, tmp_path):
    script = by_run(tmp_path, "1) exit 1;; 2) sleep 21;;")
    assert shake(fake, script, "--runs", 1, status=1)["undisturbed"]["failed"] == 1


def test_overlapping_launches_are_not_blamed_where_there_are_none(fake, tmp_path):
    count = tmp_path / "count"  # runs 5 to 12 are those with the delay as it is
    script = f"{SCENES} steps 3; echo >> {count}; test $((($(wc -l < {count}) + 3) / 8)) != 1"
    delay = ["--delay", "kernel:*=50us"]
    said = weir("shake", *delay, "--", "sh", "-c", script, env=fake.env, status=1).stdout
    assert "fails under delays" in said and "programmatic" not in said


def test_a_program_that_always_fails_is_tried_serialised(fake):
    # Only the undisturbed runs have no spool, so this loses its "race" whatever the machine's load.
    found = shake(fake, f'{REPAIRED} && test -n "$WEIR_SPOOL"', status=1)
    assert (found["verdict"], found["undisturbed"]) == ("unsteady", {"failed": 3, "runs": 3})
    assert found["serial"] == {"failed": 0, "runs": 12} and found["symptom"]["status"] == 1

    found = shake(fake, f"{REPAIRED}; exit 7", "--runs", 1, status=0)
    assert found["verdict"] == "steady" and "status 7" in found["warnings"][0]


def test_hung_runs_are_killed_with_their_children(fake, tmp_path):
    pids = tmp_path / "pids"
    script = f"sleep 100 & echo $! >> {pids}; wait"
    done = weir("shake", "--timeout", "100ms", "--", "sh", "-c", script, env=fake.env, status=2)
    assert "ended in time" in done.stderr
    await_true(lambda: not any(map(lives, pids.read_text().split())))


def test_a_hung_launcher_may_end_workers_that_have_left_its_group(fake, tmp_path):
    """As torchrun does."""
    pids = tmp_path / "pids"
    script = f"trap 'kill $!; exit' TERM; setsid sleep 20 & echo $! >> {pids}; wait"
    weir("shake", "--timeout", "200ms", "--", "sh", "-c", script, env=fake.env, status=2)
    await_true(lambda: not any(map(lives, pids.read_text().split())), patience=10)


def test_an_interrupt_leaves_nothing_behind(fake, tmp_path):
    pid = tmp_path / "pid"
    script = f'test -z "$WEIR_SPOOL" || {{ sleep 100 & echo $! > {pid}; wait; }}'
    with subprocess.Popen(
        [WEIR, "shake", "--", "sh", "-c", script], env={**os.environ, **fake.env}
    ) as shaking:
        await_true(lambda: pid.exists() and pid.read_text())
        shaking.terminate()
        assert shaking.wait(30) == -15
    await_true(lambda: not lives(pid.read_text().strip()))
    assert not list(fake.scratch.iterdir())


def test_a_run_that_shows_nothing_is_an_error(fake):
    def refusal(*words, status=2, **env):
        return weir("shake", *words, env={**fake.env, **env}, status=status).stderr

    assert "no work on a GPU" in refusal("true")
    assert "cannot run" in refusal("no-such-program")
    assert "matched nothing" in refusal("--delay", "range:none=1ms", SCENES, "race", 0)
    assert "another tool" in refusal(SCENES, "race", 0, status=3, FAKE_CUPTI="taken")
