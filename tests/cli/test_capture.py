"""Captures of the scenes of tests/programs/toy.c, replayed on the fake GPU and on a real one."""

import gzip
import json
import os
import pty
import signal
import sqlite3
import stat
import subprocess
from contextlib import closing, suppress

import pytest
from fake_gpu import fake as fake_env
from fake_gpu import logged
from harness import WEIR, anomalies, file_limit, rows, run, value, weir, weir_json
from recorder import needs_scenes
from scenes import SCENES, TOY

pytestmark = needs_scenes

BUFFER = 8192  # TOY_BYTES
SUMS = 256  # the bytes that `blend` adds to
STEPS = 12
EARLY = "--capture --capture-after 1"
EXACT = """still branches serial copies pinned globals symbol late namesakes hidden attributes
    allocations mapped large graph relayed updated amended threads totals pool unmapped rewriting
    growing cleared""".split()


def capture(recorder, scene, options="--capture", **more):
    return recorder.record(TOY, *scene.split(), options=f"--keep-overhead {options}", **more)


def replay(recorder, *options, command="replay", env=None, **more):
    variables = {**recorder.env, **(env or {})}
    return weir(command, recorder.trace, "--rounds", 1, *options, env=variables, **more)


def answer(recorder, *options, command="replay", **more):
    return weir_json(command, recorder.trace, "--rounds", 1, *options, env=recorder.env, **more)


def verify(recorder, *options, **more):
    return answer(recorder, "--verify", *options, **more)["verification"]


def edit(trace, script):
    with closing(sqlite3.connect(trace)) as db:
        db.executescript(script)
        assert db.total_changes


def has_capture(trace):
    return bool(rows(trace, "select 1 from sqlite_schema where name = 'deed'"))


def warned(found, words):
    return [text for text in found["warnings"] if words in text]


def check_whole(verification):
    assert verification["passed"], verification
    assert verification["checked_bytes"] == verification["written_bytes"] >= BUFFER


def test_the_fake_gpu_punishes_a_missing_wait(fake):
    def result(scene, options=""):
        return fake.record(TOY, scene, options=f"--keep-overhead {options}").stdout

    late = "--delay range:produce=50ms"
    assert result("unawaited") == result("unawaited-fixed", late) != result("unawaited", late)


def check_replay(recorder, scene):
    """The fake GPU's result is the reference for a real one, and for a program that is captured."""
    assert capture(recorder, scene).stdout == run(TOY, scene, env=fake_env()).stdout
    assert not rows(recorder.trace, "select reason from deed where kind = 'opaque'")
    found = answer(recorder, "--graph", "--verify")
    assert found["kernels"] == "real"
    assert not warned(found, "run as stand-ins") and not warned(found, "fail")
    check_whole(found["baseline_verification"])
    check_whole(found["verification"])
    assert not anomalies(recorder.trace)


@pytest.mark.parametrize("scene", EXACT)
def test_a_scene_is_replayed_bit_for_bit_and_as_a_graph(fake, scene):
    check_replay(fake, scene)


def test_all_scenes_in_one_step(recorder):
    check_replay(recorder, "+".join(EXACT))


def test_a_graph_uploads_what_its_kernel_wrote(recorder):
    capture(recorder, "staged")
    assert verify(recorder)["passed"]


@pytest.mark.parametrize(("scene", "status"), [("freed", 1), ("freed-fixed", 0)])
def test_a_free_does_not_hide_the_rewrite_of_an_upload(recorder, scene, status):
    capture(recorder, scene)
    found = weir_json("races", recorder.trace, env=recorder.env, status=status)
    assert [race["kind"] for race in found["races"]] == ["host_rewrite"] * status


def test_the_variables_of_an_unloaded_module_are_not_read(recorder):
    assert capture(recorder, "unloaded").stdout == run(TOY, "unloaded", env=fake_env()).stdout
    found = verify(recorder)
    assert found["passed"] and found["checked_bytes"] == 2 * BUFFER < found["written_bytes"]


