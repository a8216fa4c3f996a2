"""weir export. tests/unit/export.c has the round trip of random traces."""

import gzip
import json
import lzma
from collections import defaultdict
from decimal import Decimal

import pytest
from harness import TRACES, file_limit, rows, value, weir
from samples import edit, hostile, synthetic

OPS = "select kind, name, stream, start_ns - (select min(start_ns) from op), duration_ns from op"
OPS += " order by id"
RECORDINGS = sorted(TRACES.glob("*.sqlite"))


def export(trace, *options):
    path = trace.with_suffix(".json.gz")
    weir("export", trace, "-o", path, *options)
    return json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)


def imported(document, folder):
    """Imports DOCUMENT as a script that had changed it would write it."""
    (folder / "edited.json").write_text(json.dumps(document, indent=1, default=float))
    weir("import", folder / "edited.json", "-o", folder / "back")
    return folder / "back"


def slices(document, *categories):
    found = [event for event in document["traceEvents"] if event["ph"] == "X"]
    return [event for event in found if not categories or event["cat"] in categories]


def place(event):
    return event["pid"], event["tid"], event["ts"]


@pytest.fixture
def trace(tmp_path):
    return synthetic(tmp_path / "train.sqlite")


@pytest.mark.parametrize("source", [None, *RECORDINGS], ids=lambda path: path and path.stem)
def test_a_trace_comes_back(source, tmp_path):
    source = source or hostile(tmp_path / "hostile")
    weir("export", source, "-o", tmp_path / "t.json.gz")
    weir("import", tmp_path / "t.json.gz", "-o", tmp_path / "back")
    for table in "op edge call annotation stream device thread process anomaly".split():
        columns = [name for (name,) in rows(source, "select name from pragma_table_info(?)", table)]
        query = f"select {', '.join(columns)} from {table}"
        assert rows(tmp_path / "back", query) == rows(source, query)


def test_slices_on_a_track_never_cross(trace):
    edit(trace, "update stored_op set duration_ns = duration_ns * 3")
    edit(trace, "update stored_annotation set duration_ns = duration_ns + 50000 where id % 3 = 0")
    document, open_ends = export(trace), defaultdict(list)
    for event in sorted(slices(document), key=lambda event: event["ts"]):
        ends, end = open_ends[place(event)[:2]], event["ts"] + event["dur"]
        while ends and ends[-1] <= event["ts"]:
            ends.pop()
        assert not ends or (event["cat"] != "kernel" and end <= ends[-1])
        ends.append(end)
    labels = {
        place(event)[:2]: event["args"]["name"]
        for event in document["traceEvents"]
        if event["name"] == "thread_name"
    }
    assert labels.keys() == open_ends.keys()
    assert {"stream 7", "stream 7 (overlapping)", "thread 1000 (overlapping)"} <= {*labels.values()}
    for kernel in slices(document, "kernel"):
        assert labels[place(kernel)[:2]].split()[1] == str(kernel["args"]["stream"])


def test_arrows_join_launches_and_edges(trace):
    document = export(trace)
    work = slices(document, "kernel", "gpu_memcpy", "cuda_runtime")
    ids = {place(event): event["args"]["weir"]["id"] for event in work}
    arrows = defaultdict(list)
    for event in document["traceEvents"]:
        if event["ph"] in "sf":
            arrows[event["id"]].append((event["ph"], event["cat"], ids[place(event)]))
    assert all([end[0] for end in ends] == ["s", "f"] for ends in arrows.values())
    for category, query in [("ac2g", "call_id, id from op"), ("edge", "src, dst from edge")]:
        drawn = [(tail[2], head[2]) for tail, head in arrows.values() if tail[1] == category]
        assert drawn == rows(trace, f"select {query} order by 2, 1")


def test_without_its_extension_it_is_a_pytorch_profile(trace, tmp_path):
    document = export(trace)
    del document["weir"]
    back = imported(document, tmp_path)
    for query in [OPS, "select * from edge", "select grid_x, bytes, direction from op"]:
        assert rows(back, query) == rows(trace, query)
    assert not rows(back, "select * from anomaly")


def test_an_export_whose_keys_were_sorted_is_warned_of(trace, tmp_path):
    path, back = tmp_path / "sorted.json", tmp_path / "back"
    path.write_text(json.dumps(export(trace), sort_keys=True, default=float))
    assert "read as a PyTorch profile" in weir("import", path, "-o", back).stderr
    assert rows(back, OPS) == rows(trace, OPS)


