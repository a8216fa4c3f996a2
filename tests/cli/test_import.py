"""`weir import` on PyTorch profiles."""

import contextlib
import gzip
import json
import os
import pty
import re
import subprocess
import time

import pytest
from foreign import BASE_NS, PID, START_US, Torch, fork_join, named_edges
from harness import BUILD, TRACES, WEIR, anomalies, rows, run, value, weir, weir_json


@pytest.fixture
def imported(tmp_path):
    def load(profile):
        source, trace = tmp_path / "profile.json", tmp_path / "trace.weir"
        source.write_text(profile if isinstance(profile, str) else profile.text())
        weir("import", source, "-o", trace)
        return trace

    return load


def test_everything_comes_across(imported):
    profile = fork_join(Torch(distributedInfo={"rank": 3}, host_name="node"), steps=2)
    profile.events.reverse()
    trace = imported(profile)
    assert rows(trace, "select pid, rank, host from process") == [(PID, 3, "node")]
    assert rows(trace, "select name, sm_count, compute_major from device") == [
        ("NVIDIA H100 80GB HBM3", 132, 9)
    ]
    assert rows(trace, "select id from stream order by 1") == [(7,), (13,), (17,), (21,)]
    assert rows(trace, "select name from step") == [("ProfilerStep#0",), ("ProfilerStep#1",)]
    assert rows(trace, "select name, start_ns, end_ns, grid_x, block_x from op limit 1") == [
        ("head", 7000, 307000, 8, 128)
    ]
    assert value(trace, "select count(*) from op where call_id is not null") == 10
    assert dict(rows(trace, "select * from meta")) == {
        "step_source": "ranges",
        "producer": "pytorch",
        "origin_ns": str(BASE_NS + START_US * 1000),
    }
    assert anomalies(trace) == {}


def test_times_since_1970_keep_every_nanosecond(imported):
    event = '{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": %s, "dur": %s}'
    times = [
        ("1712195495505582.988", "0.2"),
        ('"1712195495505583.989"', "1e0"),
        ("1.712195495505585991e15", "1.0879999999999999"),
    ]
    trace = imported(f"[{', '.join(event % pair for pair in times)}]")
    assert rows(trace, "select start_ns, duration_ns from op") == [
        (0, 200),
        (1001, 1000),
        (3003, 1088),
    ]


def test_the_format_of_2020(imported):
    profile = Torch()
    profile.add("Operator", "ProfilerStep#1", START_US, 90, tid="77")
    profile.add("Operator", "aten::mm", START_US + 1, 20, tid="77")
    profile.add("Runtime", "cudaMemcpyAsync", START_US + 2, 60, tid="77", correlation=4)
    name = "Memcpy DtoH (Device -> Pageable)"
    profile.add("Memcpy", name, START_US + 9, 50, pid=2, tid="stream 9", correlation=4, bytes=64)
    profile.add("Trace", "PyTorch Profiler (0)", 0, 1, pid="Spans", tid="PyTorch Profiler")
    trace = imported(json.dumps(profile.events))
    assert rows(trace, "select device, stream, bytes, direction, pageable from op") == [
        (2, 9, 64, "DtoH", 1)
    ]
    assert rows(trace, "select tid, blocking from call") == [(77, 1)]
    assert rows(trace, "select name from annotation") == [("ProfilerStep#1",)]


def test_rocm_gives_shapes_with_the_call(imported):
    profile = Torch()
    profile.call("hipExtModuleLaunchKernel")["args"] |= {"grid": [512, 1, 1], "block": [256, 1, 1]}
    profile.op("k", 0, profile.now, 5, device=9)
    profile.call("hipMemcpyWithStream", profile.now + 50)["args"] |= {
        "size": "2560",
        "stream": "0x0",
    }
    profile.op("Memcpy HtoD (Host -> Device)", 0, profile.now - 30, 5, "gpu_memcpy", device=9)
    trace = imported(profile)
    assert rows(trace, "select grid_x, block_x, bytes from op") == [
        (2, 256, None),
        (None, None, 2560),
    ]
    assert rows(trace, "select id, sm_count from device") == [(9, 132)]
    assert anomalies(trace) == {"assumed_device": 1}


