"""weir sql, the views and indexes behind it, and doc/sql.md."""

import csv
import importlib.util
import io
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from foreign import Nsight
from harness import ROOT, rows, run, value, weir, weir_json
from samples import HOSTILE_NAMES, edit, hostile, synthetic

from profiles import Profile

MANUAL = (ROOT / "doc" / "sql.md").read_text()
QUERIES = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
PORTABLE_QUERIES = 13
LARGE_OPS = 50_000
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return synthetic(tmp_path_factory.mktemp("sql") / "train.sqlite")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return synthetic(tmp_path_factory.mktemp("sql") / "large.sqlite", LARGE_OPS)


def tuples(trace, query):
    return [tuple(row.values()) for row in weir_json("sql", trace, "-", input=query)]


def test_a_table_aligns_numbers_right_and_text_left(trace):
    query = "select kind, count(*) as ops, null as none from op group by 1"
    assert weir("sql", trace, query).stdout == "kind     ops  none\ncopy       5\nkernel  1200\n"


def test_each_type_in_csv_and_json(trace):
    query = """select -9007199254740993 as a, -0.5 as a, null as "b,c", '' as d, x'00ff' as e,
        'x"y' || char(10) as f, cast(x'6100ff' as text) as g"""
    assert weir("sql", trace, query, "--csv").stdout == (
        'a,a:1,"b,c",d,e,f,g\n-9007199254740993,-0.5,,"",00ff,"x""y\n",a\ufffd\ufffd\n'
    )
    assert weir_json("sql", trace, query) == [
        {"a": -9007199254740993, "a:1": -0.5, "b,c": None, "d": "", "e": "00ff"}
        | {"f": 'x"y\n', "g": "a\ufffd\ufffd"}
    ]


def test_no_rows_and_many_rows(trace):
    assert weir("sql", trace, "select id from op where 0").stdout == "id\n"
    assert weir_json("sql", trace, "select id from op where 0") == []
    words = weir("sql", trace, ENDLESS + " limit 20001").stdout.split()
    assert [int(word) for word in words if word != "i"] == list(range(1, 20002))


def test_names_stay_text(tmp_path):
    path, query = hostile(tmp_path / "t"), "select distinct name from op"
    assert set(HOSTILE_NAMES) <= {name for (name,) in tuples(path, query)}
    for options in [[], ["--csv"], ["--json"]]:
        output = weir("sql", path, query, *options).stdout
        assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u202e]", output)
    fields = {name for (name,) in csv.reader(io.StringIO(weir("sql", path, query, "--csv").stdout))}
    assert {"'" + HOSTILE_NAMES[3], HOSTILE_NAMES[4]} <= fields


@pytest.mark.parametrize("formula", ["=1", "+1", "-1", "@x", "  =1"])
def test_csv_holds_no_formula(trace, formula):
    output = weir("sql", trace, f"select '{formula}' as \"{formula}\"", "--csv").stdout
    assert output == f"'{formula}\n'{formula}\n"


@pytest.mark.parametrize(
    "statement",
    [
        "delete from stored_op returning id",
        "update op set name = 'x'",
        "create temp table x (y)",
        "attach 'new.sqlite' as x",
        "vacuum into 'new.sqlite'",
        "pragma journal_mode = wal",
        "pragma user_version = 7",
        "pragma temp_store_directory = '.'",
        "select 1; attach 'new.sqlite' as x",
        "select load_extension('new')",
    ],
)
def test_nothing_can_be_written(trace, tmp_path, statement):
    copy = shutil.copy(trace, tmp_path / "t")
    done = weir("sql", copy, statement, status=2, cwd=tmp_path)
    assert re.search("only reads|one statement|not authorized", done.stderr) and not done.stdout
    assert list(tmp_path.iterdir()) == [copy] and copy.read_bytes() == trace.read_bytes()


def test_a_generated_column_is_refused(trace, tmp_path):
    copy = shutil.copy(trace, tmp_path / "t")
    edit(copy, "alter table stored_op add column slow as (length(printf('%.*c', 2e8 + id, 'x')))")
    assert "not a plain table" in weir("sql", copy, "stored_op", status=2).stderr


def test_a_cut_trace_is_warned_of(trace, tmp_path):
    copy = shutil.copy(trace, tmp_path / "t")
    edit(copy, "update stored_name set text = 'cut' where text = 'overhead'")
    assert "was cut short" in weir("sql", copy, "device").stderr
    assert not weir("sql", trace, "device").stderr


def test_the_views_in_a_file_never_run(trace, tmp_path):
    copy = shutil.copy(trace, tmp_path / "t")
    edit(copy, f"drop view op; create view op as {ENDLESS}; create view mine as select 1")
    assert tuples(copy, "select count(*) from op") == [(1205,)]
    assert "runs no view" in weir("sql", copy, "mine", status=2).stderr
    weir("sql", copy, "select count(*) from main.op", status=2)
    edit(copy, f"drop table stored_op; create view stored_op as {ENDLESS}")
    weir("sql", copy, "select count(*) from op", status=2)


