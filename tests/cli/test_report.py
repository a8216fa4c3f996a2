"""weir report, on profiles with known answers and on the recordings."""

import pytest
from harness import TRACES, weir, weir_json

from profiles import Profile

US = 1000
LONG_NAME = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>, "
    "std::array<char*, 1ul> >(int, at::native::FillFunctor<float>, std::array<char*, 1ul>)"
)


def report(path, *options):
    return weir_json("report", path, "--keep-overhead", *options)


def text(path, *options):
    return " ".join(weir("report", path, "--keep-overhead", *options).stdout.split())


def check_sums(result):
    assert sum(result["critical_path"]["by_part_ns"].values()) == result["time_ns"]
    for device in result["devices"]:
        assert device["busy_ns"] + device["idle_ns"] == result["time_ns"]
        assert sum(device["idle_by_cause_ns"].values()) == device["idle_ns"]


def times(entries):
    return {entry["name"]: entry["time_ns"] for entry in entries}


@pytest.fixture
def training(tmp_path):
    """A second of set-up, then six steps of 2,108 us."""
    profile = Profile()
    profile.kernel("initialise", 50)
    profile.now += 1_000_000
    for _ in profile.steps(6):
        with profile.range("load"):
            profile.now += 100
        with profile.range("forward"):
            profile.kernel(LONG_NAME, 500)
        with profile.range("backward"):
            profile.kernel("gemm", 700)
            profile.kernel("gemm", 700)
        profile.copy("Memcpy DtoH (Device -> Pageable)", 100, 4096)
        profile.sync()
    return profile.save(tmp_path / "training.json")


def test_set_up_does_not_drown_the_steps(training):
    steady, whole = report(training), report(training, "--whole")
    check_sums(steady)
    check_sums(whole)
    assert (steady["pace"], whole["pace"]) == ("gpu", "host")
    assert steady["step_ns"] == steady["step_p99_ns"] == 2108 * US
    assert whole["time_ns"] == whole["span_ns"] > 1_000_000 * US


def test_the_critical_path_by_kernel_and_range(training):
    result = report(training, "--only-step", "2")
    path = result["critical_path"]
    assert times(path["compute"]) == {"gemm": 1400 * US, LONG_NAME: 500 * US}
    assert times(path["ranges"])["load"] == 100 * US
    assert times(path["ranges"])["backward"] == 1400 * US
    assert result["devices"][0]["idle_by_cause_ns"]["host"] == 108 * US
    assert result == report(training, "--step", "2")


def test_pageable_copies_and_blocking_calls(training):
    result = report(training, "--only-step", "1-3")
    [copy], [call] = result["pageable_copies"], result["blocking_calls"]
    assert (copy["count"], copy["bytes"]) == (3, 3 * 4096)
    assert (call["name"], call["count"]) == ("cudaDeviceSynchronize", 3)
    assert call["gpu_idle_ns"] == 3 * 108 * US


def test_a_range_limits_everything(training):
    result = report(training, "--range", "back*")
    check_sums(result)
    assert result["time_ns"] == result["steps"] * 1400 * US
    assert list(times(result["ops"])) == ["gemm"] and not result["blocking_calls"]


def test_a_ranges_time_without_the_profiler_is_not_called_a_step():
    shown = weir("report", TRACES / "train.sqlite", "--range", "backward").stdout
    assert "that work would take about" in shown


def test_the_text(training):
    shown = text(training)
    assert "the GPU sets the pace" in shown and "2.11 ms each" in shown
    assert "vectorized_elementwise_kernel<FillFunctor, float> 500 us" in shown


def test_a_slow_host_sets_the_pace(tmp_path):
    profile = Profile()
    for _ in profile.steps(5):
        for _ in range(10):
            profile.now += 46
            profile.kernel("tiny", 5)
    result = report(profile.save(tmp_path / "a.json"))
    assert result["pace"] == "host"
    assert result["gaps_within_streams"]["p50_ns"] == 45 * US


def test_gaps_between_kernels_without_launches_are_not_the_gpu_s(tmp_path):
    profile = Profile()
    for _ in range(50):
        profile.now += 20
        profile.kernel("tiny", 2)
    profile.events = [event for event in profile.events if event["cat"] == "kernel"]
    path = profile.save(tmp_path / "a.json")
    assert report(path)["pace"] == "unknown"
    assert "Delays" not in text(path)