@pytest.mark.parametrize("scene", ["pool", "unmapped", "rewriting"])
def test_a_wrong_kernel_is_caught_in_memory_that_is_freed_or_ends_as_it_began(recorder, scene):
    capture(recorder, scene, "--capture=1")
    check_whole(verify(recorder))
    last_affine = "select max(deed.id) from deed join op on op.id = op_id where name = 'affine'"
    wrong = value(recorder.trace, last_affine)
    edit(
        recorder.trace,
        f"""update stored_deed as d set (function, arguments, argument_bytes) =
                (select function, arguments, argument_bytes from stored_deed
                 where id = (select min(id) from deed where symbol = 'sum'))
            where id = {wrong}""",
    )
    assert verify(recorder, status=1)["differing_bytes"] > BUFFER


@pytest.mark.gpu
def test_graphs_with_children_and_with_memory(real):
    capture(real, "nested+graph-pool")
    assert verify(real)["passed"]


def test_a_gzipped_capture_is_whole(fake, tmp_path):
    capture(fake, "branches")
    fake.trace.write_bytes(gzip.compress(fake.trace.read_bytes(), 1))
    found = answer(fake, "--verify")
    check_whole(found["verification"])
    assert warned(found, "footprints cannot be added")
    weir("import", fake.trace, "-o", tmp_path / "plain", env=fake.env)
    assert has_capture(tmp_path / "plain") and not list(fake.scratch.iterdir())


def test_every_setting_of_a_sweep_is_verified(recorder):
    capture(recorder, "branches")
    changes = ["--streams", "1,3", "--delay", "range:branch=1ms"]
    table = answer(recorder, "--replay", "--verify", *changes, command="sweep")
    assert len(table["settings"]) == 3
    for row in table["settings"]:
        check_whole(row["verification"])


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("--capture", [5, 6]),
        ("--capture=3 --capture-after 1", [1, 2, 3]),
        ("--capture=1 --skip 4 --steps 3", [0]),
        ("--capture --capture-after 10", [10, 11]),
        ("--capture --step kernel:tallied", [5, 6]),
        ("--capture=all", list(range(STEPS))),
        ("--capture=all --steps 3", [0, 1, 2]),
        ("--capture=all --skip 4 --steps 3", [0, 1, 2]),
    ],
)
def test_which_steps_are_captured(recorder, options, steps):
    capture(recorder, "globals", options)
    query = "select step from deed join op on op.id = op_id where name = 'tallied' order by 1"
    assert [step for (step,) in rows(recorder.trace, query)] == steps
    assert verify(recorder)["passed"]


def test_rounds_do_not_run_on_from_each_other(recorder):
    capture(recorder, "cursor")
    found = answer(recorder, "--rounds", 4)
    assert found["rounds"] == 4 and not warned(found, "fail")


def test_following_a_graphs_amendments_is_the_recorders_cost_in_every_step(fake):
    """The recorder reads seven attributes of the node, and each takes 40 us."""
    fake.env = fake.env | fake_env(fault="slow:cuGraphKernelNodeGetAttribute")
    fake.record(TOY, "amended", options="--capture")
    query = "select count(*), min(overhead_ns) from call where role = 'graph_launch'"
    [(launches, least_ns)] = rows(fake.trace, query)
    assert launches == STEPS and least_ns >= 7 * 40_000


def real_launches(fake, tmp_path, kernel):
    """The grids that KERNEL has in a replay of one round, and in its warm-up."""
    log = tmp_path / "log"
    done = replay(fake, env=fake_env(log=log))
    lines = [rest.split() for _, _, rest in logged(log, "kernel")]
    return done, [words[1] for words in lines if words[0] == kernel]


@pytest.mark.parametrize("scene", ["ring", "recycled"])
def test_steps_are_repeated_from_the_memory_that_they_began_with(fake, tmp_path, scene):
    capture(fake, f"{scene} 30", "--capture --capture-after 6")
    done, launches = real_launches(fake, tmp_path, "follow")
    assert len(launches) > 2 * 2 and "fail" not in done.stderr
    assert "step and others" not in done.stdout


