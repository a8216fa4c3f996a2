"""Jobs of several processes: a trace for each, and the scripts for Slurm."""

import json
import os
import shutil
import socket
import sqlite3
import threading
from contextlib import closing

import pytest
from harness import FORMAT_1, PATH, ROOT, rows, run, weir, weir_json
from recorder import needs_scenes
from scenes import SCENES

SCRIPTS = ROOT / "share" / "slurm"


@needs_scenes
def test_placeholders_are_filled_once(fake, tmp_path):
    fake.trace = tmp_path / "%h.%p.%q{TASK}.100%%"
    options = f"--keep-overhead --spool {tmp_path}/spool%q{{TASK}}"
    script = f"echo $PPID; {SCENES} steps 2"
    pid = int(fake.record("sh", "-c", script, options=options, env={"TASK": "%h"}).stdout)
    assert set(os.listdir(tmp_path)) == {f"{socket.gethostname()}.{pid}.%h.100%", "spool%h", "tmp"}


def test_a_bad_name_is_refused_before_the_program_runs(tmp_path):
    for name, cause in [
        ("a%q{NO_SUCH_VARIABLE}", "'NO_SUCH_VARIABLE' is unset"),
        ("a%q{EMPTY}", "'EMPTY' is unset or empty"),
        ("a%q{LONG}", "too long"),
        *((name, "a % must begin") for name in ["a%", "a%x", "%q", "%q{RANK", "%qRANK}"]),
    ]:
        variables = {"EMPTY": "", "LONG": "x" * 5000}
        done = weir("record", "-o", name, "touch", "ran", status=2, env=variables, cwd=tmp_path)
        assert cause in done.stderr and not os.listdir(tmp_path)


@needs_scenes
def test_a_job_is_recorded_and_merged_even_if_it_fails(fake, tmp_path):
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\nfor i in 0 1 2; do SLURM_PROCID=$i "$@" & done; wait; exit 7\n')
    srun.chmod(0o755)
    variables = {**fake.env, "SLURM_JOB_ID": 5, "PATH": f"{tmp_path}:{PATH}"}
    words = ["--keep-overhead", "--", SCENES, "steps", 4]
    run(SCRIPTS / "record.sbatch", *words, env=variables, cwd=tmp_path, status=7)
    merged = rows(tmp_path / "weir-5.sqlite", "select rank, count(*) from op group by 1")
    assert merged == [(0, 12), (1, 12), (2, 12)]


def test_each_task_of_an_array_takes_its_line(tmp_path):
    (tmp_path / "changes").write_text("--streams 1\n--scale 'range:branches *=0.5'\n--streams x\n")
    for task, status in [(2, 0), (3, 2), (4, 1)]:
        variables = {"SLURM_ARRAY_JOB_ID": 5, "SLURM_ARRAY_TASK_ID": task, "PATH": PATH}
        words = [SCRIPTS / "sweep.sbatch", "simulate", FORMAT_1, "changes"]
        run(*words, env=variables, cwd=tmp_path, status=status)
    [result] = (tmp_path / "weir-5").iterdir()
    expected = weir_json("simulate", FORMAT_1, "--scale", "range:branches *=0.5")
    assert result.name == "2.json" and json.loads(result.read_text()) == expected


def test_a_task_keeps_an_answer_that_is_a_finding(tmp_path):
    (tmp_path / "changes").write_text("--verify\n")
    (tmp_path / "weir").write_text("#!/bin/sh\necho {}; exit 1\n")
    (tmp_path / "weir").chmod(0o755)
    variables = {"SLURM_ARRAY_JOB_ID": 5, "SLURM_ARRAY_TASK_ID": 1, "PATH": f"{tmp_path}:{PATH}"}
    run(SCRIPTS / "sweep.sbatch", "replay", "t", "changes", env=variables, cwd=tmp_path, status=1)
    assert (tmp_path / "weir-5" / "1.json").read_text() == "{}\n"


@pytest.mark.parametrize("command", ["simulate", "sql"])
def test_a_reader_waits_while_another_task_adds_footprints(tmp_path, command):
    trace = shutil.copy(FORMAT_1, tmp_path)
    with closing(sqlite3.connect(trace, check_same_thread=False)) as writer:
        writer.execute("begin exclusive")
        commit = threading.Timer(2, writer.commit)
        commit.start()
        done = weir(command, trace, status=None)
        commit.join()
    assert done.returncode == 0, done.stderr
