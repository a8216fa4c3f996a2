"""Version 1 of the format stays readable, and its names in SQL stay. Add here, but change nothing.

tests/data/format-1.sqlite was imported by weir 0.1.0 from two made-up PyTorch profiles.
capture-1.sqlite.xz beside it was written by that release too: a capture with made-up chunks.
"""

import lzma
import zlib

import pytest
from harness import FORMAT_1, rows, value, weir, weir_json

VIEWS = {
    "meta": "key value",
    "anomaly": "kind count detail",
    "process": "pid rank host program queues",
    "thread": "pid rank tid name",
    "device": """id pid rank gpu name compute_major compute_minor sm_count copy_engines memory_bytes
        memory_bytes_per_s l2_bytes threads_per_sm blocks_per_sm registers_per_sm
        shared_bytes_per_sm""",
    "stream": "id pid rank device context priority kind",
    "step": """id pid rank tid number name start_ns end_ns duration_ns idle_ns phase steady
        captured""",
    "call": """id pid rank tid name start_ns end_ns duration_ns correlation role stream record_id
        owner_tid step blocking inferred overhead_ns""",
    "op": """id kind name rank pid device stream start_ns end_ns duration_ns correlation call_id
        step grid_x grid_y grid_z block_x block_y block_z cluster_x cluster_y cluster_z registers
        shared_bytes priority cooperative programmatic bytes direction pageable channel node
        collective_id alone_ns suspect migration stand_in""",
    "edge": "src dst kind",
    "collective": "id communicator sequence",
    "annotation": "id pid rank tid name start_ns end_ns duration_ns",
    "annotation_op": "annotation_id op_id",
}


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    """The old trace, loaded and saved again by this weir."""
    path = tmp_path_factory.mktemp("format") / "rewritten.sqlite"
    weir("import", FORMAT_1, "-o", path)
    return path


def test_the_sample_is_of_version_1_and_fills_every_table():
    assert value(FORMAT_1, "pragma user_version") == 1
    for (table,) in rows(FORMAT_1, "select name from sqlite_master where type = 'table'"):
        assert value(FORMAT_1, f"select count(*) from {table}"), table


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_keeps_its_columns_and_its_rows(rewritten, view):
    columns = VIEWS[view].split()
    query = f"select {', '.join(columns)} from {view} order by {', '.join(columns)}"
    old = rows(FORMAT_1, query)
    added = ("step_source", "derived")
    assert old and [row for row in rows(rewritten, query) if row[0] not in added] == old
    assert weir_json("sql", FORMAT_1, query) == [
        dict(zip(columns, row, strict=True)) for row in old
    ]


def test_it_can_be_simulated():
    answer = weir_json("simulate", FORMAT_1, "--streams", 1)
    assert answer["recorded"]["span_ns"] == value(
        FORMAT_1, "select max(end_ns) - min(start_ns) from op"
    )
    assert answer["speedup"] < 0.9


def test_a_capture_packed_with_zlib_is_read_and_packed_again_with_zstd(tmp_path):
    old, new, again = (tmp_path / f"{name}.sqlite" for name in ("old", "new", "again"))
    old.write_bytes(lzma.decompress(FORMAT_1.with_name("capture-1.sqlite.xz").read_bytes()))
    chunks = "select data from stored_chunk_data order by id"
    (packed,), plain = rows(old, chunks)
    assert zlib.decompress(packed) == bytes(range(256)) * 4096
    # An import reads every chunk, and checks it against its hash.
    weir("import", old, "-o", new)
    weir("import", new, "-o", again)
    (repacked,), kept = rows(again, chunks)
    assert repacked.startswith(b"\x28\xb5\x2f\xfd") and kept == plain
    for table in "stored_chunk", "stored_piece", "footprint":
        assert rows(again, f"select * from {table}") == rows(old, f"select * from {table}")
    assert [value(trace, "pragma user_version") for trace in (old, new)] == [1, 2]


def test_a_trace_without_a_capture_is_still_of_version_1(rewritten):
    assert value(rewritten, "pragma user_version") == 1