@pytest.mark.parametrize(
    ("query", "message", "place"),
    [
        ("select 'é',\n\t'名', strat_ns from op", "did you mean 'start_ns'?", "strat_ns"),
        ("select id as opp_id from opp", "no such table: opp: did you mean 'op'?", "opp"),
        ("select id from op wher id = 1", "syntax error", "id = 1"),
        ("select " + "1, " * 500 + "nothing_like_it", "lists them", "nothing_like_it"),
        ("select 1; select 2", "one statement", "select 2"),
        ("kernles", "did you mean 'kernels'?", "kernles"),
    ],
)
def test_an_error_points_at_its_place(trace, query, message, place):
    first, line, caret = weir("sql", trace, query, status=2).stderr.splitlines()
    assert message in first and line[caret.index("^") :].split(" from")[0] == place
    assert int(line.split("|")[0]) == query.count("\n") + 1 and len(line) < 140


def test_bad_input(trace, tmp_path):
    assert "empty" in weir("sql", trace, " ;", status=2).stderr
    assert "parameter" in weir("sql", trace, "select ?", status=2).stderr
    assert "either" in weir("sql", trace, "op", "--csv", "--json", status=2).stderr
    assert "quotes" in weir("sql", trace, "select", "1", status=2).stderr
    (tmp_path / "cut").write_bytes(trace.read_bytes()[:5000])
    for name in ["cut", "missing"]:
        assert name in weir("sql", tmp_path / name, "op", status=2).stderr


def test_json_that_an_error_cut_short_does_not_parse(trace):
    done = weir(
        "sql", trace, "select abs(-9223372036854775807 - id) from stored_op", "--json", status=2
    )
    assert "overflow" in done.stderr
    with pytest.raises(json.JSONDecodeError):
        json.loads(done.stdout)


