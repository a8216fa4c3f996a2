"""weir sweep."""

import csv

import programs
import pytest
from harness import weir, weir_json

SPREAD = ["--independent", "range:branch", "--streams"]


def test_every_combination_follows_the_baseline(branches):
    delays = ["--delay", "range:branch=0,1ms"]
    baseline, *settings = weir_json("sweep", branches, *SPREAD, "1,2", *delays)["settings"]
    assert (baseline["changes"], baseline["speedup"]) == ("", 1)
    assert [setting["step_speedup"] for setting in settings] == pytest.approx(
        [1, 0.5, 2, 1], rel=0.05
    )
    for setting in settings:
        alone = weir_json("simulate", branches, *setting["changes"].split())
        assert alone["changed"] == setting["changed"]


def test_a_clear_best_is_named_with_its_efficiency(branches):
    sweep = weir_json("sweep", branches, *SPREAD, "1,3,4")
    assert sweep["best"]["changes"].endswith("--streams 4")
    assert [setting["efficiency"] for setting in sweep["settings"][1:]] == pytest.approx(
        [1, 2 / 3, 1], rel=0.05
    )
    text = weir("sweep", branches, *SPREAD, "1,3,4").stdout
    assert "Best: --independent range:branch --streams 4\n" in text
    assert "efficiency" in text and "baseline" in text and "Simulated for" in text


def test_equal_settings_have_no_best(branches):
    sweep = weir_json("sweep", branches, *SPREAD, "2,4,8")
    assert sweep["best"] is None
    assert [setting["leads"] for setting in sweep["settings"]] == [False, False, True, True]
    assert "No single best" in weir("sweep", branches, *SPREAD, "2,4,8").stdout


def test_the_baseline_can_tie_or_win(branches):
    tied = weir("sweep", branches, "--queues", "4,16").stdout
    assert "No setting is clearly faster" in tied and "Best" not in tied
    assert "Best: the baseline" in weir("sweep", branches, "--delay", "range:branch=1ms,2ms").stdout


def test_csv_holds_what_json_does(branches):
    table = list(
        csv.DictReader(weir("sweep", branches, *SPREAD, "2,4", "--csv").stdout.split("\n"))
    )
    settings = weir_json("sweep", branches, *SPREAD, "2,4")["settings"]
    assert table[0]["changes"] == "baseline"
    for row, setting in zip(table, settings, strict=True):
        assert row["changes"].endswith(setting["changes"])
        assert int(row["step_p95_ns"]) == setting["changed"]["step_p95_ns"]
        assert float(row["step_speedup_high"]) == pytest.approx(setting["step_speedup_high"])
        assert (row["verdict"], row["leads"]) == (setting["verdict"], str(int(setting["leads"])))


def test_a_page_comes_with_the_table(branches, tmp_path):
    page = tmp_path / "sweep.html"
    assert "baseline" in weir("sweep", branches, *SPREAD, "1,2", "-o", page).stdout
    assert "<svg" in page.read_text()


def test_names_stay_text(tmp_path):
    profile = programs.branches(tmp_path / "in.json", name="\x1b[2Jbranch")
    for flags in ([], ["--csv"], ["--json"]):
        done = weir("sweep", profile, "--delay", "range:\x1b[2Jbranch=0,1ms", *flags)
        assert "[2Jbranch" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a change"),
        (["--queues", "1,2", "--csv", "--json"], "choose one"),
        (["--queues", "1,2", "--rounds", "5"], "--rounds needs --replay"),
        (["--queues", "1,2", "-o", "sweep.sqlite"], ".html"),
        (["--queues", "1,,2"], "--queues"),
    ],
)
def test_bad_usage(branches, arguments, message):
    done = weir("sweep", branches, *arguments, status=2)
    assert message in done.stderr and not done.stdout


@pytest.mark.gpu
def test_a_replayed_sweep_finds_the_best(branches):
    sweep = weir_json("sweep", branches, *SPREAD, "1,2,4", "--replay", "--rounds", "5")
    assert (sweep["engine"], sweep["rounds"]) == ("replay", 5)
    assert sweep["best"]["changes"].endswith("--streams 4")
    assert sweep["best"]["step_speedup"] == pytest.approx(4, rel=0.15)
