"""Blocking copies, copy engines and false times in the model, and what its bounds allow for."""

import lzma

import programs
import pytest
from harness import TRACES, anomalies, rows, weir, weir_json
from samples import edit

UPLOAD, DOWNLOAD = "Memcpy HtoD (Pinned -> Device)", "Memcpy DtoH (Device -> Pinned)"


def simulate(trace, *changes):
    return weir_json("simulate", trace, "--keep-overhead", *changes)


def imported(program, folder):
    weir("import", program.save(folder / "in.json"), "-o", folder / "in.sqlite")
    return folder / "in.sqlite"


@pytest.mark.parametrize(
    ("change", "step_us"),
    [
        ([], 12_000),
        (["--scale", "kernel:Memcpy*=0.5"], 7_000),
        (["--scale", "host=0.5"], 11_500),
        (["--pin", "sql:pageable"], 3_000),  # 41.5 MB at an H100's 41.5 GB/s
    ],
)
def test_a_call_that_stages_a_pageable_upload_lasts_as_long_as_the_copy(tmp_path, change, step_us):
    program = programs.Program()
    for _ in program.steps(6):
        program.work(1000)
        start = program.now + 10
        program.call("cudaMemcpyAsync", 9_980)  # it returns just before the copy ends
        name = "Memcpy HtoD (Pageable -> Device)"
        program.op(name, programs.MAIN, start, 10_000, "gpu_memcpy", bytes=41_500_000)
        program.kernel("model", 1000)
        program.sync()
    answer = simulate(program.save(tmp_path / "in.json"), *change)
    assert answer["changed"]["step_ns"] == pytest.approx(step_us * 1000, rel=0.02)


def test_with_one_copy_engine_uploads_and_downloads_take_turns(tmp_path):
    program = programs.Program()
    for _ in program.steps(4):
        free = 0
        for stream in 13, 14, 15:
            for name in UPLOAD, DOWNLOAD:
                program.ready[stream] = free
                program.copy(name, 1000, 12_000_000, stream)
                free = program.ready[stream] + 1
        program.sync()
    trace = imported(program, tmp_path)
    edit(trace, "update stored_device set copy_engines = 1")
    path = weir_json("report", trace)["critical_path"]["by_part_ns"]
    assert path["unknown"] == 0 and path["copy"] == 3 * 6_000_000
    halved = simulate(trace, "--scale", "kernel:Memcpy*=0.5")
    assert halved["step_speedup"] == pytest.approx(2, rel=0.02)


def test_an_op_with_a_false_duration_ends_where_the_next_starts(tmp_path):
    program = programs.Program()
    for number in program.steps(6):
        program.kernel("attention", 400)
        program.events[-1]["dur"] = 1_600_000 if number == 2 else 400
        program.kernel("gemm", 590)
        program.sync()
    trace = imported(program, tmp_path)
    assert rows(trace, "select duration_ns from op where suspect") == [(401_000,)]
    assert weir_json("report", trace)["step_ns"] == 1_001_000


@pytest.mark.parametrize("early_us", [0, 300, 5000])
def test_a_gpu_clock_that_is_behind_changes_no_answer(tmp_path, early_us):
    program = programs.Program()
    for _ in program.steps(6):
        program.work(500)
        program.kernel("model", 500)
        program.events[-1]["ts"] -= early_us
        program.sync()
    trace = imported(program, tmp_path)
    assert anomalies(trace).get("shifted_op") == (6 if early_us else None)
    answer = simulate(trace, "--scale", "kernel:model=0.1")
    assert answer["baseline"]["step_ns"] == pytest.approx(1_009_000, rel=0.01)
    assert answer["changed"]["step_ns"] == pytest.approx(559_000, rel=0.01)


