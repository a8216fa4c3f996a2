"""weir compare, on profiles with known differences."""

import random

import pytest
from harness import TRACES, weir, weir_json

from profiles import Profile

US = 1000
STATUS = {"faster": 0, "same": 0, "slower": 0, "regression": 1, "unknown": 4}


def compare(a, b, *options, status=0):
    return weir_json("compare", a, b, "--keep-overhead", *options, status=status)


def training(path, gemm_us=1000, noise_us=5, steps=40, extra=None):
    profile = Profile()
    for number in profile.steps(steps):
        with profile.range(f"batch {number + len(path.name)}"):
            with profile.range("forward"):
                profile.kernel("gemm", gemm_us + noise_us * (number % 3 - 1))
            with profile.range(extra or "loss"):
                profile.kernel("softmax", 100)
        profile.sync()
    return profile.save(path)


@pytest.mark.parametrize(
    ("changes", "options", "verdict"),
    [
        ({}, [], "same"),
        ({"gemm_us": 800}, [], "faster"),
        ({"gemm_us": 1030}, [], "slower"),
        ({"gemm_us": 1030}, ["--threshold", "0.01"], "regression"),
        ({"gemm_us": 1200}, [], "regression"),
        ({"gemm_us": 1200}, ["--threshold", "30%"], "slower"),
        ({"gemm_us": 1300, "noise_us": 900, "steps": 7}, [], "unknown"),
        ({"gemm_us": 1045, "noise_us": 60, "steps": 7}, [], "unknown"),
        ({"gemm_us": 2000, "steps": 1}, [], "regression"),
        ({"gemm_us": 2000, "steps": 2}, [], "regression"),
        ({"gemm_us": 1000, "steps": 1}, [], "unknown"),
        ({"gemm_us": 300, "steps": 1}, [], "faster"),
    ],
)
def test_it_passes_only_where_a_regression_is_ruled_out(tmp_path, changes, options, verdict):
    a, b = training(tmp_path / "a.json"), training(tmp_path / "b.json", **changes)
    assert compare(a, b, *options, status=STATUS[verdict])["verdict"] == verdict


def test_what_changed(tmp_path):
    a = training(tmp_path / "a.json", noise_us=0)
    b = training(tmp_path / "longer.json", 1200, noise_us=0, extra="metrics")
    result = compare(a, b, status=1)
    changes = {
        key: {row["name"]: row["b_ns"] - row["a_ns"] for row in result[key]}
        for key in ("ops", "ranges", "causes")
    }
    assert changes["ops"] == {"gemm": 200 * US, "softmax": 0}
    assert changes["causes"] == {"busy": 200 * US, "host": 0}
    assert changes["ranges"]["forward"] == changes["ranges"]["batch *"] == 200 * US
    assert result["a"]["ranges_only_here"] == ["loss"]
    assert result["b"]["ranges_only_here"] == ["metrics"]
    shown = weir("compare", a, b, "--keep-overhead", status=1).stdout
    assert "regression" in shown and "range metrics" in shown and "+200 us" in shown


def threads(path, cost_us, gap_us):
    """Two threads, whose steps are ten launches."""
    profile = Profile()
    for worker in range(2):
        profile.tid, profile.now = 200 + worker, worker
        for _ in profile.steps(20):
            for _ in range(10):
                profile.now += gap_us
                profile.kernel("layer", 2, 10 + worker, cost_us)
    return profile.save(path)


def processes(folder):
    """The same as two processes, with 4 us in each call and 16 between."""
    paths = []
    for worker in range(2):
        profile = Profile(300 + worker)
        profile.now = 10 * worker
        for _ in profile.steps(20):
            for _ in range(10):
                profile.now += 16
                profile.kernel("layer", 2)
        paths.append(profile.save(folder / f"process{worker}.json"))
    weir("import", *paths, "-o", folder / "processes.sqlite")
    return folder / "processes.sqlite"


def test_where_the_throughput_of_threads_went(tmp_path):
    a, b = threads(tmp_path / "threads.json", 9, 31), processes(tmp_path)
    result = compare(a, b)
    parts = result["steps_per_s_change"]
    assert result["contention"] and result["throughput_ratio"]["value"] == pytest.approx(2)
    assert parts["inside_calls"] == pytest.approx(1250, rel=0.01)
    assert parts["between_calls"] == pytest.approx(3750, rel=0.01)
    assert sum(parts.values()) == pytest.approx(5000)
    assert "the threads reach 0.50" in weir("compare", b, a, "--keep-overhead", status=1).stdout


def test_threads_that_keep_up_do_not_contend(tmp_path):
    assert not compare(threads(tmp_path / "threads.json", 4, 16), processes(tmp_path))["contention"]


def test_more_workers_are_a_part_of_their_own(tmp_path):
    result = compare(training(tmp_path / "a.json"), processes(tmp_path))
    one, two = (result[side]["steps_per_s"]["value"] for side in "ab")
    assert result["steps_per_s_change"]["workers"] == pytest.approx(one)
    assert sum(result["steps_per_s_change"].values()) == pytest.approx(two - one)
    assert any("same unit of work" in warning for warning in result["warnings"])