@pytest.mark.parametrize("driver_id", [1, 2])
def test_a_call_that_runtime_and_driver_both_logged_is_kept_once(imported, driver_id):
    profile = Torch()
    profile.call("cudaLaunchKernelExC")
    profile.add("cuda_driver", "cuLaunchKernelEx", START_US + 1, 2, correlation=driver_id)
    profile.op("k", 7, profile.now, 5, correlation=driver_id)
    trace = imported(profile)
    assert rows(trace, "select name, duration_ns, stream from call") == [
        ("cudaLaunchKernel", 4000, 7)
    ]
    assert value(trace, "select call_id from op") == 0


def test_logged_events_are_counted_for_each_gap(imported):
    profile = Torch()
    profile.kernel("a")
    for cat in ["cpu_op", "cpu_op", "python_function"]:
        profile.add(cat, "aten::add", profile.now, 20)
    profile.add("cpu_op", "aten::add", profile.now, 20, tid=999)
    profile.kernel("b")
    counts = "select framework_events, python_events from stored_call"
    assert rows(imported(profile), counts) == [(0, 0), (2, 1)]


def fork_join_edges(kind):
    branches = ["branch13", "branch17", "branch21"]
    return {("head", b, kind) for b in branches} | {(b, "tail", kind) for b in branches}


@pytest.mark.parametrize("records", [True, False])
def test_stated_waits_become_edges(imported, records):
    trace = imported(fork_join(Torch(records=records)))
    assert named_edges(trace) == fork_join_edges("event")
    assert anomalies(trace) == ({} if records else {"added_record": 12})


def test_logged_records_link_waits_by_event_id(imported):
    profile = Torch("ids")
    profile.kernel("a", 13, 1)
    profile.kernel("b", 17, 1)
    record = profile.record(13)
    where = {"device": 0, "context": 1, "stream": 13, "correlation": profile.correlation}
    profile.add("cuda_event", "cudaEvent", 0, 0, event_id=record[1], **where)
    profile.wait(7, record)
    profile.kernel("c")
    assert named_edges(imported(profile)) == {("a", "c", "event")}


@pytest.mark.parametrize("dur", [300, 1], ids=["gpu-bound", "launch-bound"])
@pytest.mark.parametrize("links, records", [("ids", True), (None, True), (None, False)])
def test_open_waits_are_inferred(imported, links, records, dur):
    trace = imported(fork_join(Torch(links, records), dur=dur))
    assert named_edges(trace) == fork_join_edges("inferred")
    assert anomalies(trace)["inferred_wait"] == 18


@pytest.mark.parametrize("links", ["ids", None])
@pytest.mark.parametrize("event", [None, 5], ids=["new events", "one event"])
def test_wait_stream_forks_and_joins(imported, links, event):
    profile = Torch(links)
    for _ in range(3):
        profile.kernel("head", dur=200)
        for stream in (13, 17, 21):
            profile.wait(stream, profile.record(7, event))
            profile.kernel(f"branch{stream}", stream, 20 * stream)
        for stream in (13, 17, 21):
            profile.wait(7, profile.record(stream, event))
        profile.kernel("tail")
    assert named_edges(imported(profile)) == fork_join_edges("inferred")


def test_a_prefetch_is_waited_for_one_turn_later(imported):
    profile = Torch("ids")
    profile.kernel("load0", 13, 1)
    loaded = profile.record(13)
    for turn in range(1, 5):
        profile.kernel(f"load{turn}", 13, 1)
        previous, loaded = loaded, profile.record(13)
        profile.wait(7, previous)
        profile.kernel(f"use{turn - 1}", dur=1)
    profile.wait(7, loaded)
    profile.kernel("use4", dur=1)
    assert named_edges(imported(profile)) == {(f"load{i}", f"use{i}", "inferred") for i in range(5)}