def test_staging_after_a_wait_is_time_in_the_copy(tmp_path):
    profile = Profile()
    profile.kernel("first", 1000)
    profile.call("cudaMemcpy", 6000)
    returned, profile.now = profile.now, 1010
    profile._op("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 5030, 7, 0, bytes=1 << 26)
    profile.now = returned + 100
    profile.kernel("second", 10)
    path = report(profile.save(tmp_path / "a.json"))["critical_path"]
    assert path["by_part_ns"]["host_latency"] < 50 * US
    assert path["by_part_ns"]["copy"] == pytest.approx(5000 * US, rel=0.01)


@pytest.mark.parametrize("chained", [True, False])
def test_a_chain_of_streams_is_called_that(tmp_path, chained):
    profile = Profile()
    for _ in profile.steps(5):
        for stream in range(10, 14):
            if chained:
                profile.wait(stream, stream - 1 if stream > 10 else 13)
            profile.kernel("layer", 500, stream)
        profile.sync()
    path = profile.save(tmp_path / "a.json")
    result = report(path)
    [device] = result["devices"]
    assert device["chain"] == (device["overlap_ns"] == 0) == chained
    assert ("chain that buys nothing" in text(path)) == chained
    assert result["gaps_across_streams"]["count"] >= 3 * result["steps"]


def test_overlap_of_copies_and_communication(tmp_path):
    profile = Profile()
    for _ in profile.steps(5):
        profile.kernel("gemm", 1000)
        profile.copy("Memcpy HtoD (Pinned -> Device)", 300, 1 << 20, stream=8)
        profile.kernel("ncclDevKernel_AllReduce", 1492, stream=9)
        profile.sync()
    [device] = report(profile.save(tmp_path / "a.json"), "--only-step", "2")["devices"]
    assert (device["copy_ns"], device["copy_hidden_ns"]) == (300 * US, 300 * US)
    assert (device["communication_ns"], device["communication_hidden_ns"]) == (1492 * US, 992 * US)
    overlaps = {stream["stream"]: stream["overlap_ns"] for stream in device["streams"]}
    assert overlaps == {7: 996 * US, 8: 300 * US, 9: 992 * US}


def job(folder, *gemms_us):
    """A rank for each duration, which computes for that long and then meets the others."""
    paths = []
    for rank, gemm_us in enumerate(gemms_us):
        profile = Profile(100 + rank, rank)
        for _ in profile.steps(5):
            profile.kernel("gemm", gemm_us)
            details = {"Collective name": "allreduce", "Process Group Name": "0"}
            details["Group size"] = len(gemms_us)
            profile.kernel("ncclDevKernel_AllReduce", 1100 - gemm_us, **details)
            profile.sync()
        paths.append(profile.save(folder / f"rank{rank}.json"))
    weir("import", *paths, "-o", folder / "job.sqlite")
    return folder / "job.sqlite"


@pytest.mark.parametrize("gemms_us", [(500, 500), (200, 1000, 1000)])
def test_a_tie_has_no_straggler(tmp_path, gemms_us):
    assert "Straggler" not in text(job(tmp_path, *gemms_us))


def test_the_straggler_is_named(tmp_path):
    trace = job(tmp_path, 200, 1000)
    assert "rank 1 is the last to join" in text(trace)
    result = report(trace, "--rank", "0")
    check_sums(result)
    assert [device["rank"] for device in result["devices"]] == [0]
    assert result["stragglers"][0]["wait_ns"] == result["steps"] * 800 * US


def test_names_stay_text(tmp_path):
    profile = Profile()
    for _ in profile.steps(3):
        with profile.range("\x1b[2J%s%n"):
            profile.kernel("\x1b]0;title\x07\n", 500)
        profile.sync()
    shown = weir("report", profile.save(tmp_path / "\x1b[31m.json")).stdout
    assert "\x1b" not in shown and "\\x1b[2J%s%n" in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only-step", "9"], "from 0 to 5"),
        (["--only-step", "3-1"], "neither"),
        (["--only-step", "1", "--whole"], "exclude"),
        (["--rank", "1"], "no ranks"),
        (["--range", "forwards"], "forward"),
    ],
)
def test_a_scope_that_names_nothing(training, options, message):
    done = weir("report", training, *options, status=2)
    assert message in done.stderr and not done.stdout


def test_a_prediction_says_what_held_its_ops_up(tmp_path):
    profile = Profile()
    for _ in profile.steps(5):
        for stream in (10, 10, 11, 11):
            profile.kernel("branch", 500, stream)
        profile.sync()
    path, predicted = profile.save(tmp_path / "a.json"), tmp_path / "predicted.sqlite"
    weir("simulate", path, "--queues", "1", "-o", predicted)
    result = report(predicted)
    check_sums(result)
    assert not report(path)["held_up"]["queue"]["count"]
    assert result["held_up"]["queue"]["count"] == result["steps"]
    assert "behind another stream in a hardware queue" in text(predicted).split("Delays")[1]