def test_bad_usage(tmp_path):
    a = training(tmp_path / "a.json")
    for arguments in ([a], [a, a, a], [a, a, "--threshold", "5"], [a, tmp_path / "absent"]):
        assert not weir("compare", *arguments, status=2).stdout


def test_time_slicing_is_told_from_other_waiting(tmp_path):
    one = training(tmp_path / "one.json", 3000)
    for kind in ("threads", "processes"):
        weir("simulate", one, "--workers", "2", "--as", kind, "-o", tmp_path / f"{kind}.sqlite")
    result = compare(tmp_path / "threads.sqlite", tmp_path / "processes.sqlite", status=1)
    parts = result["steps_per_s_change"]
    assert parts["time_slicing"] == pytest.approx(sum(parts.values()), rel=0.15)
    assert any("MPS" in note for note in result["notes"])


def test_a_profile_matches_its_prediction_once_its_cost_is_subtracted(tmp_path):
    profile = Profile()
    for _ in profile.steps(5):
        for _ in range(20):
            profile.operators(12, each=5)
            profile.kernel("layer", 2)
    path, predicted = profile.save(tmp_path / "a.json"), tmp_path / "predicted.sqlite"
    weir("simulate", path, "-o", predicted)
    ratio = weir_json("compare", predicted, path, status=4)["throughput_ratio"]
    assert ratio["value"] == pytest.approx(1) and ratio["low"] < 0.9  # the cost is an estimate
    assert compare(predicted, path, status=1)["throughput_ratio"]["value"] < 0.9


def test_recorded_threads_lose_their_time_between_calls():
    result = weir_json(
        "compare", TRACES / "decode-threads.sqlite", TRACES / "decode-processes.sqlite"
    )
    threads, processes = (result[side]["steps_per_s"]["value"] for side in "ab")
    parts = result["steps_per_s_change"]
    assert result["contention"] and max(parts, key=parts.get) == "between_calls"
    assert sum(parts.values()) == pytest.approx(processes - threads)


def test_a_comparison_that_could_miss_a_regression_says_so(tmp_path):
    calm, noisy = training(tmp_path / "a.json"), training(tmp_path / "b.json", 1000, 500, 7)
    assert not compare(calm, calm)["warnings"]
    result = compare(calm, noisy, status=4)
    assert result["verdict"] == "unknown" and "may have lost" in result["warnings"][-1]


def test_unexplained_waits_are_no_doubt_about_the_profiler(tmp_path):
    def waiting(path, wait_us):
        profile = Profile()
        for _ in profile.steps(10):
            profile.operators(2, each=5)
            profile.kernel("gemm", 1000, not_before=profile.now + wait_us)
            profile.sync()
        return profile.save(path)

    a, b = waiting(tmp_path / "a.json", 2000), waiting(tmp_path / "b.json", 3000)
    assert weir_json("compare", a, b, status=1)["throughput_ratio"]["high"] < 0.8


def test_the_trace_that_lacks_the_steps_is_named():
    a, b = TRACES / "branches.sqlite", TRACES / "decode.sqlite"
    assert str(b) in weir("compare", a, b, "--step", "range:branch", status=2).stderr


def loop(path, steps=41, gemm_us=1000, evaluations=(), evaluate_us=750, pauses=None):
    """Steps of 1112 us by default. An evaluation adds four kernels, and a pause host time."""
    profile, noise = Profile(), random.Random(path.name)
    for number in profile.steps(steps):
        profile.kernel("gemm", gemm_us + noise.randint(-3, 3))
        profile.kernel("softmax", 104)
        for layer in range(4 if number in evaluations else 0):
            profile.kernel(f"evaluate_{layer}", evaluate_us)
        profile.sync()
        profile.now += (pauses or {}).get(number, 0)
    return profile.save(path)


FOURTH, TENTH = range(3, 99, 4), range(5, 99, 10)


@pytest.mark.parametrize(
    ("a", "b", "ratio"),
    [
        ({}, {"evaluations": FOURTH}, 1112 / (1112 + 750)),
        ({"evaluations": TENTH}, {"evaluations": TENTH, "evaluate_us": 1500}, 1412 / 1712),
        ({"evaluations": [9]}, {"evaluations": [9], "evaluate_us": 5000}, 1187 / 1612),
        ({"evaluations": [40]}, {"evaluations": [40], "evaluate_us": 5000}, 1187 / 1612),
        ({}, {"pauses": dict.fromkeys(TENTH, 3000)}, 1112 / 1412),
        ({}, {"pauses": {20: 400_000}}, 1112 / 11112),
        (
            {"evaluations": range(11)},
            {"evaluations": range(11), "evaluate_us": 1500},
            1862 / 2612,
        ),
    ],
)
def test_rare_steps_and_pauses_count(tmp_path, a, b, ratio):
    result = compare(loop(tmp_path / "a.json", **a), loop(tmp_path / "b.json", **b), status=1)
    assert result["throughput_ratio"]["value"] == pytest.approx(ratio, rel=0.01)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"evaluations": TENTH}, {"evaluations": range(1, 99, 10), "steps": 33}),
        ({"evaluations": [4, 9, 31]}, {"evaluations": [4, 9, 31]}),
        ({"pauses": dict.fromkeys(TENTH, 9000)}, {"pauses": dict.fromkeys(range(2, 99, 10), 9000)}),
    ],
)
def test_rare_steps_that_both_runs_have_are_no_noise(tmp_path, a, b):
    ratio = compare(loop(tmp_path / "a.json", **a), loop(tmp_path / "b.json", **b))[
        "throughput_ratio"
    ]
    assert 0.99 < ratio["low"] <= ratio["high"] < 1.01