def test_a_long_trace_is_replayed_only_around_its_capture(fake, tmp_path):
    capture(fake, "threads+graph 120", "--capture --capture-after 110")
    log = tmp_path / "log"
    done = replay(fake, "--json", "--verify", env=fake_env(log=log))
    assert len(logged(log, "graph-launch")) < 2 * 20 + 2 * 7
    whole_ns = weir_json("simulate", fake.trace)["baseline"]["span_ns"]
    assert json.loads(done.stdout)["baseline"]["span_ns"] > whole_ns / 2


def test_a_second_step_that_fails_leaves_the_first(fake):
    capture(fake, "cursor", EARLY)
    edit(
        fake.trace,
        """update stored_deed set arguments = (select arguments from stored_deed where id = 2)
           where id = 3""",
    )
    done = replay(fake)
    assert "only the first captured step" in done.stderr and "Assertion" not in done.stderr


def test_the_steps_of_several_workers_are_not_repeated(fake, tmp_path):
    script = f"{TOY} ring 30 & {TOY} ring 30; wait"
    fake.record("sh", "-c", script, options="--keep-overhead --capture")
    done, launches = real_launches(fake, tmp_path, "follow")
    assert len(launches) == 2 * 2 and "only the captured steps are timed" in done.stderr


def test_kernels_whose_grids_grow_are_repeated_with_the_captured_grids(fake, tmp_path):
    capture(fake, "growing", "--capture --capture-after 1")
    done, launches = real_launches(fake, tmp_path, "sum")
    assert launches[::2] == ["blocks=2", "blocks=3"] * 3 * 2
    assert "stand-ins" not in done.stderr


def test_a_terminal_sees_the_phases_and_then_a_clean_line(fake):
    capture(fake, "still")
    terminal, device = pty.openpty()
    variables = {**os.environ, **fake.env}
    command = [WEIR, "replay", fake.trace, "--verify", "--rounds=1", "--delay=kernel:sum=50ms"]
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=device, env=variables):
        os.close(device)
        with suppress(OSError):  # which is how a terminal ends
            while piece := os.read(terminal, 4096):
                shown += piece
    os.close(terminal)
    *phases, rest = shown.decode().split("\r\033[K")
    assert "weir: comparing the memory with the program's" in phases
    assert phases[-1] == "weir: timing a round" and rest.startswith("weir: warning")


def test_what_a_failing_kernel_prints_is_shown_only_on_request(fake):
    capture(fake, "pointer 4", EARLY)
    late = ["--verify", "--delay", "range:produce=50ms"]
    assert "Assertion" not in replay(fake, *late, status=1).stderr
    logged_phases = replay(fake, *late, "--verbose", status=1).stderr
    assert "Assertion" in logged_phases and " s: finding footprints" not in logged_phases
    assert " s: running the steps on one stream" in logged_phases


def test_of_two_processes_one_is_captured(fake):
    script = f"{TOY} globals & {TOY} globals; wait"
    fake.record("sh", "-c", script, options="--keep-overhead --capture")
    assert value(fake.trace, "select count(distinct pid) from op") == 2
    assert rows(fake.trace, "select count(*) from deed join op on op.id = op_id group by pid") == [
        (4,)
    ]
    check_whole(verify(fake))


def test_one_rank_is_verified_on_one_gpu_and_only_if_it_was_captured(fake):
    script = f"{TOY} serial; {TOY} serial"
    fake.record("sh", "-c", script, options="--keep-overhead --capture")
    edit(fake.trace, "update stored_device set gpu = id")
    spread = ["--streams", 5, "--scale", "host=0", "--scale", "call:*=0"]
    found = answer(fake, "--rank", 0, "--verify", *spread)
    assert found["verification"]["passed"] and found["layout"]["relocations"]
    assert "another rank" in replay(fake, "--rank", 1, "--verify", status=2).stderr
    assert warned(answer(fake, "--rank", 1), "another rank")


