"""What replay, sweep --replay and advise --replay print. test_replay_engine.py checks the runs."""

import fake_gpu
import pytest
from fake_gpu import fake
from harness import value, weir, weir_json

SLOWER = ["--delay", "range:branch=5ms"]


@fake_gpu.needed
def test_an_answer_names_its_kernels_and_rounds(branches, tmp_path):
    out = tmp_path / "out.sqlite"
    answer = weir_json(
        "replay", branches, *SLOWER, "--rounds", 3, "--stand-in", "-o", out, env=fake()
    )
    assert (answer["engine"], answer["kernels"], answer["rounds"]) == ("replay", "stand-in", 3)
    assert answer["step_speedup_low"] <= answer["step_speedup"] <= answer["step_speedup_high"]
    assert value(out, "select count(*) from op where kind = 'delay'") == 24
    assert any("from `weir replay`" in text for text in weir_json("simulate", out)["warnings"])


@fake_gpu.needed
def test_one_round_proves_nothing(branches):
    text = weir("replay", branches, *SLOWER, "--rounds", 1, env=fake()).stdout
    assert "(no bounds), difference inside the noise" in text
    assert "stand-in kernels, in 1 round." in text
    sweep = weir_json("sweep", branches, *SLOWER, "--replay", "--rounds", 1, env=fake())
    assert sweep["engine"] == "replay" and sweep["best"] is None
    assert sweep["settings"][1]["step_speedup_high"] is None


@fake_gpu.needed
def test_advice_is_not_confirmed_by_a_replay_that_cannot_tell(branches):
    arguments = ["advise", branches, "--replay", "--rounds", 1]
    first, second = weir_json(*arguments, env=fake())["advice"]
    assert first["replay"]["verdict"] == "unclear" and "replay" not in second
    assert "NOT confirmed by replay" in weir(*arguments, env=fake()).stdout


@pytest.mark.parametrize(
    "command", [["replay"], ["sweep", "--replay", *SLOWER], ["advise", "--replay"]]
)
def test_no_gpu_is_status_3(branches, command):
    done = weir(*command, branches, env=fake_gpu.NO_GPU, status=3)
    assert not done.stdout


@pytest.mark.parametrize("option", [["--rounds", "0"], ["--rank", "-1"]])
def test_bad_numbers_are_refused(branches, option):
    assert option[0] in weir("replay", branches, *option, status=2).stderr
