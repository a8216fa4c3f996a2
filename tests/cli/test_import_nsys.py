"""`weir import` on exports of Nsight Systems."""

import gzip
import os
import subprocess

import pytest
from foreign import ACTIVITY, BASE_NS, PID, Nsight, named_edges, nsight_sample
from harness import WEIR, anomalies, rows, value, weir, weir_json
from samples import edit


@pytest.fixture
def imported(tmp_path):
    def run(export, script="", status=0):
        source = export.save(tmp_path / "report.sqlite")
        edit(source, script)
        before = source.read_bytes()
        done = weir("import", source, "-o", tmp_path / "t.weir", status=status)
        assert source.read_bytes() == before
        return done.stderr if status else tmp_path / "t.weir"

    return run


def test_everything_comes_across(imported):
    trace = imported(nsight_sample())
    assert rows(trace, "select kind, name, stream, start_ns, end_ns from op") == [
        ("kernel", "a", 13, 20_000, 510_000),
        ("kernel", "b", 14, 513_000, 610_000),
        ("copy", "Memcpy DtoH (Device -> Pageable)", 14, 612_000, 630_000),
        ("graph", "Graph 3", 14, 655_000, 710_000),
    ]
    assert rows(trace, "select grid_x, block_x, shared_bytes from op limit 1") == [(4, 64, 48)]
    assert rows(trace, "select name, role, stream, blocking from call where id > 3") == [
        ("cudaMemcpy", "launch", 14, 1),
        ("cudaGraphLaunch", "graph_launch", 14, 0),
        ("cudaStreamSynchronize", "stream_sync", 14, 0),
    ]
    assert rows(trace, "select id, priority from stream") == [(13, -5), (14, 0)]
    assert rows(trace, "select name, sm_count from device") == [("A100", 108)]
    assert rows(trace, "select pid, program from process") == [(PID, "train")]
    assert value(trace, "select value from meta where key = 'origin_ns'") == str(BASE_NS + 990_000)
    assert value(trace, "select name from step") == "step"
    assert (named_edges(trace), anomalies(trace)) == ({("a", "b", "event")}, {})


def test_a_wait_with_no_event_table_is_inferred(imported):
    assert named_edges(imported(nsight_sample(events=False))) == {("a", "b", "inferred")}


def test_later_table_versions_and_missing_tables(imported):
    script = (
        f"alter table {ACTIVITY}KERNEL rename to {ACTIVITY}KERNEL_V2; drop table {ACTIVITY}RUNTIME"
    )
    trace = imported(nsight_sample(), script)
    assert rows(trace, "select count(*), count(call_id) from op") == [(4, 0)]


def test_correlation_ids_belong_to_their_process(imported):
    export = Nsight()
    for export.pid in (10, 11):
        export.correlation = 0
        export.kernel(f"k{export.pid}", 7, 1000 * export.pid, 50_000, 60_000)
    trace = imported(export)
    assert rows(trace, "select o.name, c.pid from op o join call c on c.id = call_id") == [
        ("k10", 10),
        ("k11", 11),
    ]
    assert value(trace, "select count(distinct gpu) from device") == 1


def test_quirks_of_calls_copies_and_ranges(imported):
    export = Nsight()
    export.call("cudaLaunchKernel", 900, 9000)
    export.call("cudaLaunchKernel_v7000", 1000, 8000, again=True)
    export.gpu("KERNEL", 7, start=9000, end=9500, demangledName=export.string("_Z4fillPfi"))
    export.call("cudaStreamQuery_v3020", 9600, 9700, result=600)
    export.gpu("SYNCHRONIZATION", 7, start=9600, end=9700)
    export.gpu("MEMCPY", 0, start=9100, end=9200, copyKind=11, contextId=0, correlationId=0)
    ends = {"globalTid": export.global_id(5), "endGlobalTid": export.global_id(6)}
    export.row("NVTX_EVENTS", start=950, end=990, eventType=60, textId=export.string("io"), **ends)
    export.row("NVTX_EVENTS", start=950, eventType=59, text="open", **ends)
    export.row("NVTX_EVENTS", start=950, eventType=39, text="thread name", **ends)
    trace = imported(export)
    assert rows(trace, "select role from call") == [("launch",), ("other",)]
    assert rows(trace, "select name, migration from op") == [
        ("fill(float*, int)", 0),
        ("Migration HtoD", 1),
    ]
    assert rows(trace, "select name, tid from annotation") == [("io", 5)]
    assert anomalies(trace) == {"call_twice": 1, "open_range": 1}


def test_environment_and_other_processes_stay_behind(imported):
    export = nsight_sample()
    export.row("META_DATA_CAPTURE", name="ENV", value="TOKEN=private")
    export.row("ThreadNames", globalTid=77 << 24 | 77, nameId=export.string("private-daemon"))
    assert b"private" not in imported(export).read_bytes()


