"""What the text of every answer keeps to."""

import programs
import pytest
from harness import TRACES, weir, weir_json


@pytest.mark.parametrize("command", [["report"], ["advise"], ["simulate", "--graph"]])
@pytest.mark.parametrize("name", ["train", "decode-threads", "branches-graph"])
def test_a_healthy_recording_gives_at_most_one_warning(command, name):
    assert len(weir(*command, TRACES / f"{name}.sqlite").stderr.splitlines()) <= 1


def test_routine_caveats_need_verbose_or_json(tmp_path):
    profile = programs.launch_bound(tmp_path / "in.json")
    [note] = [note for note in weir_json("report", profile)["notes"] if "--keep-overhead" in note]
    assert not weir("report", profile).stderr
    assert f"weir: note: {note}" in weir("report", profile, "--verbose").stderr


def test_only_a_count_is_taken_out_of_a_ranges_name(tmp_path):
    program = programs.Program()
    for step in program.steps(4):
        with program.range(f"c10d::allreduce_ {step}"):
            program.kernel("reduce", 100)
        if step == 2:
            with program.range("cast to fp16"):
                program.kernel("cast", 100)
    result = weir_json("report", program.save(tmp_path / "in.json"), "--whole")
    assert {"c10d::allreduce_ *", "cast to fp16"} <= {row["name"] for row in result["ranges"]}


def test_kernels_that_differ_in_a_template_argument_get_different_names(tmp_path):
    program = programs.Program()
    for _ in program.steps(4):
        for size in (64, 128):
            program.kernel(f"void lib::attend<lib::Traits<{size}>, float>(Params)", 500)
    profile = program.save(tmp_path / "in.json")
    for command in ("report", "advise"):
        shown = weir(command, profile).stdout
        assert "attend<Traits, float> [64]" in shown and "attend<Traits, float> [128]" in shown
