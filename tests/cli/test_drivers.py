"""weir on other GPUs, with older drivers, and beside a profiler of the program's own."""

import json
import struct

import fake_gpu
import pytest
import scenes
from harness import BUILD, anomalies, rows, run, value, weir, weir_json
from recorder import Recorder
from scenes import TOY

pytestmark = fake_gpu.needed

PROFILED = TOY.with_name("profiled")
PROFILED_ROUNDS = [5, 6, 7, 8, 15, 16]


def fatbin_images(content):
    """The (kind, architecture) of each image. Kind 1 is PTX, and 2 is machine code."""
    (at,) = struct.unpack_from("<6xH", content)
    while at < len(content):
        kind, header_bytes, image_bytes, architecture = struct.unpack_from(
            "<H2xIQ12xI", content, at
        )
        yield kind, architecture
        at += header_bytes + image_bytes


def test_a_release_has_machine_code_for_each_major_architecture():
    images = set(fatbin_images((BUILD / "portable.fatbin").read_bytes()))
    assert {(2, 75), (2, 80), (2, 90), (2, 100), (2, 120), (1, 90)} <= images


@pytest.mark.gpu
def test_the_driver_runs_a_release_kernel_without_compiling():
    run(TOY.with_name("portable"), env={"CUDA_DISABLE_PTX_JIT": 1})


def old_driver(tmp_path, version):
    folder = fake_gpu.FOLDER / f"cuda-{version}"
    symbols = run("nm", "-D", "--defined-only", folder / "libcuda.so.1").stdout.split()
    assert "cuEventElapsedTime" in symbols and "cuEventElapsedTime_v2" not in symbols
    return Recorder(
        tmp_path,
        {
            "LD_LIBRARY_PATH": str(folder),
            "WEIR_CUPTI": str(folder / "libcupti.so.13"),
            "WEIR_SANITIZER_API": str(folder),
        },
    )


def test_a_driver_for_cuda_12_4_captures_replays_and_finds_races(tmp_path):
    old = old_driver(tmp_path, "12.4")
    old.record(TOY, "unawaited", 8, options="--capture")
    assert value(old.trace, "select value from meta where key = 'overhead'") == "measured"
    [race, *_] = weir_json("races", old.trace, env=old.env, status=1)["races"]
    assert race["replay"]["result"] == "changed"


def test_a_driver_for_cuda_12_0_records_and_lacks_only_captures(tmp_path):
    old = old_driver(tmp_path, "12.0")
    old.scene("edges")
    scenes.check_edges(old.trace)
    old.scene("graph", 3)
    assert anomalies(old.trace) == {"inferred_graph": 3}
    weir("replay", old.trace, env=old.env)
    done = old.record(TOY, "unawaited", 8, options="--capture", status=None)
    assert "driver for CUDA 12.4" in done.stderr


def test_a_cupti_that_names_no_function_is_an_error(fake):
    done = fake.scene("steps", env={"FAKE_CUPTI": "nameless"}, status=3)
    assert "names none of the driver's functions" in done.stderr


def check_own_profile(done):
    answer = json.loads(done.stdout)
    kernels = answer.pop("kernels")
    assert [kernels[number - 1] for number in PROFILED_ROUNDS] == [100] * len(PROFILED_ROUNDS)
    assert not any(kernels[16:])
    assert answer == {"mistimed": 0, "callbacks": 600, "other_records": 0, "lent_buffers": 0}


@pytest.mark.parametrize("arguments", [[], ["early"]])
def test_weir_and_the_programs_own_profiler_both_get_their_kernels(recorder, arguments):
    check_both_profiles(recorder, arguments)


@pytest.mark.parametrize("arguments", [[], ["early"], ["several"]])
def test_so_they_do_where_cupti_allows_several_subscribers(fake, arguments):
    fake.env["FAKE_CUPTI"] = "several"
    check_both_profiles(fake, arguments)


def check_both_profiles(recorder, arguments):
    check_own_profile(recorder.record(PROFILED, *arguments))
    query = "select grid_x, count(call_id) from op where kind = 'kernel' group by 1"
    assert dict(rows(recorder.trace, query)) == dict.fromkeys(range(1, 21), 100)
    assert not anomalies(recorder.trace)


def test_the_programs_own_profiler_outlives_a_window(recorder):
    options = "--keep-overhead --skip 5 --steps 2"
    check_own_profile(recorder.record(PROFILED, options=options))
    query = "select grid_x, count(*) from op where kind = 'kernel' group by 1"
    assert dict(rows(recorder.trace, query)) == {6: 100, 7: 100}