def test_nothing_in_the_schema_runs(imported):
    trace = imported(
        nsight_sample(),
        f"""create view {ACTIVITY}MEMSET as
            with recursive n(i) as (select 1 union all select i + 1 from n)
            select i as start, i as end from n;
        alter table {ACTIVITY}KERNEL add column gridY as (length(printf('%.*c', 99999, 'x')));""",
    )
    assert rows(trace, "select count(*), count(grid_y) from op") == [(4, 0)]


def test_a_missing_column_is_named(imported):
    stderr = imported(nsight_sample(), f"alter table {ACTIVITY}KERNEL drop column start", status=2)
    assert f"{ACTIVITY}KERNEL" in stderr and "no column start" in stderr


def test_a_cut_database_is_refused(tmp_path):
    source = nsight_sample().save(tmp_path / "report.sqlite")
    source.write_bytes(source.read_bytes()[:9000])
    assert "malformed" in weir("import", source, "-o", tmp_path / "t", status=2).stderr


def test_a_gzipped_export_from_standard_input(tmp_path):
    source, scratch = nsight_sample().save(tmp_path / "report.sqlite"), tmp_path / "scratch"
    source.write_bytes(gzip.compress(source.read_bytes()))
    scratch.mkdir()
    with source.open() as stdin:
        weir("import", "-", "-o", tmp_path / "t", stdin=stdin, env={"TMPDIR": scratch})
    assert value(tmp_path / "t", "select count(*) from op") == 4
    assert not list(scratch.iterdir())


def test_the_copy_of_a_piped_export_is_private(tmp_path):
    """An export holds the environment of its program."""
    command, env = [WEIR, "sql", "-", "op"], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, umask=0) as process:
        process.stdin.write(b"SQLite format 3\0" + bytes(4 << 20))  # more than a pipe holds
        [copy] = tmp_path.iterdir()
        assert copy.stat().st_mode & 0o777 == 0o600


def test_only_strings_in_use_can_be_damaged(tmp_path):
    export = nsight_sample()
    export.string("HOME=/home/someone\0SHELL=/bin/sh\0")
    export.row("TARGET_INFO_SYSTEM_ENV", name="Hostname", value="node")
    assert not weir("import", export.save(tmp_path / "a"), "-o", tmp_path / "t").stderr
    assert rows(tmp_path / "t", "select host from process") == [("node",)]
    export.kernel("bad\0name", 13, 2_000_000, 2_010_000, 2_020_000)
    assert "damaged" in weir("import", export.save(tmp_path / "b"), "-o", tmp_path / "t").stderr


def test_the_summary_shows_guesses_and_only_on_request_routine_repairs(tmp_path):
    export = nsight_sample(events=False)
    export.row("NVTX_EVENTS", start=1_000_000, eventType=59, globalTid=export.global_id(PID))
    command = ["import", export.save(tmp_path / "report.sqlite"), "-o", tmp_path / "t.weir"]
    plain, verbose = weir(*command).stdout, weir(*command, "--verbose").stdout
    assert "1  waits between streams whose event was inferred" in plain
    assert "never end" not in plain and "1  ranges that never end" in verbose


def test_backtraces_become_stacks(imported):
    export, app = Nsight(), "/home/me/solver"
    chains = {
        1: [
            ("/opt/nsys/libToolsInjection64.so", "hook", 0),
            (app, "0x4011d0", 1),
            (app, "cudaLaunchKernel", 0),
            (app, "__device_stub__Z5saxpyPf(float*)", 0),
            (app, "saxpy(float*)", 0),
            (app, "solve(int)", 0),
            ("/usr/lib/libgomp.so.1", "GOMP_parallel", 0),
            (app, "main", 0),
            ("/usr/lib/libc.so.6", "__libc_start_main", 0),
        ],
        2: [(app, "check()", 0), (app, "main", 0), ("[Max depth]", "[Max depth]", 0)],
    }
    for chain, frames in chains.items():
        for depth, (module, symbol, unresolved) in enumerate(frames):
            names = {"module": export.string(module), "symbol": export.string(symbol)}
            export.row(
                "CUDA_CALLCHAINS", id=chain, stackDepth=depth, unresolved=unresolved, **names
            )
    export.tables["CUDA_CALLCHAINS"].sort(key=lambda row: row["stackDepth"] % 3)
    for i, chain in enumerate([1, 2, 1, 0, None], 1):
        export.kernel(f"k{i}", 7, i * 100_000, i * 100_000 + 9000, i * 100_000 + 20_000)
        export.tables[ACTIVITY + "RUNTIME"][-1]["callchainId"] = chain
    trace = imported(export)
    query = "select name, function from op join site using (call_id) where user order by 1, depth"
    assert rows(trace, query) == [
        ("k1", "solve(int)"),
        ("k1", "main"),
        ("k2", "check()"),
        ("k2", "main"),
        ("k3", "solve(int)"),
        ("k3", "main"),
    ]
    sites = weir_json("report", trace, "--whole")["sites"]
    found = {(site["file"], site["function"]): site["ops"] for site in sites if site["file"]}
    assert found == {(app, "solve(int)"): 2, (app, "check()"): 1}
