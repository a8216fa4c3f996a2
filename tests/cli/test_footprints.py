"""Footprints, on the fake GPU and on a real one, against programs whose accesses are known."""

import json
import shutil
import sys
from pathlib import Path

import fake_gpu
import pytest
from harness import BUILD, FORMAT_1, ROOT, rows, value, weir, weir_json
from recorder import FAKE, Recorder
from samples import edit
from scenes import TOY

ACCESSES = BUILD / "tests" / "accesses"

pytestmark = pytest.mark.skipif(not ACCESSES.exists(), reason="needs a CUDA toolkit")

CAPTURE = "--capture --keep-overhead"
NO_GPU = {"LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""}

# As in tests/programs/accesses.c.
ROW, SOURCE, BUFFER = 128, 384 << 10, 512 << 10


def tiles(first, access, exact, count=8):
    return [((first + 4 * row) * ROW, ROW, access, exact) for row in range(count)]


EXPECTED = {
    "odd": [(3, 70001, "write", 1), (SOURCE + 1, 70001, "read", 1)],
    "strided": [*((3 * i, 1, "write", 1) for i in range(1000)), (SOURCE, 1000, "read", 1)],
    "crowded": [(0, 79999, "write", 0), (SOURCE, 40000, "read", 1)],
    "counted": [(0, 4, "read+write", 1)],
    "mixed": [
        (0, ROW, "read", 1),
        (2 * ROW, ROW, "write", 1),
        (4 * ROW, ROW, "atomic", 1),
        (6 * ROW, 16, "read", 1),
        (8 * ROW, 4, "read+write", 1),
        (10 * ROW, 4, "atomic", 1),
        (12 * ROW, 4, "write", 1),
        (14 * ROW, 4, "atomic", 1),
    ],
    "stored": tiles(0, "write", 1) + tiles(1, "read", 0),
    "partial": tiles(0, "write", 1, count=3) + tiles(1, "read", 0),
    "accumulated": tiles(0, "read+write", 0) + tiles(1, "read", 0),
    "dense": tiles(0, "read+write", 1) + tiles(1, "read", 1),
    "reduced": tiles(0, "atomic", 0) + tiles(1, "read", 0),
    "loaded": [*tiles(1, "read", 0), (SOURCE, 32, "write", 1)],
    "far": [(0, BUFFER, "read+write", 0)],
    "made": [(0, BUFFER, "read+write", 0)],
}


class Accesses(Recorder):
    """A capture of tests/programs/accesses.c."""

    def __init__(self, folder, variables, *arguments):
        super().__init__(folder, variables)
        done = self.record(ACCESSES, *arguments, options=CAPTURE)
        self.buffers = {name: int(at) for name, at in map(str.split, done.stdout.splitlines())}

    def footprints(self, case, trace=None):
        """Of each of its captured launches, within its buffer."""
        ops = rows(
            trace or self.trace,
            "select op_id from annotation a join annotation_op on a.id = annotation_id"
            " join deed using (op_id) where a.name = ?",
            case,
        )
        query = (
            "select max(address - at, 0), min(end_address - at, size) - max(address - at, 0),"
            " access, exact from (select ? as at, ? as size), footprint"
            " where op_id = ? and end_address > at and address < at + size order by address"
        )
        return [rows(trace or self.trace, query, self.buffers[case], BUFFER, op) for (op,) in ops]


@pytest.fixture(scope="module", params=["fake", pytest.param("gpu", marks=pytest.mark.gpu)])
def found(request, tmp_path_factory):
    accesses = Accesses(tmp_path_factory.mktemp("found"), FAKE if request.param == "fake" else {})
    assert not weir("footprints", accesses.trace, env=accesses.env).stderr
    return accesses


@pytest.fixture(scope="module")
def unfound(tmp_path_factory):
    return Accesses(tmp_path_factory.mktemp("unfound"), FAKE)


@pytest.fixture
def trace(unfound, tmp_path):
    return shutil.copy(unfound.trace, tmp_path / "copy.sqlite")


@pytest.mark.parametrize("case", EXPECTED)
def test_each_way_to_reach_memory_gives_its_bytes(found, case):
    assert found.footprints(case) == [sorted(EXPECTED[case])] * 2


def test_stored_footprints_need_no_gpu_and_add_up(found):
    before = found.trace.read_bytes()
    totals = weir_json("footprints", found.trace, env=NO_GPU)
    assert found.trace.read_bytes() == before
    assert totals["ops"] == 2 * len(EXPECTED) == value(found.trace, "select count(*) from deed")
    assert totals["ranges"] == value(found.trace, "select count(*) from footprint")
    # The descriptor that is published lies within a conservative range.
    assert totals["atomic"] == {"exact_bytes": 2 * (ROW + 8), "conservative_bytes": 2 * 9 * ROW}
    assert f"Ranges: {totals['ranges']}\n" in weir("footprints", found.trace, env=NO_GPU).stdout


def test_data_edges_join_just_the_launches_that_share_a_buffer(found):
    pairs = rows(
        found.trace,
        "select b.id - a.id from edge e join deed a on a.op_id = src join deed b on b.op_id = dst"
        " where e.kind = 'data'",
    )
    assert pairs == [(len(EXPECTED),)] * len(EXPECTED)


def test_weir_sql_has_the_views_that_any_client_has(found):
    for view in ["deed", "region", "footprint"]:
        answer = weir_json("sql", found.trace, view)
        assert [tuple(row.values()) for row in answer] == rows(found.trace, f"select * from {view}")
    homes = "select count(*) from footprint f join region r on r.id = region_id"
    assert value(found.trace, f"{homes} where f.address between r.address and r.end_address") == (
        value(found.trace, "select count(*) from footprint")
    )


def covered(footprint, word):
    return {
        at
        for start, size, access, _ in footprint
        if word in access
        for at in range(start, start + size)
    }


def test_a_full_card_costs_exactness_but_loses_no_access(unfound, trace):
    totals = weir_json("footprints", trace, env=fake_gpu.fake(free=6000))
    assert "GPU's free memory" in totals["warnings"][0]
    for case in ["odd", "mixed", "stored", "reduced"]:
        footprint, _ = unfound.footprints(case, trace)
        exact = [each for each in footprint if each[3]]
        assert exact != footprint
        for word in ["read", "write", "atomic"]:
            assert covered(exact, word) <= covered(EXPECTED[case], word) <= covered(footprint, word)


def test_a_kernel_that_fails_its_probe_leaves_its_tensors_conservative(tmp_path):
    accesses = Accesses(tmp_path, FAKE, "fragile")
    assert "probes failed" in weir("footprints", accesses.trace, env=FAKE).stderr
    assert accesses.footprints("strided") == [EXPECTED["strided"]] * 2
    both = [(4 * row * ROW, 2 * ROW, "read+write", 0) for row in range(8)]
    assert accesses.footprints("fragile") == [both] * 2


def test_a_kernel_that_fails_without_a_collectives_result_gets_its_allocations(tmp_path):
    accesses = Accesses(tmp_path, FAKE, "stale")
    assert "(tiles_fragile)" in weir("footprints", accesses.trace, env=FAKE).stderr
    assert accesses.footprints("stale")[-1] == [(0, BUFFER, "read+write", 0)]
    assert accesses.footprints("stored") == [sorted(EXPECTED["stored"])] * 2


def test_a_sanitizer_that_patches_nothing_is_found_out(fake):
    fake.record(TOY, "serial", options=CAPTURE)
    env = {**FAKE, "FAKE_SANITIZER": "blind"}
    assert "saw no kernel" in weir("footprints", fake.trace, env=env, status=3).stderr


def test_bulk_copies_that_the_sanitizer_does_not_know_get_their_allocation(unfound, trace):
    weir("footprints", trace, env={**FAKE, "FAKE_SANITIZER": "old"})
    footprint, _ = unfound.footprints("mixed", trace)
    assert covered(footprint, "write") == set(range(BUFFER))
    assert unfound.footprints("strided", trace) == [EXPECTED["strided"]] * 2


def joined(spans):
    result = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


@pytest.mark.torch
def test_products_touch_their_tensors_and_not_the_neighbours(real):
    program = ROOT / "tests" / "programs" / "products.py"
    known = json.loads(real.record(sys.executable, program, options=CAPTURE).stdout)
    assert not weir_json("footprints", real.trace)["warnings"]
    wrong = {}
    for name, case in known["cases"].items():
        for column, condition in [("reads", "reads or atomic"), ("writes", "writes or atomic")]:
            spans = rows(
                real.trace,
                "select address, end_address from annotation a"
                " join annotation_op on a.id = annotation_id join footprint using (op_id)"
                f" where a.name = ? and end_address > ? and address < ? and ({condition})",
                name,
                *known["arena"],
            )
            if joined(spans) != joined(case[column]):
                wrong[name, column] = joined(spans)[:4], joined(case[column])[:4]
    assert not wrong


def scene(recorder, name):
    recorder.record(TOY, name, options=CAPTURE)
    return weir_json("footprints", recorder.trace, env=recorder.env)


def touched(trace, condition):
    return set(
        rows(
            trace,
            "select op.name, access, exact from footprint join op on op.id = op_id"
            f" join region r on r.id = region_id where {condition}",
        )
    )


@pytest.mark.parametrize("name", ["copies", "pinned", "hidden", "pool", "mapped", "graph", "large"])
def test_correct_programs_are_exact_and_leave_no_doubt(recorder, name):
    totals = scene(recorder, name)
    assert totals["data_edges"] and not totals["conservative_ops"] and not totals["warnings"]
    assert not rows(recorder.trace, "select id from deed except select deed_id from footprint")


def test_host_memory_and_variables_have_the_programs_addresses(recorder):
    scene(recorder, "pinned")
    assert touched(recorder.trace, "r.kind = 'pinned'") == {
        ("sum", "read", 1),
        ("affine", "write", 1),
    }
    scene(recorder, "globals")
    assert touched(recorder.trace, "r.name = 'tally'") == {("tallied", "read+write", 1)}


def test_a_copy_touches_its_rows_alone(fake):
    scene(fake, "copies")
    assert rows(
        fake.trace,
        "select access, count(*), bytes, max(address) - min(address) from footprint"
        " where bytes in (20, 100) and exact group by op_id, access order by op_id, access limit 3",
    ) == [("write", 16, 20, 15 * 512), ("read", 16, 100, 15 * 256), ("write", 16, 100, 15 * 512)]


def test_a_constant_that_is_uploaded_may_be_read_by_its_modules_kernels(recorder):
    scene(recorder, "symbol")
    assert ("sum", "read", 0) in touched(recorder.trace, "r.name = 'bias'")
    assert not touched(recorder.trace, "r.name = 'tally' and op.name != 'tallied'")


def test_an_opaque_op_has_the_allocations_that_it_names(recorder):
    [warning] = scene(recorder, "collective")["warnings"]
    assert warning.startswith("collectives were not run")
    assert touched(recorder.trace, "not exact") == {("ncclDevKernel_AllReduce", "read+write", 0)}


def test_a_failing_kernel_is_named_and_nothing_is_stored(unfound, trace):
    env = fake_gpu.fake(fault="fail:cuMemcpyDtoH_v2")
    assert "(scatter)" in weir("footprints", trace, env=env, status=3).stderr
    assert trace.read_bytes() == unfound.trace.read_bytes()


def test_a_missing_capture_or_footprints_get_the_command_that_makes_them(trace):
    assert "weir record --capture" in weir("footprints", FORMAT_1, status=2).stderr
    assert "weir record --capture" in weir("sql", FORMAT_1, "deed", status=2).stderr
    assert "weir footprints" in weir("sql", trace, "footprint", status=2).stderr


def test_an_output_gets_the_whole_trace_and_the_input_nothing(unfound, trace, tmp_path):
    output = tmp_path / "output.sqlite"
    weir("footprints", trace, "-o", trace, env=FAKE, status=2)
    weir("footprints", trace, "-o", output, env=FAKE)
    assert trace.read_bytes() == unfound.trace.read_bytes()
    assert output.stat().st_mode & 0o777 == 0o600

    weir("footprints", trace, env=FAKE)
    for table in ["footprint", "edge", "op", "stored_chunk"]:
        assert rows(output, f"select * from {table}") == rows(trace, f"select * from {table}")


def test_a_trace_that_cannot_be_written_has_them_for_this_run(unfound, trace):
    # A file's mode does not stop root. This byte tells SQLite that it may only read.
    with trace.open("r+b") as file:
        file.seek(18)
        file.write(b"\3")
    before = trace.read_bytes()
    totals = weir_json("footprints", trace, env=FAKE)
    assert totals["ranges"] and "for this run only" in totals["warnings"][0]
    assert trace.read_bytes() == before


def test_a_failure_while_storing_leaves_the_trace_as_it_was(trace):
    edit(trace, "create table footprint (mine)")
    before = trace.read_bytes()
    assert "already exists" in weir("footprints", trace, env=FAKE).stderr
    assert trace.read_bytes() == before


def test_the_sanitizer_is_found_by_its_command_or_named(trace, tmp_path):
    toolkit, driver = tmp_path / "toolkit", tmp_path / "driver"
    for folder in [toolkit / "bin", toolkit / "compute-sanitizer", driver]:
        folder.mkdir(parents=True)
    (toolkit / "bin" / "compute-sanitizer").touch()
    (driver / "libcuda.so.1").symlink_to(fake_gpu.FOLDER / "libcuda.so.1")
    env = {"LD_LIBRARY_PATH": driver, "PATH": toolkit / "bin", "WEIR_SANITIZER_API": toolkit}
    assert "WEIR_SANITIZER_API names" in weir("footprints", trace, env=env, status=3).stderr

    env |= dict.fromkeys(["WEIR_SANITIZER_API", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"], "")
    if not Path("/usr/local/cuda/compute-sanitizer").exists():
        assert "cuda-sanitizer-api" in weir("footprints", trace, env=env, status=3).stderr

    (toolkit / "compute-sanitizer" / "libsanitizer-public.so").symlink_to(driver / "libcuda.so.1")
    weir("footprints", trace, env=env)
    assert rows(trace, "select * from footprint")
