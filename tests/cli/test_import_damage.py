"""`weir import` on damaged, oversized and foreign files."""

import gzip

import pytest
from foreign import Torch, fork_join
from harness import FORMAT_1, anomalies, rows, value, weir
from samples import edit

CLEAN = fork_join(Torch()).text().encode()
OPS = "select name, stream, start_ns, end_ns, call_id from op"


def load(folder, data, name="profile.json"):
    (folder / name).write_bytes(data)
    done = weir("import", folder / name, "-o", folder / "t.weir")
    return folder / "t.weir", done.stderr


def refusal(folder, data, name="profile.json"):
    if data is not None:
        (folder / name).write_bytes(data)
    done = weir("import", folder / name, "-o", folder / "t.weir", status=2)
    assert [path.name for path in folder.iterdir()] == [name]
    assert done.stderr.count("weir: ") == 1 and name in done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def clean_ops(tmp_path_factory):
    return rows(load(tmp_path_factory.mktemp("clean"), CLEAN)[0], OPS)


FORMS = {
    "mark and CRLF": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
    "trailing commas": CLEAN.replace(b"}}", b"},}").replace(b"\n]}", b",\n],}"),
    "one line after spaces": b" \n\t" + CLEAN.replace(b"\n", b""),
    "gzip twice": gzip.compress(gzip.compress(CLEAN)),
    "gzip in members": gzip.compress(CLEAN[:999]) + gzip.compress(CLEAN[999:]) + bytes(512),
    "plain": CLEAN,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_the_clean_file(tmp_path, clean_ops, form):
    trace, stderr = load(tmp_path, FORMS[form], "profile.json.gz")
    assert (rows(trace, OPS), anomalies(trace), stderr) == (clean_ops, {}, "")


@pytest.mark.parametrize(
    "written, name, kind",
    [
        (b"a\xff\xc3b", "a\ufffd\ufffdb", "bad_text"),
        (b"a\x01\nb\0", "a\x01\nb\ufffd", "bad_text"),
        (rb"C:\users\new\u12", r"C:\users\new\u12", "bare_backslash"),
        (b"C:\\dir\\", "C:\\dir\\", "bare_backslash"),
        (b'say "hi", then {"a": 1}', 'say "hi", then {"a": 1}', "bare_quote"),
        (b'5", wide', '5", wide', "bare_quote"),
        (rb"\u00e9\ud83d\ude00\ud83d\"\\", '\u00e9\U0001f600\ufffd"\\', None),
    ],
)
def test_a_damaged_name_is_kept(tmp_path, clean_ops, written, name, kind):
    trace, stderr = load(tmp_path, CLEAN.replace(b"head", written, 1))
    assert rows(trace, OPS) == [(name, *clean_ops[0][1:]), *clean_ops[1:]]
    assert anomalies(trace) == ({kind: 1} if kind else {})
    assert stderr.count("is damaged") == bool(kind)


@pytest.mark.parametrize("name", [b"head", b"ProfilerStep#2"], ids=["early", "last"])
def test_stray_quotes_cost_at_most_one_event(tmp_path, name):
    moved = CLEAN.replace(b"\n]}", b'], "distributedInfo": {"rank": 5}}')
    trace, _ = load(tmp_path, moved.replace(name, b'a"b", "c": {"', 1))
    assert value(trace, "select (select count(*) from op) + count(*) from annotation") == 17
    assert anomalies(trace) == {"unreadable_event": 1} | ({"lost_op": 1} if name == b"head" else {})
    assert value(trace, "select rank from process") == 5


@pytest.mark.parametrize("word", [b"inf", b"-nan", b"NaN", b"-Infinity", b""])
def test_bad_numbers_among_the_arguments(tmp_path, clean_ops, word):
    trace, _ = load(tmp_path, CLEAN.replace(b'"grid"', b'"blocks per SM": ' + word + b', "grid"'))
    assert (rows(trace, OPS), anomalies(trace)) == (clean_ops, {"bad_number": 15})


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("beyond", [0, 1, 2, 12, 40, 70])
def test_a_cut_keeps_all_before_it(tmp_path, clean_ops, beyond, packed):
    end = CLEAN.index(b"}},", CLEAN.index(b"tail")) + 2 + beyond
    # Stored blocks hold the bytes as they are, after 15 bytes of headers.
    data = gzip.compress(CLEAN, compresslevel=0)[: 15 + end] if packed else CLEAN[:end]
    trace, stderr = load(tmp_path, data)
    assert (rows(trace, OPS), anomalies(trace)) == (clean_ops[:5], {"cut_short": 1})
    assert stderr.count("cut short") == 1


@pytest.mark.parametrize(
    "change, kind",
    [
        ({"ts": 0}, "zero_time"),
        ({"dur": -5}, "negative_duration"),
        ({"dur": 1e300}, "bad_time"),
        ({"ts": 4e15}, "bad_time"),
        ({"ts": None}, "bad_time"),
    ],
)
def test_impossible_times_do_not_stretch_the_span(tmp_path, clean_ops, change, kind):
    profile = fork_join(Torch())
    profile.kernel("lost").update(change)
    trace, _ = load(tmp_path, profile.text().encode())
    assert (rows(trace, OPS), anomalies(trace)) == (clean_ops, {kind: 1, "unfinished_launch": 1})


def test_time_zero_is_sound_in_a_file_that_starts_there(tmp_path):
    profile = Torch()
    profile.op("a", 7, 0, 10)
    profile.op("b", 7, 500, 10)
    trace, _ = load(tmp_path, profile.text().encode())
    assert rows(trace, OPS) == [("a", 7, 0, 10000, None), ("b", 7, 500000, 510000, None)]
    assert anomalies(trace) == {"op_without_call": 2}


def test_a_range_may_start_at_time_zero_long_before_its_work(tmp_path):
    profile = Torch()
    profile.now = 200_000
    profile.kernel("k", dur=900_000)
    profile.range("step", 0)
    trace, _ = load(tmp_path, profile.text().encode())
    assert rows(trace, "select name, start_ns from annotation") == [("step", 0)]


def test_an_overlong_op_is_flagged(tmp_path):
    profile = Torch()
    long = profile.kernel("long")
    profile.kernel("next")
    long["dur"] = 10**6
    trace, _ = load(tmp_path, profile.text().encode())
    assert rows(trace, "select name from op where suspect") == [("long",)]
    assert anomalies(trace) == {"overlong_op": 1}


def test_a_trace_with_no_gpu_work_says_so(tmp_path):
    legacy = b'[{"name": "add", "ph": "X", "ts": 1.5, "dur": 2, "tid": 1, "pid": "CPU functions"}]'
    trace, stderr = load(tmp_path, legacy)
    assert value(trace, "select count(*) from op") == 0 and "no GPU work" in stderr


def layers(data, count):
    return layers(gzip.compress(data), count - 1) if count else data


REFUSED = {
    "empty": (b"", "empty"),
    "text": (b"hello", "unknown format"),
    "xml": (b"<?xml version='1.0'?>", "XML"),
    "utf-16": (CLEAN.decode().encode("utf-16"), "UTF-16"),
    "other json": (b'{"a": [1, 2]}', "no traceEvents"),
    "numbers": (b"[1, 2]", "line 1, byte 1: bad JSON: expected an object"),
    "only a header": (CLEAN[:100], "cut short"),
    "garbage": (CLEAN.replace(b'"dur": 4', b'"dur": @', 1), "line 3, byte"),
    "two profiles": (CLEAN + CLEAN, "expected the end of the file"),
    "checksum": (gzip.compress(CLEAN)[:-8] + bytes(8), "gzip data is corrupt at byte"),
    "nesting": (b'{"a": ' + b"[" * 100_000, "limit of 128"),
    "name": (CLEAN.replace(b"head", b"x" * (2 << 20), 1), "limit of 1 MiB"),
    "string": (b'{"a": "' + b"x" * (13 << 20), "limit of 4 MiB"),
    "layers": (layers(CLEAN, 5), "limit of 4 layers"),
    "bomb": (gzip.compress(gzip.compress(b" " * 10**6) * 1000), "limit of 400 times"),
    "report": (b"NVIDIA Tegra Profiler Report 1", "nsys export --type sqlite"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_one_message_names_the_cause(tmp_path, case):
    data, cause = REFUSED[case]
    assert cause in refusal(tmp_path, data)


@pytest.mark.parametrize("form", ["text", "trace", "gzipped trace"])
def test_a_message_names_its_file_once(tmp_path, form):
    data = b"hello" if form == "text" else FORMAT_1.read_bytes()[:-1]
    (tmp_path / "it").write_bytes(gzip.compress(data) if "gzip" in form else data)
    stderr = weir("import", "it", "-o", "out", cwd=tmp_path, status=2).stderr
    assert stderr.startswith("weir: it: it is" if form == "text" else "weir: it: the trace is")


@pytest.mark.parametrize("name", ["run.nsys-rep", "run.qdrep", "run.qdstrm"])
def test_reports_come_with_their_export_command(tmp_path, name):
    assert "nsys export --type sqlite" in refusal(tmp_path, b"\x01\x02\x03", name)


@pytest.mark.parametrize(
    "table, cause",
    [("StringTable", "nvprof"), ("rocpd_op", "rpd"), ("notes", "no table StringIds")],
)
def test_other_databases_are_named(tmp_path, table, cause):
    edit(tmp_path / "x.db", f"create table {table} (a)")
    assert cause in refusal(tmp_path, None, "x.db")


def test_events_straddle_the_reader_s_buffer(tmp_path):
    profile = Torch()
    for i in range(150):
        profile.kernel(f"k{i}", padding="x" * 100_003)
    trace, _ = load(tmp_path, profile.text().encode())
    assert rows(trace, "select name from op") == [(f"k{i}",) for i in range(150)]


def test_a_trace_cannot_bring_code_of_its_own(tmp_path):
    trace, _ = load(tmp_path, CLEAN)
    edit(trace, "alter table stored_call add column slow as (printf('%.*c', 1e9 - id, 'x'))")
    done = weir("import", trace, "-o", tmp_path / "again", status=2)
    assert "stored_call is not a plain table" in done.stderr