def test_stand_ins_are_not_offered_for_a_mistake_in_a_selector(fake):
    capture(fake, "still")
    assert "--stand-in" not in replay(fake, "--delay", "range:capture=1ms", status=2).stderr


def test_each_window_has_its_own_capture(fake):
    options = "--keep-overhead --wait --capture --capture-after 1"
    with fake.launch(TOY, "rewritten-fixed", 10**9, options=options) as launcher:
        try:
            fake.await_spool(1)
            traces = [
                weir_json("start", launcher.pid, "--duration", "300ms")["trace"] for _ in range(2)
            ]
        finally:
            launcher.terminate()
    assert has_capture(traces[0])
    fake.trace = traces[1]
    check_whole(verify(fake))


def test_a_capture_does_not_outlast_its_window(fake, tmp_path):
    options = f"--keep-overhead --capture=all --spool {tmp_path / 'kept'}"
    with fake.launch(SCENES, "server", options=options) as launcher:
        assert launcher.stdout.readline() == "served\n"
        weir("stop", launcher.pid)
        print(file=launcher.stdin, flush=True)
        assert launcher.stdout.readline() == "served\n"
        assert (tmp_path / "kept" / "1.manifest").exists()


def test_a_capture_that_never_begins_is_explained(fake):
    assert "only 12" in capture(fake, "still", "--capture --capture-after 20").stderr
    assert value(fake.trace, "select count(*) from step") == STEPS
    assert "--capture" in replay(fake, "--verify", status=2).stderr
    done = fake.scene("unmarked", STEPS, options="--keep-overhead --capture=all --skip 2")
    assert "no capture" in done.stderr and "--step" in done.stderr


def repeat_instead(trace, place, ops):
    """Drops the kernel at that place among each step's ops: the one before it runs again."""
    edit(
        trace,
        f"""update stored_deed as d set (function, arguments, argument_bytes) =
                (select function, arguments, argument_bytes from stored_deed where id = d.id - 1)
            where id % {ops} = {place}""",
    )


def test_a_dropped_kernel_is_caught_though_it_only_rewrote_old_values(recorder):
    capture(recorder, "still")
    check_whole(verify(recorder))
    repeat_instead(recorder.trace, 1, 3)
    found = verify(recorder, status=1)
    assert found["op"]["id"] == value(recorder.trace, "select op_id from deed where id = 4")
    assert found["serial_differs"] and found["differing_bytes"] > BUFFER


def test_a_dropped_kernel_is_caught_though_no_footprint_has_its_writes(recorder):
    capture(recorder, "attributes", "--capture=1")
    repeat_instead(recorder.trace, 1, 2)
    found = verify(recorder, status=1)
    assert (found["checked_bytes"], found["differing_bytes"]) == (BUFFER, 0)
    assert BUFFER / 2 < found["unexplained_bytes"] <= BUFFER
    assert "may lack an op" in " ".join(replay(recorder, "--verify", status=1).stdout.split())


def test_a_set_that_falls_short_is_caught_among_what_others_write(fake):
    capture(fake, "copies", "--capture=1")
    edit(fake.trace, "update stored_deed set width_bytes = 4 where kind = 2 and row_count = 1")
    assert verify(fake, status=1)["unexplained_bytes"]


def test_a_dropped_wait_is_caught(recorder):
    late = ["--delay", "range:produce=50ms"]
    capture(recorder, "unawaited-fixed 4", EARLY)
    check_whole(verify(recorder, *late))
    capture(recorder, "unawaited 4", EARLY)
    found = verify(recorder, *late, status=1)
    assert found["op"]["name"] in ("affine", "sum") and not found["serial_differs"]
    assert found["buffer_bytes"] == BUFFER and not found["varying_bytes"]
    assert "lacks a wait" in " ".join(replay(recorder, "--verify", *late, status=1).stdout.split())