def test_the_profiler_is_blamed_for_its_own_cost(tmp_path):
    profile = Profile()
    for _ in profile.steps(5):
        for _ in range(50):
            profile.operators(12, each=5)
            profile.kernel("layer", 48)
    result = weir_json("report", profile.save(tmp_path / "a.json"))
    assert result["pace"] == "host" != result["unprofiled"]["pace"]
    assert 50 * 48 * US <= result["unprofiled"]["step_ns"] < 0.95 * result["step_ns"]


@pytest.mark.parametrize("path", sorted(TRACES.glob("*.sqlite")), ids=lambda path: path.name)
def test_recordings_add_up_and_fit_a_screen(path):
    check_sums(report(path))
    lines = weir("report", path).stdout.splitlines()
    assert len(lines) <= 55 and max(map(len, lines)) <= 100


def test_what_the_recordings_are_known_to_show():
    assert report(TRACES / "train.sqlite")["devices"][0]["chain"]
    assert not report(TRACES / "branches.sqlite")["devices"][0]["serial"]
    paces = {"decode": "host", "decode-processes": "host", "branches-graph": "gpu"}
    assert {name: report(TRACES / f"{name}.sqlite")["pace"] for name in paces} == paces


def test_ranges_are_not_shortened_as_functions_are(tmp_path):
    names = ["encoder:0", "decoder:0", "layer(1)", "layer(2)"]
    for path, duration, ranges in [("a", 100, names), ("b", 200, [])]:
        profile = Profile()
        for _ in profile.steps(6):
            profile.kernel("first", duration)
            for name in ranges:
                with profile.range(name):
                    profile.kernel("work", duration)
            profile.sync()
        profile.save(tmp_path / path)
    assert all(name in text(tmp_path / "a") for name in names)
    compared = weir("compare", tmp_path / "a", tmp_path / "b", "--keep-overhead").stdout
    assert all(compared.count(name) == 2 for name in names)
    weir("view", tmp_path / "a", "-o", tmp_path / "a.html")
    assert '"layer"' not in (tmp_path / "a.html").read_text()


def test_some_unexplained_idling_does_not_hide_a_slow_host(tmp_path):
    profile = Profile()
    for _ in profile.steps(5):
        profile.kernel("late", 500, not_before=profile.now + 300)
        profile.now += 996
    result = report(profile.save(tmp_path / "a.json"), "--only-step", "1-3")
    causes = result["devices"][0]["idle_by_cause_ns"]
    assert causes["unknown"] > causes["host"] and result["pace"] == "host"


def test_a_shared_pace_is_explained():
    assert "% of the critical path" in text(TRACES / "branches.sqlite")


def test_the_time_before_a_range_is_no_gap_of_zero(training):
    assert not report(training, "--range", "forward")["gaps_within_streams"]["count"]
    result = report(training, "--range", "backward")
    assert result["gaps_within_streams"]["count"] == 2 * result["steps"]


def test_the_wait_before_the_first_op_is_no_holdup(tmp_path):
    profile = Profile()
    profile.kernel("first", 100, not_before=5000)
    profile.kernel("second", 200)
    assert not report(profile.save(tmp_path / "a.json"))["held_up"]["unknown"]["count"]


def test_a_step_that_would_take_no_time_has_a_figure():
    options = ["--step", "range:branch", "--only-step", "3"]
    assert "about - " not in weir("report", TRACES / "branches.sqlite", *options).stdout


def test_a_stored_trace_still_says_that_its_steps_were_guessed(tmp_path):
    profile, trace = Profile(), tmp_path / "a.sqlite"
    for _ in range(10):
        with profile.range("period"):
            profile.kernel("first", 100)
            profile.kernel("second", 100)
        profile.sync()
    weir("import", profile.save(tmp_path / "a.json"), "--step", "range:period", "-o", trace)
    assert "--step" not in weir("report", trace).stderr
    profile.events = [event for event in profile.events if event["name"] != "period"]
    weir("import", profile.save(tmp_path / "a.json"), "-o", trace)
    assert "--step" not in weir("report", trace).stderr
    profile = Profile()
    profile.kernel("embed", 100)
    for _ in range(10):
        profile.kernel("first", 100)
        profile.kernel("second", 100)
    weir("import", profile.save(tmp_path / "a.json"), "-o", trace)
    assert "could be layers or set-up" in weir("report", trace).stderr
