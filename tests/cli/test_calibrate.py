"""weir calibrate and weir doctor."""

import shutil

import fake_gpu
import pytest
from fake_gpu import fake, survivors
from harness import BUILD, WEIR, run, weir, weir_json


def figures(text):
    return dict(line.split(" = ") for line in text.splitlines())


@fake_gpu.needed
def test_calibrate_finds_the_fake_drivers_costs(tmp_path):
    profile = weir_json("calibrate", "-o", tmp_path / "profile", env=fake())
    assert profile["name"] == "Fake GPU"
    assert (profile["kernel_gap_ns"], profile["graph_gap_ns"]) == (1800, 1000)
    assert profile["launch_ns"] >= 2000
    assert profile["upload_bytes_per_s"] == pytest.approx(50e9, rel=0.05)
    assert profile["memory_bytes_per_s"] == pytest.approx(2000e9, rel=0.05)
    # The fake's processes do not take turns, and no figure is made up for that.
    assert "time_slice_ns" not in profile
    assert "time slices were not measured" in profile.pop("warnings")[0]
    assert not profile.pop("notes")
    assert figures((tmp_path / "profile").read_text()) == {k: str(v) for k, v in profile.items()}


@fake_gpu.needed
def test_a_slow_host_does_not_widen_the_gpus_gaps():
    profile = weir_json("calibrate", env=fake(fault="slow:cuLaunchKernelEx"))
    assert profile["launch_ns"] > 40_000
    assert (profile["kernel_gap_ns"], profile["graph_gap_ns"]) == (1800, 1000)


@fake_gpu.needed
def test_calibrate_works_on_a_gpu_that_admits_one_process(tmp_path):
    done = weir("calibrate", env=fake(exclusive=tmp_path / "lock"))
    assert figures(done.stdout)["kernel_gap_ns"] == "1800"
    assert "time slices were not measured: cuDevicePrimaryCtxRetain failed" in done.stderr


@fake_gpu.needed
@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"gpus": 0}, [], "no usable GPU"),
        ({}, ["--device", 1], "no GPU 1: this machine has 1"),
        ({"fault": "fail:cuGraphLaunch"}, [], "cuGraphLaunch failed"),
    ],
)
def test_a_failed_calibration_keeps_the_old_profile(tmp_path, settings, options, message):
    profile = tmp_path / "profile"
    profile.write_text("name = old")
    done = weir("calibrate", "-o", profile, *options, env=fake(**settings), status=3)
    assert message in done.stderr and not done.stdout
    assert [path.read_text() for path in tmp_path.iterdir()] == ["name = old"]


@pytest.mark.gpu
def test_calibrate_measures_every_cost_of_a_real_gpu():
    profile = weir_json("calibrate")
    assert not profile["warnings"]
    assert 500 < profile["launch_ns"] < profile["round_trip_ns"] < 100_000
    assert 100 < profile["graph_gap_ns"] <= profile["kernel_gap_ns"] < 10_000
    assert 1e9 < profile["upload_bytes_per_s"] < profile["memory_bytes_per_s"]


@fake_gpu.needed
def test_doctor_on_a_whole_machine():
    env = fake(gpus=2)
    findings = weir_json("doctor", env=env)
    assert findings["can"] == {"record": True, "replay": True, "footprints": True, "simulate": True}
    assert [gpu["sm_count"] for gpu in findings["gpus"]] == [132, 132]
    assert findings["recorder"]["path"] == str(BUILD / "libweir-record.so")
    text = weir("doctor", env=env).stdout
    assert "GPU 1" in text and "missing" not in text


@fake_gpu.needed
def test_doctor_names_each_missing_part(tmp_path):
    alone = shutil.copy(WEIR, tmp_path)
    env = {**fake(fault="fail:cuModuleLoadData"), "WEIR_CUPTI": tmp_path / "none.so"}
    env["WEIR_SANITIZER_API"] = tmp_path
    text = run(alone, "doctor", env=env, status=3).stdout
    rows = {line.split()[0]: line for line in text.splitlines() if "missing" in line}
    assert set(rows) == {"kernels", "CUPTI", "recorder", "Sanitizer"}
    assert "none.so" in rows["CUPTI"] and "need a GPU from Turing on" in rows["kernels"]


def test_doctor_without_a_gpu():
    findings = weir_json("doctor", env=fake_gpu.NO_GPU, status=3)
    assert findings["can"] == {
        "record": False,
        "replay": False,
        "footprints": False,
        "simulate": True,
    }
    assert findings["driver"]["problem"] and not findings["gpus"]


@fake_gpu.needed
def test_doctor_outlives_a_driver_that_hangs(tmp_path):
    env = {**fake(fault="hang:cuDeviceGetCount", log=tmp_path / "log"), "WEIR_WATCHDOG": "1s"}
    assert "the driver hung" in weir_json("doctor", env=env, status=3)["driver"]["problem"]
    assert not survivors(tmp_path / "log")


@pytest.mark.gpu
def test_doctor_on_a_real_gpu():
    findings = weir_json("doctor", status=None)
    assert findings["can"]["replay"] and findings["gpus"][0]["sm_count"] > 0