def test_a_failed_verification_shows_wherever_its_setting_does(fake, tmp_path):
    capture(fake, "unawaited 4", EARLY)
    late = ["--delay", f"range:produce{'*' * 5000}=50ms"]
    assert "FAILED" in replay(fake, "--verify", *late, status=1).stdout
    options = ["--replay", "--verify", "--csv", "-o", tmp_path / "plot.html"]
    done = replay(fake, *options, *late, command="sweep", status=1)
    assert done.stdout.splitlines()[0].endswith(",verified") and done.stdout.endswith(",0\n")
    assert "50ms&#39;</code> FAILED verification" in (tmp_path / "plot.html").read_text()


def test_a_schedule_under_which_a_kernel_fails(fake):
    capture(fake, "pointer 4", EARLY)
    done = replay(fake, "--verify", "--delay", "range:produce=50ms", status=1)
    assert "FAILED verification: an op fails" in done.stderr and not done.stdout


def test_a_dropped_host_wait_is_caught(recorder):
    capture(recorder, "unawaited-fixed 4", EARLY)
    changes = ["--drop-sync", "call:cudaDeviceSynchronize", "--delay", "range:consume=50ms"]
    found = answer(recorder, "--verify", *changes, status=1)
    assert found["baseline_verification"]["passed"] and not found["verification"]["serial_differs"]


def test_atomics_that_vary_are_told_from_a_race(recorder):
    capture(recorder, "tickets+hidden")
    found = verify(recorder)
    assert found["passed"] and found["varying_op"]["name"] == "ticket"
    assert (found["varying_bytes"], found["checked_bytes"]) == (2 * BUFFER + 4, 3 * BUFFER)


def test_what_follows_from_floating_point_atomics_is_checked(recorder):
    capture(recorder, "gradient")
    found = verify(recorder, "--graph")
    assert found["passed"] and found["varying_op"]["name"] == "blend"
    assert found["varying_bytes"] == SUMS
    assert found["checked_bytes"] == 3 * BUFFER - SUMS


def test_atomics_that_are_overwritten_in_their_graph_cost_only_what_they_feed_there(recorder):
    capture(recorder, "graph-gradient")
    found = verify(recorder)
    assert (found["varying_bytes"], found["checked_bytes"]) == (BUFFER, 3 * BUFFER)


def test_a_substitution_hides_neither_a_wrong_kernel_nor_a_missing_wait(recorder):
    capture(recorder, "gradient")
    verify(recorder)
    repeat_instead(recorder.trace, 3, 4)
    assert verify(recorder, status=1)["op"]["name"] in ("affine", "sum")
    late = ["--delay", "range:produce=50ms"]
    capture(recorder, "blended-fixed 4", EARLY)
    assert verify(recorder, *late)["passed"]
    capture(recorder, "blended 4", EARLY)
    assert verify(recorder, *late, status=1)["op"]["name"] == "blend"
    assert "reads other bytes" in replay(recorder, "--verify", *late, status=1).stdout


def test_a_verification_of_under_half_the_bytes_does_not_pass(fake, tmp_path):
    capture(fake, "gradient")
    edit(fake.trace, "delete from stored_checkpoint")
    found = verify(fake, status=1)
    assert 0 < found["checked_bytes"] < found["written_bytes"] / 2 and not found["differing_bytes"]
    assert "is NOT verified" in replay(fake, "--verify", status=1).stdout
    options = ["--replay", "--verify", "--queues", "1,2", "-o", tmp_path / "plot.html"]
    shown = replay(fake, *options, command="sweep", status=1).stdout
    plot = (tmp_path / "plot.html").read_text()
    assert "</code> not verified" in plot and "FAILED" not in plot + shown


@pytest.mark.parametrize(
    ("scene", "reason", "example"),
    [("managed", "managed memory", "affine"), ("collective", "collectives", "ncclDevKernel")],
)
def test_opaque_ops_are_named_and_left_out(recorder, scene, reason, example):
    capture(recorder, scene)
    found = answer(recorder, "--verify", status=1)
    assert any(example in text for text in warned(found, reason))
    assert not found["verification"]["differing_bytes"]
    assert found["verification"]["checked_bytes"] == 2 * BUFFER
    assert found["verification"]["stand_in_bytes"] >= BUFFER


