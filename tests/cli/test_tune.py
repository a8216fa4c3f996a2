"""weir tune, and weir run and weir shake with its plans, on tests/programs/graphed.c."""

import json
import re
import shutil
import signal
import subprocess
import sys
from functools import cache

import pytest
from fake_gpu import FOLDER, fake, logged, needed
from harness import BUILD, WEIR, await_true, run, weir

GRAPHED = BUILD / "tests" / "graphed"
ENDLESS = 1000000  # steps; tune ends each run
SHARING = ["cache", "experts", "flag", "first", "indirect"]


class Tuner:
    """Runs the program, and tunes each of its forms once."""

    def __init__(self, folder, env):
        self.folder = folder
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.env = env | {"TMPDIR": self.scratch}
        self.output = cache(self.output)
        self.tune = cache(self.tune)

    def weir(self, *arguments, env=None, **more):
        done = weir(*arguments, env=self.env | (env or {}), **more)
        assert not list(self.scratch.iterdir())
        return done

    def output(self, words, steps=20):
        return run(GRAPHED, steps, *words.split(), env=self.env).stdout

    def plan(self, words):
        return self.tune(words)["plan"]

    def tune(self, words, options="--branches 4", steps=ENDLESS):
        plan = self.folder / f"{words} {options}.plan"
        program = [GRAPHED, steps, *words.split()]
        done = self.weir("tune", "--json", "-o", plan, *options.split(), "--", *program)
        return json.loads(done.stdout)

    def run(self, tuned, words, steps=20, **more):
        """Checks the program's output under the plan for its tuned form, and returns weir's."""
        program = [GRAPHED, steps, *words.split()]
        done = self.weir("run", "--plan", self.plan(tuned), "--", *program, **more)
        assert done.stdout == self.output(words, steps)
        return done.stderr


@pytest.fixture(
    scope="module",
    params=[pytest.param("fake", marks=needed), pytest.param("gpu", marks=pytest.mark.gpu)],
)
def tuner(request, tmp_path_factory):
    env = fake(order="random") if request.param == "fake" else {}
    return Tuner(tmp_path_factory.mktemp("plans"), env)


@pytest.fixture
def fake_tuner(tuner):
    if "FAKE_CUDA_ORDER" not in tuner.env:
        pytest.skip("needs the fake driver")
    return tuner


def counts(message):
    """Of the graphs that were rewired, and of those left alone."""
    return tuple(map(int, re.search(r"rewired (\d+) graph.* left (\d+) alone", message).groups()))


@pytest.mark.parametrize("shared", SHARING)
def test_a_plan_holds_for_inputs_that_it_never_saw(tuner, shared):
    [graph] = tuner.tune(shared)["graphs"]
    assert graph["branches"] > 1 and graph["blocks"]
    assert graph["ordered_nodes"] == (6 if shared == "indirect" else 0)
    assert counts(tuner.run(shared, f"{shared} wild", 1000)) == (1, 0)


@pytest.mark.parametrize("shared", SHARING)
def test_an_order_by_the_bytes_seen_would_not_hold(fake_tuner, shared):
    output = fake_tuner.output
    assert output(f"{shared} forked") == output(shared)
    assert output(f"{shared} wild forked") != output(f"{shared} wild")


def test_reused_blocks_are_relocated_and_the_branches_overlap(tuner):
    answer = tuner.tune("")
    [graph] = answer["graphs"]
    assert graph["branches"] >= 3 and graph["relocated_values"] > 0
    assert 0 < graph["relocated_bytes"] == answer["added_bytes"]
    assert answer["verification"]["passed"] and answer["side_by_side"]
    assert "of added memory" in tuner.run("", "")


@pytest.mark.parametrize(
    "words", ["unpooled", "kept", "copies", "beside", "padded", "programmatic"]
)
def test_other_graphs_are_rewired_with_the_same_results(tuner, words):
    [graph] = tuner.tune(words)["graphs"]
    assert graph["branches"] > 1 and not graph["ordered_nodes"]
    assert graph["varying_nodes"] == (6 if words == "padded" else 0)
    assert counts(tuner.run(words, words)) == (1, 0)


def test_a_programmatic_edge_stays_where_it_is_still_the_only_one(fake_tuner, tmp_path):
    log = tmp_path / "log"
    fake_tuner.run("programmatic", "programmatic", env={"FAKE_CUDA_LOG": log})
    [(_, _, numbers)] = logged(log, "edges")
    edges, programmatic = map(int, numbers.split())
    assert 0 < programmatic < edges


def test_the_order_follows_the_blocks_that_this_run_was_given(tuner):
    assert counts(tuner.run("cache", "cache wild reversed")) == (1, 0)