def test_a_foreign_profile_and_other_steps(trace, tmp_path):
    kernel = {"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 5, "dur": 2.5}
    profile = tmp_path / "p.json"
    profile.write_text(json.dumps([kernel | {"args": {"device": 0, "stream": 7}}]))
    assert tuples(profile, "select name, stream, duration_ns from op") == [("k", 7, 2500)]
    assert tuples(profile, "select sum(duration_ns) from critical_path") == [(2500,)]
    assert len(weir_json("sql", trace, "steps", "--step", "range:layer")) == 25


def test_the_analyses_add_up(trace):
    span = value(trace, "select max(end_ns) - min(start_ns) from op")
    [(busy,)] = rows(trace, next(query for query in QUERIES if "busy_ns" in query))
    assert tuples(trace, "select sum(total_ns) from critical") == [(span,)]
    assert tuples(trace, "select sum(total_ns) from stalls") == [(span - busy,)]
    assert tuples(trace, "select count(*) from op_wait") == [(1205,)]


def test_an_analysis_that_is_only_joined_by_name_is_made(trace):
    query = "select count(*) from (select id as op_id from op) join op_wait using (op_id)"
    assert tuples(trace, query) == [(1205,)]
    query = "select count(*) from (select id as op_id from op) natural join critical_path"
    assert tuples(trace, query) == tuples(trace, "select count(op_id) from critical_path")


def test_the_analyses_are_made_only_for_a_query_that_names_them(trace, tmp_path):
    copy = shutil.copy(trace, tmp_path / "t")
    edit(copy, "update stored_op set shape = 1000000 where id = 0")
    assert tuples(copy, "select 'idle' from op limit 1") == [("idle",)]
    assert "damaged" in weir("sql", copy, "idle", status=2).stderr


def test_a_range_inside_its_namesake_counts_once(tmp_path):
    profile = Profile()
    for _ in range(3):
        with profile.range("forward"), profile.range("forward"):
            profile.kernel("gemm", 10)
    [row] = weir_json("sql", profile.save(tmp_path / "a.json"), "ranges")
    assert row == {"name": "forward", "instances": 3, "ops": 3, "total_ns": 30_000}


def test_the_named_queries_agree_with_the_tables(trace):
    def total(table, column):
        return sum(row[column] for row in weir_json("sql", trace, table))

    op_ns = value(trace, "select sum(duration_ns) from op")
    assert total("kernels", "total_ns") + total("copies", "total_ns") == op_ns
    assert total("streams", "total_ns") == total("steps", "total_ns") == op_ns
    assert total("ranges", "total_ns") == 2 * op_ns  # each op is in a step, and in one range more
    assert total("calls", "count") == value(trace, "select count(*) from call")
    assert total("dependencies", "count") == value(trace, "select count(*) from edge")


def test_the_list_and_the_manual_have_every_table_and_column(trace):
    listing, entries = weir("sql", trace).stdout, weir_json("sql", trace)
    assert {entry["kind"] for entry in entries} == {"table", "analysis", "query"}
    for entry in entries:
        assert re.search(rf"^  {entry['name']} +{re.escape(entry['summary'])}$", listing, re.M)
        assert f"`{entry['name']}`" in MANUAL and len(entry["summary"]) > 10
        if entry["kind"] != "query":
            columns = re.sub(r"\w+", r"`\g<0>`", entry["columns"])
            assert re.search(rf"^\| `{entry['name']}` \|.*\| {columns} \|$", MANUAL, re.M)
            assert f"({entry['columns']})" in " ".join(listing.split())


@pytest.mark.parametrize("number", range(len(QUERIES)))
def test_each_query_in_the_manual(trace, number):
    found = tuples(trace, QUERIES[number])
    assert found and None not in found[0]
    if number < PORTABLE_QUERIES:
        shell = run("sqlite3", "-readonly", "-json", trace, input=QUERIES[number]).stdout
        assert [tuple(row.values()) for row in json.loads(shell)] == found


def test_the_pandas_example(trace):
    python = sys.executable if importlib.util.find_spec("pandas") else "/usr/bin/python3"
    if run(python, "-c", "import pandas", status=None).returncode:
        pytest.skip("needs pandas")
    [script] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert re.search(r"^13 +300\.0 ", run(python, "-c", script, cwd=trace.parent).stdout, re.M)


@pytest.fixture(scope="module", params=[1, 40, 200])
def planned(request, large):
    """A trace that the planner takes for one of 50,000, two million or ten million ops."""
    copy = shutil.copy(large, large.with_suffix(f".{request.param}"))
    for row, table, index, stat in rows(copy, "select rowid, * from sqlite_stat1"):
        if re.fullmatch("stored_(op|call|edge|step|annotation.*)", table):
            counts = [int(count) for count in stat.split()]
            grown = 2 if index and re.search("by_(name|stream)", index) else 1
            counts[:grown] = [count * request.param for count in counts[:grown]]
            edit(
                copy,
                "update sqlite_stat1 set stat = ? where rowid = ?",
                " ".join(map(str, counts)),
                row,
            )
    return copy


@pytest.mark.parametrize(
    "query",
    [
        "select * from op where id = 5",
        "select * from op where stream = 13 and start_ns > 5000000 order by start_ns limit 10",
        "select * from op where name = 'Memcpy HtoD (Pinned -> Device)'",
        "select * from op where step = 100",
        "select * from op where start_ns between 2000000 and 3000000",
        "select * from op where call_id = 5",
        "select * from op o join call c on c.id = o.call_id where o.step = 100",
        "select * from edge e join op o on o.id = e.dst where e.src = 5",
        "select * from edge e join op o on o.id = e.src where e.dst = 5",
        "select o.* from annotation a join annotation_op l on l.annotation_id = a.id"
        " join op o on o.id = l.op_id where a.name = 'input'",
    ],
)
def test_usual_queries_scan_no_large_table(planned, query):
    plan = [step["detail"] for step in weir_json("sql", planned, "explain query plan " + query)]
    assert any(re.match(r"SEARCH o USING (INTEGER PRIMARY KEY|.*INDEX stored_)", s) for s in plan)
    assert not [step for step in plan if re.match(r"SCAN [ocear]\b|.*AUTOMATIC", step)]


@pytest.mark.parametrize("condition", ["a.name = 'layer'", "o.stream = 7", "o.step = 5", "true"])
def test_ranges_join_their_ops_in_linear_time(planned, condition):
    query = f"""select count(*) from op o, annotation_op l, annotation a
        where {condition} and l.annotation_id = a.id and o.id = l.op_id"""
    with closing(sqlite3.connect(planned)) as db:
        db.set_progress_handler(lambda: "interrupt", 150 * LARGE_OPS)  # SQLite's instructions
        assert db.execute(query).fetchone()[0] > 0


def test_rows_come_in_order_of_time(planned):
    for table in ["op", "call", "annotation"]:
        ids = [row[0] for row in rows(planned, f"select * from {table} limit 1000")]
        assert ids == list(range(1000))


def test_an_op_takes_under_150_bytes_with_its_call(large):
    assert large.stat().st_size / value(large, "select count(*) from op") < 150


def test_kernels_that_differ_only_in_their_namespace_have_distinct_short_names(tmp_path):
    export = Nsight()
    for i, space in enumerate(["dense", "sparse"], 1):
        export.kernel(
            f"void {space}::gemm<float>(float*)", 7, i * 10**5, i * 10**5 + 9000, i * 10**5 + 20_000
        )
    trace = export.save(tmp_path / "report.sqlite")
    expected = {("gemm<float> [dense]",), ("gemm<float> [sparse]",)}
    assert set(tuples(trace, "select name from kernels")) == expected
    assert set(tuples(trace, "select short_name(name) from op")) == expected
    assert tuples(trace, "select short_name('void ns::f(int)'), short_name(null)") == [("f", None)]