def test_what_a_host_function_wrote_is_uploaded(recorder):
    capture(recorder, "callback")
    assert "host_function" in anomalies(recorder.trace)
    check_whole(verify(recorder))


def test_what_the_host_gave_a_kernel_in_the_middle_is_missed_and_not_excused(fake):
    capture(fake, "pinned", "--capture=all")
    found = verify(fake, status=1)
    assert found["serial_differs"] and not found["varying_bytes"]


def test_a_verification_that_checks_nothing_fails(fake):
    capture(fake, "still")
    found = verify(fake, "--scale", "kernel:affine=2", status=1)
    assert (found["checked_bytes"], found["stand_in_bytes"]) == (0, 3 * BUFFER)


def test_only_stand_ins_run_when_they_are_asked_for(fake, tmp_path):
    def kernels(*options):
        log = tmp_path / f"log{len(options)}"
        replay(fake, *options, env=fake_env(log=log))
        return {rest.split()[0] for _, _, rest in logged(log, "kernel")} & {"affine", "sum"}

    capture(fake, "still")
    assert kernels() == {"affine", "sum"} and not kernels("--stand-in")
    assert answer(fake, "--stand-in")["kernels"] == "stand-in"
    assert "--stand-in" in replay(fake, "--stand-in", "--verify", status=2).stderr


def test_a_replayed_trace_has_times_alone_and_no_capture(recorder, tmp_path):
    out = tmp_path / "out.sqlite"
    capture(recorder, "branches")
    replay(recorder, "--streams", 1, "-o", out)
    alone = rows(out, "select alone_ns from op where kind = 'kernel'")
    assert len(alone) == 13 * STEPS and all(time > 0 for (time,) in alone)
    assert not has_capture(out)
    weir("simulate", out)


def test_times_alone_are_the_fake_gpus(fake, tmp_path):
    out = tmp_path / "out.sqlite"
    capture(fake, "still")
    replay(fake, "-o", out)
    assert value(out, "select min(alone_ns) from op where kind = 'kernel'") == pytest.approx(
        50_800, abs=1000
    )


def test_a_capture_is_private_and_its_timeline_can_be_shared(fake, tmp_path):
    shared = tmp_path / "shared.sqlite"
    capture(fake, "still", umask=0o022)
    assert stat.S_IMODE(fake.trace.stat().st_mode) == 0o600
    verify(fake)
    assert stat.S_IMODE(fake.trace.stat().st_mode) == 0o600
    weir("export", fake.trace, "--timeline-only", "-o", shared)
    assert not has_capture(shared) and b"\x7fELF" not in shared.read_bytes()
    assert rows(shared, "select * from op") == rows(fake.trace, "select * from op")
    assert not list(fake.scratch.iterdir())


def test_zeros_and_repeats_take_no_room(fake):
    assert "pauses the program" in capture(fake, "large").stderr
    assert value(fake.trace, "select sum(bytes) from region") > 10 << 20
    assert value(fake.trace, "select sum(size_bytes) from stored_chunk") < 6 << 20
    assert value(fake.trace, "select sum(length(data)) from stored_chunk_data") < 1 << 18


def test_a_spool_without_room_for_the_capture_keeps_the_timeline(recorder):
    script = f"ulimit -f 3000; {TOY} large"
    done = recorder.record("sh", "-c", script, options="--keep-overhead --capture")
    assert done.stdout == run(TOY, "large", env=fake_env()).stdout
    assert "no capture: cannot write" in done.stderr and not has_capture(recorder.trace)
    assert value(recorder.trace, "select count(*) from op where kind = 'kernel'") == 4 * STEPS


@pytest.mark.parametrize("options", ["", "--stacks"])
def test_a_limit_on_the_size_of_files_does_not_kill_a_captured_program(fake, options):
    script = f"ulimit -f 4096; {SCENES} graph 3500"
    done = fake.record("sh", "-c", script, options=f"--keep-overhead --capture=all {options}")
    assert "no capture: cannot write" in done.stderr


