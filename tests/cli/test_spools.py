"""Real spools become traces, with no GPU.

data/spools.tar.xz holds a folder for each scene, made on an H100 by
`weir record --spool NAME -- scenes NAME [NUMBER]`: edges, copies, graph 3, nested, workers 50 and
signal 9. data/nccl-spools.tar.xz has those of real NCCL ranks on an H200, from
`tests/bench/distributed.py matching --keep FOLDER`, with the host's name, the GPU's UUID and
CUPTI's path blanked. Make both again when src/record/protocol/spool.h or control.h changes.
"""

import pytest
import scenes
from harness import ROOT, anomalies, rows, run, value, weir, weir_json
from jobs import nccl_ops_count


def convert(spools, name):
    trace = spools / "run.sqlite"
    weir("record", "--from-spool", spools / name, "-o", trace)
    return trace


def test_edges(spools):
    trace = convert(spools, "edges")
    scenes.check_edges(trace)
    assert rows(trace, "select sm_count, compute_major from device") == [(132, 9)]
    assert value(trace, "select min(overhead_ns) from call") > 0


def test_copies(spools):
    scenes.check_copies(convert(spools, "copies"))


def test_graphs(spools):
    scenes.check_graph(convert(spools, "graph"), 3)
    scenes.check_nested(convert(spools, "nested"))


def test_forked_workers(spools):
    scenes.check_workers(convert(spools, "workers"), 50)


def test_a_killed_process(spools):
    trace = convert(spools, "signal")
    assert len(scenes.numbers(trace)) == 30
    assert "cut short" in weir("simulate", trace).stderr


def test_a_damaged_chunk_costs_only_itself(spools):
    first, _ = sorted((spools / "workers").glob("*.spool"))
    content = bytearray(first.read_bytes())
    content[-(1 << 16) + 32 : -(1 << 16) + 36] = b"\xff" * 4
    first.write_bytes(content)
    trace = convert(spools, "workers")
    assert anomalies(trace)["damaged_record"] == 1
    assert value(trace, "select count(*) from op") >= 150


def test_a_process_that_loses_all_its_calls_does_not_go_in_silence(spools):
    first, _ = sorted((spools / "workers").glob("*.spool"))
    content = bytearray(first.read_bytes())
    for chunk in range(1 << 16, len(content), 1 << 16):
        content[chunk + 32 : chunk + 36] = b"\xff" * 4
    first.write_bytes(content)
    assert "damaged_record" in anomalies(convert(spools, "workers"))


def test_a_folder_that_is_no_spool(tmp_path):
    done = weir("record", "--from-spool", tmp_path, "-o", tmp_path / "x.sqlite", status=2)
    assert "not a spool folder" in done.stderr


def nccl_job(folder, name):
    run("tar", "-xf", ROOT / "tests" / "data" / "nccl-spools.tar.xz", "-C", folder, name)
    return convert(folder, name)


@pytest.mark.parametrize(
    "name, ops", [("ddp", 36), ("fsdp", 96), ("grid", 128), ("pipeline", 96), ("experts", 32)]
)
def test_each_op_of_real_nccl_is_joined_with_its_true_peers(tmp_path, name, ops):
    trace = nccl_job(tmp_path, name)
    assert nccl_ops_count(trace) == (ops, ops)
    assert not anomalies(trace).keys() & {"guessed_group", "unmatched_collective", "shifted_clock"}


def test_a_delay_in_the_first_stage_of_a_real_pipeline_reaches_the_last(tmp_path):
    trace, out = nccl_job(tmp_path, "pipeline"), tmp_path / "out.sqlite"
    weir_json("simulate", trace, "--delay", "range:truth 0to1*=1s", "-o", out)
    end_s = "select max(end_ns) / 1e9 from op where rank = 3"
    assert value(out, end_s) - value(trace, end_s) > 6