def test_one_rank_of_several(trace, tmp_path):
    other = synthetic(tmp_path / "other.sqlite", 200)
    for rank, path in enumerate([trace, other]):
        edit(path, "update stored_process set rank = ?", rank)
    both = tmp_path / "both.sqlite"
    weir("import", trace, other, "-o", both)
    assert "--rank" in weir("export", both, "-o", tmp_path / "x.json").stderr
    assert len({event["pid"] for event in slices(export(both))}) == 4
    document = export(both, "--rank", 1)
    assert document["distributedInfo"] == {"rank": 1}
    assert rows(imported(document, tmp_path), OPS) == rows(other, OPS)
    assert "no rank 2" in weir("export", both, "--rank=2", "-o", "x", cwd=tmp_path, status=2).stderr


def test_an_import_follows_edits_to_the_events(trace, tmp_path):
    document = export(trace)
    first, second = slices(document, "kernel")[:2]
    first |= {"name": "renamed", "dur": 1}
    launch = slices(document, "cuda_runtime")[first["args"]["weir"]["call"]]
    document["traceEvents"].remove(second)
    document["traceEvents"].remove(launch)
    back = imported(document, tmp_path)
    assert rows(back, "select duration_ns, call_id from op where name = 'renamed'") == [
        (1000, None)
    ]
    assert value(back, "select count(*) from op") == 1204
    assert rows(back, "select kind, count from anomaly") == [("op_without_call", 1)]


def test_a_cut_export_gives_its_beginning(trace, tmp_path):
    path, back = tmp_path / "t.json.gz", tmp_path / "back"
    weir("export", trace, "-o", path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short" in weir("import", path, "-o", back).stderr
    kept = rows(back, OPS)
    assert 400 < len(kept) < 800 and kept == rows(trace, OPS)[: len(kept)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "upgrade weir"),
        ('"names": ["", ', '"names": ["", "", ', "not as `weir export` wrote it"),
        ('"number": 7', '"number": "seven"', "not as `weir export` wrote it"),
        ('"dur": 30.000', '"dur": 1e30', "not as `weir export` wrote it"),
        ('"dur": 30.000', '"dur": -1', "is damaged"),
        ('"shape": 1,', '"shape": 999,', "is damaged"),
        ('"stored_device"', '"other"', "is damaged"),
    ],
)
def test_a_damaged_export_is_refused(trace, tmp_path, old, new, message):
    path = tmp_path / "t.json"
    weir("export", trace, "-o", path)
    path.write_text(path.read_text().replace(old, new, 1))
    assert message in weir("import", path, "-o", tmp_path / "back", status=2).stderr


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
def test_a_failed_write_keeps_the_old_file(trace, tmp_path, name):
    path, limit = tmp_path / name, file_limit(20_000)
    path.write_text('{"weir": "old"}')
    assert "too large" in weir("export", trace, "-o", path, preexec_fn=limit, status=2).stderr
    assert "old" in path.read_text() and {*tmp_path.iterdir()} == {trace, path}
    source = trace.rename(tmp_path / "source")
    assert "input too" in weir("export", source, "-o", source, status=2).stderr


def test_a_copy_to_share_has_the_timeline_and_nothing_else(trace, tmp_path):
    copy = tmp_path / "shared.sqlite"
    edit(trace, "create table notes as select 'the secret weights' as text")
    weir("export", trace, "--timeline-only", "--include-private", "-o", copy)
    assert b"the secret weights" not in copy.read_bytes()
    for table in "op edge call annotation step meta".split():
        assert rows(copy, f"select * from {table}") == rows(trace, f"select * from {table}")


def test_a_copy_to_share_has_no_capture(tmp_path):
    source, copy = tmp_path / "one.sqlite", tmp_path / "shared.sqlite"
    source.write_bytes(lzma.decompress((TRACES / "captures" / "one.sqlite.xz").read_bytes()))
    weir("export", source, "--timeline-only", "-o", copy)
    tables = "select name from sqlite_schema where name in ('stored_deed', 'stored_chunk_data')"
    assert len(rows(source, tables)) == 2 and not rows(copy, tables)
    assert "--capture" in weir("races", copy, status=2).stderr
    weir("simulate", copy, "--graph")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o x.sqlite", "add --timeline-only"),
        ("--timeline-only -o x.json.gz", "writes SQLite"),
        ("--timeline-only --rank 0 -o x.sqlite", "all ranks"),
    ],
)
def test_no_file_is_written_in_a_form_that_was_not_meant(trace, tmp_path, words, message):
    assert message in weir("export", trace, *words.split(), cwd=tmp_path, status=2).stderr
    assert [*tmp_path.iterdir()] == [trace]