@pytest.mark.parametrize("scene", ["reset", "environment", "unjoined"])
def test_what_a_program_did_before_its_steps_does_not_cost_the_capture(recorder, scene):
    recorder.scene(scene, STEPS, options="--keep-overhead --capture")
    assert value(recorder.trace, "select count(*) from deed") == 6


def test_a_capture_outlives_its_context(recorder):
    recorder.scene("released", 2, options="--keep-overhead --capture=all")
    assert value(recorder.trace, "select count(*) from deed") == 6


@pytest.mark.parametrize(
    ("function", "after", "ops"), [("cuCtxSynchronize", 1, 3), ("cuLaunchKernelEx", 0, 2)]
)
def test_a_handler_that_exits_in_a_pause_or_in_a_launch(fake, function, after, ops):
    options = f"--keep-overhead --capture --capture-after {after}"
    env = fake_env(fault=f"interrupt:{function}")
    done = fake.scene("handler", STEPS, options=options, env=env, status=signal.SIGINT, timeout=20)
    assert "ended in the middle" in done.stderr and not anomalies(fake.trace).get("cut")
    assert value(fake.trace, "select count(*) from op") == ops


def test_a_trace_without_room_for_the_capture_keeps_the_timeline(fake):
    capture(fake, "branches")
    limit = file_limit(fake.trace.stat().st_size - 4096)
    script = f"ulimit -f unlimited; {TOY} branches"
    done = fake.record("sh", "-c", script, options="--keep-overhead --capture", preexec_fn=limit)
    assert "no capture" in done.stderr and not has_capture(fake.trace)
    assert value(fake.trace, "select count(*) from op where kind = 'kernel'") == 13 * STEPS


def test_a_kept_spool_gives_the_capture_again(fake, tmp_path):
    capture(fake, "copies", f"--capture --spool {tmp_path / 'kept'}")
    fake.trace.unlink()
    weir("record", "--from-spool", tmp_path / "kept", "-o", fake.trace)
    check_whole(verify(fake))


@pytest.mark.parametrize("options", [[], ["--verify"]])
def test_another_architecture(fake, options):
    capture(fake, "still")
    done = replay(fake, *options, env=fake_env(arch=80), status=3)
    assert all(word in done.stderr for word in ("sm_90", "sm_80", "--stand-in"))
    replay(fake, "--stand-in", env=fake_env(arch=80))


@pytest.mark.parametrize(
    "damage",
    [
        "update stored_chunk_data set data = zeroblob(length(data))",
        "update stored_chunk_data set data = substr(data, 2) where id = 0",
        "delete from stored_chunk_data where id = 1",
        "update stored_arguments set data = zeroblob(length(data))",
        "update stored_deed set function = 99",
        "update stored_deed set argument_bytes = 4",
        "update stored_deed set op = 0",
        "update stored_function set name = 0",
        "update stored_module set code = code + 1",
        "update stored_piece set chunk = 9999",
        "update stored_region set size_bytes = size_bytes + 1",
        "update stored_region set address = address + (1 << 30)",
        "delete from stored_blob",
    ],
)
def test_a_damaged_capture_leaves_the_timeline(fake, damage):
    capture(fake, "globals")
    edit(fake.trace, damage)
    done = replay(fake, status=None)
    assert done.returncode in (2, 3) and "--stand-in" in done.stderr and not done.stdout
    weir("simulate", fake.trace)
    replay(fake, "--stand-in")


def test_addresses_that_are_taken(fake):
    """Without randomisation, weir's own libraries lie where the program's memory did."""
    fixed = ["setarch", "--addr-no-randomize"]
    if run(*fixed, "true", status=None).returncode:
        pytest.skip("cannot turn randomisation off")
    fake.record(*fixed, TOY, "still", options="--keep-overhead --capture")
    done = run(*fixed, WEIR, "replay", fake.trace, env=fake.env, status=3)
    assert "randomisation" in done.stderr and "--stand-in" in done.stderr
    check_whole(verify(fake))