def test_host_waits_find_what_they_waited_for(imported):
    profile = Torch(None)
    profile.kernel("short", 13, 200)
    short = profile.record(13)
    profile.kernel("middle", 17, 500)
    profile.kernel("long", 21, 9000)
    profile.sync_event(short)
    profile.sync(17)
    assert rows(
        imported(profile),
        "select w.role, coalesce(w.stream, r.stream), w.inferred from call w"
        " left join call r on r.id = w.record_id where w.role like '%sync'",
    ) == [("event_sync", 13, 1), ("stream_sync", 17, 1)]


@pytest.mark.parametrize("links", ["full", None])
def test_only_the_query_that_succeeded_orders_anything(imported, links):
    profile = Torch(links)
    profile.kernel("k", dur=42)
    done = profile.record(7)
    while profile.now + 6 < done[3]:
        profile.query(done)
    profile.query(done)
    roles = [role for (role,) in rows(imported(profile), "select role from call")]
    assert roles == ["launch", "record"] + ["other"] * 7 + ["event_query"]


def test_a_graph_launch_gets_nodes_and_edges(imported):
    profile = Torch()
    for left, right in [(50, 80), (90, 40)]:
        profile.call("cudaGraphLaunch")
        start = max(profile.now, profile.ready.get(7, 0)) + 5
        profile.op("fork", 7, start, 10)
        profile.op("left", 197, start + 15, left)
        profile.op("right", 198, start + 16, right)
        profile.op("join", 7, start + 20 + max(left, right), 10)
    trace = imported(profile)
    pairs = ["fork left", "fork right", "left join", "right join", "fork join"]
    assert named_edges(trace) == {(*pair.split(), "inferred") for pair in pairs}
    assert rows(trace, "select node from op") == [(0,), (1,), (2,), (3,)] * 2
    assert rows(trace, "select role, stream from call") == [("graph_launch", 7)] * 2


@pytest.mark.parametrize("api", ["cuda", "hip"])
@pytest.mark.parametrize("tid", [PID, PID + 1], ids=["same thread", "autograd"])
@pytest.mark.parametrize("nested", [False, True])
def test_waits_in_a_stream_capture_order_nothing(imported, api, tid, nested):
    profile = Torch(None)
    profile.kernel("a", 13, 1)
    profile.call(f"{api}StreamBeginCapture")
    if nested:
        profile.call(f"{api}StreamBeginCaptureToGraph")
        profile.call(f"{api}StreamEndCapture")
    profile.tid = tid
    for name in ["EventRecord", "StreamWaitEvent", "LaunchKernel"] * 2:
        profile.call(api + name)
    profile.tid = PID
    profile.call(f"{api}StreamEndCapture")
    profile.tid = tid
    profile.kernel("b", 17, 1)
    profile.wait(7, profile.record(17))
    profile.kernel("c", 7, 1)
    trace = imported(profile)
    assert named_edges(trace) == {("b", "c", "inferred")}
    assert anomalies(trace) == {"inferred_wait": 1}
    assert value(trace, "select count(*) from call where role = 'launch'") == 3


@pytest.mark.parametrize("launches", [False, True])
def test_a_thread_that_works_beside_a_stream_capture_keeps_its_waits(imported, launches):
    profile = Torch()
    profile.kernel("a", 13)
    profile.call("cudaStreamBeginCapture")
    profile.tid += 1
    profile.wait(7, profile.record(13))
    if launches:
        profile.call("cudaMemcpyAsync")  # of no bytes
        profile.kernel("b")
    profile.tid = PID
    profile.call("cudaStreamEndCapture")
    profile.kernel("b")
    assert named_edges(imported(profile)) == {("a", "b", "event")}


def test_overlapping_launches_are_not_damage(imported):
    profile = Torch()
    first = profile.kernel("a")
    profile.kernel("b")["ts"] = first["ts"] + 97
    trace = imported(profile)
    assert rows(trace, "select programmatic, suspect from op") == [(0, 0), (1, 0)]