def test_graphs_that_share_a_pool_share_their_added_memory(tuner):
    answer = tuner.tune("two")
    first, second = answer["graphs"]
    sizes = [first["relocated_bytes"], second["relocated_bytes"]]
    assert answer["added_bytes"] == (sizes[0] if sizes[1] <= sizes[0] else sum(sizes)) > 0
    assert counts(tuner.run("two", "two")) == (2, 0)
    assert counts(tuner.run("", "two")) == (1, 1)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("other", "unlike"),
        ("aliased", "unlike"),
        ("chained", "unlike"),
        ("unreported", "unlike"),
        ("programmatic", "unlike"),
        ("hosted", "nodes that a plan cannot order"),
        ("textured", "textures"),
    ],
)
def test_any_other_graph_is_left_alone_and_counted(tuner, words, reason):
    message = tuner.run("", words)
    assert counts(message) == (0, 1) and reason in message and "warning" in message


def test_a_few_nodes_whose_structs_differ_keep_their_order(tuner):
    tuned = "cache structs"
    assert "kept the program's order" not in tuner.run(tuned, tuned)
    message = tuner.run(tuned, f"{tuned} wild stray", 1000)
    assert counts(message) == (1, 0) and "2 nodes kept the program's order" in message
    assert counts(tuner.run(tuned, f"{tuned} strays")) == (0, 1)


def test_a_kernel_with_other_code_under_the_same_name_is_left_alone(tuner):
    assert counts(tuner.run("", "rebuilt")) == (0, 1)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("unreported", "whole buffers"),
        ("rebuilt", "whole buffers"),
        ("hosted", "cannot order"),
        ("textured", "textures"),
        ("restless", "updates"),
    ],
)
def test_tune_says_why_it_leaves_a_graph_alone(tuner, words, reason):
    answer = tuner.tune(words)
    assert answer["result"] == "left_alone" and reason in answer["graphs"][0]["left_alone"]
    assert "changes nothing" in tuner.run(words, words)


def test_a_value_whose_pointer_is_hidden_stays_in_place(tuner):
    answer = tuner.tune("hidden")
    assert answer["result"] == "kept" and "did not verify" in " ".join(answer["warnings"])
    assert counts(tuner.run("hidden", "hidden")) == (1, 0)


def test_a_graph_whose_node_is_changed_goes_back_to_its_own_order(tuner):
    assert tuner.output("set") != tuner.output("")
    assert "1 went back" in tuner.run("", "set")


@pytest.mark.parametrize(
    ("words", "endings"),
    [("", 1), ("set", 1), ("set queried", 1), ("update", 2), ("restless", 0), ("busy", 0)],
)
def test_cupti_ends_while_graphs_are_only_launched(fake_tuner, tmp_path, words, endings):
    """Half way, a change starts it again. It stays if the graph has gone back, or the GPU works."""
    message = fake_tuner.run("", words, 60, env={"FAKE_CUDA_LOG": tmp_path / "log"})
    assert len(logged(tmp_path / "log", "finalize")) == endings and "CUPTI" not in message


