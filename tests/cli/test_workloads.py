"""weir-workload, on the fake driver everywhere and on a GPU where there is one."""

import itertools
import json
import math
import shutil

import pytest
from examples import WORKLOAD
from fake_gpu import fake
from harness import BUILD, rows, run, weir

CHECK = BUILD / "tests" / "check-workloads"
FAKE = fake(order="random", memory="heap")
TINY = ["--hidden", 24, "--layers", 2, "--heads", 2, "--vocabulary", 12, "--batch", 4]

pytestmark = pytest.mark.skipif(not WORKLOAD.exists(), reason="needs a CUDA toolkit with cuBLAS")


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """The environment that selects the GPU."""
    return FAKE if request.param == "fake" else {}


def workload(*arguments, **options):
    return json.loads(run(WORKLOAD, *arguments, "--json", **options).stdout)


def train(gpu, *arguments):
    tiny = [*TINY, "--sequence", 3, "--learning-rate", 0.01, "--steps", 6, "--warmup", 1]
    return workload("train", *(tiny if gpu is FAKE else ["--steps", 6]), *arguments, env=gpu)


def decode_command(*arguments):
    return ["decode", *TINY, "--context", 3, "--steps", 10, "--warmup", 2, *arguments]


@pytest.mark.parametrize("part", ["norm", "train", "decode"])
def test_kernels_match_float64(gpu, part):
    done = run(CHECK, part, *([] if gpu is FAKE else ["--thorough"]), env=gpu)
    assert done.stdout.endswith(" passed, 0 failed\n")


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("part", ["norm", "train", "decode"])
def test_compute_sanitizer_finds_nothing(tool, part):
    done = run("compute-sanitizer", "--tool", tool, "--error-exitcode", 9, CHECK, part)
    assert " passed, 0 failed" in done.stdout


@pytest.mark.parametrize("microbatches", [1, 2])
def test_losses_fall_and_are_identical_at_every_stream_count(gpu, microbatches):
    alone = train(gpu, "--microbatches", microbatches)["losses"]
    assert alone[-1] < 0.95 * alone[0]
    for more in (["--streams", 2], ["--streams", 4, "--prefetch"], ["--streams", 16]):
        assert train(gpu, "--microbatches", microbatches, *more)["losses"] == alone


def test_microbatches_change_only_the_rounding(gpu):
    whole, split = (train(gpu, "--streams", 4, "--microbatches", count) for count in (1, 4))
    assert split["losses"] == pytest.approx(whole["losses"], rel=1e-3)


def test_training_figures_agree_with_each_other():
    report = train(FAKE, "--rounds", 2, "--steps", 2)
    assert report["first_loss"] == pytest.approx(math.log(12), rel=0.05)
    assert len(report["losses"]) == 1 + 2 * 2
    assert report["step_ns"] == pytest.approx(sum(report["rounds_ns"]) / 2, abs=1)
    assert report["tokens_per_s"] == pytest.approx(4 * 3 * 1e9 / report["step_ns"], rel=1e-4)
    assert 0 < report["step_p50_ns"] <= report["step_p95_ns"] <= report["step_p99_ns"]


@pytest.mark.parametrize("graph", [[], ["--graph"]])
def test_every_worker_decodes_the_same_tokens(gpu, graph):
    report = workload(*decode_command("--compare", "--workers", 3, *graph), env=gpu)
    trials = [report[name] for name in ("one", "threads", "processes")]
    assert [len(trial["workers"]) for trial in trials] == [1, 3, 3]
    [checksum] = {worker["checksum"] for trial in trials for worker in trial["workers"]}
    other_seed = workload(*decode_command("--seed", 2, *graph), env=gpu)
    assert other_seed["workers"][0]["checksum"] != checksum
    ratio = report["threads"]["steps_per_s"] / report["processes"]["steps_per_s"]
    assert report["threads_over_processes"] == pytest.approx(ratio)
    assert report["contention"] == (ratio < 0.95)


def test_the_comparison_says_what_it_assumes():
    command = decode_command("--compare", "--workers", 3, "--devices", 2)
    text = run(WORKLOAD, *command, env=FAKE | fake(gpus=2)).stdout
    for part in ("worker 1 on GPU 1", "worker 2 on GPU 0", "verdict: ", "no MPS", "emulated ones"):
        assert part in text


@pytest.mark.parametrize(
    "arguments", [["decode"], ["decode", "--workers", 2, "--as", "processes"], ["dag"]]
)
def test_too_many_gpus_are_an_error(arguments):
    done = run(WORKLOAD, *arguments, "--devices", 2, env=FAKE, status=3)
    assert done.stderr == "weir-workload: --devices asks for 2 GPUs, and this machine has 1\n"