def test_a_call_after_the_last_step_s_work_is_no_part_of_the_steps(tmp_path):
    program = programs.Program()
    for number in program.steps(4):
        program.kernel("model", 1000)
        program.sync()
        if number == 3:
            program.call("cudaFree", 50_000)
    profile = program.save(tmp_path / "in.json")
    (call,) = weir_json("report", profile)["blocking_calls"]
    assert (call["name"], call["count"]) == ("cudaDeviceSynchronize", 3)
    assert weir_json("report", profile, "--whole")["blocking_calls"][0]["name"] == "cudaFree"


def test_the_bounds_allow_for_the_host_s_speed_only_where_it_sets_the_pace(tmp_path):
    def width(program):
        run = simulate(program(tmp_path / "in.json"))["baseline"]
        return run["span_high_ns"] / run["span_low_ns"]

    assert width(programs.launch_bound) > 1.2
    assert width(programs.branches) < 1.05


@pytest.mark.parametrize(
    ("program", "least"),
    [(programs.branches, 7.5), (programs.launch_bound, 3.5), (programs.uploads, 3.5)],
)
def test_added_gpus_may_share_their_host_and_its_links(tmp_path, program, least):
    changes = "--workers 8 --as processes --devices 8".split()
    answer = simulate(program(tmp_path / "in.json"), *changes)
    assert answer["step_speedup"] == pytest.approx(8, rel=0.01)
    assert least < answer["step_speedup_low"] < min(least + 1, 7.9)


def test_a_python_program_pays_for_each_change_of_stream(tmp_path):
    program = programs.Program()
    for _ in program.steps(6):
        for _ in range(8):
            with program.range("branch"):
                for _ in range(2):
                    program.work(5)
                    program.kernel("small", 2)
        program.kernel("join", 2)
    profile = program.save(tmp_path / "in.json")
    answer = simulate(profile, "--independent", "range:branch", "--streams", "2")
    assert answer["verdict"] == "slower"
    assert answer["changed"]["step_ns"] - answer["baseline"]["step_ns"] > 8 * 10_000


def test_footprints_show_whether_concurrent_kernels_fit_the_cache(tmp_path):
    def gains(l2_bytes):
        trace = tmp_path / f"{l2_bytes}.sqlite"
        trace.write_bytes(lzma.decompress((TRACES / "captures" / "one.sqlite.xz").read_bytes()))
        edit(trace, f"update stored_device set l2_bytes = {l2_bytes}")
        answer = weir_json("simulate", trace, "--streams", "8", "--graph")
        return answer["step_speedup"], answer["step_speedup_low"]

    # Each of the eight kernels has 8 MiB of data, though it has the time to move three times that.
    (fitting, fitting_low), (evicting, evicting_low) = gains(140 << 20), gains(50 << 20)
    assert (fitting, fitting_low) == pytest.approx(gains(1 << 40), rel=0.001)
    assert fitting > 1.05 * evicting and fitting_low > 1.15 * evicting_low


def test_the_backlog_that_a_recording_begins_with_does_not_hide_the_hosts_pace(tmp_path):
    """The host needs 500 us a step, and is ten of the GPU's 2 ms steps ahead."""
    program = programs.Program()
    program.ready[programs.MAIN] = 20_000
    for _ in program.steps(12):
        program.work(496)
        program.kernel("model", 2000)
    options = program.save(tmp_path / "ahead.json"), "--keep-overhead"
    answer = weir_json("simulate", *options, "--scale", "kernel:model=0.05")
    assert answer["baseline"]["step_ns"] == pytest.approx(answer["recorded"]["step_ns"], rel=1e-3)
    assert answer["changed"]["step_ns"] == pytest.approx(500_000, rel=0.01)


def test_spreading_by_footprints_pays_for_changes_of_stream(tmp_path):
    """Really rewritten for eight streams, this program was launch-bound and took 464 us a step."""
    trace = tmp_path / "one.sqlite"
    trace.write_bytes(lzma.decompress((TRACES / "captures" / "one.sqlite.xz").read_bytes()))
    answer = weir_json("simulate", trace, "--streams", "8")
    assert answer["changed"]["step_ns"] == pytest.approx(464_000, rel=0.1)