def test_a_slower_warm_up_passes_only_if_it_is_said_to_be_paid_once(tmp_path):
    a, b = loop(tmp_path / "a.json"), loop(tmp_path / "b.json", evaluations=[0], evaluate_us=50_000)
    assert "--loop-only" in compare(a, b, status=4)["warnings"][-1]
    assert compare(b, b)["verdict"] == compare(b, a)["verdict"] == "same"
    result = compare(a, b, "--loop-only")
    assert result["throughput_ratio"]["value"] == pytest.approx(1, rel=0.01)
    assert any("warm-up" in warning for warning in result["warnings"])


def test_many_slow_first_steps_do_not_pass_for_a_warm_up(tmp_path):
    a, b = loop(tmp_path / "a.json"), Profile()
    for number in b.steps(41):
        b.now += 20_000 * (number < 16)
        b.kernel("gemm", 1000)
        b.kernel("softmax", 104)
        b.sync()
    assert "warm-up" in weir("compare", a, b.save(tmp_path / "b.json"), status=4).stderr


def saving(path, save_us, gemm_us=1000):
    """An epoch of 41 steps, and then a checkpoint."""
    profile = Profile()
    for _ in profile.steps(41):
        profile.kernel("gemm", gemm_us)
        profile.kernel("softmax", 104)
        profile.sync()
    profile.kernel("save", save_us)
    return profile.save(path)


@pytest.mark.parametrize(
    ("save_us", "gemm_us", "status"),
    [(30_000, 1000, 4), (2000, 1000, 0), (1000, 1033, 0), (2500, 1033, 4), (10_000, 500, 0)],
)
def test_work_after_the_last_step_may_be_a_part_of_the_loop(tmp_path, save_us, gemm_us, status):
    a, b = saving(tmp_path / "a.json", 1000), saving(tmp_path / "b.json", save_us, gemm_us)
    warnings = compare(a, b, status=status)["warnings"]
    assert ["after the last step" in warning for warning in warnings] == [True] * bool(status)
    compare(a, b, "--loop-only")


def test_two_lone_steps_get_one_warning(tmp_path):
    [warning] = compare(loop(tmp_path / "a.json", 1), loop(tmp_path / "b.json", 1), status=4)[
        "warnings"
    ]
    assert "record more" in warning


def test_a_lone_step_is_timed_with_its_host_work(tmp_path):
    a, b = loop(tmp_path / "a.json", 1), loop(tmp_path / "b.json", 1, pauses={0: 10_008})
    assert compare(a, b, status=1)["throughput_ratio"]["value"] == pytest.approx(0.1, rel=0.01)


def server(path, gemm_us, mean_gap_us):
    """Requests that come at irregular times, however long each takes."""
    profile, arrivals, due = Profile(), random.Random(1), 0
    for _ in range(60):
        due += 3000 + int(arrivals.expovariate(1 / mean_gap_us))
        profile.now = max(profile.now, due)
        with profile.range("step"):
            profile.kernel("gemm", gemm_us)
            profile.sync()
    return profile.save(path)


def test_irregular_pauses_count_unless_the_user_says_otherwise(tmp_path):
    a, b = server(tmp_path / "a.json", 500, 20_000), server(tmp_path / "b.json", 500, 200_000)
    assert compare(a, b, status=1)["idle_counted"]
    assert compare(a, b, "--ignore-idle")["verdict"] == "same"


def test_waits_for_requests_do_not_hide_slower_steps(tmp_path):
    a, b = server(tmp_path / "a.json", 300, 20_000), server(tmp_path / "b.json", 600, 20_000)
    assert compare(a, b, status=1)["throughput_ratio"]["value"] == pytest.approx(0.5, rel=0.05)


def test_the_time_between_a_profilers_cycles_is_no_pause(tmp_path):
    b = loop(tmp_path / "b.json", 8)
    profile = Profile()
    for number in (3, 4, 5, 6, 23, 24, 25, 26):
        profile.now += 20_000 * (number == 23)
        with profile.range(f"ProfilerStep#{number}"):
            profile.kernel("gemm", 1000)
            profile.kernel("softmax", 104)
            profile.sync()
    ratio = compare(b, profile.save(tmp_path / "cycles.json"))["throughput_ratio"]
    assert ratio["value"] == pytest.approx(1, rel=0.01)