def test_a_model_too_large_for_the_gpu_is_an_error():
    done = run(WORKLOAD, "train", *TINY, "--sequence", 65536, env=FAKE, status=3)
    assert "out of memory" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --streams 17", "from 1 to 16"),
        ("train --microbatches 3", "multiple of --microbatches"),
        ("decode --heads 7", "multiple of --heads"),
        ("decode --as fibers", "threads, processes"),
        ("dag --dry-run --shape chain --bug=staging", "no place for the bug"),
        ("juggle", "Usage"),
    ],
)
def test_bad_usage_is_explained(arguments, message):
    assert message in run(WORKLOAD, *arguments.split(), status=2).stderr


@pytest.mark.parametrize("shape", ["random", "all"])
def test_correct_graphs_give_the_right_result(gpu, shape):
    command = ["dag", "--shape", shape, "--streams", 9, "--nodes", 100, "--words", 40]
    assert workload(*command, env=gpu)["wrong_steps"] == 0


def test_graphs_use_a_second_gpu():
    report = workload("dag", "--words", 8, env=FAKE | fake(gpus=4))
    assert {node["device"] for node in report["nodes"]} == {0, 1}
    assert report["wrong_steps"] == 0 and report["notes"]


@pytest.mark.parametrize("bug", ["--bug", "--bug=staging"])
def test_a_bug_is_caught_when_the_order_goes_against_it(bug):
    command = ["dag", bug, "--nodes", 12, "--words", 8, "--steps", 40]
    assert "WRONG in " in run(WORKLOAD, *command, env=FAKE, status=1).stdout


def hops(nodes):
    return {(nodes[src]["lane"], node["lane"]) for node in nodes for src in node["waits"]}


def test_shapes_are_what_they_are_called():
    def nodes_of(shape, *more):
        return workload("dag", "--dry-run", "--shape", shape, *more)["nodes"]

    for length in (2, 1024):
        chain = nodes_of("chain", "--nodes", length)[:-1]
        assert [node["waits"] for node in chain] == [[], *([i] for i in range(length - 1))]
    assert hops(nodes_of("pairs", "--streams", 32)) == set(itertools.permutations(range(32), 2))
    joins = nodes_of("joins")
    assert all(joins[i]["waits"] == [i - 1, i - 2] for i in range(2, len(joins), 3))
    mixed = nodes_of("random")
    assert len({node["kind"] for node in mixed}) == 5
    assert len({buffer for node in mixed for buffer in node["writes"]}) < len(mixed) / 2


@pytest.mark.gpu
@pytest.mark.parametrize("options", [["--shape", "all"], ["--seed", 2, "--bug"]])
def test_the_recorded_edges_are_the_generated_graph(tmp_path, options):
    trace = tmp_path / "dag.sqlite"
    command = [WORKLOAD, "dag", "--json", "--steps", 1, "--devices", 1, *options]
    nodes = json.loads(weir("record", "-o", trace, "--", *command, status=None).stdout)["nodes"]
    ops = rows(trace, "select id, kind, stream from op order by call_id")
    assert [kind == "kernel" for _, kind, _ in ops] == [node["kind"] == "kernel" for node in nodes]
    places = {(node["lane"], stream) for node, (_, _, stream) in zip(nodes, ops, strict=True)}
    assert len(places) == len(dict(places)) == len({stream for _, stream in places})
    waits = {(ops[src][0], ops[dst][0]) for dst, node in enumerate(nodes) for src in node["waits"]}
    assert set(rows(trace, "select src, dst from edge where kind = 'event'")) == waits


def overlap_share(trace):
    """The share of the timed ops' time that they spend beside an earlier op of another stream."""
    timed = """select stream, o.start_ns, o.end_ns from op o
        join annotation_op on op_id = o.id join annotation a on a.id = annotation_id
        where a.name = 'timed' order by o.start_ns"""
    ends, shared, total = {}, 0, 0
    for stream, start, end in rows(trace, timed):
        others_end = max((ends[other] for other in ends if other != stream), default=0)
        shared += max(0, min(end, others_end) - start)
        total += end - start
        ends[stream] = end
    return shared / total


@pytest.mark.gpu
def test_only_microbatches_make_the_chain_overlap(tmp_path):
    command = [WORKLOAD, "train", "--streams", 4, "--steps", 3, "--warmup", 2]
    weir("record", "-o", tmp_path / "plain", "--", *command)
    weir("record", "-o", tmp_path / "split", "--", *command, "--microbatches", 4, "--prefetch")
    plain, split = overlap_share(tmp_path / "plain"), overlap_share(tmp_path / "split")
    print(f"overlap: {plain:.3f} of the plain chain, {split:.3f} with microbatches")
    assert plain < 0.001 and split > 0.05