def test_standard_input_and_the_summary(tmp_path):
    text = fork_join(Torch("ids")).text()
    summary = weir_json("import", "-", "-o", tmp_path / "t", "--step", "kernel:head", input=text)
    assert (summary["ops"], summary["steps"], summary["producer"]) == (15, 3, "pytorch")
    assert [(a["kind"], a["count"]) for a in summary["anomalies"]] == [("inferred_wait", 18)]


def test_an_input_is_never_replaced(tmp_path):
    source = fork_join(Torch()).save(tmp_path / "profile.json")
    before = source.read_bytes()
    for named in (source, tmp_path, "-"):
        with source.open() as stdin:
            weir("import", named, "-o", source, status=2, stdin=stdin)
    assert source.read_bytes() == before


def test_a_terminal_sees_progress(tmp_path):
    terminal, device = pty.openpty()
    data = gzip.compress(fork_join(Torch(), steps=100).text().encode(), compresslevel=0)
    command = [WEIR, "import", "-", "-o", tmp_path / "t"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=device) as child:
        os.close(device)
        # The write returns only once weir reads, so the pause is part of the import.
        child.stdin.write(data[:-100])
        child.stdin.flush()
        time.sleep(0.6)
        child.stdin.write(data[-100:])
    shown = b""
    with contextlib.suppress(OSError):  # which is how a terminal ends
        while piece := os.read(terminal, 4096):
            shown += piece
    os.close(terminal)
    assert b"reading standard input" in shown and shown.endswith(b"\r\x1b[K")


def test_the_inference_meets_its_target_on_the_recordings():
    done = run(BUILD / "tests" / "bench-inference", *sorted(TRACES.glob("*.sqlite")))
    delaying = re.findall(r"^total .* delaying +[\d.]+% of (\d+)", done.stdout, re.MULTILINE)
    assert len(delaying) == 3 and "0" not in delaying


def test_launches_whose_ops_are_missing_are_counted(tmp_path):
    profile = Torch()
    for lost in False, True, True, False, True:
        kernel = profile.kernel("gemm")
        profile.call("cudaMemcpyAsync")
        if lost:
            profile.events.remove(kernel)
    done = weir("import", profile.save(tmp_path / "p.json"), "-o", tmp_path / "t")
    assert "launches whose op is missing" in done.stderr
    assert anomalies(tmp_path / "t") == {"lost_op": 2, "unfinished_launch": 1}


def test_graph_nodes_drawn_in_one_lane_keep_their_streams(imported):
    profile = Torch()
    profile.call("cudaGraphLaunch")
    for name, stream, start, dur in ("fork", 31, 0, 9), ("a", 31, 10, 90), ("b", 32, 11, 50):
        profile.op(name, 7, profile.now + start, dur, original_stream=stream)
    trace = imported(profile)
    assert rows(trace, "select name, stream from op") == [("fork", 31), ("a", 31), ("b", 32)]
    assert named_edges(trace) == {("fork", "a", "inferred"), ("fork", "b", "inferred")}


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("node.xplane.pb", b"\n[\x08\x01", ".xplane.pb"),
        ("renamed", b"\n\xa0\x01\x12\x0d/device:GPU:0", ".xplane.pb"),
        ("results.json", b'{"rocprofiler-sdk-tool":[{"metadata":{}}]}', "rocprof"),
        ("results.json", b'{"traceEvents":[{"args":{"name":"CPU HIP API"},"ph":"M"}]}', "rocprof"),
        ("kernel_trace.csv", b'"Kind","Agent_Id","Queue_Id"\n', "rocprof"),
    ],
)
def test_other_profilers_files_are_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    refusal = weir("report", name, status=2, cwd=tmp_path).stderr
    assert words in refusal.partition("it is")[2]


def test_a_kernel_is_known_under_any_category_and_pid(imported):
    profile = Torch()
    profile.kernel("gemm").update(cat="concurrent_kernel", pid="GPU 0")
    profile.events[0].update(pid="CPU 321")
    assert rows(imported(profile), "select name, call_id from op") == [("gemm", 0)]