@pytest.mark.parametrize("cause", ["linked", "several"])
def test_cupti_stays_where_ending_it_is_not_safe(fake_tuner, tmp_path, cause):
    linked = {"LD_PRELOAD": FOLDER / "libcuda.so.1", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    env = linked if cause == "linked" else {"FAKE_CUPTI": "several"}
    message = fake_tuner.run("", "set", 60, env=env | {"FAKE_CUDA_LOG": tmp_path / "log"})
    assert not logged(tmp_path / "log", "finalize") and "CUPTI had to stay" in message


def test_an_update_is_rewired_too_or_else_fails_as_programs_expect(tuner):
    assert "failed" not in tuner.run("", "update")
    message = tuner.run("", "revise")
    assert "1 update failed" in message and counts(message) == (1, 1)


@pytest.mark.parametrize("function", ["cuGraphClone", "cuGraphMemcpyNodeSetParams"])
def test_a_graph_that_the_driver_will_not_change_runs_as_it_was(fake_tuner, function):
    message = fake_tuner.run("copies", "copies", env={"FAKE_CUDA_FAULT": f"fail:{function}"})
    assert counts(message) == (0, 1) and function in message


def test_only_a_layout_that_is_surely_faster_is_kept(tuner):
    answer = tuner.tune("", "--rounds 3", steps=300)
    kept, low = answer["result"] == "kept", answer["tuned"]["step_speedup_low"]
    assert low > 1 if kept else answer["result"] == "no_gain" and low < 1.01
    done = tuner.weir("run", "--plan", answer["plan"], "--", GRAPHED, 5)
    assert counts(done.stderr) == ((1, 0) if kept else (0, 1))


def test_a_program_without_graphs_is_told_what_they_would_give(tuner):
    answer = tuner.tune("eager")
    assert answer["result"] == "no_graphs" and not answer["graphs"]
    assert answer["tuned"]["step_ns"] < answer["graphed"]["step_ns"]


def test_the_answer_has_the_assumptions_and_the_next_commands(tuner, tmp_path):
    plan = tmp_path / "my model.plan"
    text = tuner.weir("tune", "-o", plan, "--branches", 2, "--", GRAPHED, ENDLESS).stdout
    assert "verified bit for bit" in text and "row_mix" in text and "the plan assumes" in text
    assert f"weir run --plan '{plan}' -- {GRAPHED} {ENDLESS}" in text


def test_a_plan_is_compared_with_the_unchanged_program(tuner):
    plan = tuner.plan("")
    compare = ["run", "--plan", plan, "--compare", "--json", "--rounds", 2, "--", GRAPHED, 100]
    answer = json.loads(tuner.weir(*compare).stdout)
    assert answer["engine"] == "live" and answer["changes"] == f"--plan '{plan}'"
    assert "rewired 0 graphs" in tuner.weir(*compare, "other", status=2).stderr


def test_shake_delays_the_branches_of_a_plan(tuner):
    shake = ["shake", "--plan", tuner.plan("cache"), "--baselines", 2]
    program = ["--", GRAPHED, 10, "cache", "wild"]
    tuner.weir(*shake, "--runs", 4, *program)
    tuner.weir(*shake, "--delay", "branch:2=200us", *program)
    assert "rewired no graph" in tuner.weir(*shake, "--runs", 1, *program, "other", status=2).stderr


def test_shake_exposes_a_broken_assumption(fake_tuner):
    plan = fake_tuner.plan("doubtful")
    program = [GRAPHED, 10, "doubtful", "wild"]
    options = ["--baselines", 2, "--shrink-time", "1ms"]
    done = fake_tuner.weir("shake", "--plan", plan, *options, "--", *program, status=1)
    assert "Its output differed" in done.stdout


def test_a_damaged_or_foreign_plan_is_refused_before_the_program_starts(fake_tuner, tmp_path):
    with open(fake_tuner.plan(""), "rb") as file:
        whole = file.read()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (12, 30, 999, 3000)]
    cases = [(content, "damaged") for content in [whole[:20], whole[:-1], whole + b"\n", *flipped]]
    path = tmp_path / "bad.plan"
    for content, cause in [*cases, (b"", "not a plan"), (b"SQLite format 3\0" * 9, "not a plan")]:
        path.write_bytes(content)
        for command in ["run", "shake"]:
            done = weir(command, "--plan", path, "--", "echo", "started", status=2)
            assert cause in done.stderr and str(path) in done.stderr and not done.stdout
    for unreadable in [tmp_path, tmp_path / "absent"]:
        assert "cannot read" in weir("run", "--plan", unreadable, "--", "true", status=2).stderr


def test_a_failure_leaves_the_old_plan_and_no_files(fake_tuner, tmp_path):
    plan = shutil.copy(fake_tuner.plan(""), tmp_path / "old.plan")
    before = plan.read_bytes()
    fake_tuner.weir("tune", "-o", plan, "--", "sh", "-c", "exit 7", status=7)
    for program in [["true"], [GRAPHED, 1]]:
        done = fake_tuner.weir("tune", "-o", plan, "--", *program, status=2)
        assert "nothing to tune" in done.stderr
    assert plan.read_bytes() == before and list(tmp_path.iterdir()) == [plan]


def test_an_interrupt_leaves_no_files(fake_tuner, tmp_path):
    started = tmp_path / "started"
    program = ["/bin/sh", "-c", ': > "$0"; exec /bin/sleep 60', started]
    env = {key: str(value) for key, value in fake_tuner.env.items()}
    with subprocess.Popen(
        [WEIR, "tune", "-o", tmp_path / "a.plan", "--", *program], env=env
    ) as tune:
        await_true(started.exists)
        tune.terminate()
        assert tune.wait(30) == -signal.SIGTERM
    assert not list(fake_tuner.scratch.iterdir()) and list(tmp_path.iterdir()) == [started]


def test_only_a_plan_is_replaced_by_one(tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("keep this")
    done = weir("tune", "-o", notes, "--", "echo", "started", status=2)
    assert "not a plan" in done.stderr and notes.read_text() == "keep this"
    assert "-o" in weir("tune", "--", "true", status=2).stderr


REPORT = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"


@needed
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_pytorchs_profiler_still_hears_of_each_block(tmp_path):
    """As in PyTorch, one library calls another, and Python loads both out of the global scope."""
    sources = {
        "c10": f"long heard; void {REPORT}(void *block, long size) {{ heard += size; }}",
        "c10_cuda": f"extern long heard; void {REPORT}(void *, long, long, long, short);"
        f"long allocate(void) {{ {REPORT}(0, 512, 0, 0, 1); return heard; }}",
    }
    libraries = []
    for name, source in sources.items():
        library = tmp_path / f"lib{name}.so"
        run("cc", "-shared", "-fPIC", "-o", library, "-xc", "-", "-xnone", *libraries, input=source)
        libraries.append(library)
    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).allocate())"
    done = weir("run", "--queues", 8, "--", sys.executable, "-c", script, library)
    assert done.stdout == "512\n"
